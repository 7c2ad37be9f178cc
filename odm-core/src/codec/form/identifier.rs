//! Identifiers that other programs stored as text, or text that they stored as an identifier.

use super::{AsBinary, Form};
use crate::{
    Id, Identified,
    bson::{Bson, Uuid, oid::ObjectId},
    codec::{CodecError, Reader, Stored, Tag, Writer, from_bson},
    query::kind,
    schema::{Shape, Spelling},
};

/// `#[odm(as_text)]`: an ObjectId or a UUID stored as a string.
pub struct AsText;

/// `#[odm(as_object_id)]`: a `String` of 24 hex digits stored as an ObjectId.
pub struct AsObjectId;

/// `#[odm(text_or_object_id)]`: an id stored either way. It is written as an ObjectId where it is one.
pub struct TextOrObjectId;

fn parse<T: Stored>(spelling: Spelling, tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError> {
    let parsed = spelling.parse(input.text(tag)?);
    from_bson(&parsed.ok_or_else(|| CodecError::invalid(spelling.expected()))?)
}

macro_rules! as_text {
    ($type:ty, $spelling:expr) => {
        impl Form<$type> for AsText {
            type Kind = kind::Exact;
            fn shape() -> Shape {
                Shape::Spelled($spelling)
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<$type, CodecError> {
                parse($spelling, tag, input)
            }
            fn write(value: &$type, out: &mut Writer) -> Result<Tag, CodecError> {
                out.text(&value.to_string())
            }
        }
    };
}

macro_rules! uuid_forms {
    ($type:ty) => {
        as_text!($type, Spelling::UuidAsText);

        impl Form<$type> for AsBinary {
            type Kind = kind::Ordered;
            fn shape() -> Shape {
                Shape::Spelled(Spelling::UuidAsBinary)
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<$type, CodecError> {
                let bytes = <Self as Form<Vec<u8>>>::read(tag, input)?.try_into();
                Ok(<$type>::from_bytes(bytes.map_err(|_| CodecError::invalid("16 bytes"))?))
            }
            fn write(value: &$type, out: &mut Writer) -> Result<Tag, CodecError> {
                match crate::codec::to_bson(value)? {
                    Bson::Binary(binary) => out.binary(0, &binary.bytes),
                    _ => Err(CodecError::conversion::<$type>()),
                }
            }
        }
    };
}

as_text!(ObjectId, Spelling::ObjectIdAsText);
uuid_forms!(Uuid);
#[cfg(feature = "uuid")]
uuid_forms!(uuid::Uuid);

impl Form<String> for AsObjectId {
    type Kind = kind::Ordered;
    fn shape() -> Shape {
        ObjectId::shape()
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<String, CodecError> {
        ObjectId::read(tag, input).map(ObjectId::to_hex)
    }
    fn write(value: &String, out: &mut Writer) -> Result<Tag, CodecError> {
        let id = ObjectId::parse_str(value).map_err(|_| CodecError::invalid("24 hex digits"))?;
        id.write(out)
    }
}

impl Form<ObjectId> for TextOrObjectId {
    type Kind = kind::Exact;
    fn shape() -> Shape {
        Shape::Spelled(Spelling::ObjectIdOrText)
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<ObjectId, CodecError> {
        match tag {
            Tag::STRING => parse(Spelling::ObjectIdOrText, tag, input),
            _ => ObjectId::read(tag, input),
        }
    }
    fn write(value: &ObjectId, out: &mut Writer) -> Result<Tag, CodecError> {
        value.write(out)
    }
}

impl Form<String> for TextOrObjectId {
    type Kind = kind::Exact;
    fn shape() -> Shape {
        Shape::Spelled(Spelling::AnyTextOrObjectId)
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<String, CodecError> {
        match tag {
            Tag::OBJECT_ID => <AsObjectId as Form<String>>::read(tag, input),
            _ => String::read(tag, input),
        }
    }
    fn write(value: &String, out: &mut Writer) -> Result<Tag, CodecError> {
        match Spelling::AnyTextOrObjectId.parse(value) {
            Some(id) => id.write(out),
            None => out.text(value),
        }
    }
}

macro_rules! through_id {
    ($($form:ty),*) => {$(
        impl<M: Identified> Form<Id<M>> for $form
        where
            $form: Form<M::Key>,
        {
            type Kind = <$form as Form<M::Key>>::Kind;
            fn shape() -> Shape {
                <Self as Form<M::Key>>::shape()
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Id<M>, CodecError> {
                <Self as Form<M::Key>>::read(tag, input).map(Id::new)
            }
            fn write(value: &Id<M>, out: &mut Writer) -> Result<Tag, CodecError> {
                <Self as Form<M::Key>>::write(value.key(), out)
            }
        }
    )*};
}

through_id!(AsText, AsObjectId, TextOrObjectId, AsBinary);
