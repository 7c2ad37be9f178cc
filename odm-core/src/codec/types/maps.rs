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
    ($([$($bounds:tt)*] $type:ty: $with_capacity:expr, $add:expr, $finish:expr;)*) => {$(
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
                let capacity = Reader::document(&mut input.clone(), tag)?.capacity_for::<(K, V)>();
                let mut map = $with_capacity(capacity);
                input.entries(tag, |key, tag, input| {
                    $add(&mut map, K::read_key(key)?, V::read(tag, input)?);
                    Ok(())
                })?;
                Ok($finish(map))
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

/// Builds the tree in one go. That keeps the last of equal keys, hence the reversal, which the sort undoes in one pass.
#[inline]
fn tree<K: Ord, V>(mut entries: Vec<(K, V)>) -> BTreeMap<K, V> {
    entries.reverse();
    BTreeMap::from_iter(entries)
}

maps! {
    [K: Stored + Ord] BTreeMap<K, V>:
        Vec::with_capacity, |entries: &mut Vec<_>, key, value| entries.push((key, value)), tree;
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] HashMap<K, V, S>:
        |capacity| Self::with_capacity_and_hasher(capacity, S::default()),
        |map: &mut Self, key, value| { map.entry(key).or_insert(value); },
        std::convert::identity;
}

#[cfg(feature = "indexmap")]
maps! {
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] indexmap::IndexMap<K, V, S>:
        |capacity| Self::with_capacity_and_hasher(capacity, S::default()),
        |map: &mut Self, key, value| { map.entry(key).or_insert(value); },
        std::convert::identity;
}
