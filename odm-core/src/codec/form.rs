//! Stored forms that a field chooses with an attribute, in place of its type's own.

mod attributes;
mod db_ref;
mod identifier;
mod serde;

use std::marker::PhantomData;

pub use self::attributes::{AsAttributes, AttributeValue};
pub(crate) use self::attributes::{KEY as ATTRIBUTE_KEY, VALUE as ATTRIBUTE_VALUE, entry_shape, write_entry};
pub use self::db_ref::DbRef;
pub use self::identifier::{AsObjectId, AsText, TextOrObjectId};
pub use self::serde::ViaSerde;
#[doc(hidden)]
pub use self::serde::{SerdeWith, With};
use super::{CodecError, Raw, Reader, Stored, Tag, Writer, types::containers};
use crate::{
    bson::Bson,
    query::kind::{self, Kind},
    schema::{ListKind, Shape},
};

/// One way of storing a `T`. The methods mirror those of [`Stored`].
#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be stored in the form `{Self}`",
    label = "this field's type does not suit its `#[odm(..)]` form"
)]
pub trait Form<T>: 'static {
    /// See [`Stored::Kind`].
    type Kind: Kind;
    /// See [`Stored::shape`].
    fn shape() -> Shape;
    /// See [`Stored::read`].
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError>;
    /// See [`Stored::write`].
    fn write(value: &T, out: &mut Writer) -> Result<Tag, CodecError>;
    /// See [`Stored::missing`].
    fn missing() -> Option<T> {
        None
    }
    /// See [`Stored::placeholder`].
    fn placeholder() -> Option<T>
    where
        Self: Sized,
    {
        super::value::decode::<Self, T>(&Self::shape().zero()).ok()
    }
}

/// The type's own form.
pub struct Plain;

impl<T: Stored> Form<T> for Plain {
    type Kind = T::Kind;
    #[inline]
    fn shape() -> Shape {
        T::shape()
    }
    #[inline(always)]
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError> {
        T::read(tag, input)
    }
    #[inline(always)]
    fn write(value: &T, out: &mut Writer) -> Result<Tag, CodecError> {
        value.write(out)
    }
    #[inline]
    fn missing() -> Option<T> {
        T::missing()
    }
    fn placeholder() -> Option<T> {
        T::placeholder()
    }
}

