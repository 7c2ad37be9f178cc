//! Which keys of a stored document a type reads, given flattening, aliases and the variant that is stored.

use std::borrow::Cow;

use super::{BOOKKEEPING, EnumShape, FieldShape, Shape, Tagging, VariantShape};
use crate::{
    bson::{Bson, Document},
    codec::{Raw, Reader, Tag, value::with_raw},
};

/// One key that a type reads from a document.
pub(crate) struct Member<'a> {
    pub key: &'a str,
    pub shape: Shape,
    /// Absent for a map's entry and for an enum's tag or content.
    pub field: Option<&'static FieldShape>,
}

impl Member<'_> {
    /// The stored value that a read would decode.
    pub fn read<'d>(&self, document: &'d Document) -> Option<Cow<'d, Bson>> {
        match self.field {
            Some(field) => field.read(document),
            None => document.get(self.key).map(Cow::Borrowed),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.key).chain(self.field.into_iter().flat_map(|field| field.aliases.iter().copied()))
    }
}

impl FieldShape {
    /// The stored value that a read would decode: the key's, an alias's or the default.
    pub(crate) fn read<'d>(&self, document: &'d Document) -> Option<Cow<'d, Bson>> {
        // Comparing a few keys is faster than hashing one.
        let get = |key: &str| match document.len() {
            ..=16 => document.iter().find_map(|(own, value)| (own == key).then_some(value)),
            _ => document.get(key),
        };
        let stored = self.keys().find_map(get);
        stored.map(Cow::Borrowed).or_else(|| self.default_value().map(Cow::Owned))
    }
}

impl EnumShape {
    /// The position of the variant that a stored value reads as.
    pub(crate) fn variant_of(&self, value: &Bson) -> Option<usize> {
        if let Some(classify) = self.classify {
            return with_raw(value, classify).ok()?;
        }
        let is_stored = |variant: &VariantShape| match (value, variant.tag_key()) {
            (Bson::String(name), None) => variant.names.contains(&name.as_str()),
            (Bson::Document(fields), None) => variant.names.iter().any(|name| fields.contains_key(name)),
            (Bson::Document(fields), Some(tag)) => fields.get_str(tag).is_ok_and(|name| variant.names.contains(&name)),
            _ => false,
        };
        self.variants.iter().position(is_stored).or(self.other)
    }
}

impl Shape {
    /// The members that this shape reads from `value`, or `None` if it does not read it key by key.
    pub(crate) fn members(self, value: &Bson) -> Option<Vec<Member<'_>>> {
        let document = value.as_document()?;
        let (mut members, mut free) = (Vec::new(), None);
        self.collect_members(value, &mut members, &mut free)?;
        if let Some(shape) = free {
            let declared = members.len();
            for key in document.keys() {
                let taken = members[..declared].iter().any(|member| member.keys().any(|own| own == key));
                if !taken && !self.keeps_books_at(key) {
                    members.push(Member { key, shape, field: None });
                }
            }
        }
        Some(members)
    }

    fn collect_members<'a>(
        self,
        value: &'a Bson,
        members: &mut Vec<Member<'a>>,
        free: &mut Option<Shape>,
    ) -> Option<()> {
        let text = |key| Member { key, shape: Shape::Scalar(Tag::STRING), field: None };
        match self.required() {
            Shape::Struct(shape) => {
                members.extend(shape.tag.map(|(key, _)| text(key)));
                for field in shape.fields {
                    match field.flatten {
                        true => drop((field.shape)().collect_members(value, members, free)),
                        false => members.push(Member { key: field.key, shape: (field.shape)(), field: Some(field) }),
                    }
                }
            }
            Shape::Map { value, .. } => *free = Some(value()),
            Shape::Enum(shape) => {
                let variant = &shape.variants[shape.variant_of(value)?];
                members.extend(variant.tag_key().map(text));
                let Some(content) = variant.content else { return Some(()) };
                let stored = |key: &&&str| value.as_document().is_some_and(|fields| fields.contains_key(key));
                match variant.content_keys().iter().find(stored) {
                    Some(key) => members.push(Member { key, shape: content(), field: None }),
                    None => content().collect_members(value, members, free)?,
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn keeps_books_at(self, key: &str) -> bool {
        matches!(self, Shape::Struct(shape) if shape.version_key.is_some_and(|version| ["_id", version, BOOKKEEPING].contains(&key)))
    }

    /// Whether `key`, of the document whose elements are `body`, belongs to anything but a flattened map.
    pub(crate) fn declares(self, key: &str, body: &[u8]) -> bool {
        match self.required() {
            Shape::Struct(shape) => {
                self.keeps_books_at(key)
                    || shape.tag.is_some_and(|(tag, _)| tag == key)
                    || shape.fields.iter().any(|field| match field.flatten {
                        true => (field.shape)().declares(key, body),
                        false => field.keys().any(|own| own == key),
                    })
            }
            Shape::Enum(shape) => shape.variants.iter().any(|variant| {
                let is_stored = |tag| {
                    let name = Reader::new(body, 0).elements().get(tag).ok().flatten().and_then(Raw::text);
                    name.is_some_and(|name| variant.names.contains(&name))
                };
                variant.tag_key() == Some(key)
                    || variant.content_keys().contains(&key)
                    || match variant.tagging {
                        Tagging::Internal { tag } => is_stored(tag) && variant.content_shape().declares(key, body),
                        Tagging::Untagged => variant.content_shape().declares(key, body),
                        _ => false,
                    }
            }),
            _ => false,
        }
    }

    /// Every key that some value of this shape declares.
    pub(crate) fn declared_keys(self) -> Vec<&'static str> {
        let mut keys = Vec::new();
        match self.required() {
            Shape::Struct(shape) => {
                keys.extend(shape.version_key.into_iter().flat_map(|version| ["_id", version, BOOKKEEPING]));
                keys.extend(shape.tag.map(|(tag, _)| tag));
                for field in shape.fields {
                    keys.extend(if field.flatten { (field.shape)().declared_keys() } else { field.keys().collect() });
                }
            }
            Shape::Enum(shape) => {
                for variant in shape.variants {
                    keys.extend(variant.tag_key());
                    keys.extend(match variant.content_keys() {
                        [] => variant.content_shape().declared_keys(),
                        own => own.to_vec(),
                    });
                }
            }
            _ => {}
        }
        keys
    }

    /// Whether the keys of the document are data.
    #[inline]
    pub(crate) fn has_free_keys(self) -> bool {
        matches!(self.required(), Shape::Map { .. } | Shape::Any)
    }
}
