//! Marker types that decide which operators a [`Field`] has.

use std::marker::PhantomData;

use super::{Field, Handle, Path};
use crate::{
    Identified,
    codec::{Form, Plain, Stored},
};

/// Picks the path handle of a stored type.
pub trait Kind: 'static {
    /// The handle of a `T` of this kind inside `M`.
    type Handle<M, T, O, A>;
    /// The key of a model whose id field is a `T` of this kind.
    #[doc(hidden)]
    type Key<T, Declared>;

    #[doc(hidden)]
    fn handle<M, T, AO: Mode, F: Form<T>>(path: Path) -> Self::Handle<M, T, AO::Presence, AO::Access>;
}

/// A presence and an access, as one type parameter.
#[doc(hidden)]
pub trait Mode {
    type Presence;
    type Access;
}

impl<O, A> Mode for (O, A) {
    type Presence = O;
    type Access = A;
}

macro_rules! leaves {
    ($($(#[$doc:meta])* $name:ident $([$($declared:tt)*] [$($params:tt)*] [$($args:tt)*] $held:ty)?;)*) => {$(
        $(#[$doc])*
        pub struct $name $(<$($declared)*>(PhantomData<$held>))?;

        impl $(<$($params)*>)? Kind for $name $(<$($args)*>)? {
            type Handle<M, T, O, A> = Field<M, T, Self, O, A>;
            type Key<T, Declared> = T;
            fn handle<M, T, AO: Mode, F: Form<T>>(path: Path) -> Field<M, T, Self, AO::Presence, AO::Access> {
                Field::new::<F>(path)
            }
        }
    )*};
}

leaves! {
    /// Whole numbers: order, arithmetic and remainders.
    Integer;
    /// Floating-point numbers: order and arithmetic.
    Float;
    /// Decimals: order and arithmetic.
    Decimal;
    /// Strings: order and text matching.
    Text;
    /// Values that the server orders as Rust does.
    Ordered;
    /// Values that can be tested for equality only.
    Exact;
    /// Values with a custom decoder. They can be set, but not queried.
    Opaque;
    /// Arrays of `I`, stored in form `G`.
    List [I, G, const GROWS: bool = true] [I: 'static, G: 'static, const GROWS: bool] [I, G, GROWS] (I, G);
    /// Maps from `K` to `V`.
    Map [K, V] [K: 'static, V: 'static] [K, V] (K, V);
    /// Maps from `K` to `V` with `#[attributes]`.
    Attributes [K, V] [K: 'static, V: 'static] [K, V] (K, V);
}

/// Arrays of a fixed length.
pub type Array<I, G> = List<I, G, false>;

/// A derived type, whose handle has a method for each field or variant.
/// `N` is 0 for the type itself, and counts its struct variants from 1.
pub struct Derived<D, const N: usize = 0>(PhantomData<D>);

/// Names the generated handle of a derived type.
#[doc(hidden)]
pub trait HasFields<const N: usize = 0>: 'static {
    type Fields<P>;
    fn wrap<P>(field: P) -> Self::Fields<P>;
    /// The shape of a struct variant's fields.
    fn content() -> crate::schema::Shape {
        crate::schema::Shape::Any
    }
}

impl<D: HasFields<N>, const N: usize> Kind for Derived<D, N> {
    type Handle<M, T, O, A> = D::Fields<Field<M, T, Self, O, A>>;
    type Key<T, Declared> = T;
    fn handle<M, T, AO: Mode, F: Form<T>>(path: Path) -> Self::Handle<M, T, AO::Presence, AO::Access> {
        D::wrap(Field::new::<F>(path))
    }
}

/// An `Option<U>`: the handle of `U`, which also takes `None`.
pub struct Optional<U, G>(PhantomData<(U, G)>);

impl<U: 'static, G: Form<U>> Kind for Optional<U, G> {
    type Handle<M, T, O, A> = Handle<M, U, G, Maybe, A>;
    type Key<T, Declared> = <G::Kind as Kind>::Key<U, Declared>;
    fn handle<M, T, AO: Mode, F: Form<T>>(path: Path) -> Handle<M, U, G, Maybe, AO::Access> {
        G::Kind::handle::<M, U, (Maybe, AO::Access), G>(path)
    }
}

/// A smart pointer: the handle of what it points to.
pub struct Pointer<U>(PhantomData<U>);

