//! From a query to a `find` or, where a sort key has to be computed, to a pipeline.

use std::sync::atomic::Ordering;

use mongodb::options::{CountOptions, FindOptions};

use super::{Batches, Steady, write_back::WriteBack};
use crate::{
    Error, Odm, Result,
    bson::{Bson, Document, bson, doc},
    codec::{Plain, Raw},
    query::{
        Condition,
        compile::{Match, expression, plain::plain_sort},
        sort::SortKey,
    },
    schema::{BOOKKEEPING, version::overlaps},
    store::{target::Target, wire::collation_document},
};

/// Large enough to make round trips rare, small enough to stay in the cache while it is decoded.
const BATCH_BYTES: usize = 1 << 20;
/// Where a pipeline keeps computed sort keys.
const SORT_KEYS: &str = "_odm_sort";
/// Where a read returns the full-text score.
pub(crate) const SCORE: &str = "_odm.score";

#[derive(Clone)]
pub(crate) struct Query {
    pub filter: Condition,
    pub sort: Vec<SortKey>,
    pub skip: u64,
    pub limit: Option<u64>,
    /// The stored paths to fetch, each with the `$slice` of its array, if not the whole document.
    pub projection: Option<Vec<(String, Option<i64>)>>,
    pub with_score: bool,
    /// Expressions that later stages read, so that old documents must be able to answer them.
    pub uses: Vec<Bson>,
}

impl Query {
    #[inline]
    pub fn new(filter: Condition) -> Self {
        Self { filter, sort: Vec::new(), skip: 0, limit: None, projection: None, with_score: false, uses: Vec::new() }
    }
}

/// A query that is right for every version that may be stored.
pub(crate) struct Plan {
    pub filter: Match,
    pub sort: Option<Document>,
    /// The sort keys that are no stored paths.
    pub computed: Document,
    /// The other versions that the result may hold.
    pub others: Vec<u32>,
    /// A handle on one moment, if a change of version during the read could hide a document.
    pub snapshot: Option<Odm>,
}

impl Plan {
    /// What to send the plan through.
    pub fn reader<'a>(&'a self, target: Target<'a>) -> Target<'a> {
        target.through(&self.snapshot)
    }
}

