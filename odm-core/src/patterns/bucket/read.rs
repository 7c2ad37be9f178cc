//! Unpacking buckets in the client, which is several times faster than `$unwind`.
//!
//! It serves the usual query: a filter on the key and the time, unsorted or in the order of time.

use std::{cmp::Ordering, ops::Range, sync::Arc};

use futures_util::{StreamExt, future::BoxFuture, stream};
use mongodb::options::FindOptions;

use super::{Buckets, join};
use crate::{
    Result,
    bson::{Bson, doc},
    codec::{Raw, Tag, Writer, to_bytes},
    query::{compile::Match, condition::Comparison},
    schema::order,
    store::{
        read::{Batches, Plan, Query},
        target::Target,
    },
};

/// The part of a filter that is left once the key has chosen the buckets.
enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Time(Comparison, i64),
    /// On the `_id` that [`Layout::unpack`](crate::store::rule::Layout::unpack) gives, by which pages break ties.
    Place(Comparison, Bson),
}

/// An event that has been read and not yet given out.
struct Event {
    time: i64,
    bucket: Arc<Bson>,
    at: usize,
    bytes: Range<usize>,
}

struct Unpacker {
    test: Test,
    /// Whether the order is descending, if there is one.
    descending: Option<bool>,
    with_place: bool,
    skip: u64,
    wanted: u64,
    waiting: Vec<Event>,
    /// The waiting events, each as an element without a key.
    bytes: Writer,
}

fn place(bucket: &Bson, at: usize) -> Bson {
    doc! { "bucket": bucket, "at": at as i64 }.into()
}

impl Test {
    fn of(filter: &Match, buckets: &Buckets) -> Option<Self> {
        let each = |parts: &[Match]| parts.iter().map(|part| Self::of(part, buckets)).collect::<Option<Vec<_>>>();
        let comparison = |operator| {
            use Comparison::*;
            [Eq, Gt, Gte, Lt, Lte].into_iter().find(|comparison| comparison.operator() == operator)
        };
        match (filter, buckets.on_time(filter)) {
            (Match::And(parts), _) => each(parts).map(Test::All),
            (Match::Or(parts), _) => each(parts).map(Test::Any),
            (_, Some((operator, at))) => Some(Test::Time(comparison(operator)?, at.timestamp_millis())),
            (Match::Op { key, operator, operand, negated: false }, _) if key == "_id" && !buckets.has_own_id => {
                Some(Test::Place(comparison(operator)?, operand.clone()))
            }
            _ => None,
        }
    }

    fn holds(&self, time: i64, bucket: &Bson, at: usize) -> bool {
        match self {
            Test::All(parts) => parts.iter().all(|part| part.holds(time, bucket, at)),
            Test::Any(parts) => parts.iter().any(|part| part.holds(time, bucket, at)),
            Test::Time(comparison, other) => comparison.accepts(time.cmp(other)),
            Test::Place(comparison, other) => comparison.accepts(order::compare(&place(bucket, at), other)),
        }
    }
}

pub(super) fn open<'a>(
    buckets: &'a Buckets,
    target: Target<'a>,
    query: &Query,
    plan: &Plan,
) -> Option<BoxFuture<'a, Result<Batches>>> {
    let (on_key, rest): (Vec<_>, Vec<_>) = plan.filter.conjuncts().iter().partition(|part| buckets.is_on_key(part));
    let test = Test::All(rest.into_iter().map(|part| Test::of(part, buckets)).collect::<Option<_>>()?);
    // Sorting holds a window's events in memory, which is little only for a single key.
    let is_fixed = |own: &String| {
        on_key.iter().any(|part| matches!(part, Match::Op { key, operator: "$eq", negated: false, .. } if key == own))
    };
    let sort: Vec<_> = plan.sort.iter().flatten().collect();
    let (descending, with_place) = match sort.as_slice() {
        [] => (None, false),
        [(first, _), ..] if **first != buckets.time_key || !buckets.keys.iter().all(is_fixed) => return None,
        [(_, direction)] => (Some(direction.as_i32()? < 0), false),
        [(_, direction), (second, same)] if *second == "_id" && same == direction && !buckets.has_own_id => {
            (Some(direction.as_i32()? < 0), true)
        }
        _ => return None,
    };
    if query.with_score {
        return None;
    }
    let (shape, wanted) = (buckets.shape, query.limit.unwrap_or(u64::MAX));
    let mut options = FindOptions::default();
    options.sort = descending.map(|descending| match (descending, shape.window_millis) {
        (false, _) => doc! { shape.start_key: 1 },
        (true, Some(_)) => doc! { shape.start_key: -1 },
        (true, None) => doc! { shape.end_key: -1 },
    });
    // A bucket or two usually answer a query with a limit.
    options.batch_size =
        query.limit.map(|limit| (4 + 4 * (limit.saturating_add(query.skip) / shape.max as u64).min(250)) as u32);
    let unpacker = Unpacker {
        test,
        descending,
        with_place,
        skip: query.skip,
        wanted,
        waiting: Vec::new(),
        bytes: Writer::default(),
    };
    let filter = buckets.candidates(&plan.filter).render();
    Some(Box::pin(async move {
        let source = target.find(filter, options).await?;
        Ok(Batches::made(unpacker.run(source, buckets.clone()).boxed()))
    }))
}

