//! Conditions, sorts and updates in the server's own languages.

pub(crate) mod expression;
mod matcher;
pub(crate) mod operators;
pub(crate) mod plain;
mod tree;
pub(crate) mod versioned;

pub(crate) use tree::Match;

/// Whether a key can stand in a dotted path without changing its meaning.
pub(crate) fn is_plain_key(key: &str) -> bool {
    !key.is_empty() && !key.starts_with('$') && !key.contains(['.', '\0'])
}

pub(crate) fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}
