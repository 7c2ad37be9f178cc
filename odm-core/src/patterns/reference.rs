//! `#[reference]`: targets exist, and a delete restricts, cascades, unsets or keeps.

use std::collections::{HashMap, HashSet};

use crate::{
    Error, Result,
    bson::Bson,
    error::show_id,
    query::{Condition, Path, Step},
    schema::{
        declaration::{OnDelete, Role},
        link::{Derivation, Linked, Relation},
        order::Key,
    },
    store::{
        Engine,
        read::Query,
        rule::{Done, Need, Rebuild, Rule, Watch},
        write::{Delta, EntryId, Link, Links, Origin, Work},
    },
};

/// More dependents than this are left to a follow-up task.
const INLINE: usize = 1_000;
/// The most that one transaction takes on when a task is no option.
const ATOMIC: usize = 20_000;

pub(super) struct Reference {
    name: String,
    pub relation: Relation,
    pub children: Links,
    pub targets: Links,
    /// False if a cascade could meet a `restrict`, which must be able to undo the whole delete.
    can_defer_delete: bool,
    /// Whether a target that takes up a key must deal with children that were kept from before.
    can_inherit: bool,
    deleted_at: (Option<Path>, Option<Path>),
}

/// The children's and the targets' side of a relation.
pub(super) fn sides(relation: &Relation, linked: &Linked) -> (Links, Links) {
    let tenant = |model: usize| linked.models[model].role(Role::Tenant).cloned();
    let (of_child, of_target) = tenant(relation.child).zip(tenant(relation.target)).unzip();
    let children = Links { model: relation.child, keys: relation.ids.clone(), tenant: of_child };
    (children, Links { model: relation.target, keys: relation.key.clone(), tenant: of_target })
}

fn is_summarised(relation: &Relation, linked: &Linked) -> bool {
    linked.derivations.iter().any(|derivation| {
        let by = match derivation {
            Derivation::Total(total) => &total.children.by,
            Derivation::Subset(subset) => &subset.children.by,
            _ => return false,
        };
        by.child == relation.child && by.field.dotted() == relation.field.dotted()
    })
}

fn cascade_meets_restrict(from: usize, linked: &Linked) -> bool {
    let (mut reached, mut at) = (vec![from], 0);
    while let Some(&model) = reached.get(at) {
        // A node with children cannot be deleted without them.
        if linked.models[model].tree.is_some() {
            return true;
        }
        for derivation in &linked.derivations {
            match derivation {
                Derivation::Relation(next) if next.target == model && next.on_delete == OnDelete::Restrict => {
                    return true;
                }
                Derivation::Relation(next)
                    if next.target == model
                        && next.on_delete == OnDelete::Cascade
                        && !reached.contains(&next.child) =>
                {
                    reached.push(next.child);
                }
                _ => {}
            }
        }
        at += 1;
    }
    false
}

impl Reference {
    pub fn new(relation: Relation, linked: &Linked) -> Self {
        let (children, targets) = sides(&relation, linked);
        let deleted_at = |model: usize| linked.models[model].role(Role::DeletedAt).cloned();
        Self {
            name: super::name("reference", &linked.models[relation.child], &relation.field),
            can_defer_delete: match relation.on_delete {
                OnDelete::Cascade => !cascade_meets_restrict(relation.child, linked),
                other => other == OnDelete::Unset,
            },
            can_inherit: relation.on_delete == OnDelete::Keep
                && (relation.follows() || is_summarised(&relation, linked)),
            deleted_at: (deleted_at(relation.child), deleted_at(relation.target)),
            relation,
            children,
            targets,
        }
    }

    /// Whether a change of the target could make the reference or its copies untrue.
    fn relies_on_target(&self) -> bool {
        self.relation.on_delete != OnDelete::Keep || self.relation.follows()
    }

