//! Storing a work's changes, wave by wave, until the rules make no more.

use std::{collections::HashSet, sync::Arc};

use super::{Delta, EntryId, Origin, Work, diff::Diff};
use crate::{
    Error, Result,
    bson::{Bson, Document, doc},
    codec::{Raw, to_bytes},
    query::{apply::apply, compile::Match},
    schema::{declaration::Role, order, version::overlaps},
    store::wire::raw,
};

/// Linking refuses cycles, so only hooks that feed each other can get here.
const MAX_WAVES: usize = 10_000;
/// A compare-and-swap sends the document twice in one command.
const MAX_COMPARED: usize = 7 << 20;

enum Statement {
    Update(Document),
    Replace(Vec<u8>),
}

impl Work {
    pub async fn settle(&mut self) -> Result<()> {
        let engine = self.engine.clone();
        let rules = |model: usize| engine.plans[model].rules.iter().map(|rule| &engine.rules[*rule]);
        let mut waves: Vec<(usize, Vec<Delta>)> = Vec::new();
        while let Some(model) = self.entries.iter().find(|entry| entry.is_dirty).map(|entry| entry.model) {
            if waves.len() == MAX_WAVES {
                return Err(Error::TooLarge(format!("a write may lead to {MAX_WAVES} rounds of further writes")));
            }
            let mut batch: Vec<_> =
                self.entries_of(model).filter(|(_, entry)| entry.is_dirty).map(|(id, _)| id).collect();
            batch.retain(|entry| self.keep_if_changed(*entry));
            for entry in &batch {
                self.stamp(*entry)?;
            }
            for rule in rules(model) {
                rule.prepare(self, model, &batch).await?;
            }
            let deltas = self.store(model, &batch).await?;
            for rule in rules(model) {
                rule.propagate(self, model, &deltas).await?;
            }
            waves.push((model, deltas));
        }
        if self.assumed.is_some() {
            return Err(Error::raced());
        }
        // Hooks are first among a model's rules, and should hear only of writes that nothing refused.
        for is_hook in [false, true] {
            for (model, deltas) in &waves {
                for rule in rules(*model).filter(|rule| rule.is_hook() == is_hook) {
                    rule.confirm(self, *model, deltas).await?;
                }
            }
        }
        Ok(())
    }

    fn keep_if_changed(&mut self, entry: EntryId) -> bool {
        let entry = self.entry_mut(entry);
        entry.is_dirty = match (&entry.before, &entry.after) {
            (Some(before), Some(after)) => before != after && !order::same(before, after),
            (before, after) => before.is_some() || after.is_some(),
        };
        if !entry.is_dirty {
            // Whatever changes it later is a rule.
            entry.origin = Origin::Rule;
        }
        entry.is_dirty
    }

    fn stamp(&mut self, entry: EntryId) -> Result<()> {
        let stamps = self.target(self.entry(entry).model).stamps();
        match self.before(entry).is_some() && !stamps.is_empty() {
            true => self.edit(entry).map_or(Ok(()), |image| apply(&stamps, image)),
            false => Ok(()),
        }
    }

