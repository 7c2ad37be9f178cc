use std::{marker::PhantomData, sync::Arc};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{awaitable, output::Output};
use crate::{
    Model, Odm, Result,
    bson::{Bson, Document, doc},
    codec::{Plain, Raw, splice},
    query::{Condition, FieldRef, Fields, Filter, Sort, View, kind::Equatable},
    schema::BOOKKEEPING,
    store::{
        options::option_setters,
        read::{Batches, Query, SCORE},
        target::{Call, Target},
    },
};

/// The server allows a pipeline 1,000 stages, those of its unions included, and one query can take a dozen.
const PARENTS_PER_QUERY: usize = 64;
const QUERIES_IN_FLIGHT: usize = 4;

/// A query on `M` that gives `V`s. Awaiting it gives them all.
#[must_use = "a query does nothing until it is awaited"]
pub struct Find<M, V = M> {
    pub(crate) call: Call,
    pub(crate) query: Query,
    pub(super) output: Output<V>,
    model: PhantomData<fn(M)>,
}

impl Odm {
    /// Starts a query on every `M`.
    pub fn find<M: Model>(&self) -> Find<M> {
        Find {
            call: Call::new::<M>(self),
            query: Query::new(Condition::ALWAYS),
            output: Output::model(),
            model: PhantomData,
        }
    }
}

impl<M, V> Clone for Find<M, V> {
    fn clone(&self) -> Self {
        Self { call: self.call.clone(), query: self.query.clone(), output: self.output.clone(), model: PhantomData }
    }
}

impl<M: Model, V: Send + 'static> Find<M, V> {
    option_setters!(timeout read_preference read_concern hint collation comment with_deleted only_deleted);

    /// Keeps what passes `filter`. Several filters must all hold.
    pub fn filter(mut self, filter: impl FnOnce(&Fields<M>) -> Filter<M>) -> Self {
        self.query.filter = self.query.filter.and(filter(&M::fields()).condition);
        self
    }

    /// Adds a filter if there is a value for it.
    pub fn filter_if<T>(self, value: Option<T>, filter: impl FnOnce(&Fields<M>, T) -> Filter<M>) -> Self {
        self.filter(|fields| Filter::all(value.map(|value| filter(fields, value))))
    }

    /// Sorts by `order`. A later sort breaks the ties of an earlier one.
    pub fn sort(mut self, order: impl FnOnce(&Fields<M>) -> Sort<M>) -> Self {
        self.query.sort.extend(order(&M::fields()).keys);
        self
    }

    /// Passes over the first `count` results.
    pub fn skip(mut self, count: u64) -> Self {
        self.query.skip = count;
        self
    }

    /// Gives at most `count` results. Zero gives none.
    pub fn limit(mut self, count: u64) -> Self {
        self.query.limit = Some(count);
        self
    }

    /// Fetches only what the view `W` shows.
    pub fn select<W: View<Of = M>>(mut self) -> Find<M, W> {
        Find { output: Output::view(&mut self.query), call: self.call, query: self.query, model: PhantomData }
    }

    /// Gives each result with its score under the query's [full-text filter](Filter::text).
    pub fn scored(mut self) -> Find<M, (V, f64)> {
        self.query.with_score = true;
        let scored = move |document: &[u8]| {
            let score = splice::lookup(Raw::document(document), SCORE)?.map_or(Ok(0.0), Raw::read::<Plain, f64>)?;
            Ok((self.output.decode(document)?, score))
        };
        Find { output: Output::Other(Arc::new(scored)), call: self.call, query: self.query, model: PhantomData }
    }

    /// The same query, with each stored document read by `decode`.
    pub(crate) fn decoded_by<W>(self, decode: impl Fn(&[u8]) -> Result<W> + Send + Sync + 'static) -> Find<M, W> {
        Find { output: Output::Other(Arc::new(decode)), call: self.call, query: self.query, model: PhantomData }
    }

    /// The target, and the query within its scope.
    pub(crate) fn scoped(&self) -> Result<(Target<'_>, Query)> {
        let (target, query) = (self.call.read_target()?, self.query.clone());
        Ok((target, Query { filter: target.scoped(query.filter)?, ..query }))
    }

    async fn run(mut self) -> Result<Vec<V>> {
        let target = self.call.read_target()?;
        self.query.filter = target.scoped(self.query.filter)?;
        self.call.read("find", self.output.collect(target, &self.query)).await
    }

    fn first(mut self) -> Self {
        self.query.limit = Some(self.query.limit.map_or(1, |limit| limit.min(1)));
        self
    }

    /// The first result.
    pub async fn one(self) -> Result<Option<V>> {
        Ok(self.first().run().await?.pop())
    }

    /// The number of results.
    pub async fn count(self) -> Result<u64> {
        let (target, query) = self.scoped()?;
        self.call.read("count", target.count_query(&query)).await
    }

    /// Whether there is any result.
    pub async fn exists(self) -> Result<bool> {
        let find = self.first();
        let (target, query) = find.scoped()?;
        let query = Query { sort: Vec::new(), projection: Some(Vec::new()), ..query };
        find.call.read("exists", async { Ok(!target.open(&query).await?.all().await?.is_empty()) }).await
    }

    /// The results one at a time, in flat memory. A document that cannot be read is one `Err`, and the stream goes on.
    pub fn stream(self) -> BoxStream<'static, Result<V>> {
        let step = |(find, batches): (Self, Option<Batches>)| async move {
            let next = async {
                let (target, query) = find.scoped()?;
                let mut batches = match batches {
                    Some(batches) => batches,
                    None => target.open(&query).await?,
                };
                let Some(batch) = batches.next().await? else { return Ok(None) };
                let mut values = Vec::new();
                for document in batch.documents()? {
                    values.push(find.output.read(target, document?).await);
                }
                target.note_size(&batch, values.len());
                Ok(Some((values, batches)))
            };
            let next = find.call.read("stream", next).await?;
            Ok::<_, crate::Error>(next.map(|(values, batches)| (stream::iter(values), (find, Some(batches)))))
        };
        stream::try_unfold((self, None), step).try_flatten().boxed()
    }

    /// The different values of a field among the results, without `None`, in the server's order.
    /// For the elements of a list, pass `list().each()`.
    pub async fn distinct<F: FieldRef<Model = M, Kind: Equatable>>(
        self,
        field: impl FnOnce(&Fields<M>) -> F,
    ) -> Result<Vec<F::Value>> {
        let (path, read) = {
            let field = field(&M::fields());
            (field.as_field().path.clone(), field.as_field().read)
        };
        path.refuse_shared()?;
        let (target, query) = self.scoped()?;
        let values = self.call.read("distinct", target.distinct(query, &path)).await?;
        let decode = |value: &Bson| crate::codec::value::with_raw(value, read)?;
        let unreadable = |cause: crate::codec::CodecError| M::model().unreadable(&[], cause.at(&path));
        values.iter().map(|value| decode(value).map_err(unreadable)).collect()
    }

    /// Runs the query once for each of `parents`, with `filter` added, and its sort and limit applying to each.
    ///
    /// Outside a transaction, 64 parents share one round trip.
    pub async fn for_each<P>(
        self,
        parents: impl IntoIterator<Item = P>,
        filter: impl Fn(&Fields<M>, P) -> Filter<M>,
    ) -> Result<Vec<Vec<V>>> {
        let (target, base) = self.scoped()?;
        let narrowed =
            |parent| Query { filter: filter(&M::fields(), parent).condition.and(base.filter.clone()), ..base.clone() };
        let queries: Vec<_> = parents.into_iter().map(narrowed).collect();
        self.call.read("for_each", self.output.collect_each(target, &queries)).await
    }

    /// The server's plan for the query, with its execution statistics.
    pub async fn explain(self) -> Result<Document> {
        let (target, query) = self.scoped()?;
        self.call.read("explain", target.explain(&query)).await
    }
}

