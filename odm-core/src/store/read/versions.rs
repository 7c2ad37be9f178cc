//! Making a filter and a sort right while documents of other versions remain.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures_util::{TryStreamExt, future::BoxFuture};
use mongodb::options::FindOptions;

use crate::{
    Error, Odm, Result,
    bson::{Bson, Document, doc},
    codec::{Raw, from_bson},
    query::compile::Match,
    store::{CATALOGUE, options::Options, target::Target},
};

/// How many documents one query converts before it asks for a migration.
const MAX_CONVERTED: usize = 10_000;
const RETIREMENT_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Translated {
    pub filter: Match,
    pub others: Vec<u32>,
    /// The documents that had to be stored in the current version first.
    pub converted: Match,
    /// The filter as it reads on each of the other versions.
    pub on_others: Vec<Match>,
}

fn is_text(part: &Match) -> bool {
    matches!(part, Match::Raw { fragment, .. } if fragment.contains_key("$text"))
}

/// The server searches text, and gives the nearest first, only outside an `$or`.
pub(super) fn stands_alone(part: &Match) -> bool {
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
    #[inline]
    pub fn other_versions(self) -> impl Iterator<Item = u32> + use<> {
        let versions = &self.model.shape.versions;
        let (current, has_no_older) =
            (versions.current, self.odm.site().models[self.model.index].has_no_older.load(Ordering::Relaxed));
        versions.known().filter(move |version| *version > current || *version < current && !has_no_older)
    }

    #[inline(always)]
    pub fn has_other_versions(self) -> bool {
        !self.model.shape.versions.steps.is_empty() && self.other_versions().next().is_some()
    }

    /// A filter that means on every version what `filter` means on the current one, and the other
    /// versions that it can match. Each of those can answer the expressions in `uses`.
    pub async fn across_versions(self, filter: Match, uses: &[&Bson]) -> Result<(Match, Vec<u32>)> {
        self.translated(self.model.of_own_kind(filter), uses)
            .await
            .map(|translated| (translated.filter, translated.others))
    }

    pub(super) async fn translated(self, filter: Match, uses: &[&Bson]) -> Result<Translated> {
        self.look_for_retirement();
        let versions = &self.model.shape.versions;
        let (mut others, mut apart, mut branches, mut to_convert, mut computes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut on_others = Vec::new();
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
                    on_others.push(branch.clone());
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
            return Ok(Translated { filter, others, converted, on_others });
        }
        let alone = Match::all(filter.conjuncts().iter().filter(|part| stands_alone(part)).cloned());
        let current = filter.and(versions.is_one_of(apart).negated());
        let filter =
            Match::any([&current].into_iter().chain(&branches).map(|branch| without(branch, stands_alone))).and(alone);
        Ok(Translated { filter, others, converted, on_others })
    }

    /// The ids of up to `limit` documents that can hold a match. Only the caller's collation and timeout apply.
    pub(super) async fn candidates(self, filter: Match, limit: usize) -> Result<Vec<Bson>> {
        let options =
            Options { collation: self.options.collation.clone(), timeout: self.options.timeout, ..Options::default() };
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
