//! Storing the upgrades of old documents, beside live traffic.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::progress::{OnProgress, Progress};
use crate::{
    Error, Odm, Result,
    bson::{Bson, doc},
    store::{
        action::awaitable,
        target::Target,
        write::{CONVERSION_BATCH, Converted},
    },
};

/// How many ids are held in memory at once.
const STRETCH: usize = 20_000;
/// While the server stores one batch, the next is read and converted.
const IN_FLIGHT: usize = 2;
/// A report lists this many failures and counts the rest.
const MAX_LISTED: usize = 1_000;

/// A migration that runs when awaited. [`Odm::migrate`] makes it.
#[must_use = "a migration does nothing until it is awaited"]
pub struct Migrate {
    odm: Odm,
    dry_run: bool,
    per_second: Option<u32>,
    on_progress: Option<OnProgress>,
}

/// What a migration did, or in a dry run would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Migration {
    /// How many documents, or events, are now stored in the current version.
    pub upgraded: u64,
    /// How many documents could not be, and stay as they were.
    pub failed: u64,
    /// The stored id and the error of the first 1,000 of those.
    pub failures: Vec<(Bson, Error)>,
    /// The collections whose validators now refuse older versions, so that their models' old steps can be deleted.
    pub finished: Vec<String>,
    /// The collections that have no older document now but could get one, so their steps must stay. Their validator is
    /// not enforced, or a later release has synced them and must run the migration.
    pub unfinished: Vec<String>,
}

impl Odm {
    /// Stores every older document, of every tenant, in the current version. Run it once older releases are retired.
    ///
    /// It can be stopped and run again. When a collection has no older document left, its validator stops
    /// accepting them, and queries stop looking for them.
    pub fn migrate(&self) -> Migrate {
        Migrate { odm: self.clone(), dry_run: false, per_second: None, on_progress: None }
    }
}

impl Migrate {
    /// Runs every step and checks its result against the validator, but stores nothing. It cannot foresee a duplicate key.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Upgrades at most this many documents a second.
    pub fn max_per_second(self, documents: u32) -> Self {
        Self { per_second: Some(documents.max(1)), ..self }
    }

    /// Calls `report` at the start of each collection and after each batch.
    pub fn on_progress(self, report: impl FnMut(&Progress) + Send + 'static) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    async fn run(mut self) -> Result<Migration> {
        self.odm.refuse_in_transaction("migrate")?;
        let (odm, mut report) = (self.odm.all_tenants(), Migration::default());
        let mut upgraded = Vec::new();
        for model in &odm.engine().models {
            let (target, versions) = (Target::plain(&odm, model.index), &model.shape.versions);
            let has_older = *versions.known().start() < versions.current && !model.shape.is_time_series();
            if has_older && self.pass(target, &mut report).await? && !self.dry_run {
                upgraded.push(target);
            }
        }
        // Only now, so that a role which may not change validators still upgrades every collection.
        for target @ Target { model, .. } in upgraded {
            if !odm.sync().forbid_older(model).await? {
                report.unfinished.push(model.catalogue_id());
            // The second pass finds what an older program wrote before the validator forbade it.
            } else if self.pass(target, &mut report).await? {
                odm.update_catalogue(
                    &model.catalogue_id(),
                    doc! { "$max": { "oldest": model.shape.versions.current } },
                )
                .await?;
                report.finished.push(model.catalogue_id());
            }
        }
        odm.note_retired_versions().await.map(|()| report)
    }

    /// Upgrades each older document, and says whether every one could be.
    async fn pass(&mut self, target: Target<'_>, report: &mut Migration) -> Result<bool> {
        let (versions, failed_before, mut after) = (&target.model.shape.versions, report.failed, Bson::MinKey);
        let older = target.holding(*versions.known().start()..versions.current);
        let mut progress = Progress { collection: target.model.collection.clone(), done: 0, total: 0 };
        if let Some(on_progress) = &mut self.on_progress {
            progress.total = target.count(older.clone().render(), Default::default()).await?;
            (progress.total > 0).then(|| on_progress(&progress));
        }
        // Under a limit, ten small batches a second weigh on the server more evenly than one large one.
        let size = self.per_second.map_or(CONVERSION_BATCH, |limit| (limit as usize / 10).clamp(1, CONVERSION_BATCH));
        let (dry_run, in_flight) = (self.dry_run, if self.per_second.is_some() { 1 } else { IN_FLIGHT });
        loop {
            let ids =
                target.ids(older.clone(), Some(&after), STRETCH).await.map_err(|error| error.after(report.upgraded))?;
            let convert =
                |batch| async move { (Instant::now(), <[_]>::len(batch), target.convert_each(batch, dry_run).await) };
            let mut batches = stream::iter(ids.chunks(size).map(convert).collect::<Vec<_>>()).buffered(in_flight);
            while let Some((started, len, converted)) = batches.next().await {
                report.add(converted.map_err(|error| error.after(report.upgraded))?);
                progress.done += len as u64;
                progress.total = progress.total.max(progress.done);
                self.on_progress.iter_mut().for_each(|on_progress| on_progress(&progress));
                if let Some(limit) = self.per_second {
                    tokio::time::sleep_until(started + Duration::from_secs(len as u64) / limit).await;
                }
            }
            match ids.last().filter(|_| ids.len() == STRETCH) {
                Some(last) => after = last.clone(),
                None => return Ok(report.failed == failed_before),
            }
        }
    }
}

awaitable!([] Migrate => Migration);

impl Migration {
    fn add(&mut self, Converted { count, failures }: Converted) {
        (self.upgraded, self.failed) = (self.upgraded + count, self.failed + failures.len() as u64);
        self.failures.extend(failures.into_iter().take(MAX_LISTED - self.failures.len()));
    }
}