impl Unpacker {
    fn run(self, source: Batches, buckets: Buckets) -> impl stream::Stream<Item = Result<Vec<u8>>> {
        stream::try_unfold((self, source, buckets), |(mut this, mut source, buckets)| async move {
            let batch = if this.wanted > 0 { source.next().await? } else { None };
            let Some(batch) = batch else { return Ok(None) };
            let mut edge = None;
            this.bytes.reserve(batch.size() * 3 / 2);
            for bucket in batch.documents()? {
                edge = this.take_in(&buckets, bucket?)?;
            }
            let events = this.give_out(edge, batch.has_more)?;
            Ok(Some((events, (this, source, buckets))))
        })
    }

    /// Adds the bucket's events that pass, and returns the time that no later bucket's events come before.
    fn take_in(&mut self, buckets: &Buckets, bucket: &[u8]) -> Result<Option<i64>> {
        let field = |key| Raw::document(bucket).get(key)?.map_or(Ok(Bson::Null), Raw::to_bson);
        let (id, (key, events)) = (Arc::new(field("_id")?), buckets.parts(bucket)?);
        for (at, stored) in events.enumerate() {
            let stored = stored?;
            // An event without a time sorts first, and is reported when it is decoded.
            let (start, time) = (self.bytes.bytes().len(), buckets.stored_time(stored)?.unwrap_or(i64::MIN));
            if self.test.holds(time, &id, at) {
                let placed = self.with_place.then(|| to_bytes(&doc! { "_id": place(&id, at) })).transpose()?;
                self.bytes.put(&[Tag::DOCUMENT.0, 0]);
                join(&key, stored, placed.as_ref().map_or(&[], |id| &id[4..id.len() - 1]), &mut self.bytes)?;
                self.waiting.push(Event { time, bucket: id.clone(), at, bytes: start..self.bytes.bytes().len() });
            }
        }
        let time = |key| Ok::<_, crate::Error>(field(key)?.as_datetime().map(|time| time.timestamp_millis()));
        Ok(match (self.descending, buckets.shape.window_millis) {
            // Not the bucket's own end, which is earlier if the window has grown since.
            (Some(true), Some(window)) => time(buckets.shape.start_key)?
                .and_then(|start| Some(buckets.window_start(start)?.saturating_add(window))),
            (Some(true), None) => time(buckets.shape.end_key)?,
            _ => time(buckets.shape.start_key)?,
        })
    }

    /// The events whose turn has come, as an array.
    fn give_out(&mut self, edge: Option<i64>, has_more: bool) -> Result<Vec<u8>> {
        let mut ready = self.waiting.len();
        if let Some(descending) = self.descending {
            let directed = |order: Ordering| if descending { order.reverse() } else { order };
            self.waiting.sort_by(|left, right| {
                let by_place = || order::compare(&left.bucket, &right.bucket).then(left.at.cmp(&right.at));
                directed(left.time.cmp(&right.time).then_with(by_place))
            });
            // The limit is reached before any of the others.
            self.waiting.truncate(usize::try_from(self.skip.saturating_add(self.wanted)).unwrap_or(usize::MAX));
            ready = self.waiting.len();
            if has_more {
                ready = self
                    .waiting
                    .partition_point(|event| edge.is_some_and(|edge| directed(event.time.cmp(&edge)).is_lt()));
            }
        }
        let skipped = self.skip.min(ready as u64);
        let given = self.wanted.min(ready as u64 - skipped);
        (self.skip, self.wanted) = (self.skip - skipped, self.wanted - given);

        let held = std::mem::take(&mut self.bytes);
        let mut out = Writer::with_capacity(held.bytes().len() + 5);
        let start = out.open()?;
        let events = self.waiting.drain(..ready).skip(skipped as usize).take(given as usize);
        events.for_each(|event| out.put(&held.bytes()[event.bytes]));
        out.close(start, Tag::ARRAY)?;
        for event in &mut self.waiting {
            let start = self.bytes.bytes().len();
            self.bytes.put(&held.bytes()[event.bytes.clone()]);
            event.bytes = start..self.bytes.bytes().len();
        }
        Ok(out.into_bytes())
    }
}