    /// Checks the references that are new in these documents, and fills their copies.
    async fn prepare_children(&self, work: &mut Work, batch: &[EntryId]) -> Result<()> {
        let engine = work.engine.clone();
        let (child, target) = (&engine.models[self.relation.child], &engine.models[self.relation.target]);
        let (mut needed, mut holders, mut restored) = (Vec::new(), Vec::new(), Vec::new());
        for entry in batch {
            let delta = work.delta(*entry);
            let Some(after) = &delta.after else { continue };
            let restores =
                delta.before.as_ref().is_some_and(|before| child.is_deleted(before) && !child.is_deleted(after));
            let rechecks = restores && self.relation.on_delete != OnDelete::Keep;
            // A rule that changes copies alone has just refreshed them.
            let has_changed = match work.origin(*entry) {
                Origin::Rule => delta.changes(&self.relation.field),
                _ => self.own_paths().any(|path| delta.changes(&path)),
            };
            if !rechecks && !has_changed {
                continue;
            }
            let old = delta.before.iter().filter(|_| !rechecks).flat_map(|before| self.children.of(before));
            let old: HashSet<_> = old.map(|link| link.identity()).collect();
            let fresh = self.holders(&delta);
            let new = self.children.of(after).into_iter().filter(|link| !old.contains(&link.identity()));
            // An old order may name a product that is long gone.
            let is_old = work.origin(*entry) == Origin::Import && self.relation.on_delete == OnDelete::Keep;
            // Only an outlier's overflow is inserted by a rule, for an owner that may be soft-deleted.
            let may_dangle = is_old || work.origin(*entry) == Origin::Rule && delta.before.is_none();
            needed.extend(new.chain(fresh.iter().filter_map(|holder| holder.source())).map(|link| (link, may_dangle)));
            holders.push((*entry, fresh));
            restored.extend(rechecks.then_some(*entry));
        }
        let links: Vec<_> = needed.iter().map(|(link, _)| link.clone()).collect();
        let found = work.resolve(&self.targets, &links, self.relies_on_target()).await?;
        // A child without a tenant of its own is still written through some tenant's handle.
        let scope = if self.targets.tenant.is_none() && !links.is_empty() {
            work.target(target.index).tenant()?.cloned()
        } else {
            None
        };
        for (link, may_dangle) in needed {
            let image = found.get(&link.identity()).and_then(|entry| work.after(*entry));
            let in_scope = |image: &Bson| {
                scope
                    .iter()
                    .zip(target.role(Role::Tenant))
                    .all(|(scope, path)| crate::schema::order::same(&path.natural(image), scope))
            };
            if !image.map_or(may_dangle, |image| in_scope(image) && (may_dangle || !target.is_deleted(image))) {
                let (collection, path) = (child.collection.clone(), self.relation.field.dotted());
                return Err(Error::MissingReference { collection, path, target: target.collection.clone() });
            }
        }
        let dangling: Vec<_> =
            links.iter().filter(|link| self.can_inherit && !found.contains_key(&link.identity())).collect();
        work.claim(&self.targets, dangling).await?;
        holders.into_iter().try_for_each(|(entry, holders)| self.fill_copies(work, entry, holders, &found))?;
        // While a child was deleted, its target may have been purged and made anew.
        self.mend(work, &restored, Rebuild::default()).await
    }

    fn own_paths(&self) -> impl Iterator<Item = Path> {
        [self.relation.field.clone()]
            .into_iter()
            .chain(self.relation.copies.iter().map(|copy| self.relation.copy_path(copy)))
    }

    /// The keys that these targets take up: by an insert, a change of the key, or a restore.
    fn new_keys(&self, work: &Work, batch: &[EntryId]) -> Vec<Link> {
        let target = &work.engine.models[self.relation.target];
        let is_new = |delta: &Delta| {
            let restores = delta
                .before
                .as_ref()
                .zip(delta.after.as_ref())
                .is_some_and(|(before, after)| target.is_deleted(before) && !target.is_deleted(after));
            restores || delta.changes(&self.relation.key)
        };
        let images = batch.iter().map(|entry| work.delta(*entry)).filter(is_new).filter_map(|delta| delta.after);
        images.flat_map(|image| self.targets.of(&image)).collect()
    }

    async fn refuse_reused_keys(&self, work: &Work, links: &[Link]) -> Result<()> {
        if !links.is_empty()
            && let Some(link) = work.pending_delete(self.relation.target, self.name(), links).await?
        {
            return Err(Error::DeletePending {
                collection: work.engine.models[self.relation.target].collection.clone(),
                id: show_id(Some(&link.key)),
            });
        }
        Ok(())
    }

    fn is_softly_deleted(&self, delta: &Delta) -> bool {
        let is_deleted =
            |image: &Option<std::sync::Arc<Bson>>| Some(self.deleted_at.1.as_ref()?.value(image.as_deref()?).is_some());
        is_deleted(&delta.before) == Some(false) && is_deleted(&delta.after) == Some(true)
    }

