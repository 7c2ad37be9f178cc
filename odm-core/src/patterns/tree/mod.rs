//! `#[tree]`: no cycle, no orphan, and links that agree with each other.

mod api;
mod downward;
mod upward;
mod walk;

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

pub use api::{Node, Tree};

use crate::{
    Error, Result,
    bson::Bson,
    error::show_id,
    query::Path,
    schema::{
        declaration::Role,
        link::LinkedModel,
        order::{self, Key},
        tree::TreeShape,
    },
    store::{
        rule::{Need, Rule, Watch},
        target::Target,
        write::{EntryId, Link, Links, Work},
    },
};

/// A lineage is stored in every node, and a nested value is dropped recursively, so both have a limit.
const MAX_DEPTH: usize = 1_000;

fn name(model: &LinkedModel) -> String {
    format!("the tree `{}`", model.catalogue_id())
}

pub(super) fn rule(model: &LinkedModel) -> Option<Box<dyn Rule>> {
    let shape = model.tree.as_ref()?;
    let nodes = Nodes {
        name: name(model),
        collection: model.collection.clone(),
        by_id: Links { model: model.index, keys: model.id.clone(), tenant: None },
        tenant: model.role(Role::Tenant).cloned(),
        link: shape.links().next()?.clone(),
        shape: shape.clone(),
    };
    Some(if nodes.shape.points_up() { Box::new(upward::Upward(nodes)) } else { Box::new(downward::Downward(nodes)) })
}

/// What both rules know about a tree.
struct Nodes {
    name: String,
    collection: String,
    shape: TreeShape,
    /// The link that is the truth.
    link: Path,
    by_id: Links,
    tenant: Option<Path>,
}

/// The nodes that a work holds.
struct Found(HashMap<Key, EntryId>);

fn link(id: &Bson) -> Link {
    Link { tenant: Bson::Null, key: id.clone() }
}

impl Found {
    fn get(&self, id: &Bson) -> Option<EntryId> {
        self.0.get(&link(id).identity()).copied()
    }
}

impl Nodes {
    fn model(&self) -> usize {
        self.by_id.model
    }

    fn walk<'a>(&'a self, target: Target<'a>) -> walk::Walk<'a> {
        walk::Walk { target, shape: &self.shape, whole: false }
    }

    fn watches(&self) -> Vec<Watch> {
        let (all, paths) = (Need::Transaction, super::prefixes(self.shape.links()));
        vec![Watch { model: self.model(), insert: all, update: all, delete: all, paths, ..Watch::default() }]
    }

    fn derives(&self) -> Option<(usize, String)> {
        Some((self.model(), super::prefixes(self.shape.links()).join(" ")))
    }

    /// Loads and touches the nodes with these ids.
    async fn touch(&self, work: &mut Work, ids: &[Bson]) -> Result<Found> {
        work.resolve(&self.by_id, &ids.iter().map(link).collect::<Vec<_>>(), true).await.map(Found)
    }

    /// The node that `entry` names by `id`, which must exist within its tenant.
    fn named(&self, work: &Work, found: &Found, entry: EntryId, id: &Bson) -> Result<EntryId> {
        let tenant =
            |node| self.tenant.as_ref().zip(work.after(node)).map_or(Bson::Null, |(path, image)| path.natural(image));
        found.get(id).filter(|other| order::same(&tenant(entry), &tenant(*other))).ok_or_else(|| {
            Error::MissingReference {
                collection: self.collection.clone(),
                path: self.link.dotted(),
                target: self.collection.clone(),
            }
        })
    }

    fn cycle(&self, id: &Bson) -> Error {
        Error::Cycle { collection: self.collection.clone(), id: show_id(Some(id)) }
    }

    fn has_children(&self, id: Option<&Bson>) -> Error {
        let (collection, path) = (self.collection.clone(), self.link.dotted());
        Error::Restricted { by: collection.clone(), collection, id: show_id(id), path }
    }
}

/// The nodes, each after its parents, and those that have no such place: they are on a cycle or below one.
/// An edge leads from a parent to a child.
fn parents_first<T: Copy + Eq + Hash>(nodes: &[T], edges: &[(T, T)]) -> (Vec<T>, HashSet<T>) {
    let mut waiting: HashMap<T, usize> = nodes.iter().map(|node| (*node, 0)).collect();
    let mut children: HashMap<T, Vec<T>> = HashMap::new();
    for (parent, child) in edges {
        if waiting.contains_key(parent)
            && let Some(count) = waiting.get_mut(child)
        {
            *count += 1;
            children.entry(*parent).or_default().push(*child);
        }
    }
    let (mut order, mut at): (Vec<_>, _) = (nodes.iter().copied().filter(|node| waiting[node] == 0).collect(), 0);
    while let Some(parent) = order.get(at) {
        for child in children.remove(parent).unwrap_or_default() {
            let count = waiting.entry(child).and_modify(|count| *count -= 1).or_default();
            order.extend((*count == 0).then_some(child));
        }
        at += 1;
    }
    (order, waiting.into_iter().filter(|(_, count)| *count > 0).map(|(node, _)| node).collect())
}
