//! A stream that is open while a migration moves its documents among the indexes.

use futures_util::TryStreamExt;
use mongodb::{Client, IndexModel, bson::doc};
use odm_core::{local::Server, prelude::*, store::Find};

use crate::support::*;

#[derive(Model)]
#[odm(collection = "parcels", index(depot, grams))]
#[schema_version(2)]
#[upgrade(to = 2, rename("weight" => "grams"))]
struct Parcel {
    id: i32,
    depot: i32,
    grams: i32,
}

#[derive(Model)]
#[odm(collection = "parcels")]
#[schema_version(1)]
#[upgrade(to = 2, rename("weight" => "grams"))]
struct EarlierParcel {
    id: i32,
    weight: i32,
}

#[derive(Model)]
#[odm(collection = "scans")]
#[bucket(key = parcel, time = at, max = 10)]
struct Scan {
    parcel: i32,
    at: DateTime,
}

/// More than the three batches that a stream has fetched when it gives its first document.
const FEW: i32 = 3_600;
/// Too many for a standalone server to be given by id.
const MANY: i32 = 4_400;

/// Every parcel matches `query`, and every other one is old.
async fn sees_each_once(db: Odm, count: i32, query: fn(Find<Parcel>) -> Find<Parcel>) {
    let parcel = |id: i32| match id % 2 {
        0 => doc! { "_id": id, "depot": 1, "weight": 5 },
        _ => doc! { "_id": id, "depot": 1, "grams": 5, "_schema_v": 2 },
    };
    db.collection::<Parcel>().insert_many((0..count).map(parcel)).await.unwrap();
    // The server scans the first two in the order of their making, so an upgrade moves a document behind the scan.
    let indexes = [doc! { "grams": 1 }, doc! { "weight": 1 }, doc! { "depot": 1, "grams": 1 }];
    db.collection::<Parcel>()
        .create_indexes(indexes.map(|keys| IndexModel::builder().keys(keys).build()))
        .await
        .unwrap();
    assert_eq!(examined(&db.find::<Parcel>().filter(|p| p.grams().eq(2)).explain().await.unwrap()), 0);

    let mut ids = query(db.find()).stream().map_ok(|parcel| parcel.id);
    let mut seen = Vec::from_iter(ids.try_next().await.unwrap());
    assert_eq!(db.migrate().await.unwrap().upgraded, count as u64 / 2);
    seen.extend(ids.try_collect::<Vec<_>>().await.unwrap());
    seen.sort();
    assert!(seen.iter().copied().eq(0..count), "{} of {count}", seen.len());
}

async fn every_query_sees_each_once(db: &Odm, count: i32) {
    let own = |name| db.with_prefix(&format!("{name}{count}_"));
    sees_each_once(own("renamed"), count, |find| find.filter(|p| p.grams().eq(5))).await;
    sees_each_once(own("filtered"), count, |find| find.filter(|p| p.depot().eq(1))).await;
    sees_each_once(own("sorted"), count, |find| find.sort(|p| p.depot().desc())).await;
}

#[odm_core::test(schema = schema![Parcel])]
async fn a_snapshot_keeps_documents_in_place(db: Odm) {
    every_query_sees_each_once(&db, FEW).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_standalone_does_without_snapshots_or_says_why_it_cannot() {
    let server = Server::standalone().await.unwrap();
    let database = Client::with_uri_str(server.uri()).await.unwrap().database("post");
    for (schema, cause) in [(schema![EarlierParcel], "declared ahead"), (schema![Scan], "without a `window`")] {
        let refusal = Odm::new(database.clone(), schema).await.unwrap_err().to_string();
        assert!(refusal.contains(cause) && refusal.contains("--replSet"), "{refusal}");
    }
    let db = Odm::new(database, schema![Parcel]).await.unwrap();
    every_query_sees_each_once(&db, FEW).await;
    every_query_sees_each_once(&db, MANY).await;
}

#[derive(Model)]
#[odm(collection = "weighings", capped(bytes = 1_000_000), index(grams))]
#[schema_version(2)]
#[upgrade(to = 2, rename("weight" => "grams"))]
struct Weighing {
    id: i32,
    grams: i32,
}

#[odm_core::test(schema = schema![Weighing])]
async fn a_capped_collection_is_scanned_in_its_own_order(db: Odm) {
    let weighing = |id: i32| match id % 2 {
        0 => doc! { "_id": id, "weight": 5 },
        _ => doc! { "_id": id, "grams": 5, "_schema_v": 2 },
    };
    let stored = db.collection::<Weighing>();
    stored.insert_many((0..FEW).rev().map(weighing)).await.unwrap();
    stored.create_index(IndexModel::builder().keys(doc! { "weight": 1 }).build()).await.unwrap();

    let mut ids = db.find::<Weighing>().filter(|w| w.grams().eq(5)).stream().map_ok(|weighing| weighing.id);
    let mut seen = Vec::from_iter(ids.try_next().await.unwrap());
    assert_eq!(db.migrate().await.unwrap().upgraded, FEW as u64 / 2);
    seen.extend(ids.try_collect::<Vec<_>>().await.unwrap());
    assert!(seen.iter().copied().eq((0..FEW).rev()), "{} of {FEW}", seen.len());
}
