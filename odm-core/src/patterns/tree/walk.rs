//! Reading up and down a tree, whichever links it has.

use std::collections::{HashMap, HashSet};

use crate::{
    Result,
    bson::{Bson, Document, doc},
    codec::Raw,
    query::{Condition, Path, compile::expression, condition::Node},
    schema::{
        order::{self, Key},
        tree::{TreeShape, holds_any},
    },
    store::{read::Query, target::Target, tasks},
};

/// Keeps a query for many nodes far below the 16 MB that a command may take.
const NODES_PER_QUERY: usize = 5_000;

#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub target: Target<'a>,
    pub shape: &'a TreeShape,
    /// Whether to fetch whole documents, and not only their links.
    pub whole: bool,
}

pub(super) struct Row {
    /// The natural id.
    id: Key,
    pub document: Vec<u8>,
    /// The id and the links, in the current version.
    pub links: Bson,
}

/// Nodes in the order in which a walk reached them, and the edges from parents to children by position.
#[derive(Default)]
pub(super) struct Reached {
    pub rows: Vec<Row>,
    pub edges: Vec<(usize, usize)>,
    places: HashMap<Key, usize>,
    /// Fetched, and not reached yet.
    spare: HashMap<Key, Row>,
}

impl Reached {
    /// The position of a node that has been fetched.
    fn reach(&mut self, id: Key) -> Option<usize> {
        let Some(row) = self.spare.remove(&id) else { return self.places.get(&id).copied() };
        self.places.insert(id, self.rows.len());
        self.rows.push(row);
        Some(self.rows.len() - 1)
    }

    fn reserve(&mut self, more: usize) {
        self.rows.reserve(more);
        self.places.reserve(more);
        self.spare.reserve(more);
    }

    fn has(&self, id: &Bson) -> bool {
        let id = Key::of(id);
        self.places.contains_key(&id) || self.spare.contains_key(&id)
    }
}

