//! Trees whose nodes name their parent.
//!
//! A node's lineage is made from its parent's, under touch. When a lineage changes, the node's children follow, in
//! the next wave or in a task, and so on down. A task may be under way, so cycles are looked for along the parents.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures_util::future::BoxFuture;

use super::{Found, MAX_DEPTH, Nodes, link, parents_first};
use crate::{
    Error, Result,
    bson::Bson,
    query::Condition,
    schema::order::Key,
    store::{
        Engine,
        read::Query,
        rule::{Done, Rebuild, Rule, Watch},
        target::Target,
        write::{Delta, EntryId, Link, Origin, Work},
    },
};

/// Once a work holds this many documents, further descendants are left to a follow-up task.
const INLINE: usize = 2_000;

pub(super) struct Upward(pub Nodes);

/// Some nodes, each after its parent.
struct Line {
    order: Vec<EntryId>,
    cyclic: HashSet<EntryId>,
    found: Found,
}

impl Upward {
    fn parent_of_entry(&self, work: &Work, entry: EntryId) -> Option<Bson> {
        self.0.shape.parent_of(work.after(entry)?)
    }

    /// The parents in the two images, if they differ.
    fn moved(&self, delta: &Delta) -> Option<[Option<Bson>; 2]> {
        let parents = [&delta.before, &delta.after].map(|image| self.0.shape.parent_of(image.as_deref()?));
        (parents[0].as_ref().map(Key::of) != parents[1].as_ref().map(Key::of)).then_some(parents)
    }

    /// Touches the parents of `entries`, and every ancestor of `climbing`, which then are in the line too.
    async fn line(&self, work: &mut Work, entries: &[EntryId], mut climbing: Vec<EntryId>) -> Result<Line> {
        let (mut nodes, mut climbed) = (entries.to_vec(), climbing.iter().copied().collect::<HashSet<_>>());
        let mut listed: HashSet<_> = entries.iter().copied().collect();
        let parents: Vec<_> = entries.iter().filter_map(|entry| self.parent_of_entry(work, *entry)).collect();
        let mut found = self.0.touch(work, &parents).await?;
        while !climbing.is_empty() {
            let parents = climbing.iter().filter_map(|entry| found.get(&self.parent_of_entry(work, *entry)?));
            climbing = parents.filter(|parent| climbed.insert(*parent)).collect();
            nodes.extend(climbing.iter().filter(|node| listed.insert(**node)));
            // A stored lineage is usually right, and then saves a round trip for each level.
            let above = |node: &Bson| self.0.shape.lineage_of(node).into_iter().chain(self.0.shape.parent_of(node));
            let above: Vec<_> = climbing.iter().filter_map(|node| work.after(*node)).flat_map(above).collect();
            if !above.is_empty() {
                found = self.0.touch(work, &above).await?;
            }
        }
        let edge = |node: &EntryId| Some((found.get(&self.parent_of_entry(work, *node)?)?, *node));
        let (order, cyclic) = parents_first(&nodes, &nodes.iter().filter_map(edge).collect::<Vec<_>>());
        Ok(Line { order, cyclic, found })
    }

    /// Sets each node's lineage from its parent's, reports what was wrong in `checked`, and gives the greatest depth.
    fn derive(&self, work: &mut Work, line: &Line, checked: &HashSet<EntryId>) -> Result<usize> {
        let (shape, mut deepest) = (&self.0.shape, 0);
        for node in line.order.iter().copied().filter(|_| shape.has_lineage()) {
            let mut lineage = Vec::new();
            if let Some(id) = self.parent_of_entry(work, node) {
                let Some(parent) = line.found.get(&id).and_then(|parent| work.after(parent)) else { continue };
                lineage = [shape.lineage_of(parent), vec![id]].concat();
            }
            deepest = deepest.max(lineage.len());
            for (field, value) in shape.lineage_fields(&lineage) {
                if work.set(node, field, &value)? && checked.contains(&node) {
                    work.report(node, field, false, true);
                }
            }
        }
        Ok(deepest)
    }

