use super::Shape;
use crate::{
    bson::{Binary, Bson, Uuid, oid::ObjectId},
    codec::Tag,
};

/// The ways in which an ObjectId or a UUID is stored when it is not stored as itself.
///
/// Hex digits may be all lower or all upper case. Mixed case is refused, since no filter could find it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// An ObjectId as text.
    ObjectIdAsText,
    /// An ObjectId as itself or as text.
    ObjectIdOrText,
    /// Any text, where text that is an ObjectId may be stored as one.
    AnyTextOrObjectId,
    /// A UUID as hyphenated text.
    UuidAsText,
    /// A UUID as generic binary data.
    UuidAsBinary,
}

impl Spelling {
    pub(crate) fn natural_shape(self) -> Shape {
        match self {
            Spelling::UuidAsText | Spelling::UuidAsBinary => Shape::Uuid,
            _ => Shape::Scalar(Tag::OBJECT_ID),
        }
    }

    pub(crate) fn expected(self) -> &'static str {
        match self.natural_shape() {
            Shape::Uuid => "a hyphenated UUID in one letter case",
            _ => "24 hex digits in one letter case",
        }
    }

    /// The server's pattern for the text that [`parse`](Self::parse) accepts.
    pub(crate) fn pattern(self) -> String {
        let one_case = |digit: &str| match self.natural_shape() {
            Shape::Uuid => format!("{digit}{{8}}(?:-{digit}{{4}}){{3}}-{digit}{{12}}"),
            _ => format!("{digit}{{24}}"),
        };
        format!(r"\A(?:{}|{})\z", one_case("[0-9a-f]"), one_case("[0-9A-F]"))
    }

    /// The identifier that a text spells.
    pub(crate) fn parse(self, text: &str) -> Option<Bson> {
        let id: Bson = match self.natural_shape() {
            Shape::Uuid => Uuid::parse_str(text).ok()?.into(),
            _ => ObjectId::parse_str(text).ok()?.into(),
        };
        self.all(&id).iter().any(|spelled| spelled.as_str() == Some(text)).then_some(id)
    }

    /// The identifier that a stored value stands for, or the value itself.
    pub(crate) fn read(self, stored: &Bson) -> Bson {
        match stored {
            Bson::String(text) => self.parse(text),
            Bson::Binary(binary) => Some(Binary { subtype: 4.into(), bytes: binary.bytes.clone() }.into()),
            _ => None,
        }
        .unwrap_or_else(|| stored.clone())
    }

    pub(crate) fn write(self, id: &Bson) -> Bson {
        self.all(id).swap_remove(0)
    }

    /// Every stored value that reads as `id`, the written one first.
    pub(crate) fn all(self, id: &Bson) -> Vec<Bson> {
        let text = match id {
            Bson::ObjectId(id) => id.to_hex(),
            Bson::Binary(binary) if self == Spelling::UuidAsBinary => {
                return vec![Binary { subtype: 0.into(), bytes: binary.bytes.clone() }.into()];
            }
            Bson::Binary(binary) => binary.to_uuid().map(|uuid| uuid.to_string()).unwrap_or_default(),
            other => return vec![other.clone()],
        };
        let upper = text.to_uppercase().into();
        match self {
            Spelling::AnyTextOrObjectId => vec![id.clone(), text.into()],
            Spelling::ObjectIdOrText => vec![id.clone(), text.into(), upper],
            _ => vec![text.into(), upper],
        }
    }
}
