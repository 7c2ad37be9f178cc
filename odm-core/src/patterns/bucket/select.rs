//! What a filter on events says about buckets.

use super::{
    Buckets,
    summary::{SUMMARISED, statistic_path},
};
use crate::{
    bson::{Bson, DateTime, Document, doc},
    query::{Path, compile::Match},
    schema::version::overlaps,
};

impl Buckets {
    /// Whether the filter reads nothing but the key, and so means the same on a bucket as on its events.
    pub(super) fn is_on_key(&self, filter: &Match) -> bool {
        match filter {
            Match::And(parts) | Match::Or(parts) => parts.iter().all(|part| self.is_on_key(part)),
            Match::Op { key, .. } | Match::Near { key, .. } => self.keys.iter().any(|own| overlaps(own, key)),
            Match::Raw { .. } => false,
        }
    }

    /// The operator and the operand of a filter that compares the event's time.
    pub(super) fn on_time(&self, filter: &Match) -> Option<(&'static str, DateTime)> {
        match filter {
            Match::Op { key, operator, operand: Bson::DateTime(at), negated: false } if *key == self.time_key => {
                Some((*operator, *at))
            }
            _ => None,
        }
    }

    /// The buckets that can hold an event that passes `filter`.
    pub(super) fn candidates(&self, filter: &Match) -> Match {
        let shape = self.shape;
        match filter {
            _ if self.is_on_key(filter) => filter.clone(),
            Match::And(parts) => Match::all(parts.iter().map(|part| self.candidates(part))),
            Match::Or(parts) => Match::any(parts.iter().map(|part| self.candidates(part))),
            Match::Op { key, negated: false, .. } if key == self.version_key => {
                Match::op(shape.events_key, "$elemMatch", filter.clone().render())
            }
            Match::Op { key, operator: operator @ ("$eq" | "$in"), operand, negated: false }
                if self.id.as_ref().is_some_and(|id| id.dotted() == *key) =>
            {
                Match::op(&format!("{}.{key}", shape.events_key), operator, operand.clone())
            }
            _ if let Some((operator, at)) = self.on_time(filter) => {
                let earliest = self.window_start(at.timestamp_millis()).map(DateTime::from_millis);
                let from = Match::op(shape.end_key, "$gte", at)
                    .and(Match::all(earliest.map(|start| Match::op(shape.start_key, "$gte", start))));
                match operator {
                    "$gt" | "$gte" => from,
                    "$lt" | "$lte" => Match::op(shape.start_key, operator, at),
                    "$eq" => from.and(Match::op(shape.start_key, "$lte", at)),
                    _ => Match::TRUE,
                }
            }
            _ => Match::TRUE,
        }
    }

    /// Buckets in which every event is sure to pass `filter`.
    fn wholly(&self, filter: &Match) -> Match {
        match (filter, self.on_time(filter)) {
            _ if self.is_on_key(filter) => filter.clone(),
            (Match::And(parts), _) => Match::all(parts.iter().map(|part| self.wholly(part))),
            (Match::Or(parts), _) => Match::any(parts.iter().map(|part| self.wholly(part))),
            (_, Some((operator @ ("$gt" | "$gte"), at))) => Match::op(self.shape.start_key, operator, at),
            // A window ends before its `bucket_end`.
            (_, Some(("$lt" | "$lte", at))) => Match::op(self.shape.end_key, "$lte", at),
            _ => Match::FALSE,
        }
    }

    /// See [`Layout::summaries`](crate::store::rule::Layout::summaries).
    pub(super) fn whole_summaries(&self, filter: &Match, field: &Path, period: i64) -> Option<(Match, Document)> {
        let window = self.shape.window_millis.filter(|window| period % window == 0)?;
        self.statistics.iter().find(|(own, statistics)| own.dotted() == field.dotted() && statistics.len() == 3)?;
        let stored = |key: &str| format!("${key}");
        let statistic = |name| stored(&statistic_path(field, name));
        let (start, count) = (stored(self.shape.start_key), stored(self.shape.count_key));
        let is_complete = doc! { "$expr": { "$and": [
            { "$eq": [statistic(SUMMARISED), &count] },
            { "$eq": [{ "$subtract": [stored(self.shape.end_key), &start] }, window] },
        ] } };
        let summary = doc! { "time": start, "count": count, "min": statistic("min"), "max": statistic("max"), "sum": statistic("sum") };
        Some((self.wholly(filter).and(Match::raw(is_complete)), summary))
    }
}
