//! Functions whose bounds make rustc check an attribute against the types that it names.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    time::SystemTime,
};

use crate::{
    Id, Identified,
    bson::{self, Bson},
    query::{
        Field, Operand, Path,
        kind::{self, Always, Comparable, Maybe, Numeric, capabilities},
    },
    schema::declaration::{PathFn, TreeLink},
};

capabilities! {
    #[diagnostic::on_unimplemented(message = "`length` needs text, bytes, a list or a map")]
    HasLength for [] kind::Text, [] kind::Exact, [I, G, const GROWS: bool] kind::List<I, G, GROWS>, [K, V] kind::Map<K, V>, [K, V] kind::Attributes<K, V>;
    #[diagnostic::on_unimplemented(message = "an outlier's flag is a `bool`")]
    IsFlag for [] bool;
    #[diagnostic::on_unimplemented(message = "this constraint needs a field that holds text")]
    IsText for [] kind::Text, [] kind::Exact;

    #[diagnostic::on_unimplemented(message = "this option needs a field that holds a `Vec` or a set")]
    IsList for [I, G] kind::List<I, G>;

    #[diagnostic::on_unimplemented(message = "`#[embed]` needs a type that derives `Embedded`, a list or a map; remove it from this field")]
    IsEmbeddable for [D] kind::Derived<D>, [I, G, const GROWS: bool] kind::List<I, G, GROWS>, [K, V] kind::Map<K, V>;

    #[diagnostic::on_unimplemented(message = "only a struct, an enum, a map or an `Option` of one can be flattened")]
    IsFlat for [D] kind::Derived<D>, [K, V] kind::Map<K, V>, [U, G] kind::Optional<U, G>, [U] kind::Pointer<U>, [] kind::Exact;

    #[diagnostic::on_unimplemented(message = "a field that `skip_serializing_if` leaves out could not be read back; add `default` to it")]
    MayBeLeftOut for [U, G] kind::Optional<U, G>, [] kind::Opaque;

    #[diagnostic::on_unimplemented(message = "a count needs an integer field, such as `i64`")]
    HoldsCount for [] kind::Integer;

    #[diagnostic::on_unimplemented(message = "an average needs an `Option<f64>`, which is `None` without children")]
    HoldsAverage for [] Option<f64>, [] Option<f32>;

    #[diagnostic::on_unimplemented(message = "the time of an event is a date that is no `Option`")]
    IsTime for [] (bson::DateTime, Always), [] (SystemTime, Always);
}

#[cfg(feature = "chrono")]
impl IsTime for (chrono::DateTime<chrono::Utc>, Always) {}
#[cfg(feature = "jiff")]
impl IsTime for (jiff::Timestamp, Always) {}
#[cfg(feature = "time")]
impl IsTime for (time::OffsetDateTime, Always) {}

macro_rules! field_checks {
    ($($name:ident $([$($given:tt)*])? where ($($bounds:tt)*);)*) => {$(
        pub fn $name<$($($given)*,)? M, T, K, O, A>(field: Field<M, T, K, O, A>) -> Path
        where
            $($bounds)*
        {
            field.path
        }
    )*};
}

field_checks! {
    path where ();
    has_length where (K: HasLength);
    is_text where (K: IsText);
    is_list where (K: IsList);
    is_embeddable where (K: IsEmbeddable);
    is_number where (K: Numeric);
    is_time where ((T, O): IsTime);
    sortable where (K: Comparable);
    sum [Total] where (Total: HoldsSum<K>);
    avg [Total] where (Total: HoldsAverage, K: Numeric);
    extreme [Total] where (Total: HoldsExtreme<T>, K: Comparable);
    by [Parent] where (T: MayReferTo<Parent>);
    key [Holder] where (Holder: HoldsKey<T>);
    copy [Sibling, Count] where (Sibling: HoldsCopy<T, O, Count>);
}

macro_rules! tree_links {
    ($($function:ident $link:ident $capability:ident $type:ty, $message:literal;)*) => {$(
        #[diagnostic::on_unimplemented(message = $message)]
        pub trait $capability<M> {}

        #[diagnostic::do_not_recommend]
        impl<M: Identified> $capability<M> for $type {}

        pub const fn $function<T: $capability<M>, M>() -> TreeLink {
            TreeLink::$link
        }
    )*};
}

