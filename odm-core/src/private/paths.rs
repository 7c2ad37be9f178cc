use crate::{
    Model,
    codec::{Form, Plain},
    query::{
        Condition, Field, Fields, Filter, Handle, Path,
        condition::Test,
        kind::{Access, Always, Derived, HasFields, Kind, Open},
    },
    schema::Shape,
};

/// The field whose members a generated handle names.
pub trait Parent {
    type Model;
    type Kind;
    type Access: Access;
    fn path(&self) -> &Path;
}

impl<M, T, K, O, A: Access> Parent for Field<M, T, K, O, A> {
    type Model = M;
    type Kind = K;
    type Access = A;
    fn path(&self) -> &Path {
        &self.path
    }
}

pub type Child<P, F, T, A> = Handle<<P as Parent>::Model, T, F, Always, A>;

#[inline]
pub fn child<P: Parent, F: Form<T>, T, A>(parent: &P, index: usize) -> Child<P, F, T, A> {
    F::Kind::handle::<P::Model, T, (Always, A), F>(parent.path().member(index))
}

pub fn shared_id<P: Parent, T: crate::codec::Stored>(parent: &P) -> Child<P, Plain, T, crate::query::kind::Owned> {
    T::Kind::handle::<P::Model, T, (Always, crate::query::kind::Owned), Plain>(parent.path().id())
}

/// The fields of a struct variant, which has no type and so no operators of its own.
pub type Part<P, D, const N: usize> =
    <D as HasFields<N>>::Fields<Field<<P as Parent>::Model, NoValue, Derived<D, N>, Always, <P as Parent>::Access>>;

pub enum NoValue {}

pub fn part<P: Parent, D: HasFields<N>, const N: usize>(parent: &P) -> Part<P, D, N> {
    D::wrap(Field::without_value(parent.path().member(N - 1)))
}

pub fn is_variant<P: Parent>(parent: &P, index: usize) -> Filter<P::Model> {
    match parent.path().shape().required() {
        Shape::Enum(shape) => Filter::new(Condition::test(parent.path(), Test::Variant(shape, index))),
        _ => Filter::any([]),
    }
}

pub fn probe<F: Form<T>, T>() -> Fields<T, F> {
    F::Kind::handle::<T, T, (Always, Open), F>(Path::root(F::shape))
}

pub fn filter<M: Model>(build: impl FnOnce(&Fields<M, Plain>) -> Filter<M>) -> Filter<M> {
    build(&M::fields())
}

/// A dot in an attribute's path. Lists and maps have an inherent method of this name, which wins.
pub trait Inside: Sized {
    fn __inside(self) -> Self {
        self
    }
}

impl<T> Inside for T {}

/// Sets the `index`th field of an `M`, for a patch.
pub fn set_member<M: crate::codec::Stored, F: Form<T>, T>(index: usize, value: &T) -> crate::query::Update<M> {
    let path = Path::root(M::shape).member(index);
    let stored = crate::codec::value::encode::<F, T>(value).map_err(|error| error.at(&path).into());
    crate::query::Update::new(stored.map(|stored| crate::query::update::Action::set(&path, stored)))
}