/// Lets a form apply to the value inside an `Option`.
macro_rules! through_option {
    ([$($generics:tt)*] $form:ty) => {
        impl<T: 'static, $($generics)*> Form<Option<T>> for $form
        where
            $form: Form<T>,
        {
            type Kind = kind::Optional<T, Self>;
            fn shape() -> Shape {
                Shape::Optional { inner: <Self as Form<T>>::shape, sentinels: &[] }
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Option<T>, CodecError> {
                containers::read_option::<Self, T>(tag, input)
            }
            fn write(value: &Option<T>, out: &mut Writer) -> Result<Tag, CodecError> {
                value.as_ref().map_or(Ok(Tag::NULL), |value| <Self as Form<T>>::write(value, out))
            }
            fn missing() -> Option<Option<T>> {
                Some(None)
            }
        }
    };
}

/// Lets a form apply to the values inside an `Option` or a `Vec`.
macro_rules! through_containers {
    ($($form:ty),*) => {$(
        through_option!([] $form);

        impl<T: 'static> Form<Vec<T>> for $form
        where
            $form: Form<T>,
        {
            type Kind = kind::List<T, Self>;
            fn shape() -> Shape {
                Shape::List { item: <Self as Form<T>>::shape, kind: ListKind::Sequence }
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Vec<T>, CodecError> {
                containers::read_list::<Self, T>(tag, input)
            }
            fn write(value: &Vec<T>, out: &mut Writer) -> Result<Tag, CodecError> {
                out.array::<Self, T>(value)
            }
        }
    )*};
}

through_containers!(AsText, AsObjectId, TextOrObjectId, DbRef);
through_option!([] AsBinary);
through_option!([F: 'static] OneOrMany<F>);

/// `#[odm(binary)]`: a `Vec<u8>` or a UUID as generic binary data.
pub struct AsBinary;

impl Form<Vec<u8>> for AsBinary {
    type Kind = kind::Exact;
    fn shape() -> Shape {
        Shape::Scalar(Tag::BINARY)
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Vec<u8>, CodecError> {
        match input.binary(tag)? {
            (0, bytes) => Ok(bytes.to_vec()),
            _ => Err(CodecError::invalid("binary data of subtype 0")),
        }
    }
    fn write(value: &Vec<u8>, out: &mut Writer) -> Result<Tag, CodecError> {
        out.binary(0, value)
    }
}

/// `#[odm(one_or_many)]`: a `Vec` that may be stored as its only element. It is written as an array.
pub struct OneOrMany<F>(PhantomData<F>);

impl<T: 'static, F: Form<T>> Form<Vec<T>> for OneOrMany<F> {
    type Kind = kind::List<T, F>;
    fn shape() -> Shape {
        Shape::List { item: F::shape, kind: ListKind::OneOrMany }
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Vec<T>, CodecError> {
        match tag {
            Tag::ARRAY => containers::read_list::<F, T>(tag, input),
            _ => Ok(vec![F::read(tag, input)?]),
        }
    }
    fn write(value: &Vec<T>, out: &mut Writer) -> Result<Tag, CodecError> {
        out.array::<F, T>(value)
    }
}

/// A stored value that means `None`.
#[derive(Clone, Copy, Debug)]
pub enum Sentinel {
    /// This string.
    Text(&'static str),
    /// This number, in any numeric type.
    Number(i32),
    /// This bool.
    Bool(bool),
}

impl Sentinel {
    pub(crate) fn to_bson(self) -> Bson {
        match self {
            Sentinel::Text(text) => text.into(),
            Sentinel::Number(number) => number.into(),
            Sentinel::Bool(flag) => flag.into(),
        }
    }

    pub(crate) fn matches(self, raw: Raw<'_>) -> bool {
        match (self, raw.tag) {
            (Sentinel::Text(text), Tag::STRING) => raw.text() == Some(text),
            (Sentinel::Number(number), Tag::INT32 | Tag::INT64 | Tag::DOUBLE) => raw.read::<Plain, i32>() == Ok(number),
            (Sentinel::Bool(flag), Tag::BOOL) => raw.read::<Plain, bool>() == Ok(flag),
            _ => false,
        }
    }
}

/// The sentinels of a type's `N`th field.
#[doc(hidden)]
pub trait Sentinels<const N: usize>: 'static {
    const VALUES: &'static [Sentinel];
}

/// `#[odm(none_as = ..)]`: an `Option` whose `None` may be stored as a sentinel. The first is written.
pub struct NoneAs<Owner, const N: usize, F>(PhantomData<(Owner, F)>);

impl<T: 'static, Owner: Sentinels<N>, const N: usize, F: Form<T>> Form<Option<T>> for NoneAs<Owner, N, F> {
    type Kind = kind::Optional<T, F>;
    fn shape() -> Shape {
        Shape::Optional { inner: F::shape, sentinels: Owner::VALUES }
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Option<T>, CodecError> {
        let mut ahead = *input;
        let raw = ahead.skip(tag)?;
        if Owner::VALUES.iter().any(|sentinel| sentinel.matches(raw)) {
            *input = ahead;
            return Ok(None);
        }
        containers::read_option::<F, T>(tag, input)
    }
    fn write(value: &Option<T>, out: &mut Writer) -> Result<Tag, CodecError> {
        let Some(value) = value else {
            return Owner::VALUES.first().map_or(Bson::Null, |first| first.to_bson()).write(out);
        };
        let raw = out.watch(|out| F::write(value, out))?;
        match Owner::VALUES.iter().any(|sentinel| sentinel.matches(raw)) {
            true => Err(CodecError::invalid("`None`, or a value that `none_as` does not list")),
            false => Ok(raw.tag),
        }
    }
    fn missing() -> Option<Option<T>> {
        Some(None)
    }
}
