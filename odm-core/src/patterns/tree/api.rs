//! The calls on a tree. They are the same whichever links it has.

use std::{collections::HashSet, marker::PhantomData, sync::Arc};

use super::{
    MAX_DEPTH, parents_first,
    walk::{Reached, Row, Walk},
};
use crate::{
    Error, IntoId, Odm, Result,
    bson::Bson,
    codec::{Raw, to_bson, to_bytes},
    query::{
        Condition, Path,
        apply::apply,
        update::{Action, Operation},
    },
    schema::{
        Shape, TreeModel,
        tree::{TreeShape, holds_any},
    },
    store::{
        patience::Patience,
        read::Query,
        target::{Call, Target},
        write::{Image, InsertMode, Inserted, Intent, Job, UpdateRequest, in_batches},
    },
};

/// How many nodes one transaction deletes.
const BATCH: usize = 500;

/// The tree that the documents of `M` form. [`Odm::tree`] makes it.
///
/// A call that starts from a node fails with `NotFound` if there is none.
pub struct Tree<M> {
    call: Call,
    model: PhantomData<fn(M)>,
}

/// A node with everything below it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Node<M> {
    /// The node's own document.
    pub value: M,
    /// Its children, in the order that [`Tree::children`] gives.
    pub children: Vec<Node<M>>,
}

#[derive(Clone, Copy)]
enum Direction {
    Up(usize),
    Down(Option<usize>),
}

impl Odm {
    /// The tree of `M`. On a transaction's handle, its calls are part of that transaction.
    pub fn tree<M: TreeModel>(&self) -> Tree<M> {
        Tree { call: Call::new::<M>(self), model: PhantomData }
    }
}

impl<M: TreeModel> Tree<M> {
    fn natural(&self, id: impl IntoId<M>) -> Result<Bson> {
        Ok(self.call.target()?.model.id.shape().natural(&M::encode_key(&id.into_id())?))
    }

    async fn decode(&self, rows: impl IntoIterator<Item = &Row>) -> Result<Vec<M>> {
        let (target, mut values) = (self.call.target()?, Vec::new());
        for row in rows.into_iter().collect::<Vec<_>>() {
            values.push(target.decode(&row.document).await?);
        }
        Ok(values)
    }

    async fn others(&self, id: impl IntoId<M>, direction: Direction) -> Result<Vec<M>> {
        let reached = reach(&self.call, self.natural(id)?, direction, true).await?;
        self.decode(&reached.rows[1..]).await
    }

    /// The nodes without a parent, in the order of their ids.
    pub async fn roots(&self) -> Result<Vec<M>> {
        let roots = self.call.read("roots", walk(self.call.read_target()?, true)?.roots()).await?;
        self.decode(&roots).await
    }

    /// The node's children: in the order of its `#[tree(children)]` if it has that, and otherwise of their ids.
    pub async fn children(&self, id: impl IntoId<M>) -> Result<Vec<M>> {
        self.others(id, Direction::Down(Some(1))).await
    }

    /// The nodes up to `depth` levels below, or all that are below, level by level.
    pub async fn descendants(&self, id: impl IntoId<M>, depth: Option<usize>) -> Result<Vec<M>> {
        self.others(id, Direction::Down(depth)).await
    }

    /// The node's parent. In a graph, the first of its [`parents`](Self::parents).
    pub async fn parent(&self, id: impl IntoId<M>) -> Result<Option<M>> {
        Ok(self.parents(id).await?.into_iter().next())
    }

    /// The node's parents, in the order of their ids. Only in a graph can there be several.
    pub async fn parents(&self, id: impl IntoId<M>) -> Result<Vec<M>> {
        self.others(id, Direction::Up(1)).await
    }

    /// The nodes above, from the root down to the parent.
    pub async fn ancestors(&self, id: impl IntoId<M>) -> Result<Vec<M>> {
        let id = self.natural(id)?;
        let Reached { rows, edges, .. } = reach(&self.call, id.clone(), Direction::Up(usize::MAX), true).await?;
        match parents_first(&Vec::from_iter(0..rows.len()), &edges) {
            (order, cyclic) if cyclic.is_empty() => {
                self.decode(order.iter().filter(|at| **at > 0).map(|at| &rows[*at]).collect::<Vec<_>>()).await
            }
            _ => Err(Error::Cycle { collection: M::collection_name(), id: crate::error::show_id(Some(&id)) }),
        }
    }

