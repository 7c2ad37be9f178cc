//! Each way of storing a tree against a plain map from nodes to their parents.

use std::{
    assert_matches,
    collections::{BTreeMap, BTreeSet},
};

use futures_util::future::try_join_all;
use mongodb::bson::{Bson, Document, doc};
use odm_core::{Error, patterns::Node, prelude::*, schema::TreeModel};
use tokio::sync::Barrier;

use crate::{explain::examined_by, support::*};

type Parents = BTreeMap<String, Option<String>>;

trait Sample: TreeModel<Key = String> + std::fmt::Debug {
    fn named(id: &str) -> Self;
    fn name(&self) -> String;
}

macro_rules! layouts {
    ($($module:ident { $($link:ident: $type:ty),* })*) => {$(
        mod $module {
            use super::*;

            #[derive(Debug, Model)]
            #[odm(collection = "nodes", id = String)]
            pub struct Item {
                pub id: Id<Item>,
                $(#[tree($link)] pub $link: $type,)*
            }

            impl Sample for Item {
                fn named(id: &str) -> Self {
                    Self { id: id.into(), $($link: Default::default()),* }
                }

                fn name(&self) -> String {
                    self.id.to_string()
                }
            }

            layouts!(@tests agrees_with_a_map survives_racing_writers refuses_the_second_of_two_crossing_moves
                keeps_up_with_a_large_subtree is_whole_while_a_move_is_unfinished deletes_children_first
                is_mended_after_other_programs);
        }
    )*};
    (@tests $($test:ident)*) => {$(
        #[odm_core::test(schema = schema![Item])]
        async fn $test(db: Odm) {
            super::$test::<Item>(db).await;
        }
    )*};
}

layouts! {
    by_parent { parent: Option<Id<Item>> }
    by_children { children: Vec<Id<Item>> }
    by_ancestors { ancestors: Vec<Id<Item>> }
    by_path { path: String }
    mixed { parent: Option<Id<Item>>, children: Vec<Id<Item>>, ancestors: Vec<Id<Item>>, path: String }
}

fn ancestors(parents: &Parents, id: &str) -> Vec<String> {
    let mut chain: Vec<_> =
        std::iter::successors(parents[id].clone(), |id| parents[id].clone()).take(parents.len() + 1).collect();
    assert!(chain.len() < parents.len(), "a cycle above {id}");
    chain.reverse();
    chain
}

fn below(parents: &Parents, id: &str, depth: usize) -> BTreeSet<String> {
    let is_below = |other: &&String| ancestors(parents, other).iter().rev().take(depth).any(|above| above == id);
    parents.keys().filter(is_below).cloned().collect()
}

/// Reads the tree through the driver, and checks that every stored link says the same.
async fn stored_parents<M: Sample>(db: &Odm) -> Parents {
    let nodes = stored::<M>(db).await;
    let id = |node: &Document| node.get_str("_id").unwrap().to_owned();
    let list = |node: &Document, key| {
        Some(Vec::from_iter(node.get_array(key).ok()?.iter().map(|id| id.as_str().unwrap().to_owned())))
    };
    let unescape = |part: &str| part.replace("%2C", ",").replace("%25", "%");
    let path =
        |node: &Document| Some(Vec::from_iter(node.get_str("path").ok()?.split_terminator(',').skip(1).map(unescape)));
    let mut listed = BTreeMap::new();
    for (child, parent) in
        nodes.iter().flat_map(|node| list(node, "children").into_iter().flatten().map(|child| (child, id(node))))
    {
        assert_eq!(listed.insert(child, parent), None);
    }
    let parent = |node: &Document| match (node.get("parent"), list(node, "ancestors").or(path(node))) {
        (Some(parent), _) => parent.as_str().map(str::to_owned),
        (None, Some(mut lineage)) => lineage.pop(),
        (None, None) => listed.get(&id(node)).cloned(),
    };
    let parents: Parents = nodes.iter().map(|node| (id(node), parent(node))).collect();
    assert!(listed.keys().all(|child| parents.contains_key(child)));
    for node in &nodes {
        let chain = ancestors(&parents, &id(node));
        assert!([list(node, "ancestors"), path(node)].iter().flatten().all(|stored| *stored == chain), "{node}");
        assert!(!node.contains_key("children") || listed.get(&id(node)) == chain.last(), "{node}");
    }
    parents
}

fn names<M: Sample>(nodes: odm_core::Result<Vec<M>>) -> Vec<String> {
    nodes.unwrap().iter().map(M::name).collect()
}

fn flatten<M: Sample>(node: &Node<M>, into: &mut Parents) {
    for child in &node.children {
        into.insert(child.value.name(), Some(node.value.name()));
        flatten(child, into);
    }
}

async fn grow<M: Sample>(db: &Odm, edges: &[(&str, &str)]) {
    for (parent, id) in edges {
        match *parent {
            "" => db.insert(M::named(id)).await.unwrap(),
            _ => db.tree().insert_under(*parent, M::named(id)).await.unwrap(),
        };
    }
}

/// Four tasks each change their own part of one tree, and know what it should hold.
async fn agrees_with_a_map<M: Sample>(db: Odm) {
    grow::<M>(&db, &[("", "root")]).await;
    let work = async |task: u64| {
        let (tree, mut random, top) = (db.tree::<M>(), fastrand::Rng::with_seed(task), format!("$t,{task}%"));
        tree.insert_under("root", M::named(&top)).await.unwrap();
        let mut parents = Parents::from([("root".into(), None), (top.clone(), Some("root".into()))]);
        for step in 0..45 {
            let mut pick =
                || random.choice(parents.keys().filter(|id| *id != "root").cloned().collect::<Vec<_>>()).unwrap();
            let (one, other) = (pick(), pick());
            let all_below = below(&parents, &one, usize::MAX);
            match random.u8(0..9) {
                0 | 1 => match tree.move_under(&one, &other).await {
                    Ok(()) => drop(parents.insert(one, Some(other))),
                    Err(error) => assert!(
                        matches!(error, Error::Cycle { .. }) && (one == other || all_below.contains(&other)),
                        "{error}"
                    ),
                },
                2 if one != top && all_below.len() < 4 => {
                    assert_eq!(tree.delete(&one).await.unwrap(), all_below.len() as u64 + 1);
                    parents.retain(|id, _| *id != one && !all_below.contains(id));
                }
                3 => {
                    assert_eq!(names(tree.ancestors(&one).await), ancestors(&parents, &one));
                    assert_eq!(tree.parent(&one).await.unwrap().map(|parent| parent.name()), parents[&one]);
                    assert_eq!(BTreeSet::from_iter(names(tree.children(&one).await)), below(&parents, &one, 1));
                    assert_eq!(
                        BTreeSet::from_iter(names(tree.descendants(&top, Some(2)).await)),
                        below(&parents, &top, 2)
                    );
                    assert_eq!(BTreeSet::from_iter(names(tree.descendants(&one, None).await)), all_below);
                }
                _ => {
                    let id = format!("{top}{step}");
                    tree.insert_under(&one, M::named(&id)).await.unwrap();
                    parents.insert(id, Some(one));
                }
            }
        }
        parents
    };
    let expected: Parents = futures_util::future::join_all((0..4).map(work)).await.into_iter().flatten().collect();
    assert_eq!(stored_parents::<M>(&db).await, expected);
    let (tree, mut nested) = (db.tree::<M>(), Parents::from([("root".into(), None)]));
    flatten(&tree.subtree("root").await.unwrap(), &mut nested);
    assert_eq!(nested, expected);

    assert_matches!(db.delete::<M>("root").await, Err(Error::Restricted { .. }));
    assert_matches!(tree.insert_under("nobody", M::named("x")).await, Err(Error::MissingReference { .. }));
    assert_matches!(tree.move_under("$t,0%", "nobody").await, Err(Error::MissingReference { .. }));
    assert_matches!(tree.children("nobody").await, Err(Error::NotFound { .. }));
    assert_eq!(stored_parents::<M>(&db).await, expected);
    tree.make_root("$t,0%").await.unwrap();
    assert_eq!(names(tree.roots().await), ["$t,0%", "root"]);
    assert!(db.verify().await.unwrap().is_clean());

    let calls = async |db: Odm| {
        db.tree::<M>().ancestors("$t,1%").await.unwrap();
        db.tree::<M>().children("root").await.unwrap();
        db.tree::<M>().descendants("$t,1%", None).await.unwrap();
    };
    assert!(examined_by(&db, schema![M], calls).await.iter().all(|examined| *examined < expected.len() as u64));
}

async fn survives_racing_writers<M: Sample>(db: Odm) {
    let (other, _) = observed(db.database(), schema![M]).await;
    db.insert_many((0..10).map(|id| M::named(&id.to_string()))).await.unwrap();
    let work = |task: u64| {
        let (tree, mut random) = ([&db, &other][task as usize % 2].tree::<M>(), fastrand::Rng::with_seed(task));
        tokio::spawn(async move {
            for _ in 0..25 {
                let (one, other) = (random.u8(0..14).to_string(), random.u8(0..14).to_string());
                let done = match random.u8(0..12) {
                    0 => tree.delete(one).await.map(drop),
                    1 => tree.make_root(one).await,
                    2..6 => tree.insert_under(other, M::named(&one)).await.map(drop),
                    _ => tree.move_under(one, other).await,
                };
                use Error::*;
                assert_matches!(
                    done,
                    Ok(()) | Err(Cycle { .. } | MissingReference { .. } | NotFound { .. } | Duplicate { .. })
                );
            }
        })
    };
    try_join_all((0..8).map(work)).await.unwrap();
    stored_parents::<M>(&db).await;
    assert!(db.verify().await.unwrap().is_clean());
    other.client().clone().shutdown().await;
}

async fn refuses_the_second_of_two_crossing_moves<M: Sample>(db: Odm) {
    grow::<M>(&db, &[("", "a"), ("a", "a1"), ("a1", "a2"), ("", "b"), ("b", "b1"), ("b1", "b2"), ("", "c")]).await;
    // The second transaction takes its snapshot, waits for the first to commit, and only then writes.
    let after_snapshot = async |first: &(dyn Fn() -> Change + Sync), second: &(dyn Fn(Odm) -> Change + Sync)| {
        let (barrier, tried) = (&Barrier::new(2), &std::sync::atomic::AtomicBool::new(false));
        let late = db.transaction(|tx| async move {
            tx.get::<M>("c").await?;
            if !tried.swap(true, std::sync::atomic::Ordering::Relaxed) {
                barrier.wait().await;
                barrier.wait().await;
            }
            second(tx).await
        });
        let early = async {
            barrier.wait().await;
            first().await.unwrap();
            barrier.wait().await;
        };
        tokio::join!(late.into_future(), early).0
    };
    type Change = futures_util::future::BoxFuture<'static, odm_core::Result<()>>;
    let moving = |db: Odm, id: &'static str, parent: &'static str| -> Change {
        Box::pin(async move { db.tree::<M>().move_under(id, parent).await })
    };
    let inserting = |db: Odm, id: &'static str| -> Change {
        Box::pin(async move { db.tree().insert_under("a2", M::named(id)).await.map(drop) })
    };
    let deleting = |db: Odm| -> Change { Box::pin(async move { db.tree::<M>().delete("a").await.map(drop) }) };

    let crossed = after_snapshot(&|| moving(db.clone(), "a", "b2"), &|tx| moving(tx, "b", "a2")).await;
    assert_matches!(crossed, Err(Error::Cycle { .. }));
    after_snapshot(&|| moving(db.clone(), "a", "c"), &|tx| inserting(tx, "n")).await.unwrap();
    after_snapshot(&|| inserting(db.clone(), "m"), &|tx| moving(tx, "a", "b")).await.unwrap();
    let parents = stored_parents::<M>(&db).await;
    assert!(["n", "m"].iter().all(|id| ancestors(&parents, id) == ["b", "a", "a1", "a2"]));
    let orphaned = after_snapshot(&|| deleting(db.clone()), &|tx| inserting(tx, "o")).await;
    assert_matches!(orphaned, Err(Error::MissingReference { .. }));
    assert_eq!(Vec::from_iter(stored_parents::<M>(&db).await.into_keys()), ["b", "b1", "b2", "c"]);
}

