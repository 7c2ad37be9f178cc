use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet, VecDeque},
    hash::{BuildHasher, Hash},
    marker::PhantomData,
    sync::Arc,
};

use crate::{
    codec::{CodecError, Form, Plain, Reader, Stored, Tag, Writer},
    query::kind,
    schema::{ListKind, Shape},
};

#[inline]
pub(in crate::codec) fn read_option<F: Form<T>, T>(tag: Tag, input: &mut Reader<'_>) -> Result<Option<T>, CodecError> {
    match tag {
        Tag::NULL => Ok(None),
        Tag::INLINE if !declares_any(F::shape(), input)? => Ok(None),
        _ => F::read(tag, input).map(Some),
    }
}

/// A flattened `Option` is `None` only when none of its fields is stored; half of one is an error.
fn declares_any(shape: Shape, input: &Reader<'_>) -> Result<bool, CodecError> {
    for element in input.elements() {
        if shape.has_free_keys() || shape.declares(element?.name()?, input.rest()) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[inline]
pub(in crate::codec) fn read_list<F: Form<T>, T>(tag: Tag, input: &mut Reader<'_>) -> Result<Vec<T>, CodecError> {
    let mut items = input.items(tag)?;
    let mut list = Vec::with_capacity(items.capacity_for::<T>());
    while let Some(item) = items.next_item::<F, T>()? {
        list.push(item);
    }
    Ok(list)
}

impl<T: Stored> Stored for Option<T> {
    type Kind = kind::Optional<T, Plain>;
    #[inline]
    fn shape() -> Shape {
        Shape::Optional { inner: T::shape, sentinels: &[] }
    }
    #[inline]
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        read_option::<Plain, T>(tag, input)
    }
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        self.as_ref().map_or(Ok(Tag::NULL), |value| value.write(out))
    }
    #[inline]
    fn missing() -> Option<Self> {
        Some(None)
    }
}

macro_rules! pointers {
    ($($type:ty: [$($bound:path)?] $new:expr;)*) => {$(
        impl<T: Stored $(+ $bound)?> Stored for $type {
            type Kind = kind::Pointer<T>;
            #[inline]
            fn shape() -> Shape {
                T::shape()
            }
            #[inline]
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                T::read(tag, input).map($new)
            }
            #[inline]
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                T::write(self, out)
            }
            fn missing() -> Option<Self> {
                T::missing().map($new)
            }
        }
    )*};
}

pointers! {
    Box<T>: [] Box::new;
    Arc<T>: [] Arc::new;
    Cow<'static, T>: [Clone] Cow::Owned;
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty: $kind:ident $convert:expr;)*) => {$(
        impl<$($generics)*> Stored for $type {
            type Kind = kind::List<T, Plain>;
            #[inline]
            fn shape() -> Shape {
                Shape::List { item: T::shape, kind: ListKind::$kind }
            }
            #[inline]
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                read_list::<Plain, T>(tag, input).map($convert)
            }
            #[inline]
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                out.array::<Plain, T>(self.iter())
            }
        }
    )*};
}

lists! {
    [T: Stored] Vec<T>: Sequence Into::into;
    [T: Stored] VecDeque<T>: Sequence Into::into;
    [T: Stored] Box<[T]>: Sequence Into::into;
    [T: Stored] Arc<[T]>: Sequence Into::into;
    [T: Stored + Clone] Cow<'static, [T]>: Sequence Into::into;
    [T: Stored + Ord] BTreeSet<T>: Set Self::from_iter;
    [T: Stored + Eq + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>: Set Self::from_iter;
}

#[cfg(feature = "indexmap")]
lists! {
    [T: Stored + Eq + Hash, S: BuildHasher + Default + 'static] indexmap::IndexSet<T, S>: Set Self::from_iter;
}

impl<T: Stored, const N: usize> Stored for [T; N] {
    type Kind = kind::Array<T, Plain>;
    fn shape() -> Shape {
        Shape::List { item: T::shape, kind: ListKind::Fixed(N) }
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        let items = read_list::<Plain, T>(tag, input)?;
        items.try_into().map_err(|_| CodecError::invalid("an array of the declared length"))
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.array::<Plain, T>(self)
    }
}

macro_rules! tuples {
    ($(($($index:tt $type:ident)*))*) => {$(
        impl<$($type: Stored),*> Stored for ($($type,)*) {
            type Kind = kind::Exact;
            fn shape() -> Shape {
                Shape::Tuple(const { &[$($type::shape),*] })
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                let mut items = input.items(tag)?;
                let tuple = ($(items.required::<Plain, $type>()?,)*);
                items.finish(tuple)
            }
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                let start = out.open()?;
                $(out.item::<Plain, $type>($index, &self.$index)?;)*
                out.close(start, Tag::ARRAY)
            }
        }
    )*};
}

tuples! {
    (0 A)
    (0 A 1 B)
    (0 A 1 B 2 C)
    (0 A 1 B 2 C 3 D)
    (0 A 1 B 2 C 3 D 4 E)
    (0 A 1 B 2 C 3 D 4 E 5 F)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K)
    (0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L)
}

macro_rules! units {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> Stored for $type {
            type Kind = kind::Exact;
            fn shape() -> Shape {
                Shape::Scalar(Tag::NULL)
            }
            fn read(tag: Tag, _: &mut Reader<'_>) -> Result<Self, CodecError> {
                match tag {
                    Tag::NULL | Tag::INLINE => Ok(Self::default()),
                    other => Err(CodecError::wrong_type("null", other)),
                }
            }
            fn write(&self, _: &mut Writer) -> Result<Tag, CodecError> {
                Ok(Tag::NULL)
            }
        }
    )*};
}

units! {
    [] ();
    [T: ?Sized + 'static] PhantomData<T>;
}
