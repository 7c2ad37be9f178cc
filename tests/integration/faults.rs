//! Each kind of write, with a fault at each of its commands and dropped at each of its awaits.

use std::{assert_matches, future::poll_fn, task::Poll, time::Duration};

use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use mongodb::{
    Database,
    bson::{Document, doc},
};
use odm_core::{Error, Result, local::Server, prelude::*};

use crate::world::{
    models::*,
    oracle::{all, by_id, differences, integer},
    proxy::{Fault, Proxy},
    *,
};

/// A write that raises some number by one each time that it is applied.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Write {
    Plain,
    PlainMany,
    Swap,
    Insert,
    Update,
    Transaction,
    Rename,
    Cascade,
    Task,
}

const WRITES: [Write; 9] = {
    use Write::*;
    [Plain, PlainMany, Swap, Insert, Update, Transaction, Rename, Cascade, Task]
};

impl Write {
    async fn open(self, server: &Server, name: &str) -> Odm {
        let db = connect(server.uri(), name, schema()).await;
        populate(&db, 4).await;
        db.update::<Customer>(0).set(|c| c.region().set(Id::new(0))).await.unwrap();
        db.insert(Order { paid: true, ..order(-1, 0, vec![line(0, 1)]) }).await.unwrap();
        db.insert(Note::builder().order(Id::new(-1)).build()).await.unwrap();
        if self == Write::Task {
            add_crowd(&db, CROWD).await;
        }
        db
    }

    /// Makes ready for the write, and gives its number.
    async fn prepare(self, db: &Odm, round: i64) -> i64 {
        if self == Write::Cascade {
            db.insert(customer(100 + round as i32)).await.unwrap();
            db.insert(order(round, 100 + round as i32, vec![line(0, 1)])).await.unwrap();
        }
        self.level(db.database()).await
    }

    async fn level(self, database: &Database) -> i64 {
        let of = async |collection, id, key| integer(&by_id(database, collection).await[&id], key);
        let name = async |id| by_id(database, "customers").await[&id].get_str("name").unwrap().parse().unwrap();
        match self {
            Write::Plain | Write::Transaction => of("products", 0, "views").await,
            Write::PlainMany => of("regions", 0, "visits").await,
            Write::Swap => of("products", 0, "boxes").await,
            Write::Insert => all(database, "orders").await.len() as i64,
            Write::Update => of("products", 0, "sold").await,
            Write::Rename => name(0).await,
            Write::Cascade => -(all(database, "customers").await.len() as i64),
            Write::Task => name(CROWDED.into()).await,
        }
    }

    async fn run(self, db: &Odm, round: i64, level: i64) -> Result<()> {
        let view = |db: &Odm| db.update::<Product>(0).set(|p| p.views().inc(1));
        let rename = |id: i32| db.update::<Customer>(id).set(|c| c.name().set((level + 1).to_string()));
        match self {
            Write::Plain => view(db).await.map(drop),
            Write::PlainMany => db.update_many::<Region>().all().set(|r| r.visits().inc(1)).await.map(drop),
            Write::Swap => db.update::<Product>(0).set(|p| p.boxes().inc(1)).await.map(drop),
            Write::Insert => db.insert(Order { paid: true, ..order(round, 0, vec![line(0, 1)]) }).await.map(drop),
            Write::Update => db.update::<Order>(-1).set(|o| o.lines().each().quantity().inc(1)).await.map(drop),
            Write::Transaction => {
                let body = |tx: Odm| async move {
                    view(&tx).await?;
                    tx.insert(receipt(round, 0)).await.map(drop)
                };
                db.transaction(body).await
            }
            Write::Rename => rename(0).await.map(drop),
            Write::Cascade => db.delete::<Customer>(100 + round as i32).purge().await.map(drop),
            Write::Task => rename(CROWDED).await.map(drop),
        }
    }

    /// Nothing is locked or half done.
    async fn assert_settles(self, db: &Odm, context: &str) {
        eventually(&format!("{context} settles"), async || {
            let database = db.database();
            let is_whole = self != Write::Transaction
                || self.level(database).await == all(database, "receipts").await.len() as i64;
            is_whole && open_transactions(db).await.is_empty() && differences(database).await.is_empty()
        })
        .await;
    }

    /// In the short form, the long task gets only every fifth step.
    fn steps(self) -> impl Iterator<Item = usize> {
        (0..).step_by(if self == Write::Task && !LONG { 5 } else { 1 })
    }

