use std::{collections::HashMap, marker::PhantomData};

use super::{awaitable, output::Output};
use crate::{
    Id, Identified, IntoId, Model, Odm, Result,
    bson::Bson,
    codec::CodecError,
    query::{
        Condition, FieldRef, Operand, Path, View,
        kind::{Always, Equatable, Readable},
    },
    schema::{Shape, order::Key},
    store::{options::option_setters, read::Query, target::Call},
};

#[inline]
pub(super) fn stored_id<M: Identified>(id: impl IntoId<M>) -> Result<Bson> {
    Ok(M::encode_key(&id.into_id()).map_err(|error| error.at("_id"))?)
}

/// A read by id.
#[must_use = "a read does nothing until it is awaited"]
pub struct Get<M> {
    pub(super) call: Call,
    pub(super) id: Result<Bson>,
    model: PhantomData<fn(M)>,
}

/// A read of many ids, which gives one `Option` for each.
#[must_use = "a read does nothing until it is awaited"]
pub struct GetMany<M, V = M> {
    call: Call,
    /// The field that the keys are of, if not the id.
    path: Option<Path>,
    keys: Result<Vec<Bson>>,
    query: Query,
    output: Output<V>,
    model: PhantomData<fn(M)>,
}

/// A read of the targets of many references, which gives each once.
#[must_use = "a read does nothing until it is awaited"]
pub struct Load<M, K, V = M> {
    many: GetMany<M, V>,
    encode: fn(&K) -> Result<Bson, CodecError>,
}

/// The targets of references, by key.
pub struct Loaded<K, V> {
    values: Vec<V>,
    by_key: HashMap<Key, usize>,
    encode: fn(&K) -> Result<Bson, CodecError>,
    shape: Shape,
}

impl Odm {
    /// The document with this id, if there is one.
    pub fn get<M: Identified>(&self, id: impl IntoId<M>) -> Get<M> {
        Get { call: Call::new::<M>(self), id: stored_id(id), model: PhantomData }
    }

    /// The documents with these ids, in one query. Order and repeats are kept, and a dangling id gives `None`.
    pub fn get_many<M: Identified>(&self, ids: impl IntoIterator<Item = impl IntoId<M>>) -> GetMany<M> {
        self.by_keys(None, ids.into_iter().map(stored_id).collect())
    }

    /// The documents with these ids, in one query, to be looked up by id.
    pub fn load<M: Identified>(&self, ids: impl IntoIterator<Item = impl IntoId<M>>) -> Load<M, Id<M>> {
        Load { many: self.get_many(ids), encode: M::encode_key }
    }

    /// Like [`load`](Self::load), for a reference to a key other than the id: `db.load_by(Account::fields().number(), numbers)`.
    pub fn load_by<F: FieldRef<Model: Model, Kind: Equatable, Access: Readable>>(
        &self,
        field: F,
        keys: impl IntoIterator<Item = impl Operand<F::Value, Always>>,
    ) -> Load<F::Model, F::Value> {
        let field = field.as_field();
        let keys = keys.into_iter().map(|key| Ok(key.lend(|key| key.map_or(Ok(Bson::Null), field.encode))?));
        Load { many: self.by_keys(Some(field.path.clone()), keys.collect()), encode: field.encode }
    }

    fn by_keys<M: Model>(&self, path: Option<Path>, keys: Result<Vec<Bson>>) -> GetMany<M> {
        GetMany {
            call: Call::new::<M>(self),
            path,
            keys,
            query: Query::new(Condition::ALWAYS),
            output: Output::model(),
            model: PhantomData,
        }
    }
}

impl<M: Model> Get<M> {
    option_setters!(timeout read_preference read_concern comment with_deleted);

    /// The document, or [`Error::NotFound`](crate::Error::NotFound).
    pub async fn required(self) -> Result<M> {
        let missing = self.call.target()?.model.not_found(self.id.as_ref().map_err(Clone::clone)?);
        self.run().await?.ok_or(missing)
    }

