//! Trees and graphs whose only links are the lists of children.
//!
//! Adopting a node touches it and, unless it is a leaf, all that is above its new parent. Two links that would
//! close a cycle together therefore share a document.

use std::collections::{HashMap, HashSet};

use futures_util::future::BoxFuture;

use super::{Nodes, parents_first};
use crate::{
    Error, Result, Violation,
    bson::Bson,
    query::Condition,
    schema::{order::Key, tree::holds_any},
    store::{
        read::Query,
        rule::{Done, Rebuild, Rule, Watch},
        target::Target,
        write::{Delta, EntryId, Work},
    },
};

/// The most nodes that one transaction loads to find the parents of others.
const MAX_PARENTS: usize = 20_000;

pub(super) struct Downward(pub Nodes);

impl Downward {
    fn listed(&self, work: &Work, entry: EntryId) -> Vec<Bson> {
        work.after(entry).map(|node| self.0.shape.children_of(node)).unwrap_or_default()
    }

    fn id(&self, work: &Work, entry: EntryId) -> Bson {
        self.0.shape.id.shape().natural(work.id(entry))
    }

    /// The edges that lead to `children`.
    async fn edges_to(&self, work: &mut Work, children: &[EntryId]) -> Result<Vec<(EntryId, EntryId)>> {
        if children.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = children.iter().map(|child| self.id(work, *child)).collect();
        let by_id: HashMap<_, _> = ids.iter().map(Key::of).zip(children.iter().copied()).collect();
        let parents = work.load(self.0.model(), &Query::new(holds_any(&self.0.link, ids)), MAX_PARENTS).await?;
        let edges = |parent| {
            self.listed(work, parent)
                .iter()
                .filter_map(|id| Some((parent, *by_id.get(&Key::of(id))?)))
                .collect::<Vec<_>>()
        };
        Ok(parents.into_iter().flat_map(edges).collect())
    }

    /// Touches everything above `entries`, and gives the nodes that are on a cycle or below one.
    async fn cyclic(&self, work: &mut Work, entries: &[EntryId]) -> Result<HashSet<EntryId>> {
        let (mut seen, mut level, mut edges) =
            (entries.iter().copied().collect::<HashSet<_>>(), entries.to_vec(), Vec::new());
        while !level.is_empty() {
            let above = self.edges_to(work, &level).await?;
            level = above.iter().map(|(parent, _)| *parent).filter(|parent| seen.insert(*parent)).collect();
            edges.extend(above);
        }
        let nodes: Vec<_> = seen.into_iter().collect();
        work.touch_entries(self.0.model(), &nodes).await?;
        Ok(parents_first(&nodes, &edges).1)
    }

    /// Those of `children` that have more parents than they may.
    async fn shared(&self, work: &mut Work, children: &[EntryId]) -> Result<Vec<EntryId>> {
        let (edges, mut seen) =
            (if self.0.shape.is_graph { Vec::new() } else { self.edges_to(work, children).await? }, HashSet::new());
        Ok(edges.into_iter().map(|(_, child)| child).filter(|child| !seen.insert(*child)).collect())
    }