    async fn fail_each_command(self, server: &Server, faults: &[Fault]) {
        let name = format!("{self:?}");
        let (db, proxy) = (self.open(server, &name).await, Proxy::start(server, &name).await);
        let (flaky, mut round) = (connect(&proxy.uri, &name, schema()).await, 0);
        for fault in faults {
            for step in self.steps() {
                round += 1;
                let before = self.prepare(&db, round).await;
                proxy.arm(step, *fault);
                let result = self.run(&flaky, round, before).await;
                let Some(command) = proxy.disarm() else {
                    assert!(result.is_ok() && step > 0, "{self:?} sent {step} commands and gave {result:?}");
                    break;
                };
                let context = format!("{self:?} with {fault:?} at step {step}, `{command}`, which gave {result:?},");
                let times = match &result {
                    Ok(()) | Err(Error::UpkeepPending(_)) => 1..=1,
                    Err(Error::OutcomeUnknown(_)) if self == Write::PlainMany => 0..=1,
                    // Outside a transaction the server never sends this code, so nothing retries it.
                    Err(Error::Driver(_)) if *fault == Fault::Refused(WRITE_CONFLICT) => 0..=0,
                    Err(_) => panic!("{context} was not retried"),
                };
                let applied = self.level(db.database()).await - before;
                assert!(times.contains(&applied), "{context} was applied {applied} times");
                if matches!(result, Err(Error::UpkeepPending(_))) {
                    db.finish_tasks().await.unwrap();
                }
                self.assert_settles(&db, &context).await;
            }
        }
        println!("{self:?}: {round} rounds of {faults:?}");
    }

    async fn drop_at_each_await(self, server: &Server) {
        let db = self.open(server, &format!("{self:?}")).await;
        let mut first = None;
        for awaits in 0.. {
            let before = self.prepare(&db, awaits).await;
            let (mut write, mut left) = (self.run(&db, awaits, before).boxed(), awaits);
            let partly = poll_fn(|context| match write.poll_unpin(context) {
                Poll::Pending if left == 0 => Poll::Ready(None),
                Poll::Pending => {
                    left -= 1;
                    Poll::Pending
                }
                Poll::Ready(result) => Poll::Ready(Some(result)),
            });
            let result = partly.await;
            drop(write);
            // What runs in the background starts now, and so is seen below.
            tokio::time::sleep(Duration::from_millis(20)).await;
            self.assert_settles(&db, &format!("{self:?} dropped at await {awaits}")).await;
            // A command that was cut off can still land during a later round.
            assert!(
                self.level(db.database()).await - *first.get_or_insert(before) <= awaits + 1,
                "{self:?} was applied twice"
            );
            if let Some(result) = result {
                assert!(
                    result.is_ok() && awaits > 0 && self.level(db.database()).await > before,
                    "{self:?} gave {result:?}"
                );
                return;
            }
        }
    }
}