/// Stores nodes as another program would, with whichever links `M` has.
async fn import<M: Sample>(db: &Odm, parents: &Parents) {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    parents.iter().for_each(|(id, parent)| children.entry(parent.clone()).or_default().push(id.clone()));
    let blank = odm_core::codec::to_bson(&M::named("")).unwrap();
    let node = |(id, parent): (&String, &Option<String>)| {
        let (chain, own) = (ancestors(parents, id), children.get(&Some(id.clone())).cloned().unwrap_or_default());
        let path: String = [",".into()].into_iter().chain(chain.iter().map(|id| format!("{id},"))).collect();
        let all = doc! { "_id": id, "parent": parent, "children": own, "ancestors": chain, "path": path };
        all.into_iter().filter(|(key, _)| blank.as_document().unwrap().contains_key(key)).collect::<Document>()
    };
    db.collection::<M>().insert_many(parents.iter().map(node)).await.unwrap();
}

/// Each of `count` nodes has eight children.
fn bushy(count: usize) -> Parents {
    (0..count).map(|at| (at.to_string(), at.checked_sub(1).map(|at| (at / 8).to_string()))).collect()
}

async fn keeps_up_with_a_large_subtree<M: Sample>(db: Odm) {
    let mut parents = bushy(2_600);
    parents.extend(["new", "newer"].map(|id| (id.into(), None)));
    import::<M>(&db, &parents).await;
    let tree = db.tree::<M>();
    let meanwhile = async {
        for id in 0..10 {
            tree.insert_under((2_590 + id).to_string(), M::named(&format!("late{id}"))).await.unwrap();
        }
        tree.move_under("new", "newer").await
    };
    let (moved, moved_again) = tokio::join!(tree.move_under("0", "new"), meanwhile);
    moved.and(moved_again).unwrap();
    db.finish_tasks().await.unwrap();
    assert_eq!(ancestors(&stored_parents::<M>(&db).await, "late9"), ["newer", "new", "0", "4", "40", "324", "2599"]);
    assert_matches!(tree.move_under("new", "2599").await, Err(Error::Cycle { .. }));
    assert_eq!(tree.delete("0").await.unwrap(), 2_610);
    assert_eq!(stored_parents::<M>(&db).await.len(), 2);
}