    /// Writes the changes of one model, and makes them the new state.
    pub(super) async fn store(&mut self, model: usize, batch: &[EntryId]) -> Result<Vec<Delta>> {
        let (mut inserts, mut deletes, mut updates) = (Vec::new(), Vec::new(), Vec::new());
        let engine = self.engine.clone();
        let (linked, plan) = (&engine.models[model], &engine.plans[model]);
        let deltas: Vec<_> = batch.iter().map(|entry| self.delta(*entry)).collect();
        let mut unwritten = HashSet::new();
        for Delta { entry, before, after } in &deltas {
            if let Some(after) =
                after.as_deref().filter(|_| linked.has_unlisted_constraints || !plan.constrained.is_empty())
            {
                linked.check(after, before.as_deref())?;
            }
            match (before, after) {
                (None, Some(after)) => inserts.push(raw(to_bytes(&**after)
                    .map_err(Error::from)
                    .and_then(|bytes| linked.check_size(&bytes).map(|()| bytes))?)?),
                (_, None) => deletes.push(self.unchanged(*entry)?),
                (Some(before), Some(after)) => {
                    if let Some(path) =
                        linked.shard_key.iter().find(|path| !order::same(&path.natural(before), &path.natural(after)))
                    {
                        return Err(Error::Usage(format!(
                            "`{path}` is in the shard key of `{}` and cannot change; delete the document and insert it again",
                            linked.collection
                        )));
                    }
                    let filter = self.unchanged(*entry)?.and(linked.route([&**before].into_iter()));
                    let Some(statement) = self.statement(*entry, before, after)? else {
                        unwritten.insert(*entry);
                        continue;
                    };
                    self.updated.push(*entry);
                    match statement {
                        Statement::Update(update) if self.assumed == Some(*entry) => {
                            self.update_assumed(model, filter, update, before).await?
                        }
                        // It would overwrite the evidence against the assumption.
                        Statement::Replace(_) if self.assumed == Some(*entry) => return Err(Error::raced()),
                        statement => updates.push((filter, statement)),
                    }
                }
            }
        }
        let deleted = deltas.iter().filter(|delta| delta.after.is_none()).filter_map(|delta| delta.before.as_deref());
        self.send(model, inserts, (deletes, linked.route(deleted)), updates).await?;
        for id in batch {
            let entry = self.entry_mut(*id);
            (entry.origin, entry.is_dirty) = (Origin::Rule, false);
            entry.is_touched |= !unwritten.contains(id);
            // A deleted document keeps its last image, by which look-ups know that it is gone.
            entry.before = entry.after.clone().or(entry.before.take());
        }
        Ok(deltas)
    }

    /// Matches the document as it was read. A transaction sees to that by itself.
    fn unchanged(&self, entry: EntryId) -> Result<Match> {
        let entry = self.entry(entry);
        let by_id = Match::op("_id", "$eq", entry.id.clone());
        let Some(stored) = entry
            .stored
            .as_ref()
            .map(|(_, stored)| stored)
            .or(entry.before.as_ref())
            .filter(|_| self.odm.0.turn.is_none())
        else {
            return Ok(by_id);
        };
        if to_bytes(&**stored)?.len() > MAX_COMPARED {
            return Err(Error::TooLarge("changing a document of over 7 MB in memory needs a replica set".into()));
        }
        Ok(by_id.and(Match::raw(doc! { "$expr": { "$eq": ["$$ROOT", { "$literal": &**stored }] } })))
    }

    /// A change to paths that no version step touches is made in place. Any other stores an old document
    /// as the current version, and a newer one as its own.
    fn statement(&mut self, id: EntryId, before: &Bson, after: &Arc<Bson>) -> Result<Option<Statement>> {
        let shape = self.engine.models[self.entry(id).model].shape;
        let (versions, diff) = (&shape.versions, Diff::between(before, after));
        let entry = self.entry_mut(id);
        let (diff, result) = match entry.stored.take() {
            None => (diff, after.clone()),
            Some((version, stored)) => {
                let unstable = versions.unstable(version);
                let is_stable = |path: &String| unstable.iter().all(|changed| !overlaps(changed, path));
                match diff.filter(|diff| diff.paths().next().is_some() && diff.paths().all(is_stable)) {
                    Some(diff) => {
                        entry.stored = Some((version, Arc::new(with_paths(&stored, after, diff.paths())?)));
                        (Some(diff), stored)
                    }
                    None if version > versions.current && before != &**after => {
                        let newer = Arc::new(super::ahead::changed(shape, (version, &stored), before, after)?);
                        entry.stored = Some((version, newer.clone()));
                        (Diff::between(&stored, &newer), newer)
                    }
                    None => (Diff::between(&stored, after), after.clone()),
                }
            }
        };
        Ok(match diff.map(Diff::into_update) {
            Some(update) => (!update.is_empty()).then_some(Statement::Update(update)),
            None => Some(Statement::Replace(to_bytes(&*result)?)),
        })
    }

