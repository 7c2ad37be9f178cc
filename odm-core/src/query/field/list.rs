use std::{marker::PhantomData, sync::Arc};

use super::Field;
use crate::{
    Error, Result,
    bson::Bson,
    codec::{Form, value},
    query::{
        Condition, Fields, Filter, Handle, Operand, Path, Step, Update,
        condition::{Comparison, Test},
        kind::{Access, Always, Kind, List, Open, Readable, Writable},
        update::Operation,
    },
    schema::{ListKind, Shape},
};

/// The number of elements of a list, or of entries of a map. A `None` has no length.
pub struct Length<M>(pub(super) Path, pub(super) PhantomData<fn(M)>);

macro_rules! lengths {
    ($($(#[$doc:meta])* $name:ident $comparison:ident,)*) => {
        impl<M> Length<M> {
            $($(#[$doc])*
            pub fn $name(&self, len: usize) -> Filter<M> {
                Filter::new(Condition::on_entries(&self.0, Test::Length(Comparison::$comparison, len)))
            })*
        }
    };
}

lengths! {
    /// Exactly `len`.
    eq Eq,
    /// More than `len`.
    gt Gt,
    /// At least `len`.
    gte Gte,
    /// Fewer than `len`.
    lt Lt,
    /// At most `len`.
    lte Lte,
}

/// The condition that `build` puts on one element.
pub(super) fn on_item<I, G: Form<I>>(build: impl FnOnce(&Fields<I, G>) -> Filter<I>) -> Condition {
    build(&G::Kind::handle::<I, I, (Always, Open), G>(Path::root(G::shape))).condition
}

impl<M, T, I, G: Form<I>, const GROWS: bool, O, A: Access> Field<M, T, List<I, G, GROWS>, O, A> {
    fn items(&self, items: impl IntoIterator<Item = impl Operand<I, Always>>) -> Result<Vec<Bson>> {
        let encode = |item: Option<&I>| item.map_or(Ok(Bson::Null), value::encode::<G, I>);
        items.into_iter().map(|item| Ok(item.lend(encode).map_err(|error| error.at(&self.path))?)).collect()
    }

    fn is_one_of(&self, items: impl IntoIterator<Item = impl Operand<I, Always>>) -> Condition {
        Condition::or_invalid(self.items(items).map(|items| Condition::one_of(&Path::root(G::shape), items)))
    }

    fn elements(&self, filter: Option<Arc<Condition>>) -> Handle<M, I, G, Always, A::Elements> {
        G::Kind::handle::<M, I, (Always, A::Elements), G>(self.path.join(Step::Each { item: G::shape, filter }))
    }

    /// Some one element passes the whole of `filter`.
    pub fn any(&self, filter: impl FnOnce(&Fields<I, G>) -> Filter<I>) -> Filter<M>
    where
        A: Readable,
    {
        self.test(Test::AnyItem(Box::new(on_item::<I, G>(filter))))
    }

    /// No element fails `filter`. An empty list and `None` pass.
    pub fn all(&self, filter: impl FnOnce(&Fields<I, G>) -> Filter<I>) -> Filter<M>
    where
        A: Readable,
    {
        !self.any(|item| !filter(item))
    }

    /// Holds `item`.
    pub fn contains(&self, item: impl Operand<I, Always>) -> Filter<M>
    where
        A: Readable,
    {
        self.contains_any([item])
    }

    /// Holds at least one of `items`.
    pub fn contains_any(&self, items: impl IntoIterator<Item = impl Operand<I, Always>>) -> Filter<M>
    where
        A: Readable,
    {
        self.test(Test::AnyItem(Box::new(self.is_one_of(items))))
    }

    /// Holds every one of `items`.
    pub fn contains_all(&self, items: impl IntoIterator<Item = impl Operand<I, Always>>) -> Filter<M>
    where
        A: Readable,
    {
        Filter::all(items.into_iter().map(|item| self.contains(item)))
    }

    /// The number of stored elements.
    pub fn len(&self) -> Length<M>
    where
        A: Readable,
    {
        Length(self.path.clone(), PhantomData)
    }

    /// Has no elements. `None` is not empty.
    pub fn is_empty(&self) -> Filter<M>
    where
        A: Readable,
    {
        self.len().eq(0)
    }

    /// The element at `index`. Past the end, a filter sees `None` and an update does nothing.
    pub fn at(&self, index: usize) -> Handle<M, I, G, Always, A> {
        G::Kind::handle::<M, I, (Always, A), G>(self.path.join(Step::Index { index, item: G::shape }))
    }

    /// Every element, to update them all.
    pub fn each(&self) -> Handle<M, I, G, Always, A::Elements> {
        self.elements(None)
    }

    /// The elements that pass `filter`, to update them.
    pub fn matching(&self, filter: impl FnOnce(&Fields<I, G>) -> Filter<I>) -> Handle<M, I, G, Always, A::Elements> {
        self.elements(Some(Arc::new(on_item::<I, G>(filter))))
    }

    #[doc(hidden)]
    pub fn __inside(self) -> Handle<M, I, G, Always, A::Elements> {
        self.each()
    }
}

impl<M, T, I, G: Form<I>, O, A: Access> Field<M, T, List<I, G>, O, A> {
    fn is_set(&self) -> bool {
        matches!(self.path.shape().required(), Shape::List { kind: ListKind::Set, .. })
    }

    fn pop(&self, first: bool) -> Update<M> {
        self.update(match self.is_set() {
            true => Err(Error::Usage(format!("`{}` is a set, and is not stored in its order; use `pull`", self.path))),
            false => Ok(Operation::Pop { first }),
        })
    }

    /// Appends `item`. `None` becomes a list of it.
    pub fn push(&self, item: impl Operand<I, Always>) -> Update<M>
    where
        A: Writable,
    {
        self.push_all([item])
    }

    /// Appends `items`. A set takes only those that it lacks.
    pub fn push_all(&self, items: impl IntoIterator<Item = impl Operand<I, Always>>) -> Update<M>
    where
        A: Writable,
    {
        self.update(self.items(items).map(if self.is_set() { Operation::AddToSet } else { Operation::Push }))
    }

    /// Appends `item` unless an equal element is there.
    pub fn add_to_set(&self, item: impl Operand<I, Always>) -> Update<M>
    where
        A: Writable,
    {
        self.update(self.items([item]).map(Operation::AddToSet))
    }

    /// Removes every element equal to `item`.
    pub fn pull(&self, item: impl Operand<I, Always>) -> Update<M>
    where
        A: Writable,
    {
        self.pull_all([item])
    }

    /// Removes every element equal to one of `items`.
    pub fn pull_all(&self, items: impl IntoIterator<Item = impl Operand<I, Always>>) -> Update<M>
    where
        A: Writable,
    {
        self.update(Ok(Operation::Pull(self.is_one_of(items))))
    }

    /// Removes every element that passes `filter`.
    pub fn pull_where(&self, filter: impl FnOnce(&Fields<I, G>) -> Filter<I>) -> Update<M>
    where
        A: Writable,
    {
        self.update(Ok(Operation::Pull(on_item::<I, G>(filter))))
    }

    /// Removes the first element, if there is one.
    pub fn pop_first(&self) -> Update<M>
    where
        A: Writable,
    {
        self.pop(true)
    }

    /// Removes the last element, if there is one.
    pub fn pop_last(&self) -> Update<M>
    where
        A: Writable,
    {
        self.pop(false)
    }
}
