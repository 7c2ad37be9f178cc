//! Typed aggregation pipelines. They start from a query, so its scope holds in every stage.

mod accumulator;
mod assignment;
mod facet;
mod guard;
mod stage;

use std::marker::PhantomData;

pub use accumulator::Accumulator;
pub use assignment::Assignment;
pub use facet::{Branch, Facet};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use stage::Stage;

use super::{Find, awaitable};
use crate::{
    __private::probe,
    Error, Model, Result,
    bson::{Document, doc},
    codec::{Plain, Stored, from_bytes},
    query::{Fields, Filter, Sort},
    store::{
        read::{Batches, Query},
        target::Call,
    },
};

/// A pipeline whose rows are `T`s so far. Awaiting it gives them all.
#[must_use = "an aggregation does nothing until it is awaited"]
pub struct Aggregate<T, S = Source> {
    source: S,
    stages: Vec<Stage>,
    row: PhantomData<fn() -> T>,
}

/// The query that an [`Aggregate`] starts from.
#[derive(Clone)]
pub struct Source {
    call: Call,
    query: Query,
}

impl<M: Model> Find<M> {
    /// Starts a pipeline on the query's results, with the query's options.
    pub fn aggregate(self) -> Aggregate<M> {
        Aggregate::new(Source { call: self.call, query: self.query })
    }
}

impl<T, S: Clone> Clone for Aggregate<T, S> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), stages: self.stages.clone(), row: PhantomData }
    }
}

fn fields<T: Stored>() -> Fields<T> {
    probe::<Plain, T>()
}

impl<T: Stored, S> Aggregate<T, S> {
    fn new(source: S) -> Self {
        Self { source, stages: Vec::new(), row: PhantomData }
    }

    fn then<Out>(mut self, stages: Result<Vec<Stage>>) -> Aggregate<Out, S> {
        self.stages.extend(stages.unwrap_or_else(|error| vec![Stage::Invalid(error)]));
        Aggregate { source: self.source, stages: self.stages, row: PhantomData }
    }

    /// Keeps the rows that pass `filter`: a `$match`.
    pub fn filter(self, filter: impl FnOnce(&Fields<T>) -> Filter<T>) -> Self {
        self.then(Ok(vec![Stage::Filter(filter(&fields::<T>()).condition)]))
    }

    /// Sorts the rows. It replaces any earlier order; break ties with [`Sort::then`].
    pub fn sort(self, order: impl FnOnce(&Fields<T>) -> Sort<T>) -> Self {
        self.then(Ok(vec![Stage::Sort(order(&fields::<T>()).keys)]))
    }

    /// Passes over the first `count` rows.
    pub fn skip(self, count: u64) -> Self {
        self.then(Ok(vec![Stage::Slice(doc! { "$skip": i64::try_from(count).unwrap_or(i64::MAX) })]))
    }

    /// Keeps at most `count` rows. Zero keeps none.
    pub fn limit(self, count: u64) -> Self {
        self.then(Ok(vec![Stage::Slice(match count {
            0 => doc! { "$match": { "$expr": false } },
            _ => doc! { "$limit": i64::try_from(count).unwrap_or(i64::MAX) },
        })]))
    }

    /// Makes one `Out` of each group of rows with equal keys. Without a key, all rows are one group.
    pub fn group<Out: Stored>(
        self,
        build: impl FnOnce(&Fields<T>, &Fields<Out>) -> Vec<Accumulator<T, Out>>,
    ) -> Aggregate<Out, S> {
        self.then(accumulator::stages(build(&fields::<T>(), &fields::<Out>())))
    }

    /// Makes an `Out` of each row, from copies, unwound lists and lookups.
    pub fn project<Out: Stored>(
        self,
        build: impl FnOnce(&Fields<T>, &Fields<Out>) -> Vec<Assignment<T, Out>>,
    ) -> Aggregate<Out, S> {
        self.then(assignment::stages(build(&fields::<T>(), &fields::<Out>())))
    }

    /// Runs several pipelines over the same rows, and makes a single `Out` of their results.
    pub fn facet<Out: Stored>(
        self,
        build: impl FnOnce(Aggregate<T, Branch>, &Fields<Out>) -> Vec<Facet<Out>>,
    ) -> Aggregate<Out, S> {
        self.then(facet::stages(build(Aggregate::new(Branch), &fields::<Out>())))
    }

    /// Adds a stage that goes to the server as it is, and gives `Out`s. Never build one from user input.
    ///
    /// Other collections that it reads are not scoped. `$out` and `$merge` are refused.
    pub fn raw<Out: Stored>(self, stage: Document) -> Aggregate<Out, S> {
        self.then(match stage.contains_key("$out") || stage.contains_key("$merge") {
            true => Err(Error::Usage("an aggregation cannot write; insert its rows instead".into())),
            false => Ok(vec![Stage::Plain(stage)]),
        })
    }
}

impl<T: Stored + Send> Aggregate<T> {
    /// The first row.
    pub async fn one(self) -> Result<Option<T>> {
        Ok(self.limit(1).run().await?.pop())
    }

    /// The rows one at a time, in flat memory. A row that cannot be read is one `Err`, and the stream goes on.
    pub fn stream(self) -> BoxStream<'static, Result<T>> {
        let step = |(pipeline, mut batches): (Self, Option<Batches>)| async move {
            let rows = pipeline.source.call.read("aggregate", pipeline.next_rows(&mut batches)).await?;
            Ok::<_, Error>(rows.map(|rows| (stream::iter(rows), (pipeline, batches))))
        };
        stream::try_unfold((self, None), step).try_flatten().boxed()
    }

    async fn run(self) -> Result<Vec<T>> {
        let all = async {
            let (mut all, mut batches) = (Vec::new(), None);
            while let Some(rows) = self.next_rows(&mut batches).await? {
                rows.into_iter().try_for_each(|row| row.map(|row| all.push(row)))?;
            }
            Ok(all)
        };
        self.source.call.read("aggregate", all).await
    }

    /// The rows of the next batch. The first call sends the pipeline.
    async fn next_rows(&self, batches: &mut Option<Batches>) -> Result<Option<Vec<Result<T>>>> {
        let target = self.source.call.read_target()?;
        let typed = |error| guard::typed(target, error);
        let batches = match batches {
            Some(batches) => batches,
            unsent => {
                let (pipeline, snapshot) =
                    stage::pipeline(target, self.source.query.clone(), self.stages.clone()).await?;
                unsent.insert(target.through(&snapshot).aggregate(pipeline, 1_000).await.map_err(typed)?)
            }
        };
        let Some(batch) = batches.next().await.map_err(typed)? else { return Ok(None) };
        let decode = |row: &[u8]| from_bytes(row).map_err(|cause| target.model.shape.unreadable(row, cause));
        Ok(Some(batch.documents()?.map(|row| decode(row?)).collect()))
    }
}

awaitable!([T: Stored + Send] Aggregate<T> => Vec<T>);
