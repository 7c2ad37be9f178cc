//! The typed handle of a path, and the operators that every kind shares.

mod attributes;
mod geo;
mod list;
mod map;
mod number;
mod text;

use std::marker::PhantomData;

pub use list::Length;

use super::{
    Condition, Filter, Operand, Path, Sort, Update,
    condition::{Comparison, Test},
    kind::{Always, Comparable, Equatable, Nullable, Open, Readable, Writable},
    sort::SortKey,
    update::{Action, Operation},
};
use crate::{
    Result,
    bson::Bson,
    codec::{CodecError, Form, Raw, value},
};

/// The path to a `T` inside an `M`.
///
/// Its [kind](super::kind) `K` decides which operators it has, `O` whether it takes `None`, and `A`
/// whether it can be written. Every operator acts on the value that a read would give.
pub struct Field<M, T, K, O = Always, A = Open> {
    pub(crate) path: Path,
    pub(crate) encode: fn(&T) -> Result<Bson, CodecError>,
    pub(crate) read: fn(Raw<'_>) -> Result<T, CodecError>,
    marker: PhantomData<fn(M, K, O, A)>,
}

/// A [`Field`], or the handle of a struct or an enum, which wraps one.
#[allow(missing_docs, reason = "the associated types are `Field`'s parameters")]
pub trait FieldRef {
    type Model;
    type Value;
    type Kind;
    type Presence;
    type Access;

    /// The field.
    fn as_field(&self) -> &FieldOf<Self>;
}

type FieldOf<F> = Field<
    <F as FieldRef>::Model,
    <F as FieldRef>::Value,
    <F as FieldRef>::Kind,
    <F as FieldRef>::Presence,
    <F as FieldRef>::Access,
>;

macro_rules! field_refs {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<M, T, K, O, A, $($generics)*> FieldRef for $type {
            type Model = M;
            type Value = T;
            type Kind = K;
            type Presence = O;
            type Access = A;
            fn as_field(&self) -> &Field<M, T, K, O, A> {
                self
            }
        }
    )*};
}

field_refs! {
    [] Field<M, T, K, O, A>;
    [H: std::ops::Deref<Target = Field<M, T, K, O, A>>] H;
}

impl<M, T, K, O, A> Clone for Field<M, T, K, O, A> {
    fn clone(&self) -> Self {
        Self { path: self.path.clone(), ..*self }
    }
}

impl<M, T, K, O, A> Field<M, T, K, O, A> {
    pub(crate) fn new<F: Form<T>>(path: Path) -> Self {
        Self { path, encode: value::encode::<F, T>, read: |raw| raw.read::<F, T>(), marker: PhantomData }
    }

    /// A path to something that has fields but no Rust type.
    pub(crate) fn without_value(path: Path) -> Self {
        fn refuse<T>() -> Result<T, CodecError> {
            Err(CodecError::invalid("a field of the variant"))
        }
        Self { path, encode: |_| refuse(), read: |_| refuse(), marker: PhantomData }
    }

    /// The stored, dotted path, for use with the driver.
    pub fn stored_path(&self) -> String {
        self.path.to_string()
    }

    #[doc(hidden)]
    pub fn __field(&self) -> Self {
        self.clone()
    }

    /// The operand's stored form, with null for `None`.
    #[inline]
    fn operand<P>(&self, operand: impl Operand<T, P>) -> Result<Bson> {
        let encoded = operand.lend(|value| value.map_or(Ok(Bson::Null), self.encode));
        Ok(encoded.map_err(|error| error.at(&self.path))?)
    }

    /// Whether an operand is a `Some` that no read gives, because its stored form means `None`.
    #[inline(always)]
    fn is_sentinel(&self, value: &Bson) -> bool {
        !matches!(value, Bson::Null) && self.path.shape().is_none(value)
    }

    fn filter(&self, build: impl FnOnce(&Path) -> Result<Condition>) -> Filter<M> {
        Filter::new(Condition::or_invalid(build(&self.path)))
    }

    fn test(&self, test: Test) -> Filter<M> {
        Filter::new(Condition::test(&self.path, test))
    }

    fn update(&self, operation: Result<Operation>) -> Update<M> {
        Update::new(operation.map(|operation| Action { path: self.path.clone(), operation }))
    }

    /// Equal to `value`. Sub-documents are compared field by field.
    pub fn eq(&self, value: impl Operand<T, O>) -> Filter<M>
    where
        K: Equatable,
        A: Readable,
    {
        match self.operand(value) {
            Ok(value) if self.is_sentinel(&value) => Filter::any([]),
            value => self.filter(|path| Ok(Condition::equals(path, value?))),
        }
    }

