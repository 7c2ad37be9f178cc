//! Storing the upgrades of old documents, beside live traffic.

use crate::{
    Error, Odm, Result,
    bson::Bson,
    store::{rule::Need, target::Target, write::Job},
};

/// How many documents share a transaction.
const BATCH: usize = 500;
/// How many ids are held in memory at once.
const STRETCH: usize = 20_000;
/// A report lists this many failures and counts the rest.
const MAX_LISTED: usize = 1_000;

/// What [`Odm::migrate`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Migration {
    /// How many documents are now stored in the current version.
    pub upgraded: u64,
    /// How many could not be, and stay as they were.
    pub failed: u64,
    /// The stored id and the error of the first 1,000 of those.
    pub failures: Vec<(Bson, Error)>,
}

impl Odm {
    /// Stores every older document, of every tenant, in the current version. Run it once older releases are retired.
    ///
    /// It can be stopped and run again. When a collection has no older document left, its validator stops
    /// accepting them, and queries stop looking for them.
    pub async fn migrate(&self) -> Result<Migration> {
        self.refuse_in_transaction("migrate")?;
        let (odm, mut report) = (self.all_tenants(), Migration::default());
        for model in odm
            .engine()
            .models
            .iter()
            .filter(|model| *model.shape.versions.known().start() < model.shape.versions.current)
        {
            let target = Target::plain(&odm, model.index);
            // The second pass finds what an older program wrote before the validator forbade it.
            if report.pass(target).await? && odm.sync().forbid_older(model).await? && report.pass(target).await? {
                let oldest = crate::bson::doc! { "$max": { "oldest": model.shape.versions.current } };
                odm.update_catalogue(&model.collection, oldest).await?;
            }
        }
        odm.read_catalogue().await.map(|_| report)
    }
}

impl Migration {
    /// Upgrades each older document, and says whether every one could be.
    async fn pass(&mut self, target: Target<'_>) -> Result<bool> {
        let (versions, failed_before, mut after) = (&target.model.shape.versions, self.failed, Bson::MinKey);
        let older = versions.is_one_of(*versions.known().start()..versions.current);
        let size = if target.odm.engine().has_transactions { BATCH } else { 1 };
        loop {
            let ids = target.ids(older.clone(), Some(&after), STRETCH).await?;
            let Some(last) = ids.last().cloned() else { return Ok(self.failed == failed_before) };
            let mut batches: Vec<_> = ids.chunks(size).rev().collect();
            while let Some(batch) = batches.pop() {
                match (Job::Convert.run(target, batch, Need::Transaction).await, batch) {
                    (Ok(outcome), _) => self.upgraded += outcome.matched,
                    (Err(error), _) if !concerns_a_document(&error) => return Err(error.after(self.upgraded)),
                    (Err(error), [id]) => {
                        self.failed += 1;
                        self.failures.extend((self.failures.len() < MAX_LISTED).then(|| (id.clone(), error)));
                    }
                    (Err(_), _) => batches.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
                }
            }
            after = last;
        }
    }
}

fn concerns_a_document(error: &Error) -> bool {
    use Error::*;
    matches!(
        error,
        Upgrade { .. } | Decode { .. } | UnknownVersion { .. } | Duplicate { .. } | Invalid { .. } | TooLarge(_)
    )
}