    async fn check_adoptions(&self, work: &mut Work, deltas: &[Delta]) -> Result<()> {
        let (Nodes { shape, link, collection, .. }, mut added) = (&self.0, Vec::new());
        for delta in deltas.iter().filter(|delta| delta.changes(link)) {
            let [old, new] = [&delta.before, &delta.after]
                .map(|node| node.as_deref().map(|node| shape.children_of(node)).unwrap_or_default());
            if new.iter().map(Key::of).collect::<HashSet<_>>().len() < new.len() {
                let repeated = Violation { path: link.dotted(), message: "must not repeat an element".into() };
                return Err(Error::Invalid { collection: collection.clone(), violations: vec![repeated] });
            }
            let old: HashSet<_> = old.iter().map(Key::of).collect();
            added.extend(new.into_iter().filter(|id| !old.contains(&Key::of(id))).map(|id| (delta.entry, id)));
        }
        if added.is_empty() {
            return Ok(());
        }
        let found = self.0.touch(work, &added.iter().map(|(_, id)| id.clone()).collect::<Vec<_>>()).await?;
        let children =
            added.iter().map(|(parent, id)| self.0.named(work, &found, *parent, id)).collect::<Result<Vec<_>>>()?;
        let over_others = added.iter().zip(&children).filter(|(_, child)| !self.listed(work, **child).is_empty());
        let mut parents: Vec<_> = over_others.map(|((parent, _), _)| *parent).collect();
        parents.dedup();
        let cyclic = self.cyclic(work, &parents).await?;
        if let Some(parent) = parents.iter().find(|parent| cyclic.contains(parent)) {
            return Err(self.0.cycle(work.id(*parent)));
        }
        match self.shared(work, &children).await?.is_empty() {
            true => Ok(()),
            false => Err(Error::Duplicate {
                collection: collection.clone(),
                index: format!("{link}_1"),
                fields: vec![link.dotted()],
            }),
        }
    }

    /// Keeps the children that pass `test`, and says whether any did not.
    fn retain(&self, work: &mut Work, parent: EntryId, test: impl FnMut(&Bson) -> bool) -> Result<bool> {
        work.set(parent, &self.0.link, &self.listed(work, parent).into_iter().filter(test).collect())
    }
}

impl Rule for Downward {
    fn name(&self) -> String {
        self.0.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        self.0.watches()
    }

    fn propagate<'a>(&'a self, work: &'a mut Work, _: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            let gone: Vec<_> = deltas.iter().filter(|delta| delta.after.is_none()).map(|delta| delta.entry).collect();
            let ids: HashSet<_> = gone.iter().map(|node| Key::of(&self.id(work, *node))).collect();
            let parents: HashSet<_> = self.edges_to(work, &gone).await?.into_iter().map(|(parent, _)| parent).collect();
            for parent in parents {
                self.retain(work, parent, |id| !ids.contains(&Key::of(id)))?;
            }
            self.check_adoptions(work, deltas).await
        })
    }

    fn confirm<'a>(&'a self, work: &'a mut Work, _: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            let gone = deltas.iter().filter(|delta| delta.after.is_none() && !self.0.shape.is_graph);
            let listed = gone.filter_map(|delta| Some((delta.entry, self.0.shape.children_of(delta.before.as_ref()?))));
            let (parents, children): (Vec<_>, Vec<_>) =
                listed.flat_map(|(parent, ids)| ids.into_iter().map(move |id| (parent, id))).unzip();
            let found = self.0.touch(work, &children).await?;
            let orphan = children.iter().position(|id| found.get(id).is_some());
            orphan.map_or(Ok(()), |at| Err(self.0.has_children(Some(work.id(parents[at])))))
        })
    }

    fn deletion_order<'a>(
        &'a self,
        target: Target<'a>,
        filter: &Condition,
    ) -> Option<BoxFuture<'a, Result<Vec<Bson>>>> {
        (!self.0.shape.is_graph).then(|| Box::pin(self.0.walk(target).children_first(filter.clone())) as _)
    }

    fn derives(&self) -> Option<(usize, String)> {
        self.0.derives().map(|(model, _)| (model, String::new()))
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], scope: Rebuild<'a>) -> Done<'a> {
        Box::pin(async move {
            let mut misplaced = self.cyclic(work, entries).await?;
            misplaced.extend(self.shared(work, entries).await?);
            let listed: Vec<_> = entries.iter().flat_map(|entry| self.listed(work, *entry)).collect();
            let found = self.0.touch(work, &listed).await?;
            for entry in entries.iter().copied() {
                if misplaced.contains(&entry) {
                    work.report(entry, &self.0.link, false, false);
                }
                if self.listed(work, entry).iter().any(|id| found.get(id).is_none()) {
                    let mended = scope.dangling && self.retain(work, entry, |id| found.get(id).is_some())?;
                    work.report(entry, &self.0.link, true, mended);
                }
            }
            Ok(())
        })
    }
}