    /// Brings the children of changed targets up to date, here or in a follow-up task.
    async fn follow(&self, work: &mut Work, deltas: &[Delta]) -> Result<()> {
        let relation = &self.relation;
        let (mut deleted, mut changed) = (Vec::new(), Vec::new());
        for delta in deltas {
            // Children can be there before their target: kept from a deleted one, or inserted along with it.
            let may_have_children =
                delta.before.is_some() || relation.on_delete == OnDelete::Keep || relation.child == relation.target;
            let is_stale = relation
                .copies
                .iter()
                .any(|copy| !copy.frozen && (delta.changes(&copy.source) || delta.changes(&relation.key)));
            let cascades_softly =
                relation.on_delete == OnDelete::Cascade && self.deleted_at.0.is_some() && self.is_softly_deleted(delta);
            match (&delta.before, &delta.after) {
                (Some(image), None) if matches!(relation.on_delete, OnDelete::Cascade | OnDelete::Unset) => {
                    deleted.extend(self.targets.of(image))
                }
                (_, Some(image)) if cascades_softly => deleted.extend(self.targets.of(image)),
                (_, Some(image)) if is_stale && may_have_children => changed.extend(self.targets.of(image)),
                _ => {}
            }
        }
        for (links, is_delete) in [(deleted, true), (changed, false)].into_iter().filter(|(links, _)| !links.is_empty())
        {
            let can_defer = !is_delete || self.can_defer_delete;
            let children = match work
                .load(
                    relation.child,
                    &Query::new(self.children.having(&links)),
                    if can_defer { INLINE } else { ATOMIC },
                )
                .await
            {
                Err(Error::TooLarge(_)) if can_defer => {
                    work.defer(relation.child, self.name(), &links, is_delete).await?;
                    continue;
                }
                Err(Error::TooLarge(limit)) => {
                    return Err(Error::TooLarge(format!(
                        "{} leads to a `restrict`, so its cascade must be atomic, but {limit}; delete the children first",
                        self.name
                    )));
                }
                loaded => loaded?,
            };
            self.mend(
                work,
                &children,
                Rebuild { only: Some(&links.iter().map(Link::identity).collect()), dangling: true },
            )
            .await?;
        }
        Ok(())
    }

    /// Makes children agree with their targets as those are now.
    async fn mend(&self, work: &mut Work, entries: &[EntryId], scope: Rebuild<'_>) -> Result<()> {
        let mut slots = Vec::new();
        for (entry, image) in entries.iter().filter_map(|entry| Some((*entry, work.after(*entry)?))) {
            let linked = self
                .relation
                .ids
                .expand(image)
                .into_iter()
                .filter_map(|id| Some((entry, self.children.at(&id, image)?, id)));
            slots.extend(linked.filter(|(_, link, _)| scope.only.is_none_or(|only| only.contains(&link.identity()))));
        }
        let links: Vec<_> = slots.iter().map(|(_, link, _)| link.clone()).collect();
        let found: HashMap<Key, EntryId> = work.resolve(&self.targets, &links, self.relies_on_target()).await?;
        // Backwards, so that taking an id out of a list moves none that is still to come.
        for (entry, link, id) in slots.into_iter().rev() {
            let slot = id.prefix(self.relation.slots.steps.len());
            match found.get(&link.identity()) {
                Some(target) => self.mend_slot(work, entry, &slot, *target, scope.dangling)?,
                None => self.mend_dangling(work, entry, &slot, scope.dangling)?,
            }
        }
        Ok(())
    }

    fn mend_slot(&self, work: &mut Work, entry: EntryId, slot: &Path, target: EntryId, may_delete: bool) -> Result<()> {
        self.refresh_copies(work, entry, slot, target)?;
        self.complete_mirror(work, entry, slot, target)?;
        if let ((Some(of_child), Some(of_target)), OnDelete::Cascade) = (&self.deleted_at, self.relation.on_delete)
            && let Some(when) =
                work.after(target).map(|image| of_target.natural(image)).filter(|when| *when != Bson::Null)
            && work.after(entry).is_some_and(|image| of_child.value(image).is_none())
        {
            let mended = may_delete && work.set(entry, of_child, &when)?;
            work.report(entry, slot, true, mended);
        }
        Ok(())
    }

    fn mend_dangling(&self, work: &mut Work, entry: EntryId, slot: &Path, apply_rule: bool) -> Result<()> {
        let is_deleted =
            work.after(entry).is_some_and(|image| work.engine.models[self.relation.child].is_deleted(image));
        match self.relation.on_delete {
            OnDelete::Keep => return Ok(()),
            OnDelete::Restrict if is_deleted => return Ok(()),
            OnDelete::Cascade if apply_rule => work.delete(entry),
            OnDelete::Unset if apply_rule => match slot.steps.last() {
                Some(Step::Index { index, .. }) if !slot.shape().is_optional() => {
                    let remove = |list: &mut Option<Bson>| {
                        let mut items = list
                            .take()
                            .map(|list| if let Bson::Array(items) = list { items } else { vec![list] })
                            .unwrap_or_default();
                        items.drain(*index..items.len().min(index + 1));
                        *list = Some(items.into());
                        Ok(())
                    };
                    work.edit(entry).map_or(Ok(()), |image| slot.parent().edit(image, remove))?;
                }
                _ => drop(work.set(entry, slot, &Bson::Null)?),
            },
            _ => {}
        }
        work.report(entry, slot, true, apply_rule && self.relation.on_delete != OnDelete::Restrict);
        Ok(())
    }

