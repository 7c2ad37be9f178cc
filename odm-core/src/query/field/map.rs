use std::marker::PhantomData;

use super::{Field, Length, list::on_item};
use crate::{
    codec::{Plain, Stored},
    query::{
        Condition, Fields, Filter, Handle, Operand, Path, Step, Update,
        condition::Test,
        kind::{Access, Always, Kind, Map, Maybe, Readable, Writable},
        update::{Action, Operation},
    },
};

impl<M, T, K: Stored, V: Stored, O, A: Access> Field<M, T, Map<K, V>, O, A> {
    fn entry(&self, key: impl Operand<K, Always>) -> Path {
        // No stored key holds a NUL, so a key without a stored form is found nowhere and cannot be written.
        let key = key.lend(|key| {
            key.and_then(|key| key.key().ok())
                .filter(|key| !self.path.is_taken(key))
                .map_or("\0".into(), |key| key.as_ref().into())
        });
        self.path.join(Step::Key { key, value: V::shape })
    }

    /// The value under `key`, which is `None` where the map lacks the key. Any text is safe as a key.
    pub fn get(&self, key: impl Operand<K, Always>) -> Handle<M, V, Plain, Maybe, A> {
        V::Kind::handle::<M, V, (Maybe, A), Plain>(self.entry(key))
    }

    /// Has an entry under `key`.
    pub fn contains_key(&self, key: impl Operand<K, Always>) -> Filter<M>
    where
        A: Readable,
    {
        Filter::new(Condition::test(&self.entry(key), Test::IsStored))
    }

    /// Some value passes `filter`. No index can serve this.
    pub fn any_value(&self, filter: impl FnOnce(&Fields<V>) -> Filter<V>) -> Filter<M>
    where
        A: Readable,
    {
        Filter::new(Condition::on_entries(&self.path, Test::AnyValue(Box::new(on_item::<V, Plain>(filter)))))
    }

    /// The number of entries.
    pub fn len(&self) -> Length<M>
    where
        A: Readable,
    {
        Length(self.path.clone(), PhantomData)
    }

    /// Has no entries. `None` is not empty.
    pub fn is_empty(&self) -> Filter<M>
    where
        A: Readable,
    {
        self.len().eq(0)
    }

    /// Sets the entry under `key`.
    pub fn insert(&self, key: impl Operand<K, Always>, value: impl Operand<V, Always>) -> Update<M>
    where
        A: Writable,
    {
        Field::<M, V, (), Always, A>::new::<Plain>(self.entry(key)).set(value)
    }

    /// Removes the entry under `key`, if there is one.
    pub fn remove(&self, key: impl Operand<K, Always>) -> Update<M>
    where
        A: Writable,
    {
        Update::new(Ok(Action { path: self.entry(key), operation: Operation::Remove }))
    }

    #[doc(hidden)]
    pub fn __inside(self) -> Handle<M, V, Plain, Always, A::Elements> {
        V::Kind::handle::<M, V, (Always, A::Elements), Plain>(self.path.join(Step::Values { value: V::shape }))
    }
}