async fn is_whole_while_a_move_is_unfinished<M: Sample>(db: Odm) {
    let parents = [("a", None), ("b", None), ("c", Some("a")), ("d", Some("c")), ("e", Some("d"))];
    import::<M>(&db, &parents.map(|(id, parent)| (id.to_owned(), parent.map(str::to_owned))).into()).await;
    let (nodes, tree) = (db.collection::<M>(), db.tree::<M>());
    let stale = nodes.find_one(doc! { "_id": "e" }).await.unwrap().unwrap();
    tree.move_under("c", "b").await.unwrap();

    // What a process leaves that dies before its task has reached the deepest node.
    nodes.replace_one(doc! { "_id": "e" }, stale).await.unwrap();
    let task = doc! { "rule": "the tree `nodes`", "links": [], "deleted": false };
    db.database().collection("_odm_tasks").insert_one(task).await.unwrap();
    assert_eq!(names(tree.descendants("b", None).await), ["c", "d", "e"]);
    assert_eq!((names(tree.children("d").await), names(tree.descendants("a", None).await)), (vec!["e".into()], vec![]));
}

async fn deletes_children_first<M: Sample>(db: Odm) {
    import::<M>(&db, &bushy(700)).await;
    assert_eq!((db.delete_many::<M>().all().await.unwrap(), stored::<M>(&db).await), (700, vec![]));
}

