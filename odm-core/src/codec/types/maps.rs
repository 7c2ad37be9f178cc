//! Maps. Of two fields with one key the server sees the first, and so does a read.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash},
};

use crate::{
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::kind::{self, Keyable},
    schema::Shape,
};

macro_rules! maps {
    ($([$($bounds:tt)*] $type:ty: $read:expr;)*) => {$(
        impl<V: Stored, $($bounds)*> Stored for $type
        where
            K::Kind: Keyable,
        {
            type Kind = kind::Map<K, V>;
            #[inline]
            fn shape() -> Shape {
                Shape::Map { key: K::shape, value: V::shape }
            }
            #[inline]
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                $read(tag, input)
            }
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                let start = out.open()?;
                for (key, value) in self {
                    out.entry(&key.key()?, |out| value.write(out))?;
                }
                out.close(start, Tag::DOCUMENT)
            }
        }
    )*};
}

#[inline]
fn collect<K: Stored, V: Stored, C>(
    tag: Tag,
    input: &mut Reader<'_>,
    with_capacity: impl FnOnce(usize) -> C,
    add: impl Fn(&mut C, K, V),
) -> Result<C, CodecError> {
    let mut entries = with_capacity(Reader::document(&mut input.clone(), tag)?.capacity_for::<(K, V)>());
    input.entries(tag, |key, tag, input| {
        add(&mut entries, K::read_key(key)?, V::read(tag, input)?);
        Ok(())
    })?;
    Ok(entries)
}

/// Builds the tree in one go, which is fastest in the stored order but keeps the last of equal keys.
#[inline]
fn read_tree<K: Stored + Ord, V: Stored>(tag: Tag, input: &mut Reader<'_>) -> Result<BTreeMap<K, V>, CodecError> {
    let mut entries = collect(tag, input, Vec::with_capacity, |entries, key, value| entries.push((key, value)))?;
    if !entries.is_sorted_by(|left, right| left.0 < right.0) {
        entries.reverse();
    }
    Ok(BTreeMap::from_iter(entries))
}

macro_rules! hashed {
    ($($map:ident)::+) => {
        maps! {
            [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] $($map)::+<K, V, S>: |tag, input| {
                collect(tag, input, |capacity| Self::with_capacity_and_hasher(capacity, S::default()), |map, key, value| {
                    map.entry(key).or_insert(value);
                })
            };
        }
    };
}

maps! { [K: Stored + Ord] BTreeMap<K, V>: read_tree; }
hashed!(HashMap);
#[cfg(feature = "indexmap")]
hashed!(indexmap::IndexMap);
