//! Rules that are new to a collection are run over its documents before they are trusted.

use super::{SyncAction, SyncPlan, Work};
use crate::{
    admin::catalogue::{Entry, digest},
    bson::doc,
    schema::link::LinkedModel,
};

impl SyncAction {
    pub(super) fn plan_backfill(&self, model: &LinkedModel, has_documents: bool, entry: &Entry, plan: &mut SyncPlan) {
        let derived = self.odm.engine().rules.iter().enumerate().filter_map(|(index, rule)| {
            let (_, meaning) =
                rule.derives().filter(|(owner, meaning)| *owner == model.index && !meaning.is_empty())?;
            Some((index, rule.name(), digest(format!("{} {meaning}", rule.name()).as_bytes())))
        });
        let derived: Vec<_> = derived.collect();
        let new: Vec<_> = derived.iter().filter(|(.., digest)| !entry.rules.contains(digest)).collect();
        let digests: Vec<_> = derived.iter().map(|(.., digest)| digest.clone()).collect();
        let records = vec![(model.catalogue_id(), doc! { "$set": { "rules": digests } })];
        let names = new.iter().map(|(_, name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let backfill = Work::Backfill(model.index, new.iter().map(|(index, ..)| *index).collect());
        match (new.is_empty(), has_documents) {
            (true, _) => {}
            (false, false) => plan.push(&model.collection, &format!("record {names}"), Work::Nothing, records),
            (false, true) => plan.push(&model.collection, &format!("backfill {names}"), backfill, records),
        }
    }
}
