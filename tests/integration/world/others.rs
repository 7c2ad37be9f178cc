//! The patterns that have no relation in them, as a load to run beside the random writers.

use std::{collections::BTreeMap, time::Duration};

use mongodb::{Database, bson::doc};
use odm_core::{Error, Result, prelude::*};

use super::oracle::{all, by_id, integer, number};

#[derive(Debug, Model)]
#[odm(collection = "events")]
#[bucket(key = source, time = at, window = "1h", max = 5)]
pub struct Event {
    pub source: i32,
    pub at: DateTime,
    #[bucket(sum)]
    pub number: i64,
}

#[derive(Debug, Model)]
#[odm(collection = "nodes", id = i64)]
pub struct Node {
    pub id: Id<Node>,
    #[tree(parent)]
    pub parent: Option<Id<Node>>,
    #[tree(children)]
    pub children: Vec<Id<Node>>,
    #[tree(ancestors)]
    pub ancestors: Vec<Id<Node>>,
    #[tree(path)]
    pub path: String,
}

#[derive(Debug, Model)]
#[odm(collection = "stars")]
pub struct Star {
    pub id: i32,
    #[outlier(max = 3)]
    pub fans: Vec<i64>,
    pub has_overflow: bool,
    #[attributes]
    #[odm(default)]
    pub marks: BTreeMap<i64, i32>,
}

#[derive(Debug, Clone, Model)]
#[odm(collection = "jobs")]
#[queue(attempts = 100)]
pub struct Job {
    pub id: i64,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(org = String)]
pub struct Org {
    pub id: Id<Org>,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(entry = i64, under = Org)]
#[schema_version(2)]
#[upgrade(to = 2, rename("seen" => "numbers"))]
pub struct Entry {
    pub id: Id<Entry>,
    pub numbers: Vec<i64>,
}

pub fn schema() -> Schema {
    schema![Event, Node, Star, Job, Org, Entry]
}

pub fn node(id: i64) -> Node {
    Node { id: Id::new(id), parent: None, children: Vec::new(), ancestors: Vec::new(), path: String::new() }
}

const OLD_ENTRIES: i64 = 50;
const KINDS: i64 = 6;

fn entry(number: i64) -> Id<Entry> {
    Entry::key(&Org::key("acme"), number / KINDS % OLD_ENTRIES)
}

/// Stores the number in the pattern that its remainder picks.
async fn store(db: &Odm, number: i64) -> Result<()> {
    match number % KINDS {
        0 => db.insert(Event { source: 1, at: DateTime::from_millis(number), number }).await.map(drop),
        1 => db.tree().insert_under(-(number % 5), node(number)).await.map(drop),
        2 => db.members(Id::<Star>::new(1), |star| star.fans()).add(number).await.map(drop),
        3 => db.update::<Star>(1).set(|star| star.marks().insert(number, 1)).await.map(drop),
        4 => db.queue().enqueue(Job { id: number }).await.map(drop),
        _ => db.update(entry(number)).set(|entry| entry.numbers().push(number)).await.map(drop),
    }
}

/// Whether the write was applied, if that is known.
fn was_applied(result: Result<()>) -> Option<bool> {
    match result {
        Ok(()) | Err(Error::UpkeepPending(_)) => Some(true),
        Err(Error::OutcomeUnknown(_)) => None,
        Err(Error::Connection(_) | Error::Timeout) => Some(false),
        Err(error) => panic!("{error:?}"),
    }
}

/// Stores numbers from three tasks until `goes_on` says no, and then finds each as often as it was acknowledged.
pub async fn run_and_check(db: &Odm, goes_on: impl Fn() -> bool) {
    let work = async |task: i64| {
        let mut outcomes = Vec::new();
        for number in (task * 6_000_000..).skip(1).take_while(|_| goes_on()) {
            outcomes.push((number, was_applied(store(db, number).await)));
            match number % 24 {
                0 => drop(was_applied(db.tree::<Node>().move_under(-3 - task % 2, -(number / 24 % 3)).await)),
                12 => drop(was_applied(db.queue::<Job>().claim(Duration::from_secs(3_600)).await.map(drop))),
                _ => {}
            }
        }
        outcomes
    };
    let outcomes = futures_util::future::join_all((0..3).map(work)).await.concat();
    db.finish_tasks().await.unwrap();
    let mut times = BTreeMap::new();
    stored_numbers(db.database()).await.into_iter().for_each(|number| *times.entry(number).or_insert(0) += 1);
    for (number, was_applied) in &outcomes {
        let times = times.remove(number).unwrap_or(0);
        assert!(
            was_applied.map_or(times <= 1, |was| times == i32::from(was)),
            "{number}, {was_applied:?}, is stored {times} times"
        );
    }
    assert!(times.is_empty() && outcomes.len() > 3 * KINDS as usize, "{times:?} of {}", outcomes.len());
    assert_eq!(db.verify().await.unwrap().findings, []);
    println!("{} operations on the other patterns", outcomes.len());
}

pub async fn populate(db: &Odm) {
    db.sync().await.unwrap();
    db.insert_many((-4..=0).map(node)).await.unwrap();
    db.insert(Star::builder().id(1).build()).await.unwrap();
    let old = (0..OLD_ENTRIES).map(|at| doc! { "_id": entry(at * KINDS).to_string(), "seen": [] });
    db.collection::<Entry>().insert_many(old).await.unwrap();
}

/// Reads the numbers through the driver, and checks what each pattern derives from them.
async fn stored_numbers(database: &Database) -> Vec<i64> {
    let list = |document: &mongodb::bson::Document, key: &str| document.get_array(key).cloned().unwrap_or_default();
    let inner = |items: Vec<mongodb::bson::Bson>, key| {
        Vec::from_iter(items.iter().map(|item| integer(item.as_document().unwrap(), key)))
    };
    let mut numbers = Vec::new();
    for bucket in all(database, "events").await {
        let own = inner(list(&bucket, "measurements"), "number");
        let sum = integer(bucket.get_document("stats").unwrap().get_document("number").unwrap(), "sum");
        assert!(own.len() <= 5 && (integer(&bucket, "count"), sum) == (own.len() as i64, own.iter().sum()), "{bucket}");
        numbers.extend(own);
    }
    let nodes = by_id(database, "nodes").await;
    let parent = |id: &i64| nodes[id].get("parent").and_then(|parent| parent.as_i64());
    for (id, node) in &nodes {
        let above: Vec<_> = std::iter::successors(parent(id), parent).take(9).collect();
        assert!(list(node, "ancestors").iter().rev().map(number).eq(above), "{node}");
        assert!(list(node, "children").iter().all(|child| parent(&number(child)) == Some(*id)), "{node}");
        assert!(parent(id).is_none_or(|parent| list(&nodes[&parent], "children").contains(&id.into())), "{node}");
    }
    numbers.extend(nodes.keys().filter(|id| **id > 0));
    let (star, overflow) = (all(database, "stars").await.remove(0), all(database, "stars.fans").await);
    assert!(list(&star, "fans").len() <= 3 && star.get_bool("has_overflow").unwrap() != overflow.is_empty(), "{star}");
    numbers.extend(list(&star, "fans").iter().map(number).chain(overflow.iter().map(|row| integer(row, "member"))));
    numbers.extend(inner(list(&star, "marks"), "k"));
    numbers.extend(by_id(database, "jobs").await.keys());
    for entry in all(database, "app").await {
        numbers.extend(list(&entry, "numbers").iter().map(number));
    }
    numbers
}
