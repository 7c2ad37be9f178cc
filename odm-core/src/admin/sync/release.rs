//! Telling releases apart, so that an older one that starts again does not undo a newer one's sync.

use super::{
    SyncAction,
    collections::{kind_of, settings_of},
};
use crate::{
    Result,
    admin::catalogue::{Catalogue, digest},
    bson::{Document, doc},
    codec::to_bytes,
    schema::{link::LinkedModel, validator},
};

impl SyncAction {
    /// Stands for all that this program declares about the collection, however far a migration has come.
    fn release(&self, model: &LinkedModel) -> Result<String> {
        let declared = |model: &LinkedModel| {
            doc! {
                "indexes": Vec::from_iter(model.indexes.iter().map(|index| vec![index.keys.clone(), index.options.clone()])),
                "kind": kind_of(model).map(|(options, _)| options),
                "settings": settings_of(model),
                "validation": [model.shape.validation.level, model.shape.validation.action],
                "window": model.shape.bucket.as_ref().and_then(|bucket| bucket.window_millis),
                "rules": Vec::from_iter(self.derived(model).into_iter().map(|rule| rule.digest)),
            }
        };
        let validator = validator::render(&self.odm.engine().models, model, |_| 0);
        Ok(digest(&to_bytes(
            &doc! { "validator": validator, "models": Vec::from_iter(self.sharing(model).map(declared)) },
        )?))
    }

    /// Whether a later release has synced the collection.
    pub(super) fn is_superseded(&self, model: &LinkedModel, catalogue: &Catalogue) -> Result<bool> {
        let own = self.release(model)?;
        let is_behind = |model: &LinkedModel| {
            let (versions, entry) = (&model.shape.versions, catalogue.of(model));
            let was_replaced = entry.releases.contains(&own) && entry.releases.last() != Some(&own);
            entry.version > versions.current || entry.newest > *versions.known().end() || was_replaced
        };
        Ok(!self.force && self.sharing(model).any(is_behind))
    }

    /// The updates of the collection's entries that make this release the latest.
    pub(super) fn release_records(
        &self,
        model: &LinkedModel,
        catalogue: &Catalogue,
    ) -> Result<Vec<(String, Document)>> {
        let own = self.release(model)?;
        Ok(self.sharing(model).filter_map(|model| record(model, catalogue, &own)).collect())
    }
}

/// The update of the model's entry, unless that knows this release already.
fn record(model: &LinkedModel, catalogue: &Catalogue, digest: &str) -> Option<(String, Document)> {
    let (entry, current, newest) =
        (catalogue.of(model), model.shape.versions.current, *model.shape.versions.known().end());
    let mut update = doc! { "$set": { "version": current, "newest": newest } };
    // A forced rollback brings a retired version back.
    if entry.oldest > current {
        update.insert("$min", doc! { "oldest": current });
    }
    let is_known = entry.releases.last().is_some_and(|last| last == digest);
    if !is_known {
        update.insert("$push", doc! { "releases": { "$each": [digest], "$slice": -100 } });
    }
    (!is_known || (entry.version, entry.newest) != (current, newest)).then(|| (model.catalogue_id(), update))
}
