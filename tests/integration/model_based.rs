//! Random writes from 16 tasks on two clients, with and without the process being killed.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Duration,
};

use mongodb::bson::{Document, doc};
use odm_core::{
    local::{self, Scratch},
    prelude::*,
};

use crate::world::{
    models::*,
    oracle::{assert_true, by_id},
    writer::{self, WRITERS, Writer},
    *,
};

const SIZE: i32 = if LONG { 64 } else { 16 };

async fn client(database: &str) -> Odm {
    connect(&local::uri().await.unwrap(), database, schema()).await
}

async fn random_writes(seed: u64) {
    let scratch = Scratch::new("random_writes").await.unwrap();
    let (first, second) = (client(scratch.database().name()).await, client(scratch.database().name()).await);
    populate(&first, SIZE).await;
    add_crowd(&first, CROWD).await;

    let steps = if LONG { 1_000 } else { 60 };
    let writers = writer::run([&first, &second], (seed, SIZE, false), move |done| done < steps).await;
    writer::assert_nothing_lost(scratch.database(), &writers).await;
    assert_eq!(first.verify().await.unwrap().findings, []);
    scratch.drop_database().await.unwrap();
}

seeded!(random_writes: random_writes_1 = 1, random_writes_2 = 2, random_writes_3 = 3, random_writes_4 = 4, random_writes_5 = 5);

#[odm_core::test]
async fn the_judge_notices_each_kind_of_fault(database: mongodb::Database) {
    let db = Odm::new(database.clone(), schema()).await.unwrap();
    populate(&db, 4).await;
    db.update::<Customer>(0).set(|c| c.region().set(Id::new(0)) & c.clubs().push(Id::new(0))).await.unwrap();
    db.insert(Order { paid: true, ..order(1, 0, vec![line(0, 2)]) }).await.unwrap();
    db.insert(Note::builder().order(Id::new(1)).build()).await.unwrap();
    db.insert(receipt(1, 0)).await.unwrap();
    let faults = [
        ("regions", doc! { "revenue": 1i64 }),
        ("clubs", doc! { "members": [] }),
        ("customers", doc! { "region_name": "x" }),
        ("customers", doc! { "region": 9 }),
        ("customers", doc! { "orders": 9i64, "spent": 9i64 }),
        ("customers", doc! { "smallest": 9i64, "largest": 9i64 }),
        ("customers", doc! { "mean": 9.0, "weight": 9.0 }),
        ("customers", doc! { "top": [] }),
        ("products", doc! { "sold": 9i64, "pieces": 9i64 }),
        ("orders", doc! { "lines.0.name": "x" }),
        ("orders", doc! { "lines.0.quantity": 7i64 }),
        ("notes", doc! { "customer_name": "x" }),
        ("receipts", doc! { "name": "x" }),
        ("orders", doc! { "customer": 99 }),
    ];
    for (collection, fault) in faults {
        let documents = database.collection::<Document>(collection);
        let first =
            documents.find_one(doc! {}).sort(doc! { "_id": 1 }).projection(doc! { "_id": 1 }).await.unwrap().unwrap();
        documents.update_one(first, doc! { "$set": &fault }).await.unwrap();
        assert!(!oracle::differences(&database).await.is_empty(), "the judge missed {fault}");
        assert!(!db.verify().await.unwrap().is_clean(), "`verify` missed {fault}");
        assert!(db.repair().await.unwrap().is_clean());
        assert_true(&database).await;
    }
}

/// Holds the database and the round when this binary runs as the process that is killed.
const VICTIM: &str = "ODM_TEST_VICTIM";

struct Victim(Child);

impl Victim {
    async fn start(test: &str, database: &str, round: i64) -> Self {
        let (_, module) = module_path!().split_once("::").unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([&format!("{module}::{test}"), "--exact", "--nocapture"]).stdout(Stdio::piped());
        command.env(VICTIM, format!("{database} {round}")).env("MONGODB_URI", local::uri().await.unwrap());
        Self(command.spawn().unwrap())
    }

    /// The database and the round, in the process that is to be killed.
    fn own_part() -> Option<(String, i64)> {
        let part = env::var(VICTIM).ok()?;
        part.split_once(' ').map(|(database, round)| (database.to_owned(), round.parse().unwrap()))
    }

