use std::{cmp::Ordering, fmt, hash::Hash, marker::PhantomData, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Identified,
    bson::{self, oid::ObjectId},
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::kind,
    schema::Shape,
};

/// The key of a document of model `M`.
///
/// It is stored as the bare key, and is plain text in JSON and in a URL.
// The marker comes last so that checking `Id<M>: Sized` does not need `M::Key`.
pub struct Id<M: Identified>(M::Key, PhantomData<fn() -> M>);

impl<M: Identified> Id<M> {
    /// Wraps a key.
    #[inline]
    pub const fn new(key: M::Key) -> Self {
        Self(key, PhantomData)
    }

    /// A fresh id.
    pub fn generate() -> Self
    where
        M::Key: Generate,
    {
        Self::new(M::Key::generate())
    }

    /// The key.
    pub fn key(&self) -> &M::Key {
        &self.0
    }

    /// Unwraps the key.
    pub fn into_key(self) -> M::Key {
        self.0
    }
}

/// A key type whose values the library can make, so that builders need no id.
pub trait Generate {
    /// A value that no other call returns.
    fn generate() -> Self;
}

impl Generate for ObjectId {
    fn generate() -> Self {
        ObjectId::new()
    }
}

impl Generate for bson::Uuid {
    fn generate() -> Self {
        bson::Uuid::new()
    }
}

#[cfg(feature = "uuid")]
impl Generate for uuid::Uuid {
    fn generate() -> Self {
        uuid::Uuid::new_v4()
    }
}

impl<T: Generate> Generate for Option<T> {
    fn generate() -> Self {
        Some(T::generate())
    }
}

impl<M: Identified<Key: Generate>> Generate for Id<M> {
    fn generate() -> Self {
        Id::generate()
    }
}

/// What names one document: an [`Id`], or a bare key when the model is spelled out, as in `db.get::<User>("ada")`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an id of `{M}`",
    note = "pass an `Id<{M}>`; `Id::new(key)` wraps any key"
)]
pub trait IntoId<M: Identified> {
    /// The id.
    fn into_id(self) -> Id<M>;
}

impl<M: Identified> IntoId<M> for Id<M> {
    fn into_id(self) -> Id<M> {
        self
    }
}

impl<M: Identified<Key: Clone>> IntoId<M> for &Id<M> {
    fn into_id(self) -> Id<M> {
        self.clone()
    }
}

macro_rules! bare_keys {
    ($($given:ty => $key:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<M: Identified<Key = $key>> IntoId<M> for $given {
            fn into_id(self) -> Id<M> {
                Id::new(self.into())
            }
        }

        impl<M: Identified<Key = $key>> From<$given> for Id<M> {
            fn from(key: $given) -> Self {
                key.into_id()
            }
        }
    )*};
}

bare_keys!(ObjectId => ObjectId, String => String, &str => String, &String => String, bson::Uuid => bson::Uuid);
bare_keys!(i32 => i32, i64 => i64, u32 => u32, u64 => u64);
#[cfg(feature = "uuid")]
bare_keys!(uuid::Uuid => uuid::Uuid);

impl<M: Identified> Stored for Id<M> {
    type Kind = kind::IdOf<M>;
    #[inline]
    fn shape() -> Shape {
        M::Key::shape()
    }
    #[inline]
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        M::Key::read(tag, input).map(Self::new)
    }
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        self.0.write(out)
    }
}

impl<M: Identified<Key: Into<bson::Bson>>> From<Id<M>> for bson::Bson {
    fn from(id: Id<M>) -> Self {
        id.0.into()
    }
}

impl<M: Identified<Key: Clone>> Clone for Id<M> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<M: Identified<Key: Copy>> Copy for Id<M> {}

/// A fresh id, as with `ObjectId::default`.
impl<M: Identified<Key: Generate>> Default for Id<M> {
    fn default() -> Self {
        Self::generate()
    }
}

impl<M: Identified<Key: PartialEq>> PartialEq for Id<M> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<M: Identified<Key: Eq>> Eq for Id<M> {}

impl<M: Identified<Key: PartialOrd>> PartialOrd for Id<M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }
}

impl<M: Identified<Key: Ord>> Ord for Id<M> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<M: Identified<Key: Hash>> Hash for Id<M> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<M: Identified<Key: fmt::Debug>> fmt::Debug for Id<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<M: Identified<Key: fmt::Display>> fmt::Display for Id<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<M: Identified<Key: FromStr>> FromStr for Id<M> {
    type Err = <M::Key as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::new)
    }
}

impl<M: Identified<Key: Serialize>> Serialize for Id<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // An ObjectId alone would be `{"$oid": ..}` in JSON.
        if serializer.is_human_readable()
            && matches!(Self::shape(), Shape::Scalar(Tag::OBJECT_ID) | Shape::Uuid)
            && let Ok(text) = self.0.key()
        {
            return serializer.serialize_str(&text);
        }
        self.0.serialize(serializer)
    }
}

impl<'de, M: Identified<Key: Deserialize<'de>>> Deserialize<'de> for Id<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        M::Key::deserialize(deserializer).map(Self::new)
    }
}
