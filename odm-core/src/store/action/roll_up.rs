//! Statistics of events by period.

use std::time::Duration;

use super::Find;
use crate::{
    Error, Model, Result,
    bson::{Bson, DateTime, Document, doc},
    codec::{CodecError, Plain, Problem, Raw, Stored},
    query::{
        Field, Fields, Path,
        compile::expression,
        kind::{Decimal, Float, Integer, Readable},
    },
    store::{read::Query, target::Target},
};

/// The events of one period, in one of their number fields.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct RollUp<T, Sum> {
    /// When the period begins.
    pub start: DateTime,
    /// How many events it has.
    pub count: u64,
    /// The least value, unless all are `None`.
    pub min: Option<T>,
    /// The greatest value, unless all are `None`.
    pub max: Option<T>,
    /// The sum of the values.
    pub sum: Sum,
}

/// The kinds of number, and the type in which many `T`s add up: `i64`, `f64` or the decimal itself.
#[diagnostic::on_unimplemented(message = "this field is not a number")]
pub trait Summed<T> {
    /// The type of the sum.
    type Sum: Stored;
}

impl<T> Summed<T> for Integer {
    type Sum = i64;
}

impl<T> Summed<T> for Float {
    type Sum = f64;
}

impl<T: Stored> Summed<T> for Decimal {
    type Sum = T;
}

impl<M: Model> Find<M> {
    /// The statistics of a `#[bucket]`'s matching events, for each `period` that has any, in the order of time.
    ///
    /// Periods are aligned to the Unix epoch. If the field has `#[bucket(min, max, sum)]` and the period is a
    /// multiple of the window, events are read only in the buckets that the filter cuts through.
    pub async fn roll_up<T, K: Summed<T>, O, A: Readable>(
        self,
        field: impl FnOnce(&Fields<M>) -> Field<M, T, K, O, A>,
        period: Duration,
    ) -> Result<Vec<RollUp<T, K::Sum>>> {
        let Field { path, read, .. } = field(&M::fields());
        let (target, query) = self.scoped()?;
        let rows = self.call.read("roll_up", rows(target, query, &path, period)).await?;
        let decode = |row: &[u8]| {
            let part = |key| Raw::document(row).get(key)?.ok_or(CodecError::from(Problem::Missing));
            let extreme =
                |key| Some(part(key)?).filter(|value| value.tag != crate::codec::Tag::NULL).map(read).transpose();
            let (start, count) = (part("_id")?.read::<Plain, _>()?, part("count")?.read::<Plain, _>()?);
            Ok((start, count, extreme("min")?, extreme("max")?, part("sum")?.read::<Plain, K::Sum>()))
        };
        let roll_up = |row: &Vec<u8>| {
            let (start, count, min, max, sum) =
                decode(row).map_err(|cause: CodecError| M::model().unreadable(row, cause.at(&path)))?;
            Ok(RollUp { start, count, min, max, sum: sum.map_err(|_| Error::Overflow { path: path.to_string() })? })
        };
        rows.iter().map(roll_up).collect()
    }
}

async fn rows(target: Target<'_>, mut query: Query, field: &Path, period: Duration) -> Result<Vec<Vec<u8>>> {
    let (Some(bucket), Some(layout)) = (&target.model.shape.bucket, &target.plan().layout) else {
        return Err(Error::Usage(format!("`{}` is no `#[bucket]`; use `aggregate`", target.model.shape.name)));
    };
    let period = i64::try_from(period.as_millis()).unwrap_or(i64::MAX);
    if period == 0 || query.skip > 0 || query.limit.is_some() {
        return Err(Error::Usage("a roll-up has a period of at least a millisecond, and no `skip` or `limit`".into()));
    }
    let read = |path: &Path| expression::value(path, &expression::root());
    (query.sort, query.uses) = (Vec::new(), vec![read(field)]);
    let plan = target.plan_query(&query).await?;
    let value = target.model.shape.versions.across(read(field), &plan.others);
    let time = read(&target.model.root.member(bucket.time));
    let event = doc! { "time": time, "count": { "$literal": 1 }, "min": &value, "max": &value, "sum": &value };
    let mut stages: Vec<Document> = [target.stages(&query, &plan), vec![doc! { "$replaceWith": event }]].concat();
    // `$unionWith` is not allowed in a transaction.
    if let Some((whole, summary)) = layout.summaries(&plan.filter, field, period).filter(|_| !target.in_transaction()) {
        let summaries = [doc! { "$match": whole.clone().render() }, doc! { "$replaceWith": summary }];
        stages.insert(1, doc! { "$match": whole.negated().render() });
        stages.push(doc! { "$unionWith": { "coll": target.collection().name(), "pipeline": summaries.to_vec() } });
    }
    // The server's remainder has the sign of the time, which is negative before 1970.
    let remainder = doc! { "$mod": [{ "$toLong": "$time" }, period] };
    let into_period: Bson =
        doc! { "$cond": [{ "$lt": [&remainder, 0] }, { "$add": [&remainder, period] }, &remainder] }.into();
    stages.push(doc! { "$group": {
        "_id": { "$subtract": ["$time", into_period] },
        "count": { "$sum": "$count" }, "min": { "$min": "$min" }, "max": { "$max": "$max" }, "sum": { "$sum": "$sum" },
    } });
    stages.push(doc! { "$sort": { "_id": 1 } });
    plan.reader(target).aggregate(stages, 10_000).await?.all().await
}