async fn is_mended_after_other_programs<M: Sample>(db: Odm) {
    let (parents, nodes) = (bushy(90), db.collection::<M>());
    import::<M>(&db, &parents).await;
    let has = |key: String| odm_core::codec::to_bson(&M::named("")).unwrap().as_document().unwrap().contains_key(key);
    let damage = doc! { "ancestors": ["7", "1"], "path": ",7,1,", "children": ["73", "74", "75", "76", "77", "78", "79", "80", "gone"] };
    let damage: Document = damage.into_iter().filter(|(key, _)| has(key.clone())).collect();
    nodes.update_one(doc! { "_id": "9" }, doc! { "$set": &damage }).await.unwrap();
    assert_eq!(db.verify().await.unwrap().faults, damage.len() as u64);
    assert!(db.repair().await.unwrap().is_clean());
    assert_eq!(stored_parents::<M>(&db).await, parents);

    // The root becomes a child of its own grandchild.
    let cycle =
        doc! { "parent": "89", "ancestors": ["89"], "path": ",89," }.into_iter().filter(|(key, _)| has(key.clone()));
    nodes.update_one(doc! { "_id": "0" }, doc! { "$set": cycle.collect::<Document>() }).await.unwrap();
    if has("children".into()) {
        nodes.update_one(doc! { "_id": "89" }, doc! { "$push": { "children": "0" } }).await.unwrap();
    }
    assert!(db.repair().await.unwrap().findings.iter().any(|finding| finding.id == Bson::from("0") && !finding.mended));
    assert_matches!(db.tree::<M>().ancestors("89").await, Err(Error::Cycle { .. }));
    db.tree::<M>().make_root("0").await.unwrap();
    assert_eq!(stored_parents::<M>(&db).await, parents);
}

