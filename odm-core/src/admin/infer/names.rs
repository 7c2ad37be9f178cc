//! Rust names for keys and values that may hold anything. They are ASCII, so that no lint objects to them.

use std::collections::HashSet;

use heck::{ToSnakeCase, ToUpperCamelCase};

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final \
    fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true \
    try type typeof unsafe unsized use virtual where while yield";

/// The keywords that have no raw form, and the name of the setter of a field `build`.
const NO_FIELD: [&str; 4] = ["crate", "self", "super", "with_build"];

/// What the standard prelude, the library's prelude and the generated imports have taken.
const NO_TYPE: &str = "Self AsMut AsRef Box Clone Copy Debug Default Drop Eq Err Extend Fn From Future Hash Into \
    Iterator None Ok Option Ord PartialEq Result Send Sized Some String Sync ToString Unpin Vec DateTime Embedded \
    Fields Filter Id Identified Model ObjectId Odm Schema Sort SortOptions Update View BTreeMap Binary Bson \
    Decimal128 Document Regex Timestamp Uuid";

/// Longer names are cut, so that lines stay short.
const MAX_LEN: usize = 40;

/// The ASCII words of `text`, beginning with a letter.
fn words(text: &str, fallback: &str) -> String {
    let ascii = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { ' ' });
    let ascii: String = ascii.skip_while(|c| *c == ' ').take(MAX_LEN).collect();
    if ascii.starts_with(|c: char| c.is_ascii_alphabetic()) { ascii } else { format!("{fallback} {ascii}") }
}

/// `base`, or else it with the first number that makes it free.
fn numbered(base: &str, separator: &str, mut claim: impl FnMut(&str) -> bool) -> String {
    let (mut name, mut number) = (base.to_owned(), 1);
    while !claim(&name) {
        number += 1;
        name = format!("{base}{separator}{number}");
    }
    name
}

/// The English singular, near enough to name a type by.
pub(super) fn singular(plural: &str) -> String {
    let ends = |endings: &[&str]| endings.iter().any(|ending| plural.ends_with(ending));
    let cut = |len: usize| &plural[..plural.len() - len];
    match () {
        _ if ends(&["ss", "us", "is", "series", "news"]) || plural.len() < 3 => plural.to_owned(),
        _ if ends(&["sses", "tuses", "xes", "ches", "shes"]) => cut(2).to_owned(),
        _ if ends(&["ies"]) && !ends(&["ovies", "okies"]) => format!("{}y", cut(3)),
        _ => plural.strip_suffix('s').unwrap_or(plural).to_owned(),
    }
}

/// The names of the types of one file.
#[derive(Default)]
pub(super) struct Types(HashSet<String>);

impl Types {
    /// A free name made from `text`, after that of the type around it if need be.
    pub fn claim(&mut self, text: &str, owner: &str) -> String {
        let mut claim = |name: &str| NO_TYPE.split(' ').all(|taken| taken != name) && self.0.insert(name.to_owned());
        let own = words(text, "Field").to_upper_camel_case();
        if claim(&own) {
            return own;
        }
        let longer = if owner.is_empty() { format!("{own}Doc") } else { format!("{}{own}", words(owner, "")) };
        numbered(&longer, "", claim)
    }
}

/// The names of the fields of one struct, or of the variants of one enum, in snake case.
#[derive(Default)]
pub(super) struct Members(HashSet<String>);

impl Members {
    /// A free name for a field, without any `r#`.
    pub fn field(&mut self, key: &str) -> String {
        let mut name = words(key, "field").to_snake_case();
        name.push_str(if NO_FIELD.contains(&name.as_str()) { "_field" } else { "" });
        numbered(&name, "_", |name| self.0.insert(name.to_owned()))
    }

    /// A free name for a variant. The derive names a method after its snake case, so that has to be free too.
    pub fn variant(&mut self, value: &str) -> String {
        let name = words(value, "Value").to_upper_camel_case();
        numbered(&name, "", |name| name != "Self" && self.0.insert(name.to_snake_case()))
    }
}

/// A field's name as it is written in code.
pub(super) fn identifier(name: &str) -> String {
    if KEYWORDS.split(' ').any(|keyword| keyword == name) { format!("r#{name}") } else { name.to_owned() }
}

/// A value of `rename_all`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    AsWritten,
    Camel,
    Pascal,
    Lower,
    Snake,
    Screaming,
}

impl Case {
    pub const OF_FIELDS: [Case; 3] = [Case::AsWritten, Case::Camel, Case::Pascal];
    pub const OF_VARIANTS: [Case; 5] = [Case::AsWritten, Case::Lower, Case::Snake, Case::Screaming, Case::Camel];

    /// The first of `cases` that leaves the fewest of these names and stored names in need of a `rename`.
    pub fn best(cases: &[Case], pairs: &[(&str, &str)]) -> Case {
        let misses = |case: &Case| pairs.iter().filter(|(name, stored)| case.apply(name) != *stored).count();
        cases.iter().copied().min_by_key(misses).unwrap_or(Case::AsWritten)
    }

    pub fn option(self) -> Option<String> {
        let rule = match self {
            Case::AsWritten => return None,
            Case::Camel => "camelCase",
            Case::Pascal => "PascalCase",
            Case::Lower => "lowercase",
            Case::Snake => "snake_case",
            Case::Screaming => "SCREAMING_SNAKE_CASE",
        };
        Some(format!("rename_all = {rule:?}"))
    }

    /// The stored name of a field or a variant. These are serde's rules, which differ from heck's around digits.
    pub fn apply(self, name: &str) -> String {
        let first = |word: &str, change: fn(&str) -> String| {
            word.split_at_checked(1).map_or_else(String::new, |(first, rest)| change(first) + rest)
        };
        let separated = |(at, c): (usize, char)| (at > 0 && c.is_uppercase()).then_some('_').into_iter().chain([c]);
        match self {
            Case::AsWritten => name.to_owned(),
            Case::Pascal => name.split('_').map(|word| first(word, str::to_uppercase)).collect(),
            Case::Camel => first(&Case::Pascal.apply(name), str::to_lowercase),
            Case::Lower => name.to_lowercase(),
            Case::Snake => name.char_indices().flat_map(separated).collect::<String>().to_lowercase(),
            Case::Screaming => Case::Snake.apply(name).to_uppercase(),
        }
    }
}
