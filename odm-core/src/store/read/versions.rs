//! Making a filter and a sort right while documents of other versions remain.

use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use mongodb::options::FindOptions;

use crate::{
    Error, Result,
    bson::{Bson, doc},
    codec::Raw,
    query::compile::Match,
    store::{
        target::Target,
        write::{Job, in_batches},
    },
};

/// How many documents one query converts before it asks for a migration.
const MAX_CONVERTED: usize = 10_000;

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
        let versions = &self.model.shape.versions;
        let (mut others, mut apart, mut branches, mut to_convert, mut computes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for version in self.other_versions() {
            let translated = versions.translate(&filter, version);
            let used: Option<Vec<_>> = uses.iter().map(|used| versions.translate_expression(used, version)).collect();
            let is_same = translated.filter == filter;
            let branch = translated.filter.and(versions.is_one_of([version]));
            match used.filter(|_| translated.exact) {
                Some(used) => {
                    others.push(version);
                    computes.extend((!used.iter().eq(uses.iter().copied())).then_some(version));
                    if is_same {
                        continue;
                    }
                    branches.push(branch);
                }
                None => to_convert.push(branch),
            }
            apart.push(version);
        }
        if !to_convert.is_empty() {
            self.convert(Match::any(to_convert)).await?;
        }
        // A computed sort key cannot use an index, which is worth one look to avoid.
        if !computes.is_empty() && self.ids(versions.is_one_of(computes.clone()), None, 1).await?.is_empty() {
            others.retain(|version| !computes.contains(version));
        }
        if apart.is_empty() {
            return Ok((filter, others));
        }
        // The server allows one `$text`, and only outside an `$or`.
        let is_text = |part: &&Match| matches!(part, Match::Raw { fragment, .. } if fragment.contains_key("$text"));
        let without_text =
            |branch: &Match| Match::all(branch.conjuncts().iter().filter(|part| !is_text(part)).cloned());
        let text = Match::all(filter.conjuncts().iter().filter(is_text).cloned());
        let current = filter.and(versions.is_one_of(apart).negated());
        Ok((Match::any([&current].into_iter().chain(&branches).map(without_text)).and(text), others))
    }

    /// Stores the matching documents in the current version.
    fn convert(self, filter: Match) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let target = Target::plain(self.odm, self.model.index);
            let options = self.options.clone();
            let options = crate::store::options::Options { collation: options.collation, ..Default::default() };
            let ids = Target { options: &options, ..target }.ids(filter, None, MAX_CONVERTED + 1).await?;
            if ids.len() > MAX_CONVERTED {
                return Err(Error::NeedsMigration { collection: self.model.collection.clone(), limit: MAX_CONVERTED });
            }
            let conversion = in_batches(target, ids, &Job::Convert);
            // A write has its turn already.
            let converted = match self.odm.0.turn.as_ref().filter(|_| self.is_callers_read) {
                Some(turn) => turn.take(conversion).await,
                None => conversion.await,
            };
            converted.map(drop).map_err(Error::without_progress)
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
