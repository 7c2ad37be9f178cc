use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash},
};

use crate::{
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::kind::{self, Keyable},
    schema::Shape,
};

/// Builds a map in one go, at its final size. Of two fields with one key the server sees the first.
fn first_wins<K, V, M: FromIterator<(K, V)>>(entries: Vec<(K, V)>) -> M {
    entries.into_iter().rev().collect()
}

macro_rules! maps {
    ($([$($bounds:tt)*] $type:ty: $build:expr;)*) => {$(
        impl<V: Stored, $($bounds)*> Stored for $type
        where
            K::Kind: Keyable,
        {
            type Kind = kind::Map<K, V>;
            #[inline]
            fn shape() -> Shape {
                Shape::Map { key: K::shape, value: V::shape }
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                let mut entries = Vec::with_capacity(16);
                input.entries(tag, |key, tag, input| {
                    entries.push((K::read_key(key)?, V::read(tag, input)?));
                    Ok(())
                })?;
                Ok($build(entries))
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

maps! {
    [K: Stored + Ord] BTreeMap<K, V>: first_wins;
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] HashMap<K, V, S>: first_wins;
}

#[cfg(feature = "indexmap")]
maps! {
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] indexmap::IndexMap<K, V, S>: |entries: Vec<(K, V)>| {
        let mut map = Self::with_capacity_and_hasher(entries.len(), S::default());
        for (key, value) in entries {
            map.entry(key).or_insert(value);
        }
        map
    };
}