    /// Not equal to `value`. `None` differs from every `Some`.
    pub fn ne(&self, value: impl Operand<T, O>) -> Filter<M>
    where
        K: Equatable,
        A: Readable,
    {
        !self.eq(value)
    }

    /// Equal to one of `values`. An empty list matches nothing.
    pub fn is_in(&self, values: impl IntoIterator<Item = impl Operand<T, O>>) -> Filter<M>
    where
        K: Equatable,
        A: Readable,
    {
        let values: Result<Vec<_>> = values.into_iter().map(|value| self.operand(value)).collect();
        self.filter(|path| Ok(Condition::one_of(path, values?.into_iter().filter(|value| !self.is_sentinel(value)))))
    }

    /// Equal to none of `values`.
    pub fn not_in(&self, values: impl IntoIterator<Item = impl Operand<T, O>>) -> Filter<M>
    where
        K: Equatable,
        A: Readable,
    {
        !self.is_in(values)
    }

    /// Reads as `Some`.
    pub fn is_some(&self) -> Filter<M>
    where
        O: Nullable,
        A: Readable,
    {
        self.test(Test::IsSome)
    }

    /// Reads as `None`: null, missing without a default, or a `none_as` sentinel.
    pub fn is_none(&self) -> Filter<M>
    where
        O: Nullable,
        A: Readable,
    {
        !self.is_some()
    }

    /// The key is in the stored document, even if it holds null. This is about storage, not about the value read.
    pub fn exists(&self) -> Filter<M>
    where
        A: Readable,
    {
        match self.path.steps.last() {
            Some(super::Step::Index { index, .. }) => {
                Filter::new(Condition::test(&self.path.parent(), Test::Length(Comparison::Gt, *index)))
            }
            Some(step) if !step.keys().is_empty() => self.test(Test::IsStored),
            // The value has no key of its own.
            _ => self.test(Test::IsSome),
        }
    }

    /// Sets the value. Fields that the type does not declare are kept.
    #[inline]
    pub fn set(&self, value: impl Operand<T, O>) -> Update<M>
    where
        A: Writable,
    {
        Update::new(self.operand(value).and_then(|value| match &value {
            _ if self.is_sentinel(&value) => {
                Err(CodecError::invalid("`None`, or a value that `none_as` does not list").at(&self.path).into())
            }
            Bson::Document(_) => self.path.refuse_taken_keys(&value).map(|()| Action::set(&self.path, value)),
            _ => Ok(Action::set(&self.path, value)),
        }))
    }

    /// Makes the value `None`, by removing the field wherever that reads as `None`.
    pub fn unset(&self) -> Update<M>
    where
        O: Nullable,
        A: Writable,
    {
        let removable = match self.path.field() {
            Some(field) => !field.flatten && field.default_value().is_none(),
            None => matches!(self.path.steps.last(), Some(super::Step::Key { .. })),
        };
        self.update(Ok(if removable { Operation::Remove } else { Operation::Set(self.path.shape().none()) }))
    }
}

macro_rules! ordered {
    (
        ranges { $($(#[$range_doc:meta])* $range:ident $comparison:ident,)* }
        sorts { $($(#[$sort_doc:meta])* $sort:ident $descending:literal,)* }
        bounds { $($(#[$bound_doc:meta])* $bound:ident $operation:ident,)* }
    ) => {
        impl<M, T, K, O, A> Field<M, T, K, O, A> {
            $($(#[$range_doc])*
            pub fn $range(&self, value: impl Operand<T, Always>) -> Filter<M> where K: Comparable, A: Readable {
                self.filter(|path| Ok(Condition::range(path, Comparison::$comparison, self.operand(value)?)))
            })*

            $($(#[$sort_doc])*
            pub fn $sort(&self) -> Sort<M> where K: Comparable, A: Readable {
                Sort::new(vec![SortKey::Field { path: self.path.clone(), descending: $descending }])
            })*

            $($(#[$bound_doc])*
            pub fn $bound(&self, value: impl Operand<T, Always>) -> Update<M> where K: Comparable, A: Writable {
                self.update(self.operand(value).map(Operation::$operation))
            })*
        }
    };
}

ordered! {
    ranges {
        /// Greater than `value`. A range never matches `None`.
        gt Gt,
        /// At least `value`. A range never matches `None`.
        gte Gte,
        /// Less than `value`. A range never matches `None`.
        lt Lt,
        /// At most `value`. A range never matches `None`.
        lte Lte,
    }
    sorts {
        /// Ascending, with `None` first.
        asc false,
        /// Descending, with `None` last.
        desc true,
    }
    bounds {
        /// Lowers the value to `value` if it is greater, or `None`.
        min Min,
        /// Raises the value to `value` if it is less, or `None`.
        max Max,
    }
}
