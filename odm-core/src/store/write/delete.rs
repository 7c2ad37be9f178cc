//! Deletes, hard and soft.

use std::sync::Arc;

use super::{Image, Intent, Job, UpdateRequest, for_all_matching, in_batches};
use crate::{
    Result,
    bson::Document,
    query::{Condition, compile::Match, update::Action},
    schema::declaration::Role,
    store::{
        read::{Query, Steady},
        rule::Need,
        target::Target,
    },
};

impl Target<'_> {
    /// Deletes what a scoped filter matches, and counts it. `purge` makes a soft delete a real one.
    pub async fn delete_matching(self, filter: Condition, many: bool, purge: bool) -> Result<u64> {
        if let Some(layout) = &self.plan().layout {
            return self.within_timeout(layout.delete(self, &filter)).await;
        }
        if let Some(deleted_at) = self.model.role(Role::DeletedAt).filter(|_| !purge) {
            let query = Query::new(filter.and(self.model.is_live()));
            let request =
                UpdateRequest { query, actions: vec![Action::set(deleted_at, self.now())], expected: Vec::new() };
            return Ok(if many {
                self.update_all(request).await?
            } else {
                self.update_first(request, Image::Neither).await?.0
            }
            .matched);
        }
        let mut rules = self.plan().rules.iter().filter(|_| many).map(|rule| &self.odm.engine().rules[*rule]);
        if let Some(ids) = rules.find_map(|rule| rule.deletion_order(self, &filter)) {
            return Ok(in_batches(self, ids.await?, &Job::Change(Arc::new((filter, Intent::Delete)))).await?.matched);
        }
        if let Some(compiled) = self.delete_filter(&filter, many).await? {
            return self.within_timeout(self.delete(compiled, many)).await;
        }
        let outcome = if many {
            let given = Match::of(&filter)?;
            for_all_matching(self, &given, &Job::Change(Arc::new((filter, Intent::Delete))), &mut |_| ()).await?
        } else {
            let query = Query { limit: Some(1), ..Query::new(filter) };
            Job::ChangeFirst(Arc::new((query, Intent::Delete))).run(self, &[], self.plan().delete).await?
        };
        Ok(outcome.matched)
    }

    /// The filter of a hard delete, if one statement can make it.
    pub(super) async fn delete_filter(self, filter: &Condition, many: bool) -> Result<Option<Document>> {
        let given = Match::of(filter)?;
        // While a chunk moves, only a write of one document with its shard key is sure to find it.
        let is_routed = if many { self.model.shard_key.is_empty() } else { self.is_routed(&given) };
        if self.plan().delete != Need::Nothing || !is_routed {
            return Ok(None);
        }
        let Steady { filter: compiled, snapshot: None, .. } = self.steady(given, &[]).await? else { return Ok(None) };
        // What a filter means on a version without a step is unknown, so such a document is left alone.
        let versions = &self.model.shape.versions;
        let reads_fields = compiled != Match::TRUE && !matches!(&compiled, Match::Op { key, .. } if key == "_id");
        let known = if reads_fields { versions.is_one_of(versions.known()) } else { Match::TRUE };
        Ok(Some(compiled.and(known).render()))
    }
}
