//! Concurrent gets and inserts that share a command.

use std::{assert_matches, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use mongodb::{Database, bson::doc, options::ReadPreference};
use odm_core::{Error, prelude::*};

use crate::support::{observed, stored};

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "lamps")]
struct Lamp {
    id: i32,
    #[odm(tenant)]
    room: String,
    level: i32,
}

fn lamp(id: i32) -> Lamp {
    Lamp { id, room: "hall".into(), level: 0 }
}

type Get = BoxFuture<'static, odm_core::Result<Option<Lamp>>>;

/// A get that has begun and not ended. Until the first of these is awaited or dropped, the others wait for it.
fn begin(db: &Odm, id: i32) -> Get {
    loop {
        let mut get = db.get::<Lamp>(id).into_future().boxed();
        if (&mut get).now_or_never().is_none() {
            return get;
        }
    }
}

#[odm_core::test(schema = schema![Lamp])]
async fn waiting_gets_share_one_query_and_many_share_two(db: Odm) {
    db.tenant("hall").insert_many((0..90).map(lamp)).await.unwrap();
    for (callers, queries) in [(1, 1), (32, 1), (33, 2), (100, 2)] {
        let (db, commands) = observed(db.database(), schema![Lamp]).await;
        let db = db.tenant("hall");
        let first = begin(&db, 0);
        let waiting: Vec<_> = (0..callers).map(|id| begin(&db, id)).collect();
        commands.take();
        drop(first);
        for (id, found) in (0..).zip(join_all(waiting).await) {
            assert_eq!(found.unwrap(), (id < 90).then(|| lamp(id)));
        }
        assert_eq!(commands.take(), vec!["find"; queries], "{callers} callers");
        db.client().clone().shutdown().await;
    }
}

#[odm_core::test(schema = schema![Lamp])]
async fn merged_gets_keep_tenants_errors_and_cancellations_apart(db: Odm) {
    let (hall, attic) = (db.tenant("hall"), db.tenant("attic"));
    hall.insert_many((1..100).map(lamp)).await.unwrap();
    let broken = doc! { "_id": 0, "room": "hall", "level": "dim" };
    db.collection::<Lamp>().insert_one(broken).bypass_document_validation(true).await.unwrap();

    let mut gets: Vec<_> = (0..100).rev().map(|id| (id, begin(&hall, id), begin(&attic, id))).collect();
    gets.retain(|(id, ..)| id % 4 != 3);
    let outcomes = gets.into_iter().map(async |(id, own, foreign)| (id, own.await, foreign.await));
    for (id, own, foreign) in join_all(outcomes).await {
        assert_eq!(own.ok(), (id > 0).then(|| Some(lamp(id))));
        assert_eq!(foreign.unwrap(), None);
    }
}

#[odm_core::test(schema = schema![Lamp])]
async fn a_get_with_a_read_preference_or_in_a_transaction_goes_alone(db: Odm) {
    let db = db.tenant("hall");
    // It is never polled again, so a get that waited for it would not end.
    let _first = begin(&db, 0);
    let others = async {
        let preferred = db.get::<Lamp>(1).read_preference(ReadPreference::Primary).await;
        let uncommitted = db.transaction(|tx| async move {
            tx.insert(lamp(1)).await?;
            tx.get::<Lamp>(1).await
        });
        (preferred.unwrap(), uncommitted.await.unwrap())
    };
    assert_eq!(tokio::time::timeout(Duration::from_secs(60), others).await.unwrap(), (None, Some(lamp(1))));
}

#[odm_core::test(schema = schema![Lamp])]
async fn each_of_many_callers_reads_its_own_writes(db: Odm) {
    let db = db.tenant("hall");
    db.insert_many((0..80).map(lamp)).await.unwrap();
    let caller = async |id| {
        for level in 1..5 {
            db.update::<Lamp>(id).set(|l| l.level().set(level)).await.unwrap();
            for _ in 0..5 {
                assert_eq!(db.get::<Lamp>(id).required().await.unwrap().level, level);
            }
        }
    };
    join_all((0..80).map(caller)).await;
}

#[odm_core::test]
async fn merged_inserts_each_get_their_own_result(database: Database) {
    let (watched, commands) = observed(&database, schema![Lamp]).await;
    let builder = Odm::builder(schema![Lamp]).merge_inserts(true);
    let db = builder.open(watched.database().clone()).await.unwrap().tenant("hall");
    let results = join_all([0, 1, 1, 2].map(|id| db.insert(lamp(id)).into_future())).await;
    assert_matches!(results[..], [Ok(_), Ok(_), Err(Error::Duplicate { .. }), Ok(_)]);
    let many = join_all((3..103).chain([0]).map(|id| db.insert(lamp(id)).into_future())).await;
    assert!(many[..100].iter().all(Result::is_ok) && matches!(many[100], Err(Error::Duplicate { .. })));
    assert!(commands.take().len() < 20);
    assert_eq!(stored::<Lamp>(&db).await.len(), 103);
    db.client().clone().shutdown().await;
}