#[odm_core::test(schema = schema![by_parent::Item])]
async fn plain_writes_keep_a_tree_and_new_links_are_backfilled(old: Odm) {
    let node = |id: &str, parent: Option<&str>| by_parent::Item { id: id.into(), parent: parent.map(Into::into) };
    old.insert_many([node("c", Some("b")), node("b", Some("a")), node("a", None)]).await.unwrap();
    let ring = old.insert_many([node("x", Some("y")), node("y", Some("x"))]).await;
    assert_matches!(ring, Err(Error::Cycle { .. }));
    let swapped = old.update_many::<by_parent::Item>().all().set(|n| n.parent().set("c")).await;
    assert_matches!(swapped, Err(Error::Cycle { .. }));

    let db = Odm::new(old.database().clone(), schema![mixed::Item]).await.unwrap();
    db.sync().await.unwrap();
    db.update::<mixed::Item>("c").set(|n| n.parent().set("a")).await.unwrap();
    let links = |mut node: Document| (node.remove("children").unwrap(), node.remove("path").unwrap());
    let expected = [(vec!["b", "c"], ","), (vec![], ",a,"), (vec![], ",a,")]
        .map(|(children, path)| (children.into(), path.into()));
    assert_eq!(Vec::from_iter(stored::<mixed::Item>(&db).await.into_iter().map(links)), expected);
}

#[derive(Debug, Model)]
#[odm(collection = "parts")]
struct Part {
    id: i32,
    #[odm(tenant)]
    plant: String,
    #[tree(children, graph)]
    parts: Vec<Id<Part>>,
}

#[odm_core::test(schema = schema![Part])]
async fn a_graph_shares_children_and_has_no_cycle(db: Odm) {
    let (north, south) = (db.tenant("north"), db.tenant("south"));
    let part = |id: i32, parts: &[i32]| {
        Part::builder().id(id).parts(Vec::from_iter(parts.iter().copied().map(Id::new))).build()
    };
    north.insert_many([part(1, &[2, 3]), part(2, &[4]), part(3, &[4]), part(4, &[])]).await.unwrap();
    assert_matches!(south.insert(part(5, &[4])).await, Err(Error::MissingReference { .. }));
    assert_matches!(north.insert(part(5, &[4, 4])).await, Err(Error::Invalid { .. }));
    assert_matches!(north.update::<Part>(4).set(|p| p.parts().push(Id::new(1))).await, Err(Error::Cycle { .. }));
    assert_matches!(south.tree::<Part>().children(1).await, Err(Error::NotFound { .. }));

    let (tree, ids) = (north.tree::<Part>(), |parts: Vec<Part>| Vec::from_iter(parts.iter().map(|part| part.id)));
    assert_eq!(
        (ids(tree.parents(4).await.unwrap()), ids(tree.ancestors(4).await.unwrap())),
        (vec![2, 3], vec![1, 2, 3])
    );
    assert_eq!(ids(tree.descendants(1, None).await.unwrap()), [2, 3, 4]);
    assert_eq!(tree.delete(2).await.unwrap(), 1);
    let lists = stored::<Part>(&db).await.into_iter().map(|part| part.get("parts").unwrap().clone());
    assert_eq!(Vec::from_iter(lists), [vec![3], vec![4], vec![]].map(Bson::from));
}

#[derive(Model)]
#[odm(collection = "folders")]
struct Hideable {
    id: Id<Hideable>,
    #[tree(parent)]
    parent: Option<Id<Hideable>>,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[test]
fn a_tree_refuses_soft_deletion() {
    assert!(schema![Hideable].check().unwrap_err().to_string().contains("remove `deleted_at`"));
}

#[derive(Debug, Clone, PartialEq, Embedded)]
struct Comment {
    #[odm(length(max = 5))]
    text: String,
    #[embed]
    replies: Vec<Comment>,
}

#[derive(Debug, Model)]
#[odm(collection = "threads")]
struct Thread {
    id: i32,
    #[embed]
    comments: Vec<Comment>,
}

#[odm_core::test(schema = schema![Thread])]
async fn a_recursive_embed_holds_a_thread_that_writers_share(db: Odm) {
    let comment = |text: &str, replies| Comment { text: text.into(), replies };
    db.insert(Thread { id: 1, comments: vec![comment("a", vec![comment("b", vec![])])] }).await.unwrap();
    let reply = |text: String| {
        db.update::<Thread>(1)
            .set(|t| t.comments().at(0).replies().at(0).replies().push(comment(&text, vec![])))
            .into_future()
    };
    try_join_all((0..8).map(|n| reply(n.to_string()))).await.unwrap();
    assert_matches!(reply("too long".into()).await, Err(Error::Invalid { .. }));
    let all_there = doc! { "comments.0.replies.0.replies": { "$size": 8 } };
    assert_eq!(db.collection::<Thread>().count_documents(all_there).await.unwrap(), 1);
}
