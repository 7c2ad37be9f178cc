#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    odm_fuzz::key(input);
});
