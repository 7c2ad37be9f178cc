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
    ($([$($bounds:tt)*] $type:ty;)*) => {$(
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
                let mut map = Self::default();
                input.entries(tag, |key, tag, input| {
                    let (key, value) = (K::read_key(key)?, V::read(tag, input)?);
                    // Of two fields with one key the server sees the first.
                    map.entry(key).or_insert(value);
                    Ok(())
                })?;
                Ok(map)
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
    [K: Stored + Ord] BTreeMap<K, V>;
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] HashMap<K, V, S>;
}

#[cfg(feature = "indexmap")]
maps! {
    [K: Stored + Eq + Hash, S: BuildHasher + Default + 'static] indexmap::IndexMap<K, V, S>;
}