    /// The node and all below it, nested at most 1,000 deep. A node with several parents stands under the first.
    pub async fn subtree(&self, id: impl IntoId<M>) -> Result<Node<M>> {
        let Reached { rows, edges, .. } = reach(&self.call, self.natural(id)?, Direction::Down(None), true).await?;
        // A walk down reaches each node by its first edge, and after that edge's parent.
        let mut places = vec![(0, 0)];
        for (parent, child) in edges {
            places.extend((child == places.len()).then(|| (parent, places[parent].1 + 1)));
        }
        if places.last().is_some_and(|(_, depth)| *depth > MAX_DEPTH) {
            return Err(Error::TooLarge(format!("a subtree nests at most {MAX_DEPTH} levels; use `descendants`")));
        }
        let mut nodes: Vec<_> =
            self.decode(&rows).await?.into_iter().map(|value| Node { value, children: Vec::new() }).collect();
        while let Some(mut node) = nodes.pop() {
            node.children.reverse();
            match places.pop().and_then(|(parent, _)| nodes.get_mut(parent)) {
                Some(parent) => parent.children.push(node),
                None => return Ok(node),
            }
        }
        Err(self.call.target()?.model.not_found(&Bson::Null))
    }

    /// Inserts `value` as the last child of `parent`, and gives it as it was stored. `db.insert` makes a root.
    pub async fn insert_under(&self, parent: impl IntoId<M>, value: M) -> Result<M> {
        let stored = insert_under(&self.call, &self.natural(parent)?, to_bson(&value)?).await?;
        self.call.target()?.decode(&stored).await
    }

    /// Makes the node, with all below it, the last child of `parent` and of no other.
    pub async fn move_under(&self, id: impl IntoId<M>, parent: impl IntoId<M>) -> Result<()> {
        move_to(&self.call, &self.natural(id)?, Some(&self.natural(parent)?)).await
    }

    /// Takes the node, with all below it, away from its parent.
    pub async fn make_root(&self, id: impl IntoId<M>) -> Result<()> {
        move_to(&self.call, &self.natural(id)?, None).await
    }

    /// Deletes the node and all below it, and counts them. In a graph it deletes the node alone.
    ///
    /// The deepest 500 nodes go first, so a delete that stops halfway leaves a smaller tree.
    pub async fn delete(&self, id: impl IntoId<M>) -> Result<u64> {
        delete(&self.call, &self.natural(id)?).await
    }
}

