//! `trees` and `outlier`: what the calls cost on large structures. These have no baseline and no target.

use std::time::Instant;

use mongodb::bson::{Document, doc};
use odm_core::{prelude::*, schema::TreeModel};

use crate::{Result, measure::ensure};

const NODES: i32 = 100_000;

macro_rules! layouts {
    ($($name:ident { $link:ident: $type:ty })*) => {
        $(
            #[derive(Model)]
            #[odm(collection = stringify!($link), id = i32)]
            struct $name {
                id: Id<$name>,
                #[tree($link)]
                $link: $type,
            }
        )*

        pub async fn trees(odm: &Odm) -> Result<String> {
            let head = "trees (ms: children, ancestors, 1,110 descendants, roots, insert, move a leaf, move 11,111 nodes, delete 11,111 nodes)";
            let lines = [head.to_owned(), $(costs(odm, |id| $name { id: Id::new(id), $link: Default::default() }).await?),*];
            Ok(lines.join("\n"))
        }
    };
}

layouts! {
    ByParent { parent: Option<Id<ByParent>> }
    ByChildren { children: Vec<Id<ByChildren>> }
    ByAncestors { ancestors: Vec<Id<ByAncestors>> }
    ByPath { path: String }
}

/// A node of a tree in which each has ten children, with one of its links.
fn node(id: i32, link: &str) -> Document {
    let parent = |id: &i32| (*id > 0).then(|| (id - 1) / 10);
    let mut above: Vec<_> = std::iter::successors(parent(&id), parent).collect();
    above.reverse();
    let path: String = above.iter().map(|id| format!("{id},")).collect();
    let children: Vec<_> = (id * 10 + 1..=id * 10 + 10).filter(|child| *child < NODES).collect();
    let mut links =
        doc! { "parent": parent(&id), "children": children, "ancestors": above, "path": format!(",{path}") };
    doc! { "_id": id, link: links.remove(link) }
}

/// The median time of `call` in milliseconds. It must give `expected`.
async fn millis(rounds: i32, expected: usize, call: impl AsyncFn(i32) -> odm_core::Result<usize>) -> Result<String> {
    let mut times = Vec::new();
    for round in 0..rounds {
        let start = Instant::now();
        ensure(call(round).await? == expected, "a call gave another result than it should")?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(format!("{:.1}", times[times.len() / 2].as_secs_f64() * 1e3))
}

async fn costs<M: TreeModel<Key = i32>>(odm: &Odm, new: fn(i32) -> M) -> Result<String> {
    let (db, link) = (Odm::new(odm.database().clone(), schema![M]).await?, M::collection_name());
    db.sync().await?;
    db.collection::<M>().insert_many((0..NODES).map(|id| node(id, &link))).await?;
    let tree = db.tree::<M>();
    let times = [
        millis(51, 10, async |round| Ok(tree.children(11 + round).await?.len())).await?,
        millis(51, 5, async |round| Ok(tree.ancestors(20_000 + round * 997).await?.len())).await?,
        millis(21, 1_110, async |round| Ok(tree.descendants(11 + round, None).await?.len())).await?,
        millis(5, 1, async |_| Ok(tree.roots().await?.len())).await?,
        millis(51, 1, async |round| tree.insert_under(99_000 + round, new(NODES + round)).await.map(|_| 1)).await?,
        millis(51, 1, async |round| tree.move_under(NODES + round, 98_000 + round).await.map(|()| 1)).await?,
        millis(3, 1, async |round| tree.move_under(1 + round, 10).await.map(|()| 1)).await?,
        millis(3, 11_111, async |round| Ok(tree.delete(1 + round).await? as usize)).await?,
    ];
    Ok(format!("  {link}: {}", times.join(", ")))
}

#[derive(Model)]
#[odm(collection = "channels")]
struct Channel {
    id: Id<Channel>,
    #[outlier(max = 100)]
    subscribers: Vec<i32>,
    has_overflow: bool,
}

pub async fn outlier(odm: &Odm) -> Result<String> {
    const MEMBERS: i32 = 1_000_000;
    let db = Odm::new(odm.database().clone(), schema![Channel]).await?;
    db.sync().await?;
    let id = db.insert(Channel::builder().build()).await?.id;
    let members = db.members(id, |channel| channel.subscribers());
    let page_through = async |_| {
        let (mut page, mut count) = (members.page(10_000, None).await?, 0);
        while let Some(token) = page.next {
            (count, page) = (count + page.items.len(), members.page(10_000, Some(&token)).await?);
        }
        Ok(count + page.items.len())
    };
    let all = MEMBERS as usize;
    let times = [
        ("add all", millis(1, all, async |_| Ok(members.add_all(0..MEMBERS).await? as usize)).await?),
        ("add", millis(51, 1, async |round| Ok(members.add(MEMBERS + round).await?.into())).await?),
        ("remove", millis(51, 1, async |round| Ok(members.remove(MEMBERS + round).await?.into())).await?),
        ("contains", millis(51, 1, async |round| Ok(members.contains(500 + round * 9_973).await?.into())).await?),
        ("count", millis(51, all, async |_| Ok(members.count().await? as usize)).await?),
        ("page of 100", millis(51, 100, async |_| Ok(members.page(100, None).await?.items.len())).await?),
        ("all pages", millis(1, all, page_through).await?),
        ("delete the owner", millis(1, 1, async |_| Ok(db.delete(id).await?.into())).await?),
    ];
    let left = db.database().collection::<Document>("channels.subscribers").count_documents(doc! {}).await?;
    ensure(left == 0, "the overflow outlived its owner")?;
    Ok(format!("outlier (ms, 1,000,000 members): {}", times.map(|(name, time)| format!("{name} {time}")).join(", ")))
}