    /// Takes moved nodes out of their old parents' lists, and appends them to their new parents'.
    async fn relist(&self, work: &mut Work, deltas: &[Delta]) -> Result<()> {
        let Some(list) = &self.0.shape.children else { return Ok(()) };
        let mut shifts: BTreeMap<Key, (Bson, [Vec<Bson>; 2])> = BTreeMap::new();
        for (delta, parents) in deltas.iter().filter_map(|delta| Some((delta, self.moved(delta)?))) {
            for (side, parent) in parents.into_iter().enumerate().filter_map(|(side, parent)| Some((side, parent?))) {
                let (_, shift) = shifts.entry(Key::of(&parent)).or_insert((parent, Default::default()));
                shift[side].push(self.0.shape.id.shape().natural(work.id(delta.entry)));
            }
        }
        let found = self.0.touch(work, &shifts.values().map(|(id, _)| id.clone()).collect::<Vec<_>>()).await?;
        for (parent, [left, joined]) in shifts.into_values().filter_map(|(id, shift)| Some((found.get(&id)?, shift))) {
            let mut seen: HashSet<_> = left.iter().map(Key::of).collect();
            let listed = work.after(parent).map(|image| self.0.shape.children_of(image)).unwrap_or_default();
            work.set(parent, list, &listed.into_iter().chain(joined).filter(|id| seen.insert(Key::of(id))).collect())?;
        }
        Ok(())
    }

    async fn pass_down(&self, work: &mut Work, deltas: &[Delta]) -> Result<()> {
        let shape = &self.0.shape;
        let changes =
            |delta: &&Delta| delta.after.is_some() && shape.lineage_fields(&[]).any(|(field, _)| delta.changes(field));
        let anchors: Vec<_> =
            deltas.iter().filter(changes).filter_map(|delta| Some(shape.anchor_of(delta.before.as_ref()?))).collect();
        if anchors.is_empty() {
            return Ok(());
        }
        let query = Query::new(shape.directly_below(anchors.clone()));
        match work.load(self.0.model(), &query, INLINE.saturating_sub(work.size())).await {
            Err(Error::TooLarge(_)) => {
                work.defer(self.0.model(), self.name(), &anchors.iter().map(link).collect::<Vec<_>>(), false).await
            }
            children => self.follow(work, &children?).await,
        }
    }

    async fn follow(&self, work: &mut Work, children: &[EntryId]) -> Result<()> {
        let mut line = self.line(work, children, Vec::new()).await?;
        // Around a cycle that another program made, the lineages would grow for ever.
        let is_own_ancestor = |node: EntryId| {
            let parent = self.parent_of_entry(work, node).and_then(|id| work.after(line.found.get(&id)?));
            let own = Key::of(&self.0.shape.id.shape().natural(work.id(node)));
            parent.is_some_and(|parent| {
                self.0.shape.lineage_of(parent).iter().filter(|id| Key::of(id) == own).count() > 1
            })
        };
        line.order = line.order.iter().copied().filter(|node| !is_own_ancestor(*node)).collect();
        self.derive(work, &line, &HashSet::new()).map(drop)
    }

    /// The children of these nodes, even those whose path a task has yet to rewrite.
    async fn surely_below(&self, work: &Work, nodes: &[&Bson]) -> Result<Condition> {
        let walk = self.0.walk(work.target(self.0.model()));
        let is_stale = walk.shape.has_only_path() && walk.is_stale().await?;
        Ok(walk.directly_below(nodes.iter().map(|node| walk.anchor_of(node, is_stale)).collect(), is_stale))
    }

    /// Makes each list of children name the nodes that name its owner.
    async fn rebuild_lists(&self, work: &mut Work, entries: &[EntryId]) -> Result<()> {
        let (shape, Some(list)) = (&self.0.shape, &self.0.shape.children) else { return Ok(()) };
        work.touch_entries(self.0.model(), entries).await?;
        let nodes: Vec<_> = entries.iter().filter_map(|entry| work.after(*entry)).collect();
        let target = work.target(self.0.model());
        let mut children: HashMap<Key, BTreeMap<Key, Bson>> = HashMap::new();
        for child in self.0.walk(target).rows(self.surely_below(work, &nodes).await?).await? {
            let (parent, id) = (shape.parent_of(&child.links).unwrap_or_default(), shape.id_of(&child.links));
            children.entry(Key::of(&parent)).or_default().insert(Key::of(&id), id);
        }
        for (entry, node) in
            entries.iter().filter_map(|entry| Some((*entry, work.delta(*entry).after?))).collect::<Vec<_>>()
        {
            let mut own = children.remove(&Key::of(&shape.id_of(&node))).unwrap_or_default();
            let kept: Vec<_> = shape.children_of(&node).iter().filter_map(|id| own.remove(&Key::of(id))).collect();
            if work.set(entry, list, &kept.into_iter().chain(own.into_values()).collect())? {
                work.report(entry, list, false, true);
            }
        }
        Ok(())
    }
}

