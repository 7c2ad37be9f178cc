//! `write_back_on_read`: storing the upgrades that a read made in memory, once its cursor is closed.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::Batch;
use crate::{Odm, bson::Bson, codec::Raw, schema::order::Key, store::target::Target};

/// How many ids may wait. Further documents are left to a later read.
const MAX_WAITING: usize = 10_000;

/// The old documents of one model that reads have met. It is `Some` while a task is storing them.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Option<BTreeMap<Key, Bson>>>);

impl Backlog {
    fn lock(&self) -> MutexGuard<'_, Option<BTreeMap<Key, Bson>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The old documents of one cursor. Changing them while it is open could make it return them again.
pub(crate) struct WriteBack {
    odm: Odm,
    model: usize,
    ids: Vec<Bson>,
}

impl WriteBack {
    pub fn of(target: Target<'_>) -> Option<Self> {
        let applies = target.odm.engine().settings.write_back_on_read
            && target.is_callers_read
            && !target.in_transaction()
            && target.plan().layout.is_none()
            && target.other_versions().any(|version| version < target.model.shape.versions.current);
        applies.then(|| Self { odm: target.odm.clone(), model: target.model.index, ids: Vec::new() })
    }

    pub fn note(&mut self, batch: &Batch) {
        let model = self.odm.engine().models[self.model].shape;
        let is_old =
            |document: &&[u8]| model.version_of(document).is_ok_and(|version| version < model.versions.current);
        let id = |document| Raw::document(document).get("_id").ok()??.to_bson().ok();
        let old = batch.documents().into_iter().flatten().flatten().filter(is_old).filter_map(id);
        self.ids.extend(old.take(MAX_WAITING - self.ids.len()));
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        let (false, Ok(runtime)) = (self.ids.is_empty(), tokio::runtime::Handle::try_current()) else { return };
        let mut backlog = self.odm.site().models[self.model].write_back.lock();
        let was_idle = backlog.is_none();
        let waiting = backlog.get_or_insert_default();
        waiting.extend(self.ids.drain(..).take(MAX_WAITING - waiting.len()).map(|id| (Key::of(&id), id)));
        drop(backlog);
        if was_idle {
            runtime.spawn(store(self.odm.all_tenants(), self.model));
        }
    }
}

async fn store(odm: Odm, model: usize) {
    let next = || {
        let mut backlog = odm.site().models[model].write_back.lock();
        let waiting = backlog.take().filter(|waiting| !waiting.is_empty())?;
        *backlog = Some(BTreeMap::new());
        Some(waiting.into_values().collect::<Vec<_>>())
    };
    while let Some(ids) = next() {
        let converted = Target::plain(&odm, model).convert_each(&ids, false).await;
        if let Some(error) =
            converted.map_or_else(Some, |mut converted| converted.failures.pop().map(|(_, error)| error))
        {
            tracing::warn!(%error, "an upgrade was not written back");
        }
    }
}