tree_links! {
    parent_link Parent IsParent Option<Id<M>>, "`#[tree(parent)]` needs an `Option<Id<{M}>>`";
    children_link Children IsChildren Vec<Id<M>>, "`#[tree(children)]` needs a `Vec<Id<{M}>>`";
    ancestors_link Ancestors IsAncestors Vec<Id<M>>, "`#[tree(ancestors)]` needs a `Vec<Id<{M}>>`";
    path_link Path IsPath String, "`#[tree(path)]` needs a `String`";
}

pub const fn flag<T: IsFlag>(position: usize) -> usize {
    position
}

pub fn is_flat<K: IsFlat>() {}

pub fn may_be_left_out<K: MayBeLeftOut>() {}

pub const fn count<K: HoldsCount>() -> Option<PathFn> {
    None
}

pub fn number<N: Into<Bson>, M, T, K: Numeric, O, A>(_: Field<M, T, K, O, A>, bound: N) -> Bson {
    bound.into()
}

pub fn bound<M, T, K: Comparable, O, A>(field: Field<M, T, K, O, A>, bound: impl Operand<T, Always>) -> Bson {
    bound.lend(|bound| bound.and_then(|bound| (field.encode)(bound).ok())).unwrap_or_default()
}

#[diagnostic::on_unimplemented(
    message = "a sum needs a field of the children's kind of number (integer, float or decimal) that is no `Option`"
)]
pub trait HoldsSum<K> {}

#[diagnostic::do_not_recommend]
impl<K: Numeric> HoldsSum<K> for K {}

#[diagnostic::on_unimplemented(message = "this needs an `Option<{T}>`, which is `None` without children")]
pub trait HoldsExtreme<T> {}

#[diagnostic::do_not_recommend]
impl<T> HoldsExtreme<T> for Option<T> {}

#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot hold a copy of this `{T}`",
    note = "a copy has its source's type, inside an `Option` if the source or the reference is optional",
    note = "to copy from many targets, put the id and its copies in a struct, and hold a `Vec` of that"
)]
pub trait HoldsCopy<T, O, Count> {}

#[diagnostic::do_not_recommend]
impl<T> HoldsCopy<T, Always, Always> for T {}
#[diagnostic::do_not_recommend]
impl<T, O> HoldsCopy<T, O, Always> for Option<T> {}
#[diagnostic::do_not_recommend]
impl<T, O> HoldsCopy<T, O, Maybe> for Option<T> {}

pub struct Many;

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which model it refers to",
    note = "hold an `Id<Model>`, alone or in an `Option`, a list or a map; or write `#[reference(to = Model.field)]`"
)]
pub trait Refers {
    type Target: Identified;
    type Count;
}

#[diagnostic::do_not_recommend]
impl<M: Identified> Refers for Id<M> {
    type Target = M;
    type Count = Always;
}

#[diagnostic::on_unimplemented(message = "this field holds `{Self}`, which is no reference to `{Parent}`")]
pub trait MayReferTo<Parent> {}

#[diagnostic::on_unimplemented(message = "the target's key is `{K}`, and this field holds `{Self}`")]
pub trait HoldsKey<K> {}

#[diagnostic::do_not_recommend]
impl<K> HoldsKey<K> for K {}
#[diagnostic::do_not_recommend]
impl<K> HoldsKey<K> for Option<Vec<K>> {}
#[diagnostic::do_not_recommend]
impl<M: Identified> MayReferTo<M> for Id<M> {}

macro_rules! containers {
    ($([$($generics:tt)*] $container:ty: $count:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<R: Refers, $($generics)*> Refers for $container {
            type Target = R::Target;
            type Count = $count;
        }
        #[diagnostic::do_not_recommend]
        impl<Parent, R: MayReferTo<Parent>, $($generics)*> MayReferTo<Parent> for $container {}
        #[diagnostic::do_not_recommend]
        impl<R, $($generics)*> HoldsKey<R> for $container {}
    )*};
}

containers! {
    [] Option<R>: Maybe;
    [] Vec<R>: Many;
    [] VecDeque<R>: Many;
    [] BTreeSet<R>: Many;
    [S] HashSet<R, S>: Many;
    [K] BTreeMap<K, R>: Many;
    [K, S] HashMap<K, R, S>: Many;
}

/// The model that a bare key refers to is in its `to = ..`, which linking checks.
macro_rules! bare_keys {
    ($($key:ty),*) => {$(#[diagnostic::do_not_recommend] impl<Parent> MayReferTo<Parent> for $key {})*};
}

bare_keys!(String, i32, i64, u32, u64, bson::oid::ObjectId, bson::Uuid);
#[cfg(feature = "uuid")]
bare_keys!(uuid::Uuid);