    /// Runs last, so that children which the same delete removes by a cascade do not block it.
    async fn refuse_orphans(&self, work: &mut Work, deltas: &[Delta]) -> Result<()> {
        let restricts = self.relation.on_delete == OnDelete::Restrict;
        let mut released = HashMap::new();
        for delta in deltas {
            let loses_key = if delta.after.is_some() { delta.changes(&self.relation.key) } else { restricts };
            for link in delta
                .before
                .iter()
                .filter(|_| loses_key || restricts && self.is_softly_deleted(delta))
                .flat_map(|image| self.targets.of(image))
            {
                released.insert(link.identity(), (link, delta.entry));
            }
        }
        if released.is_empty() {
            return Ok(());
        }
        let engine = work.engine.clone();
        let (child, target) = (&engine.models[self.relation.child], &engine.models[self.relation.target]);
        // A soft-deleted child blocks no delete, but a changed key would leave it to the wrong rule.
        let blocks = if restricts { child.is_live() } else { Condition::ALWAYS };
        let query = Query {
            limit: Some(1),
            ..Query::new(self.children.having(released.values().map(|(link, _)| link)).and(blocks))
        };
        let Some(orphan) = work.load(child.index, &query, 1).await?.pop() else { return Ok(()) };
        let parent = work
            .after(orphan)
            .into_iter()
            .flat_map(|image| self.children.of(image))
            .find_map(|link| released.get(&link.identity()));
        Err(Error::Restricted {
            collection: target.collection.clone(),
            id: show_id(parent.map(|(_, entry)| work.id(*entry))),
            by: child.collection.clone(),
            path: self.relation.field.dotted(),
        })
    }
}

impl Rule for Reference {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        let relation = &self.relation;
        let when = |needed: bool| if needed { Need::Transaction } else { Need::Nothing };
        let checks = relation.on_delete != OnDelete::Keep;
        let own: Vec<_> = self.own_paths().chain(self.deleted_at.0.clone().filter(|_| checks)).collect();
        let sources = relation.copies.iter().filter(|copy| !copy.frozen).map(|copy| &copy.source);
        let key = self.relies_on_target().then_some(&relation.key);
        vec![
            Watch {
                model: relation.child,
                insert: when(true),
                update: when(true),
                paths: super::prefixes(&own),
                ..Watch::default()
            },
            Watch {
                model: relation.target,
                insert: when(self.can_defer_delete || !checks && relation.follows()),
                delete: when(checks),
                update: when(self.relies_on_target()),
                paths: super::prefixes(sources.chain(key).chain(self.deleted_at.1.iter().filter(|_| checks))),
                writes: Vec::new(),
            },
        ]
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, model: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(async move {
            if model == self.relation.target && self.can_defer_delete {
                self.refuse_reused_keys(work, &self.new_keys(work, batch)).await?;
            }
            if model == self.relation.target && self.can_inherit {
                work.claim(&self.targets, &self.new_keys(work, batch)).await?;
            }
            if model == self.relation.child { self.prepare_children(work, batch).await } else { Ok(()) }
        })
    }

    fn propagate<'a>(&'a self, work: &'a mut Work, model: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            if model == self.relation.child {
                self.update_mirror(work, deltas).await?;
            }
            if model == self.relation.target { self.follow(work, deltas).await } else { Ok(()) }
        })
    }

    fn confirm<'a>(&'a self, work: &'a mut Work, model: usize, deltas: &'a [Delta]) -> Done<'a> {
        let applies = model == self.relation.target && self.relation.on_delete != OnDelete::Keep;
        Box::pin(async move { if applies { self.refuse_orphans(work, deltas).await } else { Ok(()) } })
    }

    fn derives(&self) -> Option<(usize, String)> {
        let copies = self.relation.copies.iter().map(|copy| format!("{}={}", copy.field.key, copy.source.dotted()));
        Some((
            self.relation.child,
            copies.chain(self.relation.mirror.as_ref().map(Path::dotted)).collect::<Vec<_>>().join(" "),
        ))
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], scope: Rebuild<'a>) -> Done<'a> {
        Box::pin(self.mend(work, entries, scope))
    }

    fn dependents(&self, _: &Engine, links: &[Link]) -> Condition {
        self.children.having(links)
    }

    fn parent_of(&self, model: usize, document: &Bson) -> Option<Key> {
        let touches = model == self.relation.child && self.relies_on_target();
        touches.then(|| self.children.of(document).first().map(Link::identity))?
    }
}
