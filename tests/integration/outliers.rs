//! A list with overflow against a plain set.

use std::{assert_matches, collections::BTreeSet};

use futures_util::{TryStreamExt, future::try_join_all};
use mongodb::bson::{Document, doc};
use odm_core::{Error, prelude::*};

use crate::{explain::examined_by, support::*};

#[derive(Debug, Model)]
#[odm(collection = "stars")]
struct Star {
    id: i32,
    #[odm(default)]
    name: String,
    #[outlier(max = 3)]
    fans: Vec<i64>,
    has_overflow: bool,
}

fn fans(db: &Odm, id: i32) -> odm_core::patterns::Members<i64> {
    db.members(Id::<Star>::new(id), |star| star.fans())
}

fn side(db: &Odm) -> mongodb::Collection<Document> {
    db.database().collection("stars.fans")
}

/// Reads both places through the driver, and checks the cap, the flag and that no member is in both.
async fn stored_fans(db: &Odm, id: i32) -> BTreeSet<i64> {
    let star = db.collection::<Star>().find_one(doc! { "_id": id }).await.unwrap().unwrap();
    let rows: Vec<_> = side(db).find(doc! { "owner": id }).await.unwrap().try_collect().await.unwrap();
    let inline = star.get_array("fans").unwrap();
    assert!(inline.len() == 3 || inline.len() < 3 && rows.is_empty(), "{star}");
    assert_eq!(star.get_bool("has_overflow").unwrap(), !rows.is_empty());
    let all: BTreeSet<_> = inline
        .iter()
        .chain(rows.iter().map(|row| row.get("member").unwrap()))
        .map(|fan| fan.as_i64().unwrap())
        .collect();
    assert_eq!(all.len(), inline.len() + rows.len());
    all
}

async fn paged(db: &Odm, id: i32, size: u64) -> Vec<i64> {
    let mut page = fans(db, id).page(size, None).await.unwrap();
    let mut all = page.items;
    while let Some(token) = page.next {
        page = fans(db, id).page(size, Some(&token)).await.unwrap();
        all.extend(page.items);
    }
    all
}

#[odm_core::test(schema = schema![Star])]
async fn racing_writers_agree_with_a_set(db: Odm) {
    let (other, _) = observed(db.database(), schema![Star]).await;
    db.insert(Star::builder().id(1).build()).await.unwrap();
    // Each task has members of its own, whose state it knows, and all fight over the member -1.
    let work = |task: i64| {
        let (fans, mut random) = (fans([&db, &other][task as usize % 2], 1), fastrand::Rng::with_seed(task as u64));
        tokio::spawn(async move {
            let (mut own, mut shared) = (BTreeSet::new(), 0);
            for _ in 0..30 {
                let fan = task * 10 + random.i64(0..3);
                match random.u8(0..7) {
                    0 | 1 => assert_eq!(fans.add(fan).await.unwrap(), own.insert(fan)),
                    2 => assert_eq!(fans.remove(fan).await.unwrap(), own.remove(&fan)),
                    3 => shared += i64::from(fans.add(-1).await.unwrap()),
                    4 => shared -= i64::from(fans.remove(-1).await.unwrap()),
                    _ => assert_eq!(fans.contains(fan).await.unwrap(), own.contains(&fan)),
                }
            }
            (own, shared)
        })
    };
    let (own, shared): (Vec<_>, Vec<_>) = try_join_all((0..6).map(work)).await.unwrap().into_iter().unzip();
    let shared = shared.iter().sum::<i64>();
    assert!(shared == 0 || shared == 1);
    let expected: BTreeSet<_> = own.into_iter().flatten().chain((shared == 1).then_some(-1)).collect();
    assert_eq!(stored_fans(&db, 1).await, expected);
    assert_eq!(
        (fans(&db, 1).count().await.unwrap(), paged(&db, 1, 4).await),
        (expected.len() as u64, Vec::from_iter(expected))
    );
    other.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema![Star])]