fn walk(target: Target<'_>, whole: bool) -> Result<Walk<'_>> {
    let shape =
        target.model.tree.as_ref().ok_or_else(|| Error::Usage(format!("`{}` is no tree", target.model.shape.name)))?;
    Ok(Walk { target, shape, whole })
}

/// The node, and those that a walk from it reaches.
async fn reach(call: &Call, id: Bson, direction: Direction, whole: bool) -> Result<Reached> {
    let read = async {
        let target = call.read_target()?;
        // Between two queries a move could hide a node from both.
        let snapshot = target.pinned().await?;
        let walk = walk(target.through(&snapshot), whole)?;
        match (walk.start(vec![id.clone()]).await?, direction) {
            (start, _) if start.rows.is_empty() => Err(target.model.not_found(&id)),
            (start, Direction::Up(levels)) => walk.climb(start, levels).await,
            (start, Direction::Down(levels)) => walk.descend(start, levels).await,
        }
    };
    call.read("tree", read).await
}

fn link_action(shape: &TreeShape, parent: Option<&Bson>) -> Option<Action> {
    let (link, value) = shape.link_to(parent.cloned())?;
    Some(Action::set(link, if value == Bson::Null { value } else { link.shape().stored(&value) }))
}

/// Updates the nodes that pass `filter`, and says whether there were any.
async fn update(call: &Call, filter: Condition, action: Action, many: bool) -> Result<bool> {
    let target = call.target()?;
    let request =
        UpdateRequest { query: Query::new(target.scoped(filter)?), actions: vec![action], expected: Vec::new() };
    let write = async {
        if many { target.update_all(request).await } else { Ok(target.update_first(request, Image::Neither).await?.0) }
    };
    Ok(call.write("tree", write).await?.matched > 0)
}

fn within(call: &Call, tx: Odm) -> Call {
    let mut within = call.clone();
    within.odm = tx;
    within
}

/// Makes `parent` the only node whose list of children has `id`.
async fn relist(call: &Call, id: &Bson, parent: Option<&Bson>) -> Result<()> {
    let Walk { target, shape, .. } = walk(call.target()?, false)?;
    let Some((list, Shape::List { item, .. })) = shape.children.as_ref().map(|list| (list, list.shape())) else {
        return Ok(());
    };
    let change = |operation| Action { path: list.clone(), operation };
    let is_parent = Condition::any(parent.map(|parent| target.model.has_id(parent.clone())));
    let pull = change(Operation::Pull(Condition::equals(&Path::root(item), id.clone())));
    update(call, holds_any(list, vec![id.clone()]).and(is_parent.clone().negated()), pull, true).await?;
    if parent.is_some() && !update(call, is_parent, change(Operation::AddToSet(vec![item().stored(id)])), false).await?
    {
        let collection = target.model.collection.clone();
        return Err(Error::MissingReference { target: collection.clone(), collection, path: list.dotted() });
    }
    Ok(())
}

async fn insert_under(call: &Call, parent: &Bson, mut node: Bson) -> Result<Vec<u8>> {
    let shape = walk(call.target()?, false)?.shape;
    let link = link_action(shape, Some(parent));
    apply(link.as_slice(), &mut node)?;
    let document = &to_bytes(&node)?;
    let insert = |call: Call| async move {
        let inserted = call
            .write("insert_under", call.target()?.insert_all(vec![document.clone()], InsertMode::default()))
            .await?;
        Ok::<_, Error>(if let Some(Inserted::As(stored)) = inserted.into_iter().next() {
            stored
        } else {
            document.clone()
        })
    };
    if link.is_some() {
        return insert(call.clone()).await;
    }
    let insert_and_list = |tx| async move {
        let call = within(call, tx);
        let stored = insert(call.clone()).await?;
        relist(&call, &shape.id_of(&Raw::document(&stored).to_bson()?), Some(parent)).await.map(|()| stored)
    };
    call.odm.transaction(insert_and_list).await
}

async fn move_to(call: &Call, id: &Bson, parent: Option<&Bson>) -> Result<()> {
    let Walk { target, shape, .. } = walk(call.target()?, false)?;
    if let Some(link) = link_action(shape, parent) {
        let found = update(call, target.model.has_id(id.clone()), link, false).await?;
        return found.then_some(()).ok_or_else(|| target.model.not_found(id));
    }
    let checked = |tx| async move {
        let call = within(call, tx);
        reach(&call, id.clone(), Direction::Up(0), false).await?;
        relist(&call, id, parent).await
    };
    call.odm.transaction(checked).await
}

async fn delete(call: &Call, root: &Bson) -> Result<u64> {
    let Walk { target, shape, .. } = walk(call.target()?, false)?;
    let (mut done, mut patience) = (0, Patience::new(target.odm, target.options));
    let stopped = |error: Error, done| error.after(if target.in_transaction() { 0 } else { done });
    'look: loop {
        let below = match reach(call, root.clone(), Direction::Down(shape.is_graph.then_some(0)), false).await {
            Err(Error::NotFound { .. }) if done > 0 => return Ok(done),
            below => below.map_err(|error| stopped(error, done))?,
        };
        let ids: Vec<_> = below.rows.iter().rev().map(|row| shape.id_of(&row.links)).collect();
        for batch in ids.chunks(BATCH) {
            match call.odm.transaction(|tx| async move { delete_below(&within(call, tx), root, batch).await }).await {
                Ok(deleted) => done += deleted,
                // A node has come in since the walk.
                Err(Error::Restricted { by, path, .. })
                    if by == target.model.collection
                        && shape.links().any(|link| link.dotted() == path)
                        && !target.in_transaction() =>
                {
                    patience.wait().await.map_err(|error| stopped(error, done))?;
                    continue 'look;
                }
                Err(error) => return Err(stopped(error, done)),
            }
        }
        return Ok(done);
    }
}

/// Deletes those of the nodes that have not been moved away from `root` since they were found.
async fn delete_below(call: &Call, root: &Bson, ids: &[Bson]) -> Result<u64> {
    let walk = walk(call.target()?, false)?;
    let start = walk.start(ids.to_vec()).await?;
    let (count, Reached { rows, edges, .. }) = (start.rows.len(), walk.climb(start, usize::MAX).await?);
    let id = |at: usize| walk.shape.id_of(&rows[at].links);
    let mut below: HashSet<_> = (0..rows.len()).filter(|at| crate::schema::order::same(&id(*at), root)).collect();
    let mut size = 0;
    while std::mem::replace(&mut size, below.len()) < below.len() {
        edges.iter().rev().for_each(|(parent, child)| below.extend(below.contains(parent).then_some(*child)));
    }
    let stored: Vec<_> = (0..count)
        .filter(|at| below.contains(at))
        .filter_map(|at| rows[at].links.as_document()?.get("_id").cloned())
        .collect();
    let job = Job::Change(Arc::new((Condition::ALWAYS, Intent::Delete)));
    Ok(call.write("delete", in_batches(walk.target, stored, &job)).await?.matched)
}
