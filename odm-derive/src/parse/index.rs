//! `#[odm(index(..))]`.

use super::patterns::criteria;
use crate::{
    args::{Arg, Errors, FieldPath},
    ast::{Index, IndexKey},
};

const KEYS: [(&str, &str); 5] =
    [("asc", "Ascending"), ("desc", "Descending"), ("geo", "Sphere"), ("hashed", "Hashed"), ("wildcard", "Wildcard")];
const OPTIONS: &[&str] =
    &["asc", "desc", "text", "geo", "hashed", "wildcard", "unique", "sparse", "ttl", "name", "partial", "collation"];

pub fn parse(option: &Arg, errors: &Errors) -> Option<Index> {
    let (mut index, before) = (Index::default(), errors.count());
    for arg in option.list(errors, "index(field, desc(other), unique)")? {
        let inner = arg.call().map(|(_, inner)| inner).filter(|_| arg.assignment().is_none());
        match (arg.key().as_str(), inner.as_deref()) {
            ("unique", _) if arg.is_flag() => index.unique = true,
            ("sparse", _) if arg.is_flag() => index.sparse = true,
            ("ttl", _) if arg.assignment().is_some() => {
                index.ttl_seconds = arg.duration(errors).map(|millis| millis / 1000)
            }
            ("name", _) if arg.assignment().is_some() => {
                index.name = arg.text(errors, "name = \"by_email\"").map(|name| name.value())
            }
            ("partial", Some(_)) => index.partial = criteria(&arg, errors)?,
            ("collation", Some(inner)) => index.collation = collation(&arg, inner, errors),
            ("wildcard", Some([])) => index.keys.push((FieldPath(Vec::new()), IndexKey::Plain("Wildcard"))),
            ("text", Some([path, options @ ..])) => {
                let weight = match options {
                    [] => 1,
                    [weight] if weight.key() == "weight" => weight.number(errors, 1)?,
                    _ => {
                        return errors
                            .fail(&arg, "write `text(field)` or `text(field, weight = 5)`, once for each field");
                    }
                };
                index.keys.push((path.whole(errors, "text(field)")?, IndexKey::Text { weight }));
            }
            (key, Some([path])) if let Some((_, kind)) = KEYS.iter().find(|(name, _)| *name == key) => {
                index.keys.push((path.whole(errors, &format!("{key}(field)"))?, IndexKey::Plain(kind)));
            }
            (_, None) if arg.assignment().is_none() => {
                index.keys.push((arg.whole(errors, "field.subfield")?, IndexKey::Plain("Ascending")))
            }
            _ => errors.unknown(&arg, "`index(..)`", OPTIONS),
        }
    }
    match () {
        _ if errors.count() > before => None,
        _ if index.keys.is_empty() => errors.fail(option, "an index needs a field: `index(field, unique)`"),
        _ if index.ttl_seconds.is_some() && index.keys.len() > 1 => {
            errors.fail(option, "a `ttl` index has exactly one field")
        }
        _ if index.sparse && !index.partial.is_empty() => errors.fail(option, "write either `sparse` or `partial(..)`"),
        _ => Some(index),
    }
}

pub fn shard_key(option: &Arg, errors: &Errors) -> Option<Vec<(FieldPath, IndexKey)>> {
    const EXAMPLE: &str = "shard_key(field, hashed(other))";
    let key = |arg: &Arg| match arg.call() {
        Some((_, inner)) if arg.key() == "hashed" && inner.len() == 1 => {
            Some((inner[0].whole(errors, EXAMPLE)?, IndexKey::Plain("Hashed")))
        }
        _ => Some((arg.whole(errors, EXAMPLE)?, IndexKey::Plain("Ascending"))),
    };
    let keys: Vec<_> = option.list(errors, EXAMPLE)?.iter().map(key).collect::<Option<_>>()?;
    match keys.iter().filter(|(_, kind)| matches!(kind, IndexKey::Plain("Hashed"))).count() {
        0 | 1 if !keys.is_empty() => Some(keys),
        _ => errors.fail(option, format!("write `{EXAMPLE}`: at least one field, and at most one of them hashed")),
    }
}

fn collation(whole: &Arg, args: &[Arg], errors: &Errors) -> Option<(String, i32)> {
    let (mut locale, mut strength) = (None, 3);
    for arg in args {
        match arg.key().as_str() {
            "locale" => locale = Some(arg.text(errors, "locale = \"en\"")?.value()),
            "strength" => strength = arg.number(errors, 1)?,
            _ => {
                errors.unknown(arg, "`collation(..)`", &["locale", "strength"]);
                return None;
            }
        }
    }
    Some((locale.or_else(|| errors.fail(whole, "write `collation(locale = \"en\", strength = 2)`"))?, strength))
}
