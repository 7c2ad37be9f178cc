//! Rules that are new to a collection are run over its documents before they are trusted.

use super::{SyncAction, SyncPlan, Work};
use crate::{
    admin::catalogue::{Entry, digest},
    bson::doc,
    schema::link::LinkedModel,
    store::rule::{Rule, Watch},
};

/// A rule that stores something in a model's documents.
pub(super) struct Derived {
    index: usize,
    name: String,
    pub digest: String,
}

impl SyncAction {
    pub(super) fn derived(&self, model: &LinkedModel) -> Vec<Derived> {
        let derived = |(index, rule): (usize, &dyn Rule)| {
            let (_, meaning) =
                rule.derives().filter(|(owner, meaning)| *owner == model.index && !meaning.is_empty())?;
            let inputs: Vec<_> = rule.watches().iter().filter_map(|watch| self.last_conversion(watch)).collect();
            Some(Derived {
                index,
                name: rule.name(),
                digest: digest(format!("{} {meaning} {inputs:?}", rule.name()).as_bytes()),
            })
        };
        self.odm.engine().rules.iter().map(Box::as_ref).enumerate().filter_map(derived).collect()
    }

    /// A function step can give an input another value, as from dollars to cents, without any write.
    fn last_conversion(&self, watch: &Watch) -> Option<u32> {
        self.odm.engine().models[watch.model].shape.versions.last_function_on(&watch.paths)
    }

    pub(super) fn plan_backfill(&self, model: &LinkedModel, has_documents: bool, entry: &Entry, plan: &mut SyncPlan) {
        let derived = self.derived(model);
        let new: Vec<_> = derived.iter().filter(|rule| !entry.rules.contains(&rule.digest)).collect();
        let digests: Vec<_> = derived.iter().map(|rule| rule.digest.clone()).collect();
        let records = vec![(model.catalogue_id(), doc! { "$set": { "rules": digests } })];
        let names = new.iter().map(|rule| rule.name.as_str()).collect::<Vec<_>>().join(", ");
        let backfill = Work::Backfill(model.index, new.iter().map(|rule| rule.index).collect());
        match (new.is_empty(), has_documents) {
            // A rule that comes back later has missed the writes in between.
            (true, _) if derived.len() < entry.rules.len() => {
                plan.push(&model.collection, "forget the rules that are no longer declared", Work::Nothing, records)
            }
            (true, _) => {}
            (false, false) => plan.push(&model.collection, &format!("record {names}"), Work::Nothing, records),
            (false, true) => plan.push(&model.collection, &format!("backfill {names}"), backfill, records),
        }
    }
}
