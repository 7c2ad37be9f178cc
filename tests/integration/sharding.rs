//! Shard keys, and two shards behind `mongos`.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
};

use futures_util::TryStreamExt;
use mongodb::bson::{Document, doc};
use odm_core::{Error, admin::SyncNote, local::Server, prelude::*};

use crate::world::{models::*, *};

async fn admin(db: &Odm, command: Document) -> mongodb::error::Result<Document> {
    db.client().database("admin").run_command(command).await
}

async fn random_writes_while_chunks_move(first: &Odm, second: &Odm) {
    let (size, moves, least_steps) = if LONG { (64, 24, 5_000) } else { (16, 3, 300) };
    populate(first, size).await;
    assert!(first.sync().await.unwrap().steps.is_empty());
    add_crowd(first, CROWD).await;
    admin(first, doc! { "split": "shop.orders", "middle": { "owner": 8i64 } }).await.unwrap();
    admin(first, doc! { "split": "shop.products", "middle": { "_id": size / 2 } }).await.unwrap();

    let (steps, is_over) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicBool::new(false)));
    let (counted, stops) = (steps.clone(), is_over.clone());
    let goes_on = move |_| counted.fetch_add(1, Relaxed) < least_steps || !stops.load(Relaxed);
    let chunks = [
        ("orders", doc! { "owner": 0i64 }),
        ("products", doc! { "_id": 0 }),
        ("customers", doc! { "_id": 0 }),
        ("receipts", doc! { "_id": -1i64 }),
    ];
    let move_chunks = async {
        for (collection, key) in chunks.iter().cycle().take(moves) {
            let namespace = format!("shop.{collection}");
            // It goes to the one of the two that does not have it.
            for to in ["shard0", "shard1"] {
                let command = doc! { "moveChunk": &namespace, "find": key, "to": to };
                eventually("the chunk moves", async || admin(first, command.clone()).await.is_ok()).await;
            }
        }
        is_over.store(true, Relaxed);
    };
    let (writers, ()) = tokio::join!(writer::run([first, second], (1, size, false), goes_on), move_chunks);
    let log = first.client().database("config").collection::<Document>("changelog");
    let moved = log.count_documents(doc! { "what": "moveChunk.commit" }).await.unwrap();
    assert!(moved >= moves as u64, "only {moved} chunks moved");
    println!("{moved} chunks moved");
    writer::assert_nothing_lost(first.database(), &writers).await;
    assert!(first.verify().await.unwrap().is_clean());
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "wallets", shard_key(country, number), index(country, number, unique))]
struct Wallet {
    id: Id<Wallet>,
    country: String,
    number: i32,
    balance: i64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "readings", shard_key(sensor))]
#[bucket(key = sensor, time = at, window = "1h", max = 4)]
struct Reading {
    sensor: i32,
    at: DateTime,
}

#[derive(Model)]
#[odm(collection = "wallets", shard_key(hashed(id)))]
struct HashedWallet {
    id: Id<HashedWallet>,
}

/// Splits a collection at `middle`, and puts the halves on different shards.
async fn spread(db: &Odm, namespace: &str, middle: Document, below: Document) {
    admin(db, doc! { "split": namespace, "middle": &middle }).await.unwrap();
    for (key, to) in [(below, "shard0"), (middle, "shard1")] {
        admin(db, doc! { "moveChunk": namespace, "find": key, "to": to }).await.unwrap();
    }
}

async fn calls_without_the_key(db: &Odm) {
    db.sync().await.unwrap();
    let key = |country: &str| doc! { "country": country, "number": 0 };
    spread(db, "bank.wallets", key("no"), key("de")).await;
    let wallet = |country: &str, number| Wallet::builder().country(country).number(number).balance(10).build();
    let wallets = db.insert_many([wallet("de", 1), wallet("no", 1), wallet("no", 2)]).await.unwrap();
    assert_matches!(db.insert(wallet("no", 1)).await, Err(Error::Duplicate { .. }));

    let (from, to, outside) = (wallets[0].id, wallets[1].id, db.clone());
    let pay = move |db: Odm| async move {
        db.update(from).set(|w| w.balance().inc(-3)).returning_new().await?;
        db.update(to).set(|w| w.balance().inc(3)).await
    };
    // The second shard is first read after the payment, and must still show the moment before it.
    let torn = db.transaction(move |tx| async move {
        let balance =
            async |country: &str| tx.find::<Wallet>().filter(|w| w.country().eq(country) & w.number().eq(1)).await;
        let first = balance("de").await?[0].balance;
        tokio::spawn(async move { outside.transaction(pay).await }).await.unwrap()?;
        Ok::<_, Error>(first + balance("no").await?[0].balance)
    });
    assert_eq!(torn.await.unwrap(), 20);

    let richest = db.update_one::<Wallet>().sort(|w| w.balance().desc()).set(|w| w.balance().inc(1)).returning_old();
    assert_eq!(richest.await.unwrap().unwrap().id, to);
    assert_eq!(db.update_many::<Wallet>().all().set(|w| w.balance().mul(2)).await.unwrap().modified, 3);
    assert!(db.delete(wallets[2].id).await.unwrap());
    let left: Vec<_> =
        db.collection::<Wallet>().find(doc! {}).sort(doc! { "country": 1 }).await.unwrap().try_collect().await.unwrap();
    let balances: Vec<_> = left.iter().map(|wallet| wallet.get_i64("balance").unwrap()).collect();
    assert!(balances.len() == 2 && balances[0] + balances[1] == 42, "{balances:?}");
    assert_eq!(db.delete_many::<Wallet>().all().await.unwrap(), 2);

    spread(db, "bank.readings", doc! { "sensor": 1 }, doc! { "sensor": 0 }).await;
    for _ in 0..2 {
        db.insert_many((0..10).map(|n| Reading { sensor: n % 2, at: DateTime::from_millis(n.into()) })).await.unwrap();
    }
    assert_eq!(db.delete_many::<Reading>().filter(|r| r.at().lt(DateTime::from_millis(3))).await.unwrap(), 6);
    assert_eq!(db.find::<Reading>().count().await.unwrap(), 14);

    let other = Odm::new(db.database().clone(), schema![HashedWallet]).await.unwrap().sync().plan().await.unwrap();
    assert!(other.notes.iter().any(|note| matches!(note, SyncNote::OtherShardKey { .. })), "{other}");
}

