//! Map keys are text in BSON, whatever they are in Rust.

use super::{CodecError, Tag};
use crate::{
    bson::{Bson, Uuid, oid::ObjectId, spec::BinarySubtype},
    schema::Shape,
};

pub(crate) fn print(key: Bson) -> Result<String, CodecError> {
    match key {
        Bson::String(text) => return Ok(text),
        Bson::Int32(number) => Some(number.to_string()),
        Bson::Int64(number) => Some(number.to_string()),
        Bson::Boolean(flag) => Some(flag.to_string()),
        Bson::ObjectId(id) => Some(id.to_hex()),
        Bson::Binary(binary) if binary.subtype == BinarySubtype::Uuid => {
            binary.to_uuid().ok().map(|uuid| uuid.to_string())
        }
        _ => None,
    }
    .ok_or_else(|| CodecError::invalid("a map key stored as text, an integer, a bool, an ObjectId or a UUID"))
}

pub(crate) fn parse(shape: Shape, key: &str) -> Result<Bson, CodecError> {
    let parsed = match shape {
        Shape::Integer { .. } => return integer(key).map(Bson::Int64),
        // A filter or an update names an entry by the variant's own name, and would miss an alias.
        Shape::Enum(shape) if shape.variants.iter().any(|variant| variant.names[1..].contains(&key)) => None,
        Shape::Scalar(Tag::BOOL) => key.parse().ok().map(Bson::Boolean),
        Shape::Scalar(Tag::OBJECT_ID) => ObjectId::parse_str(key).ok().map(Bson::ObjectId),
        Shape::Uuid => Uuid::parse_str(key).ok().map(Bson::from),
        _ => return Ok(Bson::String(key.to_owned())),
    };
    // "01" and "1" would be one entry in Rust and two on the server.
    parsed.filter(|value| print(value.clone()).is_ok_and(|printed| printed == key)).ok_or_else(misspelled)
}

#[inline]
pub(super) fn integer(key: &str) -> Result<i64, CodecError> {
    let is_printed = matches!(key.as_bytes(), [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    key.parse().ok().filter(|_| is_printed).ok_or_else(misspelled)
}

fn misspelled() -> CodecError {
    CodecError::invalid("a key spelled as the map's key type prints it")
}