impl<U: Stored> Kind for Pointer<U> {
    type Handle<M, T, O, A> = Handle<M, U, Plain, O, A>;
    type Key<T, Declared> = U;
    fn handle<M, T, AO: Mode, F: Form<T>>(path: Path) -> Handle<M, U, Plain, AO::Presence, AO::Access> {
        U::Kind::handle::<M, U, AO, Plain>(path)
    }
}

/// An [`Id`](crate::Id): the operators of its key.
pub struct IdOf<Target>(PhantomData<Target>);

impl<Target: Identified> Kind for IdOf<Target> {
    type Handle<M, T, O, A> = <<Target::Key as Stored>::Kind as Kind>::Handle<M, T, O, A>;
    // Asking the target would be circular when it is the model being defined.
    type Key<T, Declared> = Declared;
    fn handle<M, T, AO: Mode, F: Form<T>>(path: Path) -> Self::Handle<M, T, AO::Presence, AO::Access> {
        <Target::Key as Stored>::Kind::handle::<M, T, AO, F>(path)
    }
}

macro_rules! capabilities {
    ($($(#[$meta:meta])* $name:ident for $([$($generics:tt)*] $kind:ty),*;)*) => {$(
        $(#[$meta])*
        pub trait $name {}
        $(#[diagnostic::do_not_recommend] impl<$($generics)*> $name for $kind {})*
    )*};
}
pub(crate) use capabilities;

capabilities! {
    /// Kinds that can be tested for equality.
    #[diagnostic::on_unimplemented(
        message = "this field cannot be compared on the server",
        note = "a field stored through serde is opaque; give its type a stored form of its own"
    )]
    Equatable for [] Integer, [] Float, [] Decimal, [] Text, [] Ordered, [] Exact,
        [I, G, const GROWS: bool] List<I, G, GROWS>, [K, V] Map<K, V>, [K, V] Attributes<K, V>, [D] Derived<D>;

    /// Kinds that the server orders as Rust does.
    #[diagnostic::on_unimplemented(
        message = "the server does not order this field as Rust does",
        note = "ranges and sorts need a number, text, a date, a bool or an id"
    )]
    Comparable for [] Integer, [] Float, [] Decimal, [] Text, [] Ordered;

    /// Kinds with arithmetic.
    #[diagnostic::on_unimplemented(message = "this field is not a number")]
    Numeric for [] Integer, [] Float, [] Decimal;

    /// Kinds that can be the key of a map.
    #[diagnostic::on_unimplemented(
        message = "this type cannot be the key of a stored map",
        note = "use text, an integer, an id, an enum without data, or a newtype of one of them"
    )]
    Keyable for [] Integer, [] Text, [] Ordered, [] Exact, [D] Derived<D>, [M] IdOf<M>;

    /// Accesses that allow filters and sorts.
    #[diagnostic::on_unimplemented(
        message = "a path through `each` or `matching` is for updates",
        note = "to filter on elements, use `any` or `all`"
    )]
    Readable for [] Open, [] Owned;

    /// Accesses that allow updates.
    #[diagnostic::on_unimplemented(
        message = "this field is owned by the library and cannot be written",
        note = "ids, copies, computed values, timestamps and revisions follow from their sources"
    )]
    Writable for [] Open, [] Elements;

    /// Presences that allow `None`.
    #[diagnostic::on_unimplemented(message = "this field is not an `Option`")]
    Nullable for [] Maybe;
}

/// The field always has a value.
pub struct Always;
/// The field may be `None`.
pub struct Maybe;

/// The field can be read and written.
pub struct Open;
/// The library writes the field.
pub struct Owned;
/// The path stands for several elements at once.
pub struct Elements;
/// The path stands for several elements that the library writes.
pub struct OwnedElements;

/// How a path's access changes as it goes deeper.
#[doc(hidden)]
pub trait Access {
    type Owned: Access;
    type Elements: Access;
}

macro_rules! accesses {
    ($($access:ident => $owned:ident $elements:ident,)*) => {$(
        impl Access for $access {
            type Owned = $owned;
            type Elements = $elements;
        }
    )*};
}

accesses! {
    Open => Owned Elements,
    Owned => Owned OwnedElements,
    Elements => OwnedElements Elements,
    OwnedElements => OwnedElements OwnedElements,
}
