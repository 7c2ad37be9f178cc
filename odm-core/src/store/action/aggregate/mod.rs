//! Typed aggregation pipelines. They start from a query, so its scope holds in every stage.

mod accumulator;
mod assignment;
mod facet;
mod stage;

use std::marker::PhantomData;

pub use accumulator::Accumulator;
pub use assignment::Assignment;
pub use facet::{Branch, Facet};
use stage::Stage;

use super::{Find, awaitable};
use crate::{
    __private::probe,
    Error, Model, Result,
    bson::{Document, doc},
    codec::{Plain, Stored, from_bytes},
    query::{
        Fields, Filter, Sort,
        compile::{Match, expression},
        sort::SortKey,
    },
    store::{read::Query, target::Call},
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
        let filter = Match::of(&filter(&fields::<T>()).condition);
        self.then(filter.map(|filter| vec![Stage::Plain(doc! { "$match": filter.render() })]))
    }

    /// Sorts the rows. It replaces any earlier order; break ties with [`Sort::then`].
    pub fn sort(self, order: impl FnOnce(&Fields<T>) -> Sort<T>) -> Self {
        self.then(sort(order(&fields::<T>()).keys))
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

fn sort(keys: Vec<SortKey>) -> Result<Vec<Stage>> {
    let (mut order, mut computed) = (Document::new(), Document::new());
    for (at, key) in keys.into_iter().enumerate() {
        let SortKey::Field { path, descending } = key else {
            return Err(Error::Usage("sort by text score before `aggregate`".into()));
        };
        let value = expression::value(&path, &expression::root());
        let name = expression::as_path(&value).map(str::to_owned).unwrap_or_else(|| {
            let name = format!("_odm_sort{at}");
            computed.insert(&name, value.clone());
            name
        });
        order.entry(name).or_insert(if descending { -1 } else { 1 }.into());
    }
    let names: Vec<_> = computed.keys().cloned().collect();
    let stages = [
        (!names.is_empty()).then(|| doc! { "$set": computed }),
        (!order.is_empty()).then(|| doc! { "$sort": order }),
        (!names.is_empty()).then(|| doc! { "$unset": names }),
    ];
    Ok(stages.into_iter().flatten().map(Stage::Plain).collect())
}

impl<T: Stored + Send> Aggregate<T> {
    /// The first row.
    pub async fn one(self) -> Result<Option<T>> {
        Ok(self.limit(1).run().await?.pop())
    }

    async fn run(self) -> Result<Vec<T>> {
        let Source { call, query } = self.source;
        let target = call.read_target()?;
        let rows = async {
            let pipeline = stage::pipeline(target, query, self.stages).await?;
            let (mut rows, mut batches) = (Vec::new(), target.aggregate(pipeline, 1_000).await?);
            while let Some(batch) = batches.next().await? {
                for row in batch.documents()? {
                    let row = row?;
                    rows.push(from_bytes(row).map_err(|cause| call.shape.unreadable(row, cause))?);
                }
            }
            Ok(rows)
        };
        call.read("aggregate", rows).await
    }
}

awaitable!([T: Stored + Send] Aggregate<T> => Vec<T>);
