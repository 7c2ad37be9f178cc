//! A plan as an operator reviews it: what each step replaces, and whether it can lose anything.

use super::{SyncAction, SyncPlan, SyncStep, Work};
use crate::{
    Result,
    bson::{Bson, Document},
};

impl SyncStep {
    fn command(&self, verb: &str) -> Option<&Document> {
        match &self.work {
            Work::Command(command) => Some(command).filter(|command| command.contains_key(verb)),
            _ => None,
        }
    }

    /// The index that the step creates or changes.
    fn index(&self) -> Option<&Document> {
        let created = self.command("createIndexes").and_then(|command| command.get_array("indexes").ok()?.first());
        created.or_else(|| self.command("collMod")?.get("index")).and_then(Bson::as_document)
    }
}

impl SyncPlan {
    /// Whether a step of this plan drops an index, or lets the server delete documents that are stored already.
    pub fn is_destructive(&self, step: &SyncStep) -> bool {
        let deletes = |options: &Document| {
            ["expireAfterSeconds", "cappedSize", "cappedMax"].iter().any(|key| options.contains_key(key))
        };
        let is_new =
            self.steps.iter().any(|other| other.collection == step.collection && other.command("create").is_some());
        step.command("dropIndexes").is_some()
            || !is_new && step.index().or(step.command("collMod")).is_some_and(deletes)
    }
}

impl SyncAction {
    /// For each step, the options or the index as they are stored and as they would be. Both are empty where
    /// the summary says it all.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `check` shows them"))]
    pub(crate) async fn differences(&self, plan: &SyncPlan) -> Result<Vec<(Document, Document)>> {
        let listed = self.collections().await?;
        let difference = |step: &SyncStep| match (step.index(), step.command("collMod")) {
            (Some(index), _) => (Document::new(), index.clone()),
            (None, Some(command)) => {
                let options = command.get_str("collMod").ok().and_then(|name| listed.get(name));
                // A first validator has nothing to be compared with.
                let is_shown = |key: &str| key != "validator" || options.is_some_and(|own| own.contains_key(key));
                let wanted: Document = command.clone().into_iter().skip(1).filter(|(key, _)| is_shown(key)).collect();
                let stored = wanted.keys().filter_map(|key| Some((key.clone(), options?.get(key)?.clone())));
                (stored.collect(), wanted)
            }
            (None, None) => Default::default(),
        };
        Ok(plan.steps.iter().map(difference).collect())
    }
}