/// One test, since a cluster takes seconds to start.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_shards_keep_every_promise_while_chunks_move() {
    let server = Server::sharded().await.unwrap();
    let bank = connect(server.uri(), "bank", schema![Wallet, Reading]).await;
    admin(&bank, doc! { "balancerStop": 1 }).await.unwrap();
    calls_without_the_key(&bank).await;
    let (first, second) =
        (connect(server.uri(), "shop", schema()).await, connect(server.uri(), "shop", schema()).await);
    random_writes_while_chunks_move(&first, &second).await;
}

#[odm_core::test(schema = schema![Wallet])]
async fn every_write_carries_the_key_and_none_changes_it(db: Odm) {
    use mongodb::event::{EventHandler, command::CommandEvent};
    let (sender, sent) = std::sync::mpsc::channel();
    let mut options = mongodb::options::ClientOptions::parse(odm_core::local::uri().await.unwrap()).await.unwrap();
    options.command_event_handler = Some(EventHandler::callback(move |event| {
        if let CommandEvent::Started(started) = event {
            let _ = sender.send((started.command_name, started.command.to_string()));
        }
    }));
    let client = mongodb::Client::with_options(options).unwrap();
    let db = Odm::new(client.database(db.database().name()), schema![Wallet]).await.unwrap();
    let wallet = db.insert(Wallet::builder().country("no").number(1).balance(0).build()).await.unwrap();
    let names = || {
        let check = |(name, command): (String, String)| {
            assert!(
                !["update", "delete", "findAndModify"].contains(&&*name)
                    || command.contains(r#""country": { "$eq": "no" }"#),
                "{command}"
            );
            name
        };
        sent.try_iter().map(check).collect::<Vec<_>>()
    };
    names();

    let deposit = || db.update(wallet.id).set(|w| w.balance().inc(1));
    deposit().filter(|w| w.country().eq("no") & w.number().eq(1)).await.unwrap();
    assert_eq!(names(), ["update"]);
    deposit().await.unwrap();
    assert_eq!(names(), ["find", "update"]);
    let moved = deposit().filter(|w| w.country().eq("no") & w.number().eq(1)).set(|w| w.number().inc(1)).await;
    assert_matches!(&moved, Err(Error::Usage(why)) if why.contains("`number` is in the shard key"));
    db.replace(wallet.clone()).await.unwrap();
    assert!(db.delete(wallet.id).await.unwrap());
    assert_eq!(names(), ["find", "find", "update", "find", "delete"]);
    client.shutdown().immediate(true).await;
}

#[test]
fn what_a_shard_key_rules_out_is_refused_with_the_reason() {
    #[derive(Model)]
    #[odm(collection = "a", shard_key(hashed(id)), index(email, unique))]
    struct OtherUnique {
        id: Id<OtherUnique>,
        email: String,
    }
    #[derive(Model)]
    #[odm(collection = "b", shard_key(id))]
    struct OtherKey {
        id: Id<OtherKey>,
        code: i32,
        #[reference(to = OtherKey.code)]
        parent: Option<i32>,
    }
    #[derive(Model)]
    #[odm(collection = "c", shard_key(city))]
    struct Optional {
        id: Id<Optional>,
        city: Option<String>,
    }
    #[derive(Model)]
    #[odm(collection = "d", shard_key(children))]
    struct Derived {
        id: Id<Derived>,
        parent: Option<Id<Derived>>,
        #[computed(count(Derived), by = parent)]
        children: i64,
    }
    for (schema, reason) in [
        (schema![OtherUnique], "the unique index `email_1`"),
        (schema![OtherKey], "the unique index `code_1`"),
        (schema![Optional], "every document stores"),
        (schema![Derived], "the library changes this field"),
    ] {
        let refusal = schema.check().unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
