//! Rust values to BSON bytes and back.
//!
//! [`Stored`] is the one trait behind a type's bytes, its validator and its query operands.

pub(crate) mod decimal;
mod error;
mod fields;
pub mod form;
pub(crate) mod map_key;
mod raw;
mod reader;
pub(crate) mod splice;
mod tag;
mod types;
pub(crate) mod value;
mod variant;
mod writer;

pub use error::{CodecError, Problem};
#[doc(hidden)]
pub use fields::Fields;
pub use form::{Form, Plain};
#[doc(hidden)]
pub use raw::Raw;
pub(crate) use raw::{Element, Elements};
#[doc(hidden)]
pub use reader::Items;
pub use reader::Reader;
pub use tag::Tag;
#[doc(hidden)]
pub use variant::Variant;
pub use writer::Writer;

use crate::{bson::Bson, query::kind::Kind, schema::Shape};

/// The deepest nesting of documents and arrays that is read or written. It is MongoDB's own limit.
pub const MAX_DEPTH: u32 = 100;

/// A type with a stored form.
///
/// Derive it with [`Embedded`](macro@crate::Embedded) or [`Model`](macro@crate::Model), or
/// implement it by handing the work to a type that already has one:
///
/// ```
/// use odm_core::codec::{CodecError, Reader, Stored, Tag, Writer};
/// use odm_core::{query::kind, schema::Shape};
///
/// struct Percent(u8);
///
/// impl Stored for Percent {
///     type Kind = kind::Ordered;
///     fn shape() -> Shape {
///         Shape::Integer { min: 0, max: 100, wide: false }
///     }
///     fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
///         let value = u8::read(tag, input)?;
///         (value <= 100).then_some(Self(value)).ok_or_else(|| CodecError::invalid("0 to 100"))
///     }
///     fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
///         self.0.write(out)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored form",
    label = "cannot be stored",
    note = "derive `Embedded` on it, or put `#[odm(serde)]` on the field to store it through serde"
)]
pub trait Stored: Sized + 'static {
    /// Which filter, sort and update operators the type offers.
    type Kind: Kind;

    /// What the stored value looks like. The validator and the query compiler work from this.
    fn shape() -> Shape;

    /// Consumes one value of type `tag` from `input`.
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError>;

    /// Appends the value to `out` and returns the type that it was written as.
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError>;

    /// The value of a field that the document lacks, if that is not an error.
    #[inline]
    fn missing() -> Option<Self> {
        None
    }

    /// What a builder puts in a field that the library fills on insert.
    ///
    /// Override it if the type refuses the zero of its shape.
    fn placeholder() -> Option<Self> {
        from_bson(&Self::shape().zero()).ok()
    }

    #[doc(hidden)]
    fn read_key(key: &str) -> Result<Self, CodecError> {
        from_bson(&map_key::parse(Self::shape(), key)?)
    }

    #[doc(hidden)]
    fn key(&self) -> Result<std::borrow::Cow<'_, str>, CodecError> {
        map_key::print(to_bson(self)?).map(Into::into)
    }
}

/// Encodes a struct, or any other value that is stored as a document.
pub fn to_bytes<T: Stored>(value: &T) -> Result<Vec<u8>, CodecError> {
    Writer::with_scratch(|out| match value.write(out)? {
        Tag::DOCUMENT => Ok(out.take_bytes()),
        other => Err(CodecError::wrong_type("a document", other)),
    })
}

/// Decodes a document as it is. [`decode`](crate::schema::decode) also upgrades old versions.
pub fn from_bytes<T: Stored>(bytes: &[u8]) -> Result<T, CodecError> {
    let mut input = Reader::new(bytes, 0);
    let value = T::read(Tag::DOCUMENT, &mut input)?;
    if input.rest().is_empty() { Ok(value) } else { Err(Problem::Malformed.into()) }
}

/// The stored form of a value.
pub fn to_bson<T: Stored>(value: &T) -> Result<Bson, CodecError> {
    value::encode::<Plain, T>(value)
}

/// The value that a stored form stands for.
pub fn from_bson<T: Stored>(stored: &Bson) -> Result<T, CodecError> {
    value::decode::<Plain, T>(stored)
}
