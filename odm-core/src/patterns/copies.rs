//! `#[extended_ref]`: the copies beside a reference.

use std::collections::HashMap;

use super::reference::Reference;
use crate::{
    Result,
    bson::Bson,
    query::{Path, Step},
    schema::{merge::Pairs, order::Key},
    store::write::{Delta, EntryId, Link, Origin, Work},
};

/// A struct that holds the reference and its copies.
pub(super) struct Holder {
    path: Path,
    link: Option<Link>,
    /// The natural value of each copy.
    copies: Vec<Bson>,
    /// The copies of the stored holder that this one continues.
    inherited: Option<Vec<Bson>>,
}

impl Holder {
    /// The target whose values the holder needs.
    pub fn source(&self) -> Option<Link> {
        self.link.clone().filter(|_| self.inherited.is_none())
    }
}

impl Reference {
    fn holders_in(&self, image: &Bson) -> Vec<Holder> {
        let (relation, depth) = (&self.relation, self.relation.field.steps.len() - 1);
        let holder = |path: Path| Holder {
            link: self.children.at(&path.extended(&relation.ids.steps[depth..]), image),
            copies: relation.copies.iter().map(|copy| path.join(Step::Field(copy.field)).natural(image)).collect(),
            inherited: None,
            path,
        };
        relation
            .field
            .parent()
            .expand(image)
            .into_iter()
            .filter(|path| path.value(image).is_some())
            .map(holder)
            .collect()
    }

    /// The holders of the new image, each matched to a stored one by its id and occurrence, so that old lines keep their price.
    pub(super) fn holders(&self, delta: &Delta) -> Vec<Holder> {
        if self.relation.copies.is_empty() {
            return Vec::new();
        }
        let [old, mut new] = [&delta.before, &delta.after]
            .map(|image| image.as_deref().map(|image| self.holders_in(image)).unwrap_or_default());
        let id = |holder: &Holder| holder.link.as_ref().map_or(Bson::Null, Link::to_bson);
        let id_and_frozen = |holder: &Holder| {
            let frozen = self
                .relation
                .copies
                .iter()
                .zip(&holder.copies)
                .filter(|(copy, _)| copy.frozen)
                .map(|(_, value)| value.clone());
            Some(Key::of(&frozen.chain([id(holder)]).collect()))
        };
        let mut pairs = Pairs::new(old.len(), new.len());
        pairs.by(&old, &new, id_and_frozen);
        pairs.by(&old, &new, |holder| Some(Key::of(&id(holder))));
        for (holder, partner) in new.iter_mut().zip(pairs.partners) {
            holder.inherited = partner.map(|at| old[at].copies.clone());
        }
        new
    }

    pub(super) fn fill_copies(
        &self,
        work: &mut Work,
        entry: EntryId,
        holders: Vec<Holder>,
        targets: &HashMap<Key, EntryId>,
    ) -> Result<()> {
        let origin = work.origin(entry);
        for holder in holders {
            let source = holder.source().and_then(|link| work.delta(*targets.get(&link.identity())?).after);
            for (at, copy) in self.relation.copies.iter().enumerate() {
                let value = match (&holder.inherited, &source) {
                    _ if holder.link.is_none() && !copy.frozen => Bson::Null,
                    // A caller's copies may be stale, whereas a rule has just refreshed them.
                    (Some(_), _) if origin == Origin::Rule => continue,
                    (Some(stored), _) => stored[at].clone(),
                    (None, _) if copy.frozen && origin == Origin::Import => continue,
                    (None, Some(source)) => copy.source.natural(source),
                    (None, None) if holder.link.is_some() || copy.frozen && origin == Origin::Rule => continue,
                    (None, None) => Bson::Null,
                };
                if value != Bson::Null || (copy.field.shape)().is_optional() {
                    work.set(entry, &holder.path.join(Step::Field(copy.field)), &value)?;
                }
            }
        }
        Ok(())
    }

    /// Sets the following copies from the target, and any frozen one that was never made.
    pub(super) fn refresh_copies(&self, work: &mut Work, entry: EntryId, slot: &Path, target: EntryId) -> Result<()> {
        let Some(source) = work.delta(target).after else { return Ok(()) };
        for copy in &self.relation.copies {
            let (path, value) = (slot.parent().join(Step::Field(copy.field)), copy.source.natural(&source));
            let is_unmade =
                !path.shape().is_optional() && work.after(entry).is_some_and(|image| path.value(image).is_none());
            let has_value = value != Bson::Null || path.shape().is_optional();
            if (!copy.frozen || is_unmade) && has_value && work.set(entry, &path, &value)? {
                work.report(entry, &path, false, true);
            }
        }
        Ok(())
    }
}
