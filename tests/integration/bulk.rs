//! Bulk writes: they share commands, and give what the same writes give one by one.

use std::assert_matches;

use fastrand::Rng;
use mongodb::{
    Database,
    bson::{Binary, doc, spec::BinarySubtype},
};
use odm_core::{
    Error, Result,
    local::Server,
    prelude::*,
    store::{Bulk, Written},
};

use crate::{
    support::{observed, stored},
    world::{
        connect,
        proxy::{Fault, Proxy},
    },
};

#[derive(Clone, Debug, Model)]
#[odm(collection = "items")]
struct Item {
    id: i32,
    #[odm(unique, length(max = 8))]
    name: String,
    count: i32,
    size: Size,
    tags: Vec<String>,
}

#[derive(Clone, Debug, Embedded)]
struct Size {
    width: i32,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "notes")]
struct Note {
    id: i32,
    #[odm(unique)]
    text: String,
}

fn schema() -> Schema {
    schema![Item, Note]
}

fn item(id: i32, name: &str) -> Item {
    Item { id, name: name.into(), count: id, size: Size { width: 1 }, tags: vec!["a".into()] }
}

fn note(id: i32) -> Note {
    Note { id, text: id.to_string() }
}

async fn has_bulk_write(database: &Database) -> bool {
    database.run_command(doc! { "hello": 1 }).await.unwrap().get_i32("maxWireVersion").unwrap() >= 25
}

