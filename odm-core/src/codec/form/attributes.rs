//! A map stored as `[{k, v, unit}]`, so that one index serves every key.

use std::{
    any::TypeId,
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash},
    marker::PhantomData,
};

use super::{Form, Plain};
use crate::{
    codec::{CodecError, Fields, Reader, Stored, Tag, Writer},
    query::kind::{self, Keyable},
    schema::{FieldShape, ListKind, Shape, StructShape},
};

pub(crate) const KEY: &str = "k";
pub(crate) const VALUE: &str = "v";

/// `#[attributes]`.
pub struct AsAttributes;

/// What a map with `#[attributes]` can hold: any stored type, or an [`Attribute`](crate::attribute::Attribute).
#[diagnostic::on_unimplemented(message = "`{Self}` has no stored form", note = "derive `Embedded` on it")]
pub trait AttributeValue: Sized + 'static {
    /// What is stored as `v`.
    type Value: Stored;
    #[doc(hidden)]
    const HAS_UNIT: bool = false;
    #[doc(hidden)]
    fn parts(&self) -> (&Self::Value, Option<&str>);
    #[doc(hidden)]
    fn from_parts(value: Self::Value, unit: Option<String>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Stored> AttributeValue for T {
    type Value = T;

    fn parts(&self) -> (&T, Option<&str>) {
        (self, None)
    }

    fn from_parts(value: T, _: Option<String>) -> T {
        value
    }
}

struct Entry<K, V>(PhantomData<(K, V)>);

impl<K: Stored, V: AttributeValue> Entry<K, V> {
    const FIELDS: &[FieldShape] = &[
        FieldShape { name: KEY, key: KEY, shape: K::shape, ..FieldShape::PLAIN },
        FieldShape { name: VALUE, key: VALUE, shape: V::Value::shape, ..FieldShape::PLAIN },
        FieldShape {
            name: "unit",
            key: "unit",
            shape: Option::<String>::shape,
            omits_none: || true,
            ..FieldShape::PLAIN
        },
    ];
}

pub(crate) fn entry_shape<K: Stored, V: AttributeValue>() -> Shape {
    Shape::Struct(
        const {
            &StructShape {
                name: "Attribute",
                type_id: TypeId::of::<Entry<K, V>>(),
                // A unit beside a value that has none is a field like any other undeclared one.
                fields: Entry::<K, V>::FIELDS.split_at(if V::HAS_UNIT { 3 } else { 2 }).0,
                ..StructShape::PLAIN
            }
        },
    )
}

pub(crate) fn write_entry<K: Stored, V: AttributeValue>(
    key: &K,
    value: &V,
    out: &mut Writer,
) -> Result<Tag, CodecError> {
    let (start, (value, unit)) = (out.open()?, value.parts());
    out.field::<Plain, _>("\0k\0", key)?;
    out.field::<Plain, _>("\0v\0", value)?;
    unit.map(|unit| out.field_with("\0unit\0", |out| out.text(unit))).transpose()?;
    out.close(start, Tag::DOCUMENT)
}

fn read_entry<K: Stored, V: AttributeValue>(tag: Tag, input: &mut Reader<'_>) -> Result<(K, V), CodecError> {
    let slot = |key: &[u8]| [&b"k"[..], b"v", b"unit"].iter().position(|own| *own == key).unwrap_or(usize::MAX);
    let mut fields = Fields::<3>::open(tag, input, slot)?;
    let (key, value) = (fields.field::<Plain, K>(0, "k\0")?, fields.field::<Plain, V::Value>(1, "v\0")?);
    let unit = if V::HAS_UNIT { fields.field::<Plain, _>(2, "unit\0")? } else { None };
    Ok((key, V::from_parts(value, unit)))
}

macro_rules! maps {
    ($([$($bounds:tt)*] $map:ty;)*) => {$(
        impl<V: AttributeValue, $($bounds)*> Form<$map> for AsAttributes
        where
            K::Kind: Keyable,
        {
            type Kind = kind::Attributes<K, V>;

            fn shape() -> Shape {
                Shape::List { item: entry_shape::<K, V>, kind: ListKind::Set }
            }

            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<$map, CodecError> {
                if tag != Tag::ARRAY {
                    return Err(CodecError::wrong_type("an array of attributes", tag));
                }
                let (mut entries, mut map) = (input.body()?, <$map>::default());
                while let Some((tag, _)) = entries.header()? {
                    let (key, value) = read_entry::<K, V>(tag, &mut entries).map_err(|error| error.at(map.len()))?;
                    // A filter would see both, and a read only one.
                    if map.insert(key, value).is_some() {
                        return Err(CodecError::invalid("each attribute once").at(map.len()));
                    }
                }
                Ok(map)
            }

            fn write(map: &$map, out: &mut Writer) -> Result<Tag, CodecError> {
                let start = out.open()?;
                for (index, (key, value)) in map.iter().enumerate() {
                    out.item_with(index, |out| write_entry(key, value, out))?;
                }
                out.close(start, Tag::ARRAY)
            }
        }
    )*};
}

maps! {
    [K: Stored + Ord] BTreeMap<K, V>;
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] HashMap<K, V, S>;
}

#[cfg(feature = "indexmap")]
maps! {
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] indexmap::IndexMap<K, V, S>;
}
