//! The natural form of a value: what is left when every accident of storage is taken away.
//!
//! Two stored values read as equal exactly when their natural forms are the same. Undeclared fields
//! are dropped, defaults and aliases resolved, `None` is null, identifiers have their own BSON type,
//! and maps and sets are sorted.

use super::{ListKind, Shape, order};
use crate::{
    bson::{Bson, Document},
    codec::Tag,
};

impl Shape {
    pub(crate) fn natural(self, stored: &Bson) -> Bson {
        match (self, stored) {
            (Shape::Optional { .. }, _) if self.is_none(stored) => Bson::Null,
            (Shape::Optional { inner, .. }, _) => inner().natural(stored),
            (Shape::Spelled(spelling), _) => spelling.read(stored),
            (Shape::List { item, kind }, Bson::Array(items)) => {
                let mut items: Vec<_> = items.iter().map(|value| item().natural(value)).collect();
                if kind == ListKind::Set {
                    items.sort_by(order::compare);
                    items.dedup_by(|left, right| order::same(left, right));
                }
                items.into()
            }
            (Shape::List { item, kind: ListKind::OneOrMany }, only) => vec![item().natural(only)].into(),
            (Shape::Tuple(shapes), Bson::Array(items)) => {
                shapes.iter().zip(items).map(|(shape, item)| shape().natural(item)).collect()
            }
            (Shape::Struct(_) | Shape::Map { .. } | Shape::Enum(_), _) => self.natural_members(stored),
            _ => stored.clone(),
        }
    }

    fn natural_members(self, stored: &Bson) -> Bson {
        let variant = match self {
            Shape::Enum(shape) => shape.variant_of(stored).map(|index| &shape.variants[index]),
            _ => None,
        };
        let (Some(mut members), Some(document)) = (self.members(stored), stored.as_document()) else {
            return match variant {
                Some(variant) if variant.tagging == super::Tagging::Untagged => variant.content_shape().natural(stored),
                Some(variant) => variant.names[0].into(),
                None => stored.clone(),
            };
        };
        members.sort_by_key(|member| member.field.is_none().then_some(member.key));
        let mut natural = Document::new();
        for member in members {
            let value = member.read(document).map_or(Bson::Null, |value| member.shape.natural(&value));
            match (self, variant) {
                (Shape::Struct(shape), _)
                    if let Some((key, name)) = shape.tag
                        && key == member.key =>
                {
                    natural.insert(key, name)
                }
                (_, Some(variant)) if variant.tag_key() == Some(member.key) => {
                    natural.insert(member.key, variant.names[0])
                }
                (_, Some(variant)) if variant.content_keys().contains(&member.key) => {
                    natural.insert(variant.content_keys()[0], value)
                }
                _ => natural.insert(member.key, value),
            };
        }
        natural.into()
    }

    /// Whether two stored values, either of which may be missing, read as equal.
    pub(crate) fn reads_same(self, left: Option<&Bson>, right: Option<&Bson>) -> bool {
        let natural = |value: Option<&Bson>| value.map_or(Bson::Null, |value| self.natural(value));
        match (self.separate_fields(), left, right) {
            _ if left == right => true,
            // Field by field, only what differs is copied.
            (Some(fields), Some(Bson::Document(left)), Some(Bson::Document(right))) => fields
                .iter()
                .all(|field| (field.shape)().reads_same(field.read(left).as_deref(), field.read(right).as_deref())),
            _ => order::same(&natural(left), &natural(right)),
        }
    }

    /// How this shape writes a natural value.
    pub(crate) fn stored(self, natural: &Bson) -> Bson {
        match (self, natural) {
            (_, Bson::Null) => self.none(),
            (Shape::Optional { inner, .. }, _) => inner().stored(natural),
            (Shape::Spelled(spelling), _) => spelling.write(natural),
            (Shape::List { item, .. }, Bson::Array(items)) => items.iter().map(|value| item().stored(value)).collect(),
            (Shape::Tuple(shapes), Bson::Array(items)) => {
                shapes.iter().zip(items).map(|(shape, item)| shape().stored(item)).collect()
            }
            (_, Bson::Document(document)) if let Some(members) = self.members(natural) => {
                let mut stored = Document::new();
                for member in members {
                    let value = document.get(member.key).unwrap_or(&Bson::Null);
                    if *value != Bson::Null || !member.field.is_some_and(|field| (field.omits_none)()) {
                        stored.insert(member.key, member.shape.stored(value));
                    }
                }
                stored.into()
            }
            _ => natural.clone(),
        }
    }

    /// Every stored scalar that reads as the natural value.
    pub(crate) fn spellings(self, natural: &Bson) -> Vec<Bson> {
        match self.required() {
            Shape::Spelled(spelling) => spelling.all(natural),
            other => vec![other.stored(natural)],
        }
    }

    /// Whether a natural value of one shape is also one of the other, `Option` aside.
    pub(crate) fn is_like(self, other: Shape) -> bool {
        let family = |shape: Shape| match shape.required() {
            Shape::Spelled(spelling) => spelling.natural_shape(),
            Shape::Instant => Shape::Scalar(Tag::DATE),
            other => other,
        };
        match (family(self), family(other)) {
            (Shape::Scalar(left), Shape::Scalar(right)) => left == right,
            (Shape::List { item: left, .. }, Shape::List { item: right, .. }) => left().is_like(right()),
            (left, right) => {
                std::mem::discriminant(&left) == std::mem::discriminant(&right) && left.type_id() == right.type_id()
            }
        }
    }
}

impl Shape {
    /// A natural value without the fields that the library owns, which no caller's edit is about.
    pub(crate) fn without_owned(self, natural: &Bson) -> Bson {
        match (self.required(), natural, self.members(natural)) {
            (Shape::List { item, .. }, Bson::Array(items), _) => {
                items.iter().map(|value| item().without_owned(value)).collect()
            }
            (_, Bson::Document(fields), Some(members)) => {
                let own = members.iter().filter(|member| !member.field.is_some_and(|field| field.is_owned()));
                let kept = own.filter_map(|member| {
                    Some((member.key.to_owned(), member.shape.without_owned(fields.get(member.key)?)))
                });
                kept.collect::<Document>().into()
            }
            _ => natural.clone(),
        }
    }
}
