//! Pairs of writes that snapshot isolation alone would let through together, each forced to overlap.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};
use odm_core::{Error, Result, prelude::*};

use crate::world::{
    models::*,
    oracle::{assert_true, by_id, field},
    *,
};

/// Commits `first` after `second`'s transaction has taken its snapshot. Gives `second`'s result, which must come from a
/// second attempt.
async fn overlap<A, B, T, U>(db: &Odm, first: fn(&Odm) -> A, second: fn(&Odm) -> B) -> Result<()>
where
    A: IntoFuture<Output = Result<T>, IntoFuture: Send> + Send + 'static,
    B: IntoFuture<Output = Result<U>, IntoFuture: Send> + Send + 'static,
{
    let (attempts, outside) = (Arc::new(AtomicU32::new(0)), db.clone());
    let counted = attempts.clone();
    let body = move |tx: Odm| async move {
        if counted.fetch_add(1, Ordering::Relaxed) == 0 {
            tx.find::<Region>().count().await?;
            tokio::spawn(async move { first(&outside).await.map(drop) }).await.unwrap().unwrap();
        }
        second(&tx).await.map(drop)
    };
    let result = db.transaction(body).await;
    assert!(attempts.load(Ordering::Relaxed) > 1, "the two writes did not conflict");
    assert_true(db.database()).await;
    result
}

async fn world(database: Database) -> Odm {
    let db = Odm::new(database, schema()).await.unwrap();
    populate(&db, 8).await;
    db
}

async fn of_customer(db: &Odm, key: &str) -> Bson {
    field(&by_id(db.database(), "customers").await[&0], key)
}

fn note(order: i64, club: Option<i32>) -> Note {
    Note { club: club.map(Id::new), ..Note::builder().order(Id::new(order)).build() }
}

#[odm_core::test]
async fn an_insert_and_a_rename_leave_no_stale_copy(database: Database) {
    let db = world(database).await;
    db.insert_many([order(1, 0, vec![]), order(2, 1, vec![])]).await.unwrap();
    // A note adds to no total, so only the touch makes these conflict.
    let rename = |db: &Odm| db.update::<Customer>(0).set(|c| c.name().set("King"));
    overlap(&db, rename, |db| db.insert(note(1, None))).await.unwrap();
    let rename = |db: &Odm| db.update::<Customer>(1).set(|c| c.name().set("King"));
    overlap(&db, |db| db.insert(note(2, None)), rename).await.unwrap();
    assert_eq!(db.collection::<Note>().count_documents(doc! { "customer_name": "King" }).await.unwrap(), 2);
}

#[odm_core::test]
async fn a_restricted_delete_and_an_insert_leave_no_orphan(database: Database) {
    let db = world(database).await;
    db.insert(order(1, 0, vec![])).await.unwrap();
    let late_delete = overlap(&db, |db| db.insert(note(1, Some(0))), |db| db.delete::<Club>(0)).await;
    assert_matches!(late_delete, Err(Error::Restricted { .. }));
    let late_insert = overlap(&db, |db| db.delete::<Club>(1), |db| db.insert(note(1, Some(1)))).await;
    assert_matches!(late_insert, Err(Error::MissingReference { .. }));
}

#[odm_core::test]
async fn a_cascade_and_an_insert_leave_no_orphan(database: Database) {
    let db = world(database).await;
    db.insert_many([order(1, 0, vec![]), order(2, 1, vec![])]).await.unwrap();
    overlap(&db, |db| db.insert(note(1, None)), |db| db.delete::<Order>(1).purge()).await.unwrap();
    let late = overlap(&db, |db| db.delete::<Order>(2).purge(), |db| db.insert(note(2, None))).await;
    assert_matches!(late, Err(Error::MissingReference { .. }));
    assert_eq!(db.collection::<Note>().count_documents(doc! {}).await.unwrap(), 0);
}

#[odm_core::test]
async fn two_deletes_find_the_next_maximum_and_refill_the_subset(database: Database) {
    let db = world(database).await;
    let ranked = |(id, rank, quantity)| Order { rank, ..order(id, 0, vec![line(0, quantity)]) };
    db.insert_many([(1, 9, 3), (2, 9, 3), (5, 4, 1), (4, 4, 0), (3, 5, 1), (6, 4, 1)].map(ranked)).await.unwrap();
    overlap(&db, |db| db.delete::<Order>(1), |db| db.delete::<Order>(2).purge()).await.unwrap();
    assert_eq!(of_customer(&db, "largest").await, Bson::Int64(10));
    let top = [(5, 10i64), (4, 0), (4, 10)].map(|(rank, total)| doc! { "rank": rank, "total": total });
    assert_eq!(of_customer(&db, "top").await, top.to_vec().into());
}

