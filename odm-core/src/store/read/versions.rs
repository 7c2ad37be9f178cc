//! Making a filter and a sort right while documents of other versions remain.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures_util::{TryStreamExt, future::BoxFuture};
use mongodb::options::{Acknowledgment, FindOptions};

use crate::{
    Error, Odm, Result,
    bson::{Bson, Document, doc},
    codec::{Raw, from_bson},
    query::compile::Match,
    store::{CATALOGUE, options::Options, patience::Patience, target::Target, transaction},
};

/// How many documents one query converts before it asks for a migration.
const MAX_CONVERTED: usize = 10_000;
const RETIREMENT_INTERVAL: Duration = Duration::from_secs(30);

struct Translated {
    filter: Match,
    others: Vec<u32>,
    /// The documents that had to be stored in the current version first.
    converted: Match,
    /// The branches of the filter that are for other versions.
    branches: Vec<Match>,
}

fn is_text(part: &Match) -> bool {
    matches!(part, Match::Raw { fragment, .. } if fragment.contains_key("$text"))
}

/// The server searches text, and gives the nearest first, only outside an `$or`.
fn stands_alone(part: &Match) -> bool {
    is_text(part) || matches!(part, Match::Near { .. })
}

fn without(filter: &Match, left_out: impl Fn(&Match) -> bool) -> Match {
    Match::all(filter.conjuncts().iter().filter(|part| !left_out(part)).cloned())
}

impl Odm {
    /// Notes the models whose validators forbid older versions, so that none can appear any more.
    pub(crate) async fn note_retired_versions(&self) -> Result<()> {
        let entries: Vec<Document> = self.site().named(CATALOGUE).find(doc! {}).await?.try_collect().await?;
        for (model, site) in self.engine().models.iter().zip(&self.site().models) {
            let entry =
                entries.iter().find(|entry| entry.get_str("_id").is_ok_and(|name| name == model.catalogue_id()));
            let oldest = entry.and_then(|entry| from_bson::<u32>(entry.get("oldest")?).ok());
            site.has_no_older.store(oldest >= Some(model.shape.versions.current), Ordering::Relaxed);
        }
        Ok(())
    }
}

impl<'a> Target<'a> {
    /// The versions besides the current one that may be stored.
    pub fn other_versions(self) -> impl Iterator<Item = u32> + use<> {
        let versions = &self.model.shape.versions;
        let (current, has_no_older) =
            (versions.current, self.odm.site().models[self.model.index].has_no_older.load(Ordering::Relaxed));
        versions.known().filter(move |version| *version > current || *version < current && !has_no_older)
    }

    /// A filter that means on every version what `filter` means on the current one, and the other
    /// versions that it can match. Each of those can answer the expressions in `uses`.
    pub async fn across_versions(self, filter: Match, uses: &[&Bson]) -> Result<(Match, Vec<u32>)> {
        self.translated(self.model.of_own_kind(filter), uses)
            .await
            .map(|translated| (translated.filter, translated.others))
    }