awaitable!([M: Model, V: Send + 'static] Find<M, V> => Vec<V>);

impl<V: Send> Output<V> {
    async fn collect_each(&self, target: Target<'_>, queries: &[Query]) -> Result<Vec<Vec<V>>> {
        // `$unionWith` is not allowed in a transaction.
        let (size, in_flight) = if target.in_transaction() { (1, 1) } else { (PARENTS_PER_QUERY, QUERIES_IN_FLIGHT) };
        let unions: Vec<_> = queries.chunks(size).map(|queries| self.collect_union(target, queries)).collect();
        stream::iter(unions).buffered(in_flight).try_concat().await
    }

    async fn collect_union(&self, target: Target<'_>, queries: &[Query]) -> Result<Vec<Vec<V>>> {
        let (place, mut pipeline, mut snapshot) = (format!("{BOOKKEEPING}.parent"), Vec::new(), None);
        for (at, query) in queries.iter().enumerate() {
            let plan = target.plan_query(query).await?;
            let mut stages = target.pipeline(query, &plan);
            // The last one also holds what the earlier plans converted.
            snapshot = plan.snapshot.or(snapshot);
            stages.push(doc! { "$set": { &place: at as i32 } });
            pipeline.extend(if at == 0 {
                stages
            } else {
                vec![doc! { "$unionWith": { "coll": target.collection().name(), "pipeline": stages } }]
            });
        }
        let mut groups: Vec<Vec<V>> = queries.iter().map(|_| Vec::new()).collect();
        let mut batches = target.through(&snapshot).aggregate(pipeline, target.batch_size()).await?;
        while let Some(batch) = batches.next().await? {
            for document in batch.documents()? {
                let document = document?;
                let at = splice::lookup(Raw::document(document), &place)?.map_or(Ok(0), Raw::read::<Plain, usize>)?;
                let value = self.read(target, document).await?;
                groups[at].push(value);
            }
        }
        Ok(groups)
    }
}
