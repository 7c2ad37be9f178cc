//! Constraints, checked on stored bytes so that inserts and updates share one check.

use std::{
    collections::{HashMap, HashSet},
    sync::{LazyLock, PoisonError, RwLock},
};

use super::{
    FieldShape, Shape,
    declaration::Failure,
    order::{self, Key},
    pattern::Pattern,
};
use crate::{
    Result, Violation,
    bson::Bson,
    codec::{Raw, Tag, value::with_raw},
    query::{Path, Step},
};

/// The WHATWG form of an address, with a dot required in the domain.
pub(crate) const EMAIL: &str = r"^[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@(?:[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?\.)+[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?$";

#[allow(missing_docs, reason = "hidden: only generated code names it")]
pub enum Constraint {
    /// In characters, elements, entries or bytes, by the value's type.
    Length {
        min: Option<usize>,
        max: Option<usize>,
    },
    Range {
        min: Option<fn() -> Bson>,
        max: Option<fn() -> Bson>,
    },
    Pattern(&'static str),
    Email,
    UniqueItems,
    Custom(fn(Raw<'_>) -> Result<(), Failure>),
}

/// A declared pattern, compiled once.
pub(crate) fn compiled(source: &'static str) -> Result<Pattern> {
    static CACHE: LazyLock<RwLock<HashMap<&str, Pattern>>> = LazyLock::new(RwLock::default);
    if let Some(pattern) = CACHE.read().unwrap_or_else(PoisonError::into_inner).get(source) {
        return Ok(pattern.clone());
    }
    let pattern = Pattern::new(source)?;
    CACHE.write().unwrap_or_else(PoisonError::into_inner).insert(source, pattern.clone());
    Ok(pattern)
}

impl Constraint {
    /// What is wrong with a value of `shape`, if anything.
    fn judge(&self, shape: Shape, value: Raw<'_>) -> Option<String> {
        if let Shape::Optional { sentinels, .. } = shape
            && (value.tag == Tag::NULL || sentinels.iter().any(|sentinel| sentinel.matches(value)))
        {
            return None;
        }
        let matches =
            |source| compiled(source).is_ok_and(|pattern| value.text().is_some_and(|text| pattern.is_match(text)));
        match self {
            Constraint::Length { min, max } => {
                let len = match (value.tag, shape.required()) {
                    (Tag::ARRAY, _) | (Tag::DOCUMENT, Shape::Map { .. }) => value.elements().ok()?.count(),
                    (_, Shape::List { .. }) => 1,
                    (Tag::BINARY, _) => value.bytes.len().saturating_sub(5),
                    _ => value.text()?.chars().count(),
                };
                let short = min.filter(|min| len < *min).map(|min| format!("must have a length of at least {min}"));
                short.or(max.filter(|max| len > *max).map(|max| format!("must have a length of at most {max}")))
            }
            Constraint::Range { min, max } => {
                let value = value.to_bson().ok()?;
                let is_nan = order::Number::of(&value).is_some_and(|number| number.float().is_nan());
                let low = min.map(|min| min()).filter(|min| order::compare(&value, min).is_lt());
                let high = max.map(|max| max()).filter(|max| is_nan || order::compare(&value, max).is_gt());
                low.map(|min| format!("must be at least {min}")).or(high.map(|max| format!("must be at most {max}")))
            }
            Constraint::Pattern(source) => (!matches(source)).then(|| format!("must match the pattern {source}")),
            Constraint::Email => (!matches(EMAIL)).then(|| "must be an e-mail address".to_owned()),
            Constraint::UniqueItems => {
                let (Bson::Array(items), mut seen) = (shape.natural(&value.to_bson().ok()?), HashSet::new()) else {
                    return None;
                };
                (!items.iter().all(|item| seen.insert(Key::of(item)))).then(|| "must not repeat an element".to_owned())
            }
            Constraint::Custom(check) => check(value).err().map(|failure| failure.to_string()),
        }
    }
}

/// Collects the violations in `value`, which is stored at `path`, and in everything inside it.
/// Parts that equal those of `old` are passed over, so that dirty data does not block other changes.
pub(crate) fn check(
    shape: Shape,
    field: Option<&FieldShape>,
    (value, old): (&Bson, Option<&Bson>),
    path: &str,
    found: &mut Vec<Violation>,
) {
    if old == Some(value) {
        return;
    }
    for constraint in field.into_iter().flat_map(FieldShape::constraints) {
        if let Ok(Some(message)) = with_raw(value, |raw| constraint.judge(shape, raw)) {
            found.push(Violation { path: path.to_owned(), message });
        }
    }
    let mut inside =
        |shape: Shape, field: Option<&FieldShape>, values: (&Bson, Option<&Bson>), key: &dyn std::fmt::Display| {
            if matches!(values.0, Bson::Document(_) | Bson::Array(_))
                || field.is_some_and(|field| !field.declared.is_empty())
            {
                let dot = if path.is_empty() { "" } else { "." };
                check(shape, field, values, &format!("{path}{dot}{key}"), found);
            }
        };
    match (shape.required(), value) {
        (Shape::List { item, .. }, Bson::Array(items)) if !item().is_plain_scalar() => {
            let old: HashSet<_> = old.and_then(Bson::as_array).into_iter().flatten().map(Key::of).collect();
            let fresh = |(_, value): &(usize, &Bson)| old.is_empty() || !old.contains(&Key::of(value));
            items.iter().enumerate().filter(fresh).for_each(|(at, value)| inside(item(), None, (value, None), &at));
        }
        (Shape::Tuple(shapes), Bson::Array(items)) => {
            shapes
                .iter()
                .zip(items)
                .enumerate()
                .for_each(|(at, (shape, value))| inside(shape(), None, (value, None), &at));
        }
        (shape, Bson::Document(document)) => {
            for member in shape.members(value).into_iter().flatten() {
                if let Some(value) = member.read(document) {
                    let old = old.and_then(Bson::as_document).and_then(|old| member.read(old));
                    inside(member.shape, member.field, (&value, old.as_deref()), &member.key);
                }
            }
        }
        _ => {}
    }
}

/// Whether a freshly encoded document surely keeps the constraints of the field at `path`.
/// It decodes nothing; where it cannot tell, it says no and leaves the answer to [`check`].
pub(crate) fn surely_holds(path: &Path, document: Raw<'_>) -> bool {
    fn walk(steps: &[Step], field: &FieldShape, value: Raw<'_>) -> bool {
        match steps {
            [] => field.constraints().all(|constraint| constraint.judge((field.shape)(), value).is_none()),
            _ if value.tag == Tag::NULL => true,
            [Step::Field(parent), rest @ ..] if parent.flatten => walk(rest, field, value),
            [Step::Field(parent), rest @ ..] => match value.get(parent.key) {
                Ok(Some(inner)) => walk(rest, field, inner),
                Ok(None) => parent.default.is_none(),
                Err(_) => false,
            },
            [Step::Each { .. }, rest @ ..] => value
                .elements()
                .is_ok_and(|mut items| items.all(|item| item.is_ok_and(|item| walk(rest, field, item.value)))),
            _ => false,
        }
    }
    path.field().is_some_and(|field| walk(&path.steps, field, document))
}