    /// [`across_versions`](Self::across_versions), with the snapshot that a read outside a transaction needs. Without
    /// one, a document that changes version meanwhile could move from a branch of the filter to one already scanned.
    pub async fn steady(self, filter: Match, uses: &[&Bson]) -> Result<(Match, Vec<u32>, Option<Odm>)> {
        let filter = self.model.of_own_kind(filter);
        match self.other_versions().next() {
            None => Ok((filter, Vec::new(), None)),
            Some(_) => Box::pin(self.steady_among_versions(filter, uses)).await,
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

    async fn steady_among_versions(self, given: Match, uses: &[&Bson]) -> Result<(Match, Vec<u32>, Option<Odm>)> {
        let mut patience = Patience::new(self.odm, self.options);
        loop {
            let Translated { filter, others, converted, branches } = self.translated(given.clone(), uses).await?;
            if filter == given || !self.may_choose_isolation() {
                return Ok((filter, others, None));
            }
            if !self.may_read_snapshot() {
                return Ok((self.anchored(filter, branches).await?, others, None));
            }
            let snapshot = transaction::snapshot(self.odm).await?;
            // During a rollout the other release may have converted some of them back.
            let pinned = Target { odm: &snapshot, ..self };
            if converted == Match::FALSE || pinned.candidates(converted, 1).await?.is_empty() {
                return Ok((filter, others, Some(snapshot)));
            }
            patience.wait().await?;
        }
    }

    /// Without a snapshot, matches among which some are old are reached by what an upgrade leaves in place: their
    /// ids or, if they are many, a scan.
    async fn anchored(self, filter: Match, branches: Vec<Match>) -> Result<Match> {
        // An event stays in its bucket, and a search goes through one index for all versions.
        if branches.is_empty() || self.plan().layout.is_some() || filter.conjuncts().iter().any(stands_alone) {
            return Ok(filter);
        }
        let mut ids = self.candidates(Match::any(branches), MAX_CONVERTED + 1).await?;
        if ids.is_empty() {
            return Ok(filter);
        }
        // In this order, one of the two looks sees a document whenever it is upgraded.
        if ids.len() <= MAX_CONVERTED {
            ids.extend(self.candidates(filter.clone(), MAX_CONVERTED + 1).await?);
        }
        // One branch that no index can serve keeps the planner from using an index for the others.
        let unindexed = filter.or(Match::raw(doc! { "$expr": { "$eq": [{ "$type": "$_id" }, "missing"] } }));
        Ok(if ids.len() > MAX_CONVERTED { unindexed } else { Match::one_of("_id", ids).and(unindexed) })
    }

    /// A handle on one moment, for a read of several queries that converts no document.
    pub async fn pinned(self) -> Result<Option<Odm>> {
        match self.may_read_snapshot() && self.other_versions().next().is_none() {
            true => transaction::snapshot(self.odm).await.map(Some),
            false => Ok(None),
        }
    }

    /// Whether neither a transaction nor the caller has said what the read must see.
    fn may_choose_isolation(self) -> bool {
        !self.in_transaction() && self.options.read_concern.is_none() && self.options.selection.is_none()
    }

    /// A snapshot holds what a majority has acknowledged, so it could lack a write made under a weaker concern.
    fn may_read_snapshot(self) -> bool {
        let acknowledgment = self.odm.database().write_concern().and_then(|concern| concern.w.as_ref());
        self.can_transact()
            && self.may_choose_isolation()
            && !self.model.shape.is_time_series()
            && acknowledgment.is_none_or(|level| *level == Acknowledgment::Majority)
    }

    async fn translated(self, filter: Match, uses: &[&Bson]) -> Result<Translated> {
        self.look_for_retirement();
        let versions = &self.model.shape.versions;
        let (mut others, mut apart, mut branches, mut to_convert, mut computes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for version in self.other_versions() {
            let translated = versions.translate(&filter, version);
            let used: Option<Vec<_>> = uses.iter().map(|used| versions.translate_expression(used, version)).collect();
            let is_same = translated.filter == filter;
            let branch = translated.filter.and(versions.is_one_of([version]));
            let is_shared = |part: &Match| match part {
                Match::Near { .. } => versions.translate(part, version).filter == *part,
                _ => !is_text(part) || self.model.is_searchable(version),
            };
            match used.filter(|_| translated.exact && filter.conjuncts().iter().all(is_shared)) {
                Some(used) => {
                    others.push(version);
                    computes.extend((!used.iter().eq(uses.iter().copied())).then_some(version));
                    if is_same {
                        continue;
                    }
                    branches.push(branch);
                }
                None => to_convert.push(without(&branch, is_text)),
            }
            apart.push(version);
        }
        let converted = Match::any(to_convert);
        if converted != Match::FALSE {
            self.convert(converted.clone()).await?;
        }
        // A computed sort key cannot use an index, which is worth one look to avoid.
        if !computes.is_empty()
            && self.plan().layout.is_none()
            && self.candidates(versions.is_one_of(computes.clone()), 1).await?.is_empty()
        {
            others.retain(|version| !computes.contains(version));
        }
        if apart.is_empty() {
            return Ok(Translated { filter, others, converted, branches });
        }
        let alone = Match::all(filter.conjuncts().iter().filter(|part| stands_alone(part)).cloned());
        let current = filter.and(versions.is_one_of(apart).negated());
        let filter =
            Match::any([&current].into_iter().chain(&branches).map(|branch| without(branch, stands_alone))).and(alone);
        Ok(Translated { filter, others, converted, branches })
    }

    /// The ids of up to `limit` documents that can hold a match. Of the caller's options only the collation applies.
    async fn candidates(self, filter: Match, limit: usize) -> Result<Vec<Bson>> {
        let options = Options { collation: self.options.collation.clone(), ..Options::default() };
        Target { options: &options, is_callers_read: false, ..self }.ids(self.holders(filter), None, limit).await
    }

    /// Lets a running program learn that a migration has finished. No call waits for the answer.
    fn look_for_retirement(self) {
        if self.other_versions().all(|version| version > self.model.shape.versions.current) {
            return;
        }
        let Ok(mut last) = self.odm.site().retirements_read.try_lock() else { return };
        if last.elapsed() > RETIREMENT_INTERVAL {
            *last = Instant::now();
            let odm = self.odm.changed(|handle| handle.turn = None);
            tokio::spawn(async move { odm.note_retired_versions().await });
        }
    }

    /// Stores the matching documents in the current version.
    fn convert(self, filter: Match) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let ids = self.candidates(filter, MAX_CONVERTED + 1).await?;
            if ids.len() > MAX_CONVERTED {
                return Err(Error::NeedsMigration { collection: self.model.collection.clone(), limit: MAX_CONVERTED });
            }
            let conversion = Target::plain(self.odm, self.model.index).convert_each(&ids, false);
            // A write has its turn already.
            let converted = match self.odm.0.turn.as_ref().filter(|_| self.is_callers_read) {
                Some(turn) => turn.take(conversion).await,
                None => conversion.await,
            };
            converted.map_err(Error::without_progress)?.failures.pop().map_or(Ok(()), |(_, error)| Err(error))
        })
    }

    /// Up to `limit` ids of the documents that match a compiled filter. Given a place to start after,
    /// they come in the order of ids, whatever their types; `MinKey` is the beginning.
    pub async fn ids(self, mut filter: Match, after: Option<&Bson>, limit: usize) -> Result<Vec<Bson>> {
        let mut options =
            FindOptions::builder().projection(doc! { "_id": 1 }).limit(limit as i64).batch_size(limit as u32).build();
        if let Some(after) = after {
            options.sort = Some(doc! { "_id": 1 });
            if *after != Bson::MinKey {
                filter = filter.and(Match::raw(doc! { "$expr": { "$gt": ["$_id", { "$literal": after }] } }));
            }
        }
        let (mut ids, mut batches) = (Vec::new(), self.find(filter.render(), options).await?);
        while let Some(batch) = batches.next().await? {
            for document in batch.documents()? {
                ids.extend(Raw::document(document?).get("_id")?.map(Raw::to_bson).transpose()?);
            }
        }
        Ok(ids)
    }
}