#[odm_core::test]
async fn a_child_that_two_callers_change_or_delete_counts_once(database: Database) {
    let db = world(database).await;
    db.insert_many([1, 2].map(|id| Order { paid: true, ..order(id, 0, vec![line(0, 6)]) })).await.unwrap();
    let set = |db: &Odm| db.update::<Order>(1).set(|o| o.lines().each().quantity().set(1));
    overlap(&db, |db| db.update::<Order>(1).set(|o| o.lines().each().quantity().inc(5)), set).await.unwrap();
    assert_eq!(of_customer(&db, "spent").await, Bson::Int64(70));
    overlap(&db, |db| db.delete::<Order>(1).purge(), |db| db.delete::<Order>(1).purge()).await.unwrap();
    assert_eq!(of_customer(&db, "orders").await, Bson::Int64(1));
}

#[odm_core::test]
async fn a_parent_that_returns_counts_the_children_that_change_meanwhile(database: Database) {
    let db = world(database).await;
    db.insert(order(1, 0, vec![line(0, 2)])).await.unwrap();
    let more = |db: &Odm| db.update::<Order>(1).set(|o| o.lines().each().quantity().inc(1));
    db.delete::<Product>(0).await.unwrap();
    overlap(&db, more, |db| db.insert(product(0))).await.unwrap();
    db.delete::<Product>(0).await.unwrap();
    overlap(&db, |db| db.insert(product(0)), more).await.unwrap();
    assert_eq!(field(&by_id(db.database(), "products").await[&0], "sold"), Bson::Int64(4));
}

#[odm_core::test]
async fn children_and_targets_can_be_imported_side_by_side(database: Database) {
    let db = world(database).await;
    overlap(&db, |db| db.insert(order(1, 0, vec![line(50, 2)])).import(), |db| db.insert(product(50))).await.unwrap();
    overlap(&db, |db| db.insert(product(51)), |db| db.insert(order(2, 0, vec![line(51, 2)])).import()).await.unwrap();
    assert_eq!(db.collection::<Product>().count_documents(doc! { "sold": 2 }).await.unwrap(), 2);
}

#[odm_core::test]
async fn a_restore_and_a_soft_cascade_leave_no_live_orphan(database: Database) {
    let db = world(database).await;
    db.insert(order(1, 0, vec![])).await.unwrap();
    db.delete::<Order>(1).await.unwrap();
    let late = overlap(&db, |db| db.delete::<Customer>(0), |db| db.restore::<Order>(1)).await;
    assert_matches!(late, Err(Error::MissingReference { .. }));
}

#[odm_core::test]
async fn both_sides_of_a_mirror_can_change_at_once(database: Database) {
    let db = world(database).await;
    let join = |db: &Odm| db.update::<Customer>(0).set(|c| c.clubs().add_to_set(Id::new(0)));
    overlap(&db, join, |db| db.update::<Club>(0).set(|c| c.members().add_to_set(Id::new(0)))).await.unwrap();
    assert_eq!(of_customer(&db, "clubs").await, vec![0].into());
}

#[odm_core::test]
async fn overlapping_tasks_end_on_the_latest_name(database: Database) {
    let db = world(database).await;
    add_crowd(&db, CROWD).await;
    for name in ["first", "second", "third"] {
        db.update::<Customer>(CROWDED).set(|c| c.name().set(name)).defer().await.unwrap();
    }
    // An older task that is run after the newer ones.
    eventually("the tasks end", async || db.backlog().await.unwrap().tasks == 0).await;
    let links = [doc! { "tenant": null, "key": CROWDED }];
    let late = doc! { "rule": "the reference `receipts.customer`", "links": links.to_vec(), "deleted": false };
    db.database().collection::<Document>("_odm_tasks").insert_one(late).await.unwrap();
    db.finish_tasks().await.unwrap();
    assert_eq!(db.collection::<Receipt>().count_documents(doc! { "name": "third" }).await.unwrap(), CROWD as u64);
    assert_true(db.database()).await;
}

#[odm_core::test]
async fn repair_loses_no_live_write_and_reaches_childless_parents(database: Database) {
    let db = world(database).await;
    db.collection::<Customer>().update_many(doc! {}, doc! { "$set": { "orders": 50i64, "top": [] } }).await.unwrap();
    let insert = |task: i64| {
        let db = db.clone();
        tokio::spawn(async move {
            for n in 0..10 {
                db.insert(order(task * 10 + n, task as i32, vec![line(0, 1)])).await.unwrap();
            }
        })
    };
    let (written, report) = tokio::join!(futures_util::future::try_join_all((0..4).map(insert)), db.repair());
    written.unwrap();
    assert!(report.as_ref().is_ok_and(|report| report.is_clean() && report.faults >= 8), "{report:?}");
    assert_true(db.database()).await;
}
