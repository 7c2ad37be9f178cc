//! Equality where the Rust type does not fix the stored type: untagged enums, and values of any type.
//!
//! The server looks inside arrays and compares numbers across types, so each test here names the stored type too.

use super::{
    Condition, Path, Step,
    condition::{Comparison, Test},
};
use crate::{
    bson::Bson,
    codec::Tag,
    schema::{EnumShape, ListKind, Shape, Tagging, order::Number},
};

/// Whether equal values could have their fields in another order.
pub(super) fn holds_fields(value: &Bson) -> bool {
    match value {
        Bson::Document(fields) => fields.len() > 1 || fields.values().any(holds_fields),
        Bson::Array(items) => items.iter().any(holds_fields),
        _ => false,
    }
}

impl Condition {
    /// The document or array at `path`, whose shape is `Any`, has the parts of `value` and no others.
    pub(super) fn has_parts(path: &Path, value: &Bson) -> Self {
        let equals = |step, value: &Bson| Self::equals(&path.join(step), value.clone());
        let (tag, parts): (_, Vec<_>) = match value {
            Bson::Document(fields) => {
                let part = |(key, value): (&String, _)| {
                    let step = Step::Key { key: key.as_str().into(), value: || Shape::Any };
                    Self::test(&path.join(step.clone()), Test::IsStored).and(equals(step, value))
                };
                (Tag::DOCUMENT, fields.iter().map(part).collect())
            }
            _ => {
                let part = |(index, value)| equals(Step::Index { index, item: || Shape::Any }, value);
                (Tag::ARRAY, value.as_array().into_iter().flatten().enumerate().map(part).collect())
            }
        };
        Self::test(path, Test::Type(tag))
            .and(Self::test(path, Test::Length(Comparison::Eq, parts.len())))
            .and(Self::all(parts))
    }

    /// Given that the value at `path` has the content of `value`, it is that untagged variant and no other.
    pub(super) fn is_untagged(path: &Path, shape: &'static EnumShape, index: usize, value: &Bson) -> Self {
        let has_type = |tag| Self::test(path, Test::Type(tag));
        let content = shape.variants[index].content_shape();
        let typed = match value {
            Bson::Document(_) => has_type(Tag::DOCUMENT),
            Bson::Array(_) if matches!(content, Shape::List { kind: ListKind::OneOrMany, .. }) => Self::ALWAYS,
            Bson::Array(_) => has_type(Tag::ARRAY),
            _ => {
                let whole = Number::of(value).and_then(Number::whole);
                let spellings = whole.into_iter().flat_map(|whole| {
                    let narrow = i32::try_from(whole).ok().map(|narrow| (Tag::INT32, Bson::from(narrow)));
                    [(Tag::INT64, whole.into()), (Tag::DOUBLE, (whole as f64).into())].into_iter().chain(narrow)
                });
                let others = spellings.filter(|(_, spelled)| shape.variant_of(spelled).is_some_and(|at| at != index));
                let array = Shape::Enum(shape).may_be_array().then_some(Tag::ARRAY);
                Self::any(others.map(|(tag, _)| tag).chain(array).map(has_type)).negated()
            }
        };
        // A struct ignores the fields that it does not declare, and they may make the value an earlier variant.
        let is_rival = |earlier: &crate::schema::VariantShape| match (value, earlier.content_shape().required()) {
            _ if earlier.tagging != Tagging::Untagged => {
                value.as_document().is_some() && (earlier.content.is_some() || earlier.tag_key().is_some())
            }
            (Bson::Array(_), earlier) => earlier.may_be_array(),
            (_, Shape::Enum(_)) => !earlier.content_shape().required().is_plain_scalar(),
            (_, earlier) => matches!(earlier, Shape::Struct(_) | Shape::Map { .. } | Shape::Any | Shape::Opaque { .. }),
        };
        let is_contested = matches!(value, Bson::Document(_) | Bson::Array(_))
            && content.contains(|inner| matches!(inner, Shape::Struct(_)))
            && shape.variants[..index].iter().any(is_rival);
        if is_contested { typed.and(Self::test(path, Test::Variant(shape, index))) } else { typed }
    }
}