    async fn send(
        &self,
        model: usize,
        inserts: Vec<crate::bson::RawDocumentBuf>,
        (deletes, route): (Vec<Match>, Match),
        updates: Vec<(Match, Statement)>,
    ) -> Result<()> {
        let target = self.target(model);
        let mut missed = (deletes.len() + updates.len()) as u64;
        if !deletes.is_empty() {
            missed -= target.delete(any_of(deletes).and(route).render(), true).await?.min(missed);
        }
        let (mut runs, is_alone) = (Vec::<(Vec<Match>, Document)>::new(), updates.len() == 1);
        for (filter, statement) in updates {
            missed -= match statement {
                Statement::Replace(document) => target.replace(filter.render(), document).await?.matched_count,
                Statement::Update(update) if is_alone => {
                    target.update(filter.render(), update, Vec::new(), false).await?.matched_count
                }
                Statement::Update(update) => {
                    // A source's copies all change alike, and the server makes one statement of many far faster.
                    let is_alike = |(filters, last): &&mut (Vec<Match>, Document)| {
                        is_by_id(&filter) && is_by_id(&filters[0]) && to_bytes(last).ok() == to_bytes(&update).ok()
                    };
                    match runs.last_mut().filter(is_alike) {
                        Some((filters, _)) => filters.push(filter),
                        None => runs.push((vec![filter], update)),
                    }
                    0
                }
            };
        }
        let statement = |(filters, update): (Vec<_>, _)| doc! { "multi": filters.len() > 1, "q": any_of(filters).render(), "u": update };
        if missed > target.update_each(runs.into_iter().map(statement).collect()).await?.0 {
            return Err(Error::raced());
        }
        match inserts.is_empty() {
            true => Ok(()),
            false => target
                .insert(inserts, true)
                .await?
                .into_iter()
                .next()
                .map_or(Ok(()), |(at, error)| Err(error.after(at as u64))),
        }
    }
}

/// Whether one of [`Work::unchanged`]'s filters asks for nothing but the id.
fn is_by_id(filter: &Match) -> bool {
    matches!(filter, Match::Op { .. })
}

fn any_of(filters: Vec<Match>) -> Match {
    let id = |filter: &Match| if let Match::Op { operand, .. } = filter { Some(operand.clone()) } else { None };
    filters.iter().map(id).collect::<Option<_>>().map_or_else(|| Match::any(filters), |ids| Match::one_of("_id", ids))
}

/// `stored`, with what `source` has at `paths`.
pub(super) fn with_paths<'a>(stored: &Bson, source: &Bson, paths: impl Iterator<Item = &'a String>) -> Result<Bson> {
    let (mut bytes, source) = (to_bytes(stored)?, to_bytes(source)?);
    for path in paths {
        bytes = crate::codec::splice::with(&bytes, path, crate::codec::splice::lookup(Raw::document(&source), path)?)?;
    }
    Ok(Raw::document(&bytes).to_bson()?)
}

impl crate::store::target::Target<'_> {
    /// What every change of a document adds to it.
    #[inline(always)]
    pub(super) fn stamps(self) -> Vec<crate::query::update::Action> {
        use crate::query::update::{Action, Operation};
        let updated = self.model.role(Role::UpdatedAt).map(|path| Action::set(path, self.now()));
        let raised = |path: &crate::query::Path| {
            let one = crate::query::arithmetic::integer(path.shape(), 1)?;
            Some(Action { path: path.clone(), operation: Operation::Inc(one) })
        };
        match (updated, self.model.role(Role::Revision).and_then(raised)) {
            (None, None) => Vec::new(),
            (updated, raised) => updated.into_iter().chain(raised).collect(),
        }
    }

    pub fn now(self) -> Bson {
        (self.odm.engine().settings.clock)().into()
    }
}
