//! Follow-up tasks, and writes that share a transaction.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use mongodb::{Database, bson::doc};
use odm_core::{
    Error,
    prelude::*,
    store::{Change, Hooks},
};

use crate::{
    support::{observed, stored},
    world::eventually,
};

#[derive(Clone, Debug, Model)]
#[odm(collection = "lists", id = i32)]
struct List {
    id: Id<List>,
    code: i32,
    name: String,
    #[computed(sum(Item.size), by = list)]
    size: i64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "items", id = i32)]
struct Item {
    id: Id<Item>,
    #[reference(to = List.code, on_delete = cascade)]
    #[extended_ref(name)]
    list: i32,
    name: String,
    #[odm(range(min = 0))]
    size: i64,
}

fn schema() -> Schema {
    schema![List, Item]
}

fn list(id: i32) -> List {
    List::builder().id(Id::new(id)).code(id).name("old").build()
}

fn item(id: i32, size: i64) -> Item {
    Item::builder().id(Id::new(id)).list(0).size(size).build()
}

/// While it is shut, no `M` can be changed, so that a task fails.
#[derive(Clone, Default)]
struct Gate(Arc<AtomicBool>);

impl Gate {
    fn shut(&self, is_shut: bool) {
        self.0.store(is_shut, Ordering::Relaxed);
    }
}

impl<M: Model> Hooks<M> for Gate {
    async fn after_write(&self, _: &Odm, _: &Change<M>) -> odm_core::Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::hook("shut")) } else { Ok(()) }
    }
}

/// A list with more items than one transaction changes.
async fn crowded(database: Database) -> (Odm, Gate) {
    let gate = Gate::default();
    let db = Odm::builder(schema()).hooks::<Item>(gate.clone()).open(database).await.unwrap();
    db.sync().await.unwrap();
    db.insert_many([list(0), list(1)]).await.unwrap();
    db.insert_many((0..1_001).map(|id| item(id, 1))).await.unwrap();
    (db, gate)
}

async fn named(db: &Odm, name: &str) -> u64 {
    db.collection::<Item>().count_documents(doc! { "name": name }).await.unwrap()
}

#[odm_core::test]
async fn a_task_that_fails_says_so_and_is_finished_later(database: Database) {
    let (db, gate) = crowded(database).await;
    let rename = |name: &str| db.update::<List>(0).set(|l| l.name().set(name));
    gate.shut(true);
    let pending = rename("first").await.unwrap_err();
    assert!(matches!(pending, Error::UpkeepPending(_)) && pending.to_string().starts_with("committed, upkeep pending"));
    assert_eq!((stored::<List>(&db).await[0].get_str("name").unwrap(), named(&db, "old").await), ("first", 1_001));
    assert_matches!(db.finish_tasks().await, Err(Error::Hook(_)));
    assert_eq!(db.backlog().await.unwrap().tasks, 1);

    let worker = db.spawn_worker(Duration::from_millis(10));
    gate.shut(false);
    eventually("the worker finishes the task", async || db.backlog().await.unwrap().tasks == 0).await;
    assert_eq!(named(&db, "first").await, 1_001);
    drop(worker);

    gate.shut(true);
    rename("second").defer().await.unwrap();
    assert_eq!((db.backlog().await.unwrap().tasks, named(&db, "second").await), (1, 0));
    gate.shut(false);
    assert!(db.repair().await.unwrap().is_clean());
    assert_eq!((db.backlog().await.unwrap().tasks, named(&db, "second").await), (0, 1_001));
}

#[odm_core::test]
async fn a_task_belongs_to_its_transaction_and_outlives_its_caller(database: Database) {
    let (db, _) = crowded(database).await;
    let aborted = db.transaction(|tx| async move {
        tx.update::<List>(0).set(|l| l.name().set("never")).await?;
        Err::<(), _>(Error::hook("changed my mind"))
    });
    assert_matches!(aborted.await, Err(Error::Hook(_)));
    assert_eq!((db.backlog().await.unwrap().tasks, named(&db, "old").await), (0, 1_001));

    assert!(db.update::<List>(0).set(|l| l.name().set("new")).into_future().now_or_never().is_none());
    eventually("every copy is renamed", async || named(&db, "new").await == 1_001).await;
    eventually("the task is removed", async || db.backlog().await.unwrap().tasks == 0).await;
}

