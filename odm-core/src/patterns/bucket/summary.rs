//! The fields that a bucket keeps about its events.

use super::{Buckets, ELEMENT_OVERHEAD, value};
use crate::{
    Error, Result,
    bson::{Bson, DateTime},
    codec::{CodecError, Raw, Tag},
    query::{Path, arithmetic},
    schema::{Shape, declaration::Statistic, model::BucketShape, order},
};

/// Counts the events that all three statistics of a field have taken in. A declaration may be younger than a bucket.
pub(super) const SUMMARISED: &str = "events";

/// What some events add to their bucket: each field's path, how it combines with what is there, and its value.
pub(super) type Summary = Vec<(String, Statistic, Bson)>;

pub(super) fn statistic_path(field: &Path, name: &str) -> String {
    format!("{}.{}.{name}", BucketShape::STATISTICS, field.dotted())
}

impl Buckets {
    /// The date under the time's own key.
    #[inline]
    pub(super) fn stored_time(&self, event: Raw<'_>) -> Result<Option<i64>> {
        let time = event.get(&self.time_key)?.filter(|time| time.tag == Tag::DATE);
        Ok(time.and_then(|time| time.bytes.try_into().ok()).map(i64::from_le_bytes))
    }

    pub(super) fn time_of(&self, event: Raw<'_>) -> Result<i64> {
        if let Some(time) = self.stored_time(event)? {
            return Ok(time);
        }
        // It may still have an alias or a default.
        let time = value(&self.time, event)?.as_datetime().map(|time| time.timestamp_millis());
        Ok(time.ok_or_else(|| CodecError::invalid("a date").at(&self.time))?)
    }

    /// The window of an event follows from its own time, so a late event lands where queries look for it.
    pub(super) fn window_start(&self, time: i64) -> Option<i64> {
        Some(time.saturating_sub(time.rem_euclid(self.shape.window_millis?)))
    }

    pub(super) fn summarise(&self, events: &[Vec<u8>]) -> Result<Summary> {
        let (shape, count) = (self.shape, Bson::Int64(events.len() as i64));
        let (mut first, mut last) = (i64::MAX, i64::MIN);
        for event in events {
            let time = self.time_of(Raw::document(event))?;
            (first, last) = (first.min(time), last.max(time));
        }
        if let Some((start, length)) = self.window_start(first).zip(shape.window_millis) {
            // A bucket that was filled under another `window` may reach further.
            (first, last) = (start, self.window_start(last).unwrap_or(start).saturating_add(length));
        }
        let bytes: usize = events.iter().map(|event| event.len() + ELEMENT_OVERHEAD).sum();
        let mut summary = vec![
            (shape.start_key.to_owned(), Statistic::Min, DateTime::from_millis(first).into()),
            (shape.end_key.to_owned(), Statistic::Max, DateTime::from_millis(last).into()),
            (shape.count_key.to_owned(), Statistic::Sum, count.clone()),
            (BucketShape::BYTES.to_owned(), Statistic::Sum, Bson::Int64(bytes as i64)),
        ];
        for (field, statistics) in &self.statistics {
            let values = statistics_of(field, statistics, events)?;
            let found = statistics.iter().zip(values).filter_map(|(statistic, value)| Some((*statistic, value?)));
            summary.extend(found.map(|(statistic, value)| (statistic_path(field, statistic.name()), statistic, value)));
            summary.extend(
                (statistics.len() == 3).then(|| (statistic_path(field, SUMMARISED), Statistic::Sum, count.clone())),
            );
        }
        Ok(summary)
    }
}

/// The value of each of the field's statistics. Events that all hold `None` have no minimum or maximum.
fn statistics_of(field: &Path, statistics: &[Statistic], events: &[Vec<u8>]) -> Result<Vec<Option<Bson>>> {
    let wide = match field.shape().required() {
        Shape::Integer { .. } => Shape::Integer { min: i64::MIN, max: i64::MAX, wide: true },
        Shape::Float { .. } => Shape::Float { single: false },
        other => other,
    };
    let start = |statistic: &Statistic| matches!(statistic, Statistic::Sum).then_some(Bson::Int64(0));
    let mut results = Vec::from_iter(statistics.iter().map(start));
    for event in events {
        let value = value(field, Raw::document(event))?;
        if matches!(value, Bson::Null) {
            continue;
        }
        for (statistic, result) in statistics.iter().zip(&mut results) {
            match (statistic, result) {
                (Statistic::Sum, Some(sum)) => {
                    *sum = arithmetic::add(wide, sum, &value)
                        .ok_or_else(|| Error::Overflow { path: field.to_string() })?;
                }
                (Statistic::Min, Some(least)) if order::compare(&value, least).is_ge() => {}
                (Statistic::Max, Some(most)) if order::compare(&value, most).is_le() => {}
                (_, result) => *result = Some(value.clone()),
            }
        }
    }
    Ok(results)
}