#[odm_core::test(schema = schema())]
async fn a_bulk_gives_each_write_its_result(db: Odm) {
    let results = db
        .bulk()
        .push(db.insert(item(0, "a")))
        .push(db.insert(item(1, "a")))
        .push(db.insert(item(2, "b")))
        .push(db.update_many::<Item>().all().set(|i| i.count().max(1)))
        .push(db.delete::<Item>(2))
        .await;
    assert_matches!(&results[..], [
            Ok(Written::Inserted), Err(Error::Duplicate { .. }), Ok(Written::Inserted),
            Ok(Written::Updated(counts)), Ok(Written::Deleted(1)),
        ] if (counts.matched, counts.modified) == (2, 1));
    let bulk =
        [(3, "c"), (4, "a"), (5, "d")].iter().fold(db.bulk(), |b, (id, name)| b.push(db.insert(item(*id, name))));
    assert_eq!(bulk.unordered().await.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(Vec::from_iter(stored::<Item>(&db).await.iter().map(|item| item.get_i32("count").unwrap())), [1, 3, 5]);
}

/// Adds a write of the document `id` to the bulk. Its names come from `names`.
fn push(bulk: Bulk, db: &Odm, rng: &mut Rng, id: i32, names: std::ops::Range<i32>) -> Bulk {
    let (name, number) = (rng.i32(names).to_string(), rng.i32(0..3));
    let update = db.update::<Item>(id);
    match rng.u8(..13) {
        0 | 1 => bulk.push(db.insert(item(id, &name))),
        2 => bulk.push(db.insert(item(id, "far too long"))),
        3 => bulk.push(db.delete::<Item>(id)),
        4 => bulk.push(db.delete::<Item>(id).filter(|i| i.count().gte(number))),
        5 => bulk.push(update.set(|i| i.count().set(number))),
        6 => bulk.push(update.set(|i| i.size().width().set(number))),
        7 => bulk.push(update.set(|i| i.name().set(name))),
        8 => bulk.push(update.set(|i| i.count().inc(number))),
        9 => bulk.push(update.set(|i| i.tags().matching(|tag| tag.eq("a")).set("b"))),
        10 => bulk.push(db.replace(item(id, &name))),
        11 => bulk.push(db.insert(Note { id, text: name })),
        _ => bulk.push(db.update::<Note>(id).set(|n| n.text().set(name))),
    }
}

#[odm_core::test]
async fn a_bulk_does_what_its_writes_do_one_by_one(database: Database) {
    let db = Odm::new(database, schema()).await.unwrap();
    for (name, is_ordered) in [("ordered", true), ("unordered", false)] {
        let [together, apart] = ["together", "apart"].map(|side| db.with_prefix(&format!("{name}_{side}_")));
        for db in [&together, &apart] {
            db.sync().indexes_only().await.unwrap();
            let stored = |id: i32| {
                let mut item =
                    doc! { "_id": id, "name": (id * 3).to_string(), "count": 1, "size": { "width": 1 }, "tags": ["a"] };
                match id % 10 {
                    0 => item.insert("_schema_v", 2),
                    2 => item.insert("size", 5),
                    4 => item.insert("count", i32::MAX),
                    _ => None,
                };
                item
            };
            db.collection::<Item>().insert_many((0..300).step_by(2).map(stored)).await.unwrap();
        }
        // Unordered writes each have a document and names of their own, so that their order cannot matter.
        let write = |bulk, db: &Odm, seed: i32| {
            let rng = &mut Rng::with_seed(seed as u64);
            let (id, names) = if is_ordered { (rng.i32(0..30), 0..40) } else { (seed, seed * 3..seed * 3 + 3) };
            push(bulk, db, rng, id, names)
        };
        let start = if is_ordered { together.bulk() } else { together.bulk().unordered() };
        let results = (0..300).fold(start, |bulk, seed| write(bulk, &together, seed)).await;
        assert!((20..200).contains(&results.iter().filter(|result| result.is_err()).count()));
        for (seed, result) in (0..300).zip(results) {
            let alone = write(apart.bulk(), &apart, seed).await.remove(0);
            assert_eq!(format!("{result:?}"), format!("{alone:?}"), "{name} write {seed}");
        }
        assert_eq!(stored::<Item>(&together).await, stored::<Item>(&apart).await);
        assert_eq!(stored::<Note>(&together).await, stored::<Note>(&apart).await);
    }
}

#[odm_core::test(schema = schema())]
async fn writes_that_need_no_rule_share_commands(db: Odm) {
    let (db, commands) = observed(db.database(), schema()).await;
    let is_shared = has_bulk_write(db.database()).await;
    let assert_sent = async |bulk: Bulk, shared: usize| {
        commands.take();
        let results = bulk.await;
        assert!(results.iter().all(Result::is_ok));
        assert_eq!(commands.take().len(), if is_shared { shared } else { results.len() });
    };
    assert_sent((0..1_100).fold(db.bulk(), |b, id| b.push(db.insert(item(id, &id.to_string())))), 2).await;
    let mixed = |b: Bulk, id| b.push(db.update::<Item>(id).set(|i| i.count().set(7))).push(db.insert(note(id)));
    assert_sent((0..20).fold(db.bulk(), mixed).push(db.delete::<Item>(20)), 1).await;
    let raise = |b: Bulk, _| b.push(db.update::<Item>(0).set(|i| i.count().inc(1)));
    assert_sent((0..20).fold(db.bulk().unordered(), raise), 1).await;
    assert_sent((0..3).fold(db.bulk(), raise), 3).await;
    let large =
        |b: Bulk, id: i32| b.push(db.insert(Item { tags: vec!["x".repeat(3 << 20)], ..item(-id, &format!("l{id}")) }));
    assert_sent((1..=4).fold(db.bulk(), large), 2).await;
    let other = db.with_prefix("other_");
    assert_sent(db.bulk().push(db.insert(note(30))).push(other.insert(note(30))), 1).await;
    assert_eq!(db.collection::<Item>().count_documents(doc! { "count": 30 }).await.unwrap(), 2);
    assert_eq!((stored::<Note>(&db).await.len(), stored::<Note>(&other).await.len()), (21, 1));
}

#[odm_core::test(schema = schema())]
async fn a_write_of_another_client_goes_through_that_client(db: Odm) {
    let (other, commands) = observed(db.database(), schema()).await;
    let push = |bulk: Bulk, id| bulk.push(if id % 2 == 0 { &db } else { &other }.insert(note(id)));
    assert!((0..6).fold(db.bulk().unordered(), push).await.iter().all(Result::is_ok));
    assert_eq!(commands.take(), ["insert"; 3]);
    assert_eq!(stored::<Note>(&db).await.len(), 6);
}

#[odm_core::test]
async fn a_value_that_fails_a_whole_command_fails_only_its_own_write(database: Database) {
    #[derive(Debug, Model)]
    #[odm(collection = "files")]
    struct File {
        id: i32,
        content: Binary,
    }
    let db = Odm::new(database, schema![File]).await.unwrap();
    // The server checks what a binary of this subtype holds.
    let file = |id, subtype| File { id, content: Binary { subtype, bytes: vec![9; 3] } };
    let files = || [file(0, BinarySubtype::Generic), file(1, BinarySubtype::Column), file(2, BinarySubtype::Generic)];
    let results = files().into_iter().fold(db.bulk(), |bulk, file| bulk.push(db.insert(file))).await;
    let apart = db.with_prefix("apart_");
    for (result, file) in results.iter().zip(files()) {
        assert_eq!(format!("{:?}", result.as_ref().err()), format!("{:?}", apart.insert(file).await.err()));
    }
    assert!(results[0].is_ok() && results[2].is_ok(), "{results:?}");
    assert_eq!(stored::<File>(&db).await, stored::<File>(&apart).await);
}

#[odm_core::test(schema = schema())]
async fn a_bulk_in_a_transaction_is_undone_with_it(db: Odm) {
    let body = |tx: Odm| async move {
        assert!(tx.bulk().push(tx.insert(note(1))).push(tx.insert(note(2))).await.iter().all(Result::is_ok));
        Err::<(), _>(Error::Timeout)
    };
    assert_matches!(db.transaction(body).await, Err(Error::Timeout));
    assert_eq!(stored::<Note>(&db).await, []);
}

#[tokio::test]
async fn a_fault_in_a_shared_command_loses_and_repeats_nothing() {
    const INTERRUPTED: i32 = 11601;
    const NOT_SUPPORTED: i32 = 115;
    let server = Server::replica_set().await.unwrap();
    let (db, proxy) = (connect(server.uri(), "bulk", schema()).await, Proxy::start(&server, "bulk").await);
    let flaky = connect(&proxy.uri, "bulk", schema()).await;
    db.insert(item(0, "a")).await.unwrap();
    let raise = || flaky.update::<Item>(0).set(|i| i.count().inc(1));
    let count = async || stored::<Item>(&db).await[0].get_i32("count").unwrap();

    // The delete finds nothing, so a retry makes it again.
    proxy.arm(0, Fault::LostReply);
    let results =
        flaky.bulk().push(flaky.insert(note(1))).push(flaky.delete::<Note>(2)).push(flaky.insert(note(2))).await;
    assert_matches!(results[..], [Ok(Written::Inserted), Ok(Written::Deleted(0)), Ok(Written::Inserted)]);
    assert!(proxy.disarm().is_some());
    assert_eq!(stored::<Note>(&db).await.len(), 2);

    let mut faults = vec![Fault::LostReply, Fault::Unconfirmed];
    let is_shared = has_bulk_write(db.database()).await;
    faults.extend(is_shared.then_some(Fault::Refused(NOT_SUPPORTED)));
    for fault in faults {
        let before = count().await;
        proxy.arm(0, fault);
        let results = flaky.bulk().unordered().push(raise()).push(raise()).await;
        assert!(proxy.disarm().is_some() && results.iter().all(Result::is_ok), "{fault:?}: {results:?}");
        assert_eq!(count().await, before + 2, "{fault:?}");
    }

    // Such a command can stop halfway.
    proxy.arm(0, Fault::Refused(INTERRUPTED));
    let results = flaky.bulk().unordered().push(raise()).push(raise()).await;
    let unknown = results.iter().filter(|result| matches!(result, Err(Error::OutcomeUnknown(_)))).count();
    assert_eq!(unknown, if is_shared { 2 } else { 0 }, "{results:?}");
}
