//! Values that serde reads and writes. The library cannot see inside them, so they cannot be queried.

use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use super::Form;
use crate::{
    codec::{CodecError, Reader, Tag, Writer, splice, value},
    query::kind,
    schema::Shape,
};

/// `#[odm(serde)]`: the bytes that the driver's `Collection<T>` writes for the field.
pub struct ViaSerde;

/// `#[serde(with = ..)]` on the `N`th field of `Owner`.
pub struct With<Owner, const N: usize>(PhantomData<Owner>);

/// The serde functions of a type's `N`th field.
pub trait SerdeWith<const N: usize, T>: 'static {
    /// Calls the field's `serialize_with`.
    fn serialize<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error>;
    /// Calls the field's `deserialize_with`.
    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error>;
}

#[derive(Serialize, Deserialize)]
struct Wrapped<T> {
    v: T,
}

fn read<T: DeserializeOwned, Named>(tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError> {
    let wrapped = value::wrap(value::checked(tag, input)?)?;
    let wrapped: Wrapped<T> = bson2::from_slice(&wrapped).map_err(|_| CodecError::conversion::<Named>())?;
    Ok(wrapped.v)
}

fn write<Named>(v: impl Serialize, out: &mut Writer) -> Result<Tag, CodecError> {
    let wrapped = bson2::to_vec(&Wrapped { v }).map_err(|_| CodecError::conversion::<Named>())?;
    value::unwrap(&wrapped, out)
}

impl<T: Serialize + DeserializeOwned> Form<T> for ViaSerde {
    type Kind = kind::Opaque;
    fn shape() -> Shape {
        Shape::Opaque { optional: || <Self as Form<T>>::missing().is_some() }
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError> {
        read::<T, T>(tag, input)
    }
    fn write(value: &T, out: &mut Writer) -> Result<Tag, CodecError> {
        write::<T>(value, out)
    }
    fn missing() -> Option<T> {
        bson2::from_slice::<Wrapped<T>>(splice::EMPTY.bytes).ok().map(|wrapped| wrapped.v)
    }
}

struct Through<Owner, const N: usize, T>(T, PhantomData<Owner>);

impl<Owner: SerdeWith<N, T>, const N: usize, T> Serialize for Through<Owner, N, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Owner::serialize(self.0, serializer)
    }
}

impl<'de, Owner: SerdeWith<N, T>, const N: usize, T> Deserialize<'de> for Through<Owner, N, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Owner::deserialize(deserializer)?, PhantomData))
    }
}

impl<Owner: SerdeWith<N, T>, const N: usize, T> Form<T> for With<Owner, N> {
    type Kind = kind::Opaque;
    fn shape() -> Shape {
        Shape::Opaque { optional: || false }
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError> {
        read::<Through<Owner, N, T>, T>(tag, input).map(|through| through.0)
    }
    fn write(value: &T, out: &mut Writer) -> Result<Tag, CodecError> {
        write::<T>(Through::<Owner, N, &T>(value, PhantomData), out)
    }
}
