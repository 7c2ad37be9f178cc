//! Reading each document once while upgrades move it from one index to another, or within one.

use mongodb::options::Acknowledgment;

use super::versions::{Translated, stands_alone};
use crate::{
    Odm, Result,
    bson::{Bson, doc},
    query::compile::{Match, expression},
    store::{patience::Patience, target::Target, transaction},
};

/// How many matches a standalone server is given by id. A command holds up to 64 such lists.
const MAX_LISTED: usize = 4_000;

/// A filter for every stored version, and what keeps its matches in place.
pub(crate) struct Steady {
    pub filter: Match,
    /// The other versions that it can match.
    pub others: Vec<u32>,
    pub snapshot: Option<Odm>,
    /// Whether the read, for want of a snapshot, must keep off every index but the id's.
    pub avoids_indexes: bool,
}

impl Steady {
    fn plain(filter: Match, others: Vec<u32>) -> Self {
        Self { filter, others, snapshot: None, avoids_indexes: false }
    }
}

fn mentions(filter: &Match, path: &str) -> bool {
    match filter {
        Match::And(parts) | Match::Or(parts) => parts.iter().any(|part| mentions(part, path)),
        Match::Op { key, .. } | Match::Near { key, .. } => key == path,
        Match::Raw { fragment, .. } => fragment.contains_key(path),
    }
}

impl Target<'_> {
    /// [`across_versions`](Self::across_versions), for a read outside a transaction.
    pub async fn steady(self, filter: Match, uses: &[&Bson]) -> Result<Steady> {
        let filter = self.model.of_own_kind(filter);
        match self.has_other_versions() {
            false => Ok(Steady::plain(filter, Vec::new())),
            true => Box::pin(self.steady_among_versions(filter, uses)).await,
        }
    }

    /// An append moves a bucket without a window within its indexes, so a scan could meet it twice, or never.
    pub async fn snapshot_of_growing_buckets(self) -> Result<Option<Odm>> {
        let grows = self.model.shape.bucket.as_ref().is_some_and(|bucket| bucket.window_millis.is_none());
        match grows && self.may_read_snapshot() {
            true => Box::pin(transaction::snapshot(self.odm)).await.map(Some),
            false => Ok(None),
        }
    }

    /// A handle on one moment, for a read of several queries that converts no document.
    pub async fn pinned(self) -> Result<Option<Odm>> {
        match self.may_read_snapshot() && !self.has_other_versions() {
            true => transaction::snapshot(self.odm).await.map(Some),
            false => Ok(None),
        }
    }

    async fn steady_among_versions(self, given: Match, uses: &[&Bson]) -> Result<Steady> {
        let mut patience = Patience::new(self.odm, self.options);
        loop {
            let Translated { filter, others, converted, on_others } = self.translated(given.clone(), uses).await?;
            if filter == given && !self.may_use_changing_index(&given, uses) {
                return Ok(Steady::plain(filter, others));
            }
            if !self.can_transact() {
                return self.anchored(Steady::plain(filter, others), Match::any(on_others)).await;
            }
            if !self.may_read_snapshot() {
                return Ok(Steady::plain(filter, others));
            }
            let snapshot = transaction::snapshot(self.odm).await?;
            // During a rollout the other release may have converted some of them back.
            let pinned = Target { odm: &snapshot, ..self };
            if converted == Match::FALSE || pinned.candidates(converted, 1).await?.is_empty() {
                return Ok(Steady { snapshot: Some(snapshot), ..Steady::plain(filter, others) });
            }
            patience.wait().await?;
        }
    }

    /// A query that no step affects can still go through an index whose later keys a step changes.
    fn may_use_changing_index(self, filter: &Match, uses: &[&Bson]) -> bool {
        let is_by_id = |part: &Match| matches!(part, Match::Op { key, operator: "$eq" | "$in", negated: false, .. } if key == "_id");
        let is_used =
            |key: &String| mentions(filter, key) || uses.iter().any(|used| expression::as_path(used) == Some(key));
        self.plan().changing_indexes.iter().any(is_used) && !filter.conjuncts().iter().any(is_by_id)
    }

    /// Without snapshots, matches among which some are `old` are reached by what an upgrade leaves in place: their ids
    /// or, if they are many, a scan.
    async fn anchored(self, steady: Steady, old: Match) -> Result<Steady> {
        // An event stays in its bucket, and a search or a hint names its index.
        let has_index = self.options.hint.is_some() || steady.filter.conjuncts().iter().any(stands_alone);
        if old == Match::FALSE || has_index || self.plan().layout.is_some() {
            return Ok(steady);
        }
        let mut ids = self.candidates(old, MAX_LISTED + 1).await?;
        if ids.is_empty() {
            return Ok(steady);
        }
        // In this order, one of the two looks sees a document whenever it is upgraded.
        if ids.len() <= MAX_LISTED {
            let versions = &self.model.shape.versions;
            let current = steady.filter.clone().and(versions.is_one_of(self.other_versions()).negated());
            ids.extend(self.candidates(current, MAX_LISTED + 1).await?);
        }
        // One branch that no index can serve keeps the planner from using an index for the others.
        let unindexed = steady.filter.or(Match::raw(doc! { "$expr": { "$eq": [{ "$type": "$_id" }, "missing"] } }));
        // A capped collection is read in the order of insertion, not of ids.
        let is_listed = ids.len() <= MAX_LISTED && self.model.shape.capped.is_none();
        let filter = if is_listed { Match::one_of("_id", ids).and(unindexed) } else { unindexed };
        Ok(Steady { filter, avoids_indexes: true, ..steady })
    }

    /// A snapshot holds what a majority has acknowledged, so it could lack a write made under a weaker concern.
    fn may_read_snapshot(self) -> bool {
        let acknowledgment = self.odm.database().write_concern().and_then(|concern| concern.w.as_ref());
        self.can_transact()
            && !self.in_transaction()
            && self.options.read_concern.is_none()
            && self.options.selection.is_none()
            && !self.model.shape.is_time_series()
            && acknowledgment.is_none_or(|level| *level == Acknowledgment::Majority)
    }
}
