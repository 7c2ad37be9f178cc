//! Equality and ranges as Rust means them, spelled out in tests that the server can run.
//!
//! The server compares sub-documents byte by byte, so field order, defaults and undeclared fields would
//! all matter. Structured values are therefore compared part by part.

use super::{
    Condition, Path, Step,
    condition::{Comparison, Node, Test, is_nan},
    untyped::holds_fields,
};
use crate::{
    Error, Result,
    bson::Bson,
    schema::{ListKind, Shape, Tagging, pattern::Pattern},
};

impl Condition {
    /// The value at `path` reads as `value`, which may be in its stored or its natural form.
    #[inline]
    pub(crate) fn equals(path: &Path, value: Bson) -> Self {
        match path.is_plain() {
            true if !matches!(value, Bson::Null) => Self(Node::Test(path.clone(), Test::In(vec![value]))),
            _ => Self::one_of(path, [value]),
        }
    }

    pub(crate) fn one_of(path: &Path, values: impl IntoIterator<Item = Bson>) -> Self {
        let shape = path.shape();
        let (mut scalars, mut others) = (Vec::new(), Vec::new());
        let plain = shape.required().is_plain_scalar();
        // The server tells ids apart by their bytes, and only a whole `_id` can use its index.
        let is_id = matches!(&*path.steps, [Step::Field(field)] if field.key == "_id");
        for value in values {
            match shape.required() {
                _ if shape.is_none(&value) => others.push(Self::test(path, Test::IsSome).negated()),
                _ if plain => scalars.push(value),
                Shape::Spelled(_) => scalars.extend(shape.spellings(&shape.natural(&value))),
                Shape::Any if !is_id && holds_fields(&value) => others.push(Self::has_parts(path, &value)),
                Shape::Any | Shape::Scalar(_) | Shape::Mixed(_) => scalars.push(value),
                Shape::Opaque { .. } if is_id => scalars.push(value),
                _ if is_id => scalars.push(shape.stored(&shape.natural(&value))),
                _ => others.push(structured(path, &value)),
            }
        }
        let scalars = (!scalars.is_empty()).then(|| Self::test(path, Test::In(scalars)));
        Self::any(scalars.into_iter().chain(others))
    }

    /// Narrows an equality with `value` that a collation has widened. A regular expression ignores collations.
    pub(crate) fn has_same_text(path: &Path, value: &Bson) -> Result<Self> {
        match value {
            Bson::String(text) => {
                Ok(Self::test(path, Test::Matches(Pattern::new(&format!("^{}$", regex_syntax::escape(text)))?)))
            }
            Bson::Document(_) | Bson::Array(_) => Err(Error::Usage(format!(
                "a collation could take another value of `{path}` for this one; leave it out"
            ))),
            _ => Ok(Self::ALWAYS),
        }
    }

    pub(crate) fn range(path: &Path, comparison: Comparison, operand: Bson) -> Self {
        match (path.shape().required(), &operand) {
            _ if is_nan(&operand) => Self::any([]),
            (Shape::Float { single: true }, Bson::Double(number)) => {
                let (low, high) = doubles_read_as(*number as f32);
                let bound = if matches!(comparison, Comparison::Gte | Comparison::Lt) { low } else { high };
                Self::test(path, Test::Range(comparison, bound.into()))
            }
            _ => Self::test(path, Test::Range(comparison, operand)),
        }
    }
}

/// The smallest and the largest double that round to `number`.
fn doubles_read_as(number: f32) -> (f64, f64) {
    let edge = |neighbour: f32, inwards: fn(f64) -> f64| {
        let middle = f64::midpoint(number.into(), neighbour.into());
        match middle {
            _ if !middle.is_finite() => number.into(),
            _ if middle as f32 == number => middle,
            _ => inwards(middle),
        }
    };
    (edge(number.next_down(), f64::next_up), edge(number.next_up(), f64::next_down))
}

fn structured(path: &Path, value: &Bson) -> Condition {
    let shape = path.shape().required();
    let length = |len| Condition::test(path, Test::Length(Comparison::Eq, len));
    let at = |index, item, value: &Bson| Condition::equals(&path.join(Step::Index { index, item }), value.clone());
    match (shape, value) {
        (Shape::Float { .. }, _) if is_nan(value) => Condition::test(path, Test::In(vec![value.clone()])),
        (Shape::Float { .. }, _) => {
            Condition::all([Comparison::Gte, Comparison::Lte].map(|side| Condition::range(path, side, value.clone())))
        }
        (Shape::List { item, kind: ListKind::Set }, Bson::Array(items)) => {
            let any = |inner| Condition::test(path, Test::AnyItem(Box::new(inner)));
            let holds_each = items.iter().map(|value| any(Condition::equals(&Path::root(item), value.clone())));
            let holds_other = any(Condition::one_of(&Path::root(item), items.iter().cloned()).negated());
            Condition::all(holds_each).and(holds_other.negated()).and(Condition::test(path, Test::IsSome))
        }
        (Shape::List { item, kind }, Bson::Array(_)) if kind != ListKind::OneOrMany && item().is_plain_scalar() => {
            Condition::test(path, Test::In(vec![value.clone()]))
        }
        (Shape::List { item, .. }, Bson::Array(items)) => length(items.len())
            .and(Condition::all(items.iter().enumerate().map(|(index, value)| at(index, item, value)))),
        (Shape::Tuple(shapes), Bson::Array(items)) => length(items.len()).and(Condition::all(
            items.iter().zip(shapes).enumerate().map(|(index, (value, item))| at(index, *item, value)),
        )),
        (Shape::Map { .. }, _) if path.field().is_some_and(|field| field.flatten) => not_comparable(path),
        (Shape::Map { value: shape, .. }, Bson::Document(entries)) => {
            length(entries.len()).and(Condition::all(entries.iter().map(|(key, value)| {
                let entry = path.join(Step::Key { key: key.as_str().into(), value: shape });
                Condition::test(&entry, Test::IsStored).and(Condition::equals(&entry, value.clone()))
            })))
        }
        (Shape::Struct(fields), _) => Condition::test(path, Test::IsSome)
            .and(Condition::all(fields.fields.iter().map(|field| part(path, Step::Field(field), value)))),
        (Shape::Enum(variants), _) if let Some(index) = variants.variant_of(value) => {
            let variant = &variants.variants[index];
            let content = variant.content.map(|_| part(path, Step::Variant(variants, index), value));
            let is_variant = match variant.tagging {
                Tagging::Untagged => Condition::is_untagged(path, variants, index, value),
                _ => Condition::test(path, Test::Variant(variants, index)),
            };
            is_variant.and(Condition::all(content))
        }
        _ => not_comparable(path),
    }
}

/// The part of the stored value that `step` leads to equals that part of `whole`.
fn part(path: &Path, step: Step, whole: &Bson) -> Condition {
    let value = super::path::follow(Shape::Any, std::slice::from_ref(&step), std::borrow::Cow::Borrowed(whole));
    Condition::equals(&path.join(step), value.map_or(Bson::Null, |value| value.into_owned()))
}

fn not_comparable(path: &Path) -> Condition {
    Condition::or_invalid(Err(Error::Usage(format!(
        "the server cannot compare `{path}`, which holds a flattened map or a value stored through serde; \
         filter on its other fields"
    ))))
}