    async fn run(self) -> Result<Option<M>> {
        let target = self.call.read_target()?;
        match self.call.read("get", target.get(&self.id?)).await? {
            Some(document) => target.decode(&document).await.map(Some),
            None => Ok(None),
        }
    }
}

impl<M: Model, V: Send + 'static> GetMany<M, V> {
    option_setters!(timeout read_preference read_concern comment with_deleted);

    /// Fetches only what the view `W` shows.
    pub fn select<W: View<Of = M>>(mut self) -> GetMany<M, W> {
        let output = Output::view(&mut self.query);
        self.query
            .projection
            .get_or_insert_default()
            .extend(self.path.iter().flat_map(Path::top_keys).map(|key| (key, None)));
        GetMany { call: self.call, path: self.path, keys: self.keys, query: self.query, output, model: PhantomData }
    }

    async fn visit(&self, mut visit: impl FnMut(&[u8], &Key, &[usize]) -> Result<()> + Send) -> Result<Shape> {
        let (target, keys) = (self.call.read_target()?, self.keys.as_ref().map_err(Clone::clone)?);
        let path = self.path.as_ref().unwrap_or(&target.model.id);
        self.call.read("get_many", target.visit_each(path, keys, self.query.clone(), &mut visit)).await?;
        Ok(path.shape())
    }

    async fn run(self) -> Result<Vec<Option<V>>> {
        let mut values: Vec<_> = self.keys.iter().flatten().map(|_| None).collect();
        self.visit(|document, _, places| {
            places.iter().try_for_each(|at| self.output.decode(document).map(|value| values[*at] = Some(value)))
        })
        .await?;
        Ok(values)
    }
}

impl<M: Model, K: 'static, V: Send + 'static> Load<M, K, V> {
    /// Fetches only what the view `W` shows.
    pub fn select<W: View<Of = M>>(self) -> Load<M, K, W> {
        Load { many: self.many.select(), encode: self.encode }
    }

    /// Sees soft-deleted documents too.
    pub fn with_deleted(self) -> Self {
        Self { many: self.many.with_deleted(), ..self }
    }

    async fn run(self) -> Result<Loaded<K, V>> {
        // Many keys may be a few, repeated.
        let expected = self.many.keys.as_ref().map_or(0, |keys| keys.len().min(128));
        let (mut values, mut by_key) = (Vec::with_capacity(expected), HashMap::with_capacity(expected));
        let mut is_shared = false;
        let keep = |document: &[u8], key: &Key, _: &[usize]| {
            values.push(self.many.output.decode(document)?);
            is_shared |= by_key.insert(key.clone(), values.len() - 1).is_some();
            Ok(())
        };
        let shape = self.many.visit(keep).await?;
        match self.many.path.filter(|_| is_shared) {
            Some(path) => Err(crate::Error::Usage(format!(
                "several `{}`s share one `{path}`, so it names no single target; use `find`",
                M::model().name
            ))),
            None => Ok(Loaded { values, by_key, encode: self.encode, shape }),
        }
    }
}

impl<K, V> Loaded<K, V> {
    /// The target of `key`, or `None` if the reference dangles.
    pub fn get(&self, key: impl Operand<K, Always>) -> Option<&V> {
        let key = key.lend(|key| (self.encode)(key?).ok())?;
        self.by_key.get(&Key::of(&self.shape.natural(&key))).map(|at| &self.values[*at])
    }

    /// Every target once, to load their own references in turn.
    pub fn values(&self) -> &[V] {
        &self.values
    }
}

awaitable!([M: Model] Get<M> => Option<M>);
awaitable!([M: Model, V: Send + 'static] GetMany<M, V> => Vec<Option<V>>);
awaitable!([M: Model, K: 'static, V: Send + 'static] Load<M, K, V> => Loaded<K, V>);