const WRITE_CONFLICT: i32 = 112;
const STEPPED_DOWN: i32 = 11602;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_connection_that_closes_at_any_command_applies_a_write_once() {
    let server = Server::replica_set().await.unwrap();
    let faults: &[_] = if LONG { &[Fault::LostReply, Fault::LostCommand] } else { &[Fault::LostReply] };
    join_all(WRITES.map(|write| write.fail_each_command(&server, faults))).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_conflict_at_any_command_applies_a_write_once() {
    let server = Server::replica_set().await.unwrap();
    for write in WRITES {
        write.fail_each_command(&server, &[Fault::Refused(WRITE_CONFLICT)]).await;
    }
}

/// The driver waits half a second after each of these, so the short form takes only the writes of one command.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failover_error_at_any_command_applies_a_write_once() {
    let server = Server::replica_set().await.unwrap();
    for write in &WRITES[..if LONG { WRITES.len() } else { 2 }] {
        write.fail_each_command(&server, &[Fault::Refused(STEPPED_DOWN), Fault::Unconfirmed]).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_dropped_at_any_await_leaves_nothing_locked_or_half_done() {
    let server = Server::replica_set().await.unwrap();
    // Unlike `join_all`, this polls each only when it was woken itself.
    FuturesUnordered::from_iter(WRITES.map(|write| write.drop_at_each_await(&server))).collect::<()>().await;
}

async fn set_failpoint(db: &Odm, mode: impl Into<mongodb::bson::Bson>, mut data: Document) {
    data.insert("appName", db.database().name());
    let failpoint = doc! { "configureFailPoint": "failCommand", "mode": mode.into(), "data": data };
    db.client().database("admin").run_command(failpoint).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_first_command_that_arrives_after_its_abort_locks_nothing() {
    let server = Server::replica_set().await.unwrap();
    let db = Write::Transaction.open(&server, "late").await;
    set_failpoint(
        &db,
        doc! { "times": 1 },
        doc! { "failCommands": ["update"], "blockConnection": true, "blockTimeMS": 2_000 },
    )
    .await;
    let is_held = async || {
        let filter = doc! { "currentOp": 1, "command.update": "products" };
        !db.client().database("admin").run_command(filter).await.unwrap().get_array("inprog").unwrap().is_empty()
    };
    tokio::select! {
        result = Write::Transaction.run(&db, 1, 0) => panic!("the command was not held, and gave {result:?}"),
        () = eventually("the server holds the command", async || is_held().await) => {}
    }
    eventually("the command ends", async || !is_held().await).await;
    Write::Transaction.assert_settles(&db, "the cancelled transaction").await;
    assert_eq!(Write::Transaction.level(db.database()).await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_that_is_never_confirmed_is_unknown_and_not_repeated() {
    let server = Server::replica_set().await.unwrap();
    let db = Write::Insert.open(&server, "unconfirmed").await;
    let unmet = doc! { "code": 64, "errmsg": "timed out", "errInfo": { "wtimeout": true } };
    set_failpoint(&db, "alwaysOn", doc! { "failCommands": ["commitTransaction"], "writeConcernError": unmet }).await;
    let unknown =
        db.update::<Order>(-1).set(|o| o.lines().each().quantity().inc(1)).timeout(Duration::from_secs(3)).await;
    assert_matches!(unknown, Err(Error::OutcomeUnknown(_)));
    assert_eq!(Write::Update.level(db.database()).await, 2);

    // The driver's one retry is refused too, and nobody can say whether the first try was applied.
    set_failpoint(&db, doc! { "times": 2 }, doc! { "failCommands": ["update"], "errorCode": STEPPED_DOWN }).await;
    let unknown = Write::Plain.run(&db, 0, 0).await;
    assert_matches!(unknown, Err(Error::OutcomeUnknown(_)));
}

#[derive(Debug, Model)]
#[odm(collection = "counters")]
#[schema_version(2)]
#[upgrade(to = 2, with = in_cents)]
struct Price {
    id: i32,
    amount: i64,
}

#[derive(Embedded)]
struct Amount {
    amount: i64,
}

/// Applying it twice would show.
fn in_cents(old: Amount) -> Amount {
    Amount { amount: old.amount * 100 }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_migration_that_fails_at_any_command_upgrades_each_document_once() {
    let server = Server::replica_set().await.unwrap();
    let proxy = Proxy::start(&server, "migrate").await;
    let (db, flaky) =
        (connect(server.uri(), "migrate", schema![Price]).await, connect(&proxy.uri, "migrate", schema![Price]).await);
    let faults = [Fault::Refused(WRITE_CONFLICT), Fault::LostReply, Fault::LostCommand, Fault::Unconfirmed];
    for (at, fault) in faults.into_iter().enumerate().take(if LONG { 4 } else { 1 }) {
        for step in 0.. {
            let prefix = format!("round_{at}_{step}_");
            let (db, flaky) = (db.with_prefix(&prefix), flaky.with_prefix(&prefix));
            db.collection::<Price>().insert_many((0..3).map(|id| doc! { "_id": id, "amount": 7 })).await.unwrap();
            db.sync().await.unwrap();
            proxy.arm(step, fault);
            let result = flaky.migrate().await;
            let struck = proxy.disarm();
            if result.is_err() {
                // A process that cannot give up its turn at `sync` holds it until it expires.
                assert_eq!(db.migrate().await.unwrap().failed, 0);
            }
            let upgraded =
                db.collection::<Price>().count_documents(doc! { "amount": 700, "_schema_v": 2 }).await.unwrap();
            assert_eq!(upgraded, 3, "{fault:?} at step {step}, {struck:?}, gave {result:?}");
            eventually("no transaction is open", async || open_transactions(&db).await.is_empty()).await;
            if struck.is_none() {
                assert!(result.is_ok() && step > 3);
                break;
            }
        }
    }
}