#[odm_core::test]
async fn a_key_cannot_be_taken_again_while_its_cascade_is_pending(database: Database) {
    let (db, gate) = crowded(database).await;
    gate.shut(true);
    assert_matches!(db.delete::<List>(0).await, Err(Error::UpkeepPending(_)));
    assert_matches!(db.insert(list(0)).await, Err(Error::DeletePending { .. }));
    assert_matches!(db.update::<List>(1).set(|l| l.code().set(0)).await, Err(Error::DeletePending { .. }));

    Odm::new(db.database().clone(), schema()).await.unwrap();
    assert_eq!((stored::<Item>(&db).await.len(), db.insert(list(0)).await.unwrap().size), (0, 0));
}

#[odm_core::test]
async fn a_restore_waits_for_its_soft_cascade(database: Database) {
    use crate::world::{self, models::*};
    let gate = Gate::default();
    let db = Odm::builder(schema()).hooks::<Order>(gate.clone()).open(database).await.unwrap();
    world::populate(&db, 4).await;
    db.insert_many((0..1_001).map(|id| world::order(id, 0, vec![]))).await.unwrap();
    gate.shut(true);
    assert_matches!(db.delete::<Customer>(0).await, Err(Error::UpkeepPending(_)));
    assert_matches!(db.restore::<Customer>(0).await, Err(Error::DeletePending { .. }));
    gate.shut(false);
    db.finish_tasks().await.unwrap();
    assert_eq!(db.restore::<Customer>(0).await.unwrap().matched, 1);
    assert_eq!(db.collection::<Order>().count_documents(doc! { "deleted_at": null }).await.unwrap(), 0);
    world::oracle::assert_true(db.database()).await;
}

async fn size(db: &Odm) -> i64 {
    stored::<List>(db).await[0].get_i64("size").unwrap()
}

fn commits(commands: Vec<String>) -> usize {
    assert!(!commands.contains(&"bulkWrite".to_owned()), "MongoDB 7.0 has no such command");
    commands.iter().filter(|name| *name == "commitTransaction").count()
}

#[odm_core::test(schema = schema())]
async fn inserts_under_one_parent_share_a_transaction_and_not_their_failures(db: Odm) {
    db.insert(list(0)).await.unwrap();
    let (db, commands) = observed(db.database(), schema()).await;
    let results = join_all((0..40).map(|id| db.insert(item(id, 1)).into_future())).await;
    assert!((0..).zip(results).all(|(id, item)| item.is_ok_and(|item| item.id == Id::new(id) && item.name == "old")));
    assert!(commits(commands.take()) <= 4);

    let items = [item(50, 1), item(51, 1), item(0, 1), item(52, -1), item(53, i64::MAX), item(54, 1), item(54, 1)];
    let results = join_all(items.map(|item| db.insert(item).into_future())).await;
    use Error::{Duplicate, Invalid, Overflow};
    assert_matches!(
        results[..],
        [Ok(_), Ok(_), Err(Duplicate { .. }), Err(Invalid { .. }), Err(Overflow { .. }), Ok(_), Err(Duplicate { .. })]
    );
    assert_eq!((size(&db).await, stored::<Item>(&db).await.len()), (43, 43));
    db.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema())]