async fn an_ordinary_list_is_one_read_and_a_long_one_goes_with_its_owner(db: Odm) {
    let star = |id, fans: Vec<i64>| Star { id, name: String::new(), fans, has_overflow: false };
    db.insert_many([star(1, vec![7, 7, 5]), star(2, vec![9, 8, 7, 6, 5])]).await.unwrap();
    assert_eq!(fans(&db, 2).add_all(0..2_500).await.unwrap(), 2_495);
    db.replace(Star { name: "Vega".into(), ..star(2, vec![]) }).await.unwrap();
    assert_eq!((paged(&db, 2, 1_000).await, stored_fans(&db, 2).await.len()), (Vec::from_iter(0..2_500), 2_500));

    let ordinary = async |db: Odm| {
        assert_eq!((fans(&db, 1).contains(6).await.unwrap(), fans(&db, 1).count().await.unwrap()), (false, 2));
        assert_eq!(paged(&db, 1, 10).await, [5, 7]);
    };
    assert_eq!(examined_by(&db, schema![Star], ordinary).await, [1, 1, 1]);
    let long = async |db: Odm| {
        assert!(fans(&db, 2).contains(2_000).await.unwrap() && fans(&db, 2).page(5, None).await.is_ok())
    };
    assert!(examined_by(&db, schema![Star], long).await.iter().all(|examined| *examined <= 6));

    assert_matches!(fans(&db, 3).add(1).await, Err(Error::NotFound { .. }));
    assert_matches!(fans(&db, 2).page(5, Some("AAAA")).await, Err(Error::PageToken));
    db.delete::<Star>(2).await.unwrap();
    assert_eq!(side(&db).count_documents(doc! {}).await.unwrap(), 0);
}

#[odm_core::test]
async fn existing_lists_are_spilled_and_damage_is_mended(database: mongodb::Database) {
    let db = Odm::new(database, schema![Star]).await.unwrap();
    db.collection::<Star>().insert_one(doc! { "_id": 1, "fans": Vec::from_iter(0..10i64) }).await.unwrap();
    db.sync().await.unwrap();
    assert_eq!(stored_fans(&db, 1).await, BTreeSet::from_iter(0..10));

    side(&db).insert_many([doc! { "owner": 1, "member": 0i64 }, doc! { "owner": 2, "member": 0i64 }]).await.unwrap();
    let paths = Vec::from_iter(db.verify().await.unwrap().findings.into_iter().map(|finding| finding.path));
    assert_eq!(paths, ["has_overflow", "fans", "owner"]);
    assert!(db.repair().await.unwrap().is_clean() && db.verify().await.unwrap().is_clean());
    assert_eq!((stored_fans(&db, 1).await, fans(&db, 1).count().await.unwrap()), (BTreeSet::from_iter(0..10), 10));
    assert_eq!(side(&db).count_documents(doc! {}).await.unwrap(), 7);
}

#[derive(Debug, Model)]
#[odm(collection = "stars")]
struct Fading {
    id: i32,
    #[outlier(max = 3)]
    fans: Vec<i64>,
    has_overflow: bool,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[odm_core::test]
async fn the_long_list_of_a_soft_deleted_owner_is_spilled_too(database: mongodb::Database) {
    let db = Odm::new(database, schema![Fading]).await.unwrap();
    let star = doc! { "_id": 1, "fans": Vec::from_iter(0..5i64), "deleted_at": DateTime::now() };
    db.collection::<Fading>().insert_one(star).await.unwrap();
    db.sync().await.unwrap();
    assert_eq!(stored_fans(&db, 1).await, (0..5).collect());
}

#[odm_core::test(schema = schema![Star])]
async fn only_a_miss_in_the_overflow_reads_the_owner_again(db: Odm) {
    db.insert(Star { id: 1, name: String::new(), fans: (0..5).collect(), has_overflow: false }).await.unwrap();
    let (db, commands) = observed(db.database(), schema![Star]).await;
    for (fan, is_member, reads) in [(0, true, 1), (4, true, 2), (5, false, 3)] {
        assert_eq!((fans(&db, 1).contains(fan).await.unwrap(), commands.take().len()), (is_member, reads));
    }
}