fn signed(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

impl Target<'_> {
    pub async fn plan_query(self, query: &Query) -> Result<Plan> {
        let key = |key: &SortKey| match key {
            SortKey::Field { path, descending } => {
                (expression::value(path, &expression::root()), if *descending { -1 } else { 1 }.into())
            }
            SortKey::TextScore => (format!("${SORT_KEYS}").into(), bson!({ "$meta": "textScore" })),
        };
        let keys: Vec<(Bson, Bson)> = query.sort.iter().map(key).collect();
        let uses: Vec<_> = keys.iter().map(|(value, _)| value).chain(&query.uses).collect();
        let mut filter = Match::of(&query.filter)?;
        if query.limit == Some(0) {
            filter = Match::FALSE;
        }
        let Steady { filter, others, mut snapshot, avoids_indexes } = self.steady(filter, &uses).await?;
        if snapshot.is_none() {
            snapshot = self.snapshot_of_growing_buckets().await?;
        }
        let (mut sort, mut computed) = (Document::new(), Document::new());
        for (at, (value, direction)) in keys.into_iter().enumerate() {
            let value = self.model.shape.versions.across(value, &others);
            let path = expression::as_path(&value).map_or_else(|| format!("{SORT_KEYS}{at}"), str::to_owned);
            if expression::as_path(&value).is_none() {
                computed.insert(&path, value);
            }
            sort.entry(path).or_insert(direction);
        }
        // No index has this key, so none is scanned for the sake of its order.
        if avoids_indexes && !sort.is_empty() {
            sort.entry(SORT_KEYS.to_owned()).or_insert(1.into());
        }
        Ok(Plan { filter, sort: (!sort.is_empty()).then_some(sort), computed, others, snapshot })
    }

    #[inline]
    pub fn batch_size(self) -> u32 {
        match self.odm.site().models[self.model.index].typical_size.load(Ordering::Relaxed) {
            0 => 1_000,
            size => (BATCH_BYTES / size).clamp(101, 20_000) as u32,
        }
    }

    /// A document of another version needs the inputs of its steps too.
    fn projection(self, query: &Query, plan: &Plan) -> Option<Vec<(String, Option<i64>)>> {
        let versions = &self.model.shape.versions;
        let unstable = plan.others.iter().flat_map(|version| versions.unstable(*version));
        let mut paths = query.projection.clone()?;
        paths.extend(unstable.chain([versions.key.to_owned(), "_id".to_owned()]).map(|path| (path, None)));
        paths.sort_by(|left, right| left.0.split('.').cmp(right.0.split('.')));
        // The server refuses a path beside its parent.
        paths.dedup_by(|inner, outer| {
            let covered = overlaps(&inner.0, &outer.0);
            if covered && inner != outer {
                outer.1 = None;
            }
            covered
        });
        paths.iter().all(|(path, _)| !path.is_empty() && path != BOOKKEEPING).then_some(paths)
    }

    /// The stages that give the query's documents.
    pub fn stages(self, query: &Query, plan: &Plan) -> Vec<Document> {
        let mut stages = self.plan().layout.as_ref().map_or_else(Vec::new, |layout| layout.unpack(&plan.filter));
        stages.push(doc! { "$match": plan.filter.clone().render() });
        let computes = !plan.computed.is_empty();
        stages.extend(computes.then(|| doc! { "$set": plan.computed.clone() }));
        stages.extend(plan.sort.clone().map(|sort| doc! { "$sort": sort }));
        stages.extend((query.skip > 0).then(|| doc! { "$skip": signed(query.skip) }));
        stages.extend(query.limit.filter(|limit| *limit > 0).map(|limit| doc! { "$limit": signed(limit) }));
        stages.extend(computes.then(|| doc! { "$unset": plan.computed.keys().cloned().collect::<Vec<_>>() }));
        stages
    }

    /// The whole query as a pipeline.
    pub fn pipeline(self, query: &Query, plan: &Plan) -> Vec<Document> {
        let mut stages = self.stages(query, plan);
        let included = self
            .projection(query, plan)
            .map(|paths| paths.into_iter().map(|(path, _)| (path, 1.into())).collect::<Document>());
        stages.extend(included.map(|paths| doc! { "$project": paths }));
        stages.extend(query.with_score.then(|| doc! { "$set": { SCORE: { "$meta": "textScore" } } }));
        stages
    }

    fn request(self, query: &Query, plan: Plan) -> Request {
        if !plan.computed.is_empty() || query.with_score || self.plan().layout.is_some() {
            return Request::Pipeline(self.pipeline(query, &plan));
        }
        let projection = self.projection(query, &plan);
        let include =
            |(path, slice): (String, Option<i64>)| (path, slice.map_or(1.into(), |len| bson!({ "$slice": len })));
        let projection: Document = projection.into_iter().flatten().map(include).collect();
        let mut options = self.find_options(query.skip, query.limit);
        options.projection = Some(projection).filter(|paths| !paths.is_empty());
        let filter = if plan.sort.is_none() { plan.filter.nearest_first() } else { plan.filter };
        options.sort = plan.sort;
        Request::Find(filter.render(), Box::new(options))
    }

    /// Sends a query whose filter is already scoped.
    pub async fn open(self, query: &Query) -> Result<Batches> {
        if query.projection.is_none()
            && !query.with_score
            && query.limit != Some(0)
            && self.is_callers_read
            && self.needs_no_plan()
            && let Some(filter) = query.filter.plain_filter()
            && let Some(sort) = plain_sort(&query.sort)
        {
            let mut options = self.find_options(query.skip, query.limit);
            options.sort = (!sort.is_empty()).then_some(sort);
            return self.find_by_default(filter, options).await;
        }
        Box::pin(async { self.open_planned(query, self.plan_query(query).await?).await }).await
    }

    #[inline]
    pub fn find_options(self, skip: u64, limit: Option<u64>) -> FindOptions {
        let mut options = FindOptions::default();
        options.skip = Some(skip.min(i64::MAX as u64)).filter(|skip| *skip > 0);
        match limit {
            Some(1) => options.limit = Some(-1),
            limit => (options.limit, options.batch_size) = (limit.map(signed), Some(self.batch_size())),
        }
        options
    }

    pub async fn open_planned(self, query: &Query, mut plan: Plan) -> Result<Batches> {
        let snapshot = plan.snapshot.take();
        let reader = self.through(&snapshot);
        if let Some(opened) = self.plan().layout.as_ref().and_then(|layout| layout.open(reader, query, &plan)) {
            return opened.await;
        }
        let batches = match self.request(query, plan) {
            Request::Find(filter, options) => reader.find(filter, *options).await?,
            Request::Pipeline(stages) => reader.aggregate(stages, self.batch_size()).await?,
        };
        Ok(batches.writing_back(WriteBack::of(self)))
    }

    pub async fn count_query(self, query: &Query) -> Result<u64> {
        let query = Query { sort: Vec::new(), ..query.clone() };
        let plan = self.plan_query(&query).await?;
        if self.plan().layout.is_none() {
            let limit = query.limit.filter(|limit| *limit > 0).map(|limit| limit.min(i64::MAX as u64));
            let options = CountOptions::builder()
                .skip(Some(query.skip.min(i64::MAX as u64)).filter(|skip| *skip > 0))
                .limit(limit);
            return plan.reader(self).count(plan.filter.clone().render(), options.build()).await;
        }
        let stages = [self.stages(&query, &plan), vec![doc! { "$count": "n" }]].concat();
        let counted = plan.reader(self).aggregate(stages, 2).await?.all().await?;
        let count = counted.first().map(|counted| Raw::document(counted).get("n")).transpose()?.flatten();
        Ok(count.map_or(Ok(0), Raw::read::<Plain, u64>)?)
    }

    pub async fn explain(self, query: &Query) -> Result<Document> {
        if self.in_transaction() {
            return Err(Error::Usage("the server cannot explain a query inside a transaction".into()));
        }
        let name = self.collection().name();
        let mut command = match self.request(query, self.plan_query(query).await?) {
            Request::Pipeline(stages) => doc! { "aggregate": name, "pipeline": stages, "cursor": {} },
            Request::Find(filter, options) => doc! {
                "find": name, "filter": filter, "sort": options.sort.unwrap_or_default(), "projection": options.projection.unwrap_or_default(),
                "skip": signed(query.skip), "limit": query.limit.map_or(0, signed),
            },
        };
        if let Some(mongodb::options::Hint::Name(index)) = &self.options.hint {
            command.insert("hint", index);
        }
        if let Some(collation) = &self.options.collation {
            command.insert("collation", collation_document(collation));
        }
        Ok(self.odm.database().run_command(doc! { "explain": command, "verbosity": "executionStats" }).await?)
    }
}

enum Request {
    Find(Document, Box<FindOptions>),
    Pipeline(Vec<Document>),
}