async fn a_busy_parent_is_read_once_and_still_shows_what_others_do_to_it(db: Odm) {
    let (busy, commands) = observed(db.database(), schema()).await;
    let changes = [
        doc! { "$set": { "name": "old" } },
        doc! { "$set": { "name": "new" } },
        doc! { "$set": { "size": 0i64 } },
        doc! { "$set": { "code": -1 } },
    ];
    // `None` deletes it.
    for change in changes.map(Some).into_iter().chain([None]) {
        db.delete_many::<List>().all().await.unwrap();
        db.collection::<Item>().delete_many(doc! {}).await.unwrap();
        db.insert(list(0)).await.unwrap();
        commands.take();
        // Eight callers in a loop, one of which stops to change the parent behind the library's back.
        let insert = async |caller: i32| {
            let mut last = None;
            for n in 0..20 {
                if (caller, n) == (0, 8) {
                    match change.clone() {
                        Some(change) => drop(db.collection::<List>().update_one(doc! {}, change).await.unwrap()),
                        None => drop(db.collection::<List>().delete_one(doc! {}).await.unwrap()),
                    }
                }
                last = Some(busy.insert(item(caller * 20 + n, 1)).await);
            }
            last.unwrap()
        };
        let last = join_all((0..8).map(insert)).await.remove(0);
        let Some(set) = change.as_ref().map(|change| change.get_document("$set").unwrap()) else {
            assert_matches!(last, Err(Error::MissingReference { .. }));
            assert!(stored::<List>(&db).await.is_empty());
            continue;
        };
        match (set.get_str("name"), last) {
            (Ok(name), Ok(last)) => assert_eq!((&*last.name, size(&db).await), (name, 160)),
            (_, Ok(_)) => assert!(set.contains_key("size") && (12..160).contains(&size(&db).await)),
            (_, Err(error)) => assert!(set.contains_key("code") && matches!(error, Error::MissingReference { .. })),
        }
        let sent = commands.take();
        // A touch and an update would be two commands on the parent for each commit.
        let on_parent = sent.iter().filter(|name| ["findAndModify", "update"].contains(&name.as_str())).count();
        assert!(
            set.get_str("name").ok() != Some("old") || on_parent < 2 * commits(sent),
            "every batch touched its parent"
        );
    }
    busy.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema())]
async fn a_cancelled_insert_takes_no_other_with_it(db: Odm) {
    db.insert(list(0)).await.unwrap();
    // The first leads the lane, and the others wait behind it.
    for (first, cancelled) in [(0, 0), (10, 1), (20, 4)] {
        let mut inserts: Vec<_> = (first..first + 5).map(|id| db.insert(item(id, 1)).into_future()).collect();
        inserts.iter_mut().for_each(|insert| assert!(insert.now_or_never().is_none()));
        drop(inserts.remove(cancelled));
        for inserted in join_all(inserts).await {
            let id = inserted.unwrap().id;
            assert!(db.collection::<Item>().find_one(doc! { "_id": id }).await.unwrap().is_some());
        }
    }
    eventually("the total counts what is stored", async || size(&db).await == stored::<Item>(&db).await.len() as i64)
        .await;
}

#[odm_core::test(schema = schema())]
async fn updates_and_deletes_under_one_parent_share_a_transaction_once_they_conflict(db: Odm) {
    db.insert(list(0)).await.unwrap();
    db.insert_many((0..40).map(|id| item(id, 1))).await.unwrap();
    let (shared, commands) = observed(db.database(), schema()).await;
    let count = |name: &'static str, all: &[String]| all.iter().filter(|sent| *sent == name).count();

    // Another transaction holds the parent until every call has met it.
    let mut holder = db.client().start_session().await.unwrap();
    holder.start_transaction().await.unwrap();
    db.collection::<List>().update_one(doc! {}, doc! { "$set": { "held": 1 } }).session(&mut holder).await.unwrap();
    let write = |id: i32| match id {
        0..10 => shared.delete::<Item>(id).into_future().map(|deleted| deleted.map(u64::from)).boxed(),
        _ => {
            let more = if id == 39 { i64::MAX - 1 } else { 1 };
            let update = shared.update::<Item>(id).set(|i| i.size().inc(more));
            update.into_future().map(|updated| updated.map(|updated| updated.modified)).boxed()
        }
    };
    let release = async {
        let mut sent = Vec::new();
        eventually("every call conflicts", async || {
            sent.extend(commands.take());
            count("abortTransaction", &sent) > 45
        })
        .await;
        holder.abort_transaction().await.unwrap();
    };
    let (mut results, ()) = tokio::join!(join_all((0..40).map(write)), release);
    assert_matches!(results.pop(), Some(Err(Error::Overflow { .. })));
    assert!(results.iter().all(|result| matches!(result, Ok(1))), "{results:?}");
    assert!(commits(commands.take()) < 20);
    assert_eq!(size(&db).await, 29 * 2 + 1);
    shared.client().clone().shutdown().await;
}