impl Rule for Upward {
    fn name(&self) -> String {
        self.0.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        self.0.watches()
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, _: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(async move {
            let (mut placed, mut moved) = (Vec::new(), Vec::new());
            for delta in batch.iter().map(|entry| work.delta(*entry)).filter(|delta| delta.after.is_some()) {
                let is_callers = work.origin(delta.entry) != Origin::Rule && delta.changes(&self.0.link);
                if is_callers || self.moved(&delta).is_some() {
                    placed.push(delta.entry);
                    moved.extend(delta.before.is_some().then_some(delta.entry));
                }
            }
            if placed.is_empty() {
                return Ok(());
            }
            let line = self.line(work, &placed, moved).await?;
            for entry in placed {
                self.parent_of_entry(work, entry).map(|id| self.0.named(work, &line.found, entry, &id)).transpose()?;
                if line.cyclic.contains(&entry) {
                    return Err(self.0.cycle(work.id(entry)));
                }
                if let (Some(list), None) = (&self.0.shape.children, work.before(entry)) {
                    work.set(entry, list, &Bson::Array(Vec::new()))?;
                }
            }
            match self.derive(work, &line, &HashSet::new())? {
                ..=MAX_DEPTH => Ok(()),
                _ => Err(Error::TooLarge(format!(
                    "a node with ancestors or a path may have {MAX_DEPTH} levels above it"
                ))),
            }
        })
    }

    fn propagate<'a>(&'a self, work: &'a mut Work, _: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            self.relist(work, deltas).await?;
            self.pass_down(work, deltas).await
        })
    }

    fn confirm<'a>(&'a self, work: &'a mut Work, model: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            let gone: Vec<_> = deltas
                .iter()
                .filter(|delta| delta.after.is_none())
                .filter_map(|delta| delta.before.as_deref())
                .collect();
            if gone.is_empty() {
                return Ok(());
            }
            let query = Query { limit: Some(1), ..Query::new(self.surely_below(work, &gone).await?) };
            let orphan = work.load(model, &query, 1).await?.pop();
            orphan.map_or(Ok(()), |orphan| Err(self.0.has_children(self.parent_of_entry(work, orphan).as_ref())))
        })
    }

    fn derives(&self) -> Option<(usize, String)> {
        self.0.derives()
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], scope: Rebuild<'a>) -> Done<'a> {
        Box::pin(async move {
            if scope.only.is_some() {
                return self.follow(work, entries).await;
            }
            let line = self.line(work, entries, entries.to_vec()).await?;
            for entry in entries.iter().copied() {
                let dangles = self.parent_of_entry(work, entry).is_some_and(|id| line.found.get(&id).is_none());
                if dangles || line.cyclic.contains(&entry) {
                    work.report(entry, &self.0.link, dangles, false);
                }
            }
            self.derive(work, &line, &entries.iter().copied().collect())?;
            self.rebuild_lists(work, entries).await
        })
    }

    fn deletion_order<'a>(
        &'a self,
        target: Target<'a>,
        filter: &Condition,
    ) -> Option<BoxFuture<'a, Result<Vec<Bson>>>> {
        Some(Box::pin(self.0.walk(target).children_first(filter.clone())))
    }

    fn dependents(&self, _: &Engine, links: &[Link]) -> Condition {
        self.0.shape.directly_below(links.iter().map(|link| link.key.clone()).collect())
    }

    fn parent_of(&self, _: usize, document: &Bson) -> Option<Key> {
        Some(link(&self.0.shape.parent_of(document)?).identity())
    }
}
