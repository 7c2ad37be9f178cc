use std::marker::PhantomData;

use super::{Field, Length};
use crate::{
    Result,
    attribute::Attribute,
    bson::Bson,
    codec::{
        Plain, Stored, Writer,
        form::{AttributeValue, entry_shape, write_entry},
        to_bson,
    },
    query::{
        Condition, Filter, Handle, Operand, Path, Step, Update,
        condition::Test,
        kind::{Access, Always, Attributes, Kind, Maybe, Readable, Text, Writable},
        update::{Action, Operation},
    },
};

impl<M, T, K: Stored, V: AttributeValue, O, A: Access> Field<M, T, Attributes<K, V>, O, A> {
    fn stored_key(key: impl Operand<K, Always>) -> Bson {
        // A key without a stored form is found nowhere.
        key.lend(|key| to_bson(key?).ok()).unwrap_or(Bson::MaxKey)
    }

    fn attribute(&self, key: impl Operand<K, Always>) -> Path {
        self.path.join(Step::Attribute { key: Self::stored_key(key).into(), item: entry_shape::<K, V> })
    }

    /// The value under `key`, which is `None` where the map lacks the key.
    pub fn get(&self, key: impl Operand<K, Always>) -> Handle<M, V::Value, Plain, Maybe, A> {
        <V::Value as Stored>::Kind::handle::<M, V::Value, (Maybe, A), Plain>(self.attribute(key).member(1))
    }

    /// Has an attribute under `key`.
    pub fn contains_key(&self, key: impl Operand<K, Always>) -> Filter<M>
    where
        A: Readable,
    {
        Filter::new(Condition::test(&self.attribute(key), Test::IsSome))
    }

    /// The number of attributes.
    pub fn len(&self) -> Length<M>
    where
        A: Readable,
    {
        Length(self.path.clone(), PhantomData)
    }

    /// Has no attributes.
    pub fn is_empty(&self) -> Filter<M>
    where
        A: Readable,
    {
        self.len().eq(0)
    }

    /// Sets the value and the unit under `key`.
    pub fn insert(&self, key: impl Operand<K, Always>, value: impl Operand<V, Always>) -> Update<M>
    where
        A: Writable,
    {
        let action = |key: &K, value: &V| -> Result<Action> {
            let entry = Writer::with_scratch(|out| out.watch(|out| write_entry(key, value, out))?.to_bson());
            Ok(Action {
                path: self.attribute(key),
                operation: Operation::Set(entry.map_err(|error| error.at(&self.path))?),
            })
        };
        let action = key.lend(|key| value.lend(|value| Some(action(key?, value?))));
        action.map_or_else(|| Update::all([]), Update::new)
    }

    /// Removes the attribute under `key`, if there is one.
    pub fn remove(&self, key: impl Operand<K, Always>) -> Update<M>
    where
        A: Writable,
    {
        let has_key = Condition::equals(&Path::root(entry_shape::<K, V>).member(0), Self::stored_key(key));
        self.update(Ok(Operation::Pull(has_key)))
    }
}

impl<M, T, K: Stored, O, A: Access> Field<M, T, Attributes<K, Attribute>, O, A> {
    /// The unit under `key`.
    pub fn unit(&self, key: impl Operand<K, Always>) -> Field<M, String, Text, Maybe, A> {
        Field::new::<Plain>(self.attribute(key).member(2))
    }
}
