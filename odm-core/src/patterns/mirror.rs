//! `#[reference(mirror = field)]`: two lists of ids that name each other.
//!
//! Each side has the rule, and it settles by itself: the other side's change finds nothing left to do.

use std::collections::HashSet;

use super::reference::Reference;
use crate::{
    Result,
    bson::Bson,
    query::{
        Condition, Path,
        apply::apply,
        update::{Action, Operation},
    },
    schema::Shape,
    store::write::{Delta, EntryId, Work},
};

impl Reference {
    pub(super) async fn update_mirror(&self, work: &mut Work, deltas: &[Delta]) -> Result<()> {
        let Some(mirror) = &self.relation.mirror else { return Ok(()) };
        let mut changes = Vec::new();
        // A delete is for the other side's `on_delete` rule.
        for delta in deltas.iter().filter(|delta| delta.after.is_some() && delta.changes(&self.relation.field)) {
            let [old, new] = [&delta.before, &delta.after]
                .map(|image| image.as_deref().map(|image| self.children.of(image)).unwrap_or_default());
            for (links, others, is_added) in [(&new, &old, true), (&old, &new, false)] {
                let others: HashSet<_> = others.iter().map(|link| link.identity()).collect();
                changes.extend(
                    links
                        .iter()
                        .filter(|link| !others.contains(&link.identity()))
                        .map(|link| (link.clone(), delta.entry, is_added)),
                );
            }
        }
        let links: Vec<_> = changes.iter().map(|(link, ..)| link.clone()).collect();
        let targets = work.resolve(&self.targets, &links, true).await?;
        for (link, entry, is_added) in changes {
            if let Some(target) = targets.get(&link.identity()) {
                self.set_listed(work, mirror, *target, entry, is_added)?;
            }
        }
        Ok(())
    }

    /// Of a pair that only one side lists, the other side is completed: that loses nothing.
    pub(super) fn complete_mirror(&self, work: &mut Work, entry: EntryId, slot: &Path, target: EntryId) -> Result<()> {
        if let Some(mirror) = &self.relation.mirror
            && self.set_listed(work, mirror, target, entry, true)?
        {
            work.report(entry, slot, false, true);
        }
        Ok(())
    }

    /// Puts `member`'s id into, or takes it out of, `target`'s list. Says whether that changed the list.
    fn set_listed(
        &self,
        work: &mut Work,
        list: &Path,
        target: EntryId,
        member: EntryId,
        is_listed: bool,
    ) -> Result<bool> {
        let Shape::List { item, .. } = list.shape() else { return Ok(false) };
        let id = item().stored(&work.engine.models[self.relation.child].id.shape().natural(work.id(member)));
        let is_id = Condition::equals(&Path::root(item), id.clone());
        let holds = |image: &Bson| {
            list.value(image).is_some_and(|ids| ids.as_array().is_some_and(|ids| ids.iter().any(|id| is_id.holds(id))))
        };
        if work.after(target).is_none_or(|image| holds(image) == is_listed) {
            return Ok(false);
        }
        let operation = if is_listed { Operation::Push(vec![id]) } else { Operation::Pull(is_id) };
        work.edit(target).map_or(Ok(()), |image| apply(&[Action { path: list.clone(), operation }], image))?;
        Ok(true)
    }
}