impl Walk<'_> {
    /// The nodes that pass a filter which is already scoped, in the order of their ids.
    pub async fn rows(self, filter: Condition) -> Result<Vec<Row>> {
        let keys: Vec<_> = self.shape.links().chain([&self.shape.id]).flat_map(Path::top_keys).collect();
        let projection = (!self.whole).then(|| keys.iter().map(|key| (key.clone(), None)).collect());
        let mut rows = Vec::new();
        let mut add = |document: &[u8]| {
            let mut links = Document::new();
            for element in Raw::document(&self.target.model.shape.current_form(document)?).elements()? {
                let element = element?;
                if keys.iter().any(|key| key.as_bytes() == element.key) {
                    links.insert(element.name()?, element.value.to_bson()?);
                }
            }
            let (stored_id, links) = (links.get("_id").cloned().unwrap_or_default(), Bson::from(links));
            let id = Key::of(&self.shape.id_of(&links));
            rows.push((stored_id, Row { id, document: document.to_vec(), links }));
            Ok(())
        };
        self.target.drain(self.target.open(&Query { projection, ..Query::new(filter) }).await?, &mut add).await?;
        rows.sort_by(|left, right| order::compare(&left.0, &right.0));
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// Fetches the nodes that `filter` finds for `values`, and gives the id and the parent of each.
    async fn fetch(
        self,
        into: &mut Reached,
        values: &[Bson],
        filter: impl Fn(Vec<Bson>) -> Condition,
    ) -> Result<Vec<(Key, Key)>> {
        let mut found = Vec::new();
        for values in values.chunks(NODES_PER_QUERY) {
            let rows = self.rows(self.target.scoped(filter(values.to_vec()))?).await?;
            into.reserve(rows.len());
            for row in rows {
                found.push((row.id.clone(), Key::of(&self.shape.parent_of(&row.links).unwrap_or_default())));
                if !into.places.contains_key(&row.id) {
                    into.spare.insert(row.id.clone(), row);
                }
            }
        }
        Ok(found)
    }

    async fn fetch_ids(self, into: &mut Reached, mut ids: Vec<Bson>) -> Result<Vec<(Key, Key)>> {
        let mut seen = HashSet::new();
        ids.retain(|id| !into.has(id) && seen.insert(Key::of(id)));
        self.fetch(into, &ids, |ids| Condition::one_of(&self.shape.id, ids)).await
    }

    /// Whether a task has yet to rewrite some lineages, which then are right only in their last id.
    pub async fn is_stale(self) -> Result<bool> {
        let task = doc! { "rule": super::name(self.target.model) };
        Ok(self.shape.has_lineage() && self.target.look_up(tasks::COLLECTION, task).await?.is_some())
    }

    /// What [`directly_below`](Self::directly_below) knows the children of `node` by.
    pub fn anchor_of(self, node: &Bson, is_stale: bool) -> Bson {
        if is_stale { self.shape.id_of(node) } else { self.shape.anchor_of(node) }
    }

    pub fn directly_below(self, anchors: Vec<Bson>, is_stale: bool) -> Condition {
        let Some(path) = self.shape.path.as_ref().filter(|_| is_stale && self.shape.has_only_path()) else {
            return self.shape.directly_below(anchors);
        };
        let last = doc! { "$arrayElemAt": [{ "$split": [expression::value(path, &expression::root()), ","] }, -2] };
        let part = |id: Bson| TreeShape::path_text(&[id]).trim_matches(',').to_owned();
        Condition(Node::Raw(
            doc! { "$expr": { "$in": [last, expression::literal(Vec::from_iter(anchors.into_iter().map(part)))] } },
        ))
    }

    /// The stored ids of the nodes that pass a scoped filter, each before its parent.
    pub async fn children_first(self, filter: Condition) -> Result<Vec<Bson>> {
        let rows = self.rows(filter).await?;
        let places: HashMap<_, _> = rows.iter().enumerate().map(|(at, row)| (&row.id, at)).collect();
        let (place, mut edges) = (|id: Bson| places.get(&Key::of(&id)).copied(), Vec::new());
        for (at, Row { links, .. }) in rows.iter().enumerate() {
            edges.extend(self.shape.parent_of(links).and_then(place).map(|parent| (parent, at)));
            edges.extend(self.shape.children_of(links).into_iter().filter_map(place).map(|child| (at, child)));
        }
        let (order, cyclic) = super::parents_first(&Vec::from_iter(0..rows.len()), &edges);
        let stored = |at: usize| rows[at].links.as_document()?.get("_id").cloned();
        Ok(cyclic.into_iter().chain(order.into_iter().rev()).filter_map(stored).collect())
    }

    /// Those of these nodes that exist.
    pub async fn start(self, ids: Vec<Bson>) -> Result<Reached> {
        let mut reached = Reached::default();
        self.fetch_ids(&mut reached, ids.clone()).await?;
        ids.iter().for_each(|id| _ = reached.reach(Key::of(id)));
        Ok(reached)
    }

    /// Adds the nodes up to `levels` below one node, level by level.
    pub async fn descend(self, mut reached: Reached, levels: Option<usize>) -> Result<Reached> {
        let (shape, mut by_parent) = (self.shape, HashMap::<Key, Vec<Key>>::new());
        let is_stale = (levels.is_none() || shape.has_only_path()) && self.is_stale().await?;
        let all = reached
            .rows
            .first()
            .filter(|_| levels.is_none() && !is_stale)
            .and_then(|root| shape.anywhere_below(&root.links));
        let mut level = 0..reached.rows.len();
        for depth in 0..levels.unwrap_or(usize::MAX) {
            let nodes = reached.rows[level.clone()].iter().map(|row| &row.links);
            let found = match &all {
                _ if level.is_empty() => break,
                Some(all) if depth == 0 => self.fetch(&mut reached, &[Bson::Null], |_| all.clone()).await?,
                Some(_) => Vec::new(),
                None if shape.children.is_some() => {
                    let ids = nodes.flat_map(|node| shape.children_of(node)).collect();
                    self.fetch_ids(&mut reached, ids).await?
                }
                None => {
                    let anchors: Vec<_> = nodes.map(|node| self.anchor_of(node, is_stale)).collect();
                    self.fetch(&mut reached, &anchors, |anchors| self.directly_below(anchors, is_stale)).await?
                }
            };
            found.into_iter().for_each(|(id, parent)| by_parent.entry(parent).or_default().push(id));
            let next = reached.rows.len();
            for parent in level {
                let node = &reached.rows[parent];
                let children = match shape.children {
                    Some(_) => shape.children_of(&node.links).iter().map(Key::of).collect(),
                    None => by_parent.remove(&node.id).unwrap_or_default(),
                };
                let edges: Vec<_> = children.into_iter().filter_map(|id| Some((parent, reached.reach(id)?))).collect();
                reached.edges.extend(edges);
            }
            level = next..reached.rows.len();
        }
        Ok(reached)
    }

    /// Adds the nodes up to `levels` above those reached.
    pub async fn climb(self, mut reached: Reached, levels: usize) -> Result<Reached> {
        let (shape, mut level) = (self.shape, 0..reached.rows.len());
        for remaining in (0..levels).rev() {
            let (nodes, next) = (reached.rows[level.clone()].iter().map(|row| &row.links), reached.rows.len());
            match &shape.children {
                _ if level.is_empty() => break,
                Some(list) if !shape.points_up() => {
                    let ids: Vec<_> = nodes.map(|node| shape.id_of(node)).collect();
                    let found = self.fetch(&mut reached, &ids, |ids| holds_any(list, ids)).await?;
                    let mut seen = HashSet::new();
                    for parent in found
                        .into_iter()
                        .filter_map(|(id, _)| reached.reach(id))
                        .filter(|at| seen.insert(*at))
                        .collect::<Vec<_>>()
                    {
                        let children = shape.children_of(&reached.rows[parent].links);
                        let places = children
                            .iter()
                            .filter_map(|id| reached.places.get(&Key::of(id)).filter(|at| level.contains(at)));
                        reached.edges.extend(places.map(|child| (parent, *child)));
                    }
                }
                _ => {
                    let parents: Vec<_> = nodes.clone().map(|node| shape.parent_of(node)).collect();
                    let lineages = nodes.filter(|_| remaining > 0).flat_map(|node| shape.lineage_of(node));
                    let wanted = parents.iter().flatten().cloned().chain(lineages).collect();
                    self.fetch_ids(&mut reached, wanted).await?;
                    let edges: Vec<_> = parents
                        .iter()
                        .zip(level)
                        .filter_map(|(id, child)| Some((reached.reach(Key::of(id.as_ref()?))?, child)))
                        .collect();
                    reached.edges.extend(edges);
                }
            }
            level = next..reached.rows.len();
        }
        Ok(reached)
    }

    /// The nodes without a parent. With nothing but lists of children, that takes every list.
    pub async fn roots(self) -> Result<Vec<Row>> {
        if let Some(is_root) = self.shape.is_root() {
            return self.rows(self.target.scoped(is_root)?).await;
        }
        let all = Walk { whole: false, ..self }.rows(self.target.scoped(Condition::ALWAYS)?).await?;
        let listed: HashSet<_> =
            all.iter().flat_map(|row| self.shape.children_of(&row.links)).map(|id| Key::of(&id)).collect();
        let roots = all.iter().map(|row| self.shape.id_of(&row.links)).filter(|id| !listed.contains(&Key::of(id)));
        Ok(self.start(roots.collect()).await?.rows)
    }
}