    /// Sends SIGKILL.
    fn kill(&mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "the process ended by itself");
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Does at once what the server does to a dead process's transactions after a minute.
async fn expire_transactions(db: &Odm) {
    eventually("no transaction is open", async || {
        let open = open_transactions(db).await;
        let ids: Vec<_> = open.iter().map(|session| doc! { "id": session.get("id") }).collect();
        if !ids.is_empty() {
            db.client().database("admin").run_command(doc! { "killSessions": ids }).await.unwrap();
        }
        open.is_empty()
    })
    .await;
}

async fn write_until_killed(database: &str, round: i64) {
    let handles = [client(database).await, client(database).await];
    let start = |at: i64| {
        let mut writer = Writer::new(&handles[(at / 8) as usize], 7, round * WRITERS + at, SIZE, false);
        tokio::spawn(async move {
            loop {
                writer.step().await;
                let receipt = writer.receipts.pop_first().filter(|(_, is_stored)| *is_stored);
                println!("step {}", receipt.map_or(-1, |(id, _)| id));
            }
        })
    };
    let _: Vec<()> = futures_util::future::try_join_all((0..WRITERS).map(start)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writers_killed_at_random_points_leave_everything_true() {
    if let Some((database, round)) = Victim::own_part() {
        return write_until_killed(&database, round).await;
    }
    let scratch = Scratch::new("killed").await.unwrap();
    let (name, mut random) = (scratch.database().name(), fastrand::Rng::with_seed(1));
    let db = client(name).await;
    populate(&db, SIZE).await;
    add_crowd(&db, CROWD).await;

    let (rounds, mut steps, mut tasks) = (if LONG { 30 } else { 3 }, 0, 0);
    for round in 0..rounds {
        let mut victim = Victim::start("writers_killed_at_random_points_leave_everything_true", name, round).await;
        let printed = BufReader::new(victim.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut printed = printed.filter_map(|line| line.rsplit_once("step ")?.1.parse::<i64>().ok());
        let mut acknowledged: Vec<_> = printed.by_ref().take(random.usize(30..300)).collect();
        tokio::time::sleep(Duration::from_micros(random.u64(..20_000))).await;
        victim.kill();
        acknowledged.extend(printed);

        expire_transactions(&db).await;
        (steps, tasks) = (steps + acknowledged.len(), tasks + db.backlog().await.unwrap().tasks);
        client(name).await;
        assert_true(scratch.database()).await;
        let receipts = by_id(scratch.database(), "receipts").await;
        assert_eq!(acknowledged.iter().find(|id| !receipts.contains_key(id)), None, "an acknowledged receipt is lost");
    }
    println!("{rounds} kills after {steps} operations left {tasks} tasks");
    scratch.drop_database().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_large_rename_killed_halfway_is_finished_by_the_next_connect() {
    if let Some((database, _)) = Victim::own_part() {
        client(&database).await.update::<Customer>(CROWDED).set(|c| c.name().set("King")).await.unwrap();
        return std::future::pending().await;
    }
    let (scratch, copies) = (Scratch::new("rename").await.unwrap(), if LONG { 100_000 } else { 6_000 });
    let name = scratch.database().name();
    let db = client(name).await;
    populate(&db, 4).await;
    add_crowd(&db, 0).await;
    let receipts = db.collection::<Receipt>();
    receipts
        .insert_many((0..copies).map(|id| doc! { "_id": id as i64, "customer": CROWDED, "name": "0" }))
        .await
        .unwrap();
    let count = doc! { "$set": { "receipts": copies as i64 } };
    db.collection::<Customer>().update_one(doc! { "_id": CROWDED }, count).await.unwrap();

    // However slow this test is, the victim cannot get past the last receipt.
    let mut holder = db.client().start_session().await.unwrap();
    holder.start_transaction().await.unwrap();
    receipts.delete_one(doc! { "_id": copies as i64 - 1 }).session(&mut holder).await.unwrap();
    let mut victim = Victim::start("a_large_rename_killed_halfway_is_finished_by_the_next_connect", name, 0).await;
    let halfway = doc! { "_id": copies as i64 / 2 - 1, "name": "King" };
    while receipts.find_one(halfway.clone()).await.unwrap().is_none() {
        assert_eq!(victim.0.try_wait().unwrap(), None);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    victim.kill();
    drop(holder);
    let renamed = async || receipts.count_documents(doc! { "name": "King" }).await.unwrap();
    let (done, backlog) = (renamed().await, db.backlog().await.unwrap());
    assert!((copies / 2..copies).contains(&done), "{done} copies were renamed");
    assert!(
        backlog.tasks == 1 && backlog.oldest.is_some() && (1..=done).contains(&backlog.documents_done),
        "{backlog:?}"
    );

    expire_transactions(&db).await;
    client(name).await;
    assert_eq!(renamed().await, copies);
    assert_true(scratch.database()).await;
    println!("killed after {done} of {copies} copies");
    scratch.drop_database().await.unwrap();
}
