use super::Field;
use crate::{
    query::{
        Condition, Filter,
        condition::Test,
        kind::{Readable, Text},
    },
    schema::pattern::Pattern,
};

macro_rules! literal_tests {
    ($($(#[$doc:meta])* $name:ident $template:literal,)*) => {
        impl<M, T, O, A: Readable> Field<M, T, Text, O, A> {
            $($(#[$doc])*
            pub fn $name(&self, text: &str) -> Filter<M> {
                self.regex(&format!($template, regex_syntax::escape(text)))
            })*
        }
    };
}

literal_tests! {
    /// Begins with `text`, taken literally. This can use an index.
    starts_with "^{}",
    /// Ends with `text`, taken literally.
    ends_with "{}$",
    /// Has `text` in it, taken literally.
    contains "{}",
    /// Equals `text`, under Unicode's simple case folding.
    eq_ignore_case "(?i)^{}$",
    /// Begins with `text`, under Unicode's simple case folding.
    starts_with_ignore_case "(?i)^{}",
    /// Has `text` in it, under Unicode's simple case folding.
    contains_ignore_case "(?i){}",
}

impl<M, T, O, A: Readable> Field<M, T, Text, O, A> {
    /// Matches `pattern`, with the syntax and the meaning that it has in Rust's `regex` crate.
    pub fn regex(&self, pattern: &str) -> Filter<M> {
        self.filter(|path| Ok(Condition::test(path, Test::Matches(Pattern::new(pattern)?))))
    }
}
