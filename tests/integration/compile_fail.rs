//! Each misuse is one compile error, on the token at fault.

#[test]
fn misuse_is_a_compile_error() {
    trybuild::TestCases::new().compile_fail("compile-fail/*.rs");
}
