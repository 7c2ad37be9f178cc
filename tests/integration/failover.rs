//! Random writes on three members, while the primary steps down and is killed.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
};

use odm_core::local::Server;

use crate::world::{models::schema, *};

async fn failovers(seed: u64) {
    let (size, failovers, steps_between) = if LONG { (64, 8, 500) } else { (16, 2, 100) };
    let mut server = Server::failover().await.unwrap();
    let (first, second) =
        (connect(server.uri(), "shop", schema()).await, connect(server.uri(), "shop", schema()).await);
    populate(&first, size).await;
    add_crowd(&first, CROWD).await;

    let rest = connect(server.uri(), "rest", others::schema()).await;
    others::populate(&rest).await;

    let (steps, is_over) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicBool::new(false)));
    let (counted, stops) = (steps.clone(), is_over.clone());
    let goes_on = move |_| counted.fetch_add(1, Relaxed) >= 0 && !stops.load(Relaxed);
    let progress = async || {
        let goal = steps.load(Relaxed) + steps_between;
        eventually("the writers make progress", async || steps.load(Relaxed) >= goal).await;
    };
    let disturb = async {
        for round in 0..failovers {
            progress().await;
            if round % 2 == 0 { server.kill_primary().await } else { server.step_down().await }.unwrap();
        }
        progress().await;
        is_over.store(true, Relaxed);
    };
    let other_patterns = others::run_and_check(&rest, || !is_over.load(Relaxed));
    let (writers, (), ()) =
        tokio::join!(writer::run([&first, &second], (seed, size, true), goes_on), other_patterns, disturb);

    let status =
        first.client().database("admin").run_command(mongodb::bson::doc! { "replSetGetStatus": 1 }).await.unwrap();
    let elections = status.get_i64("term").unwrap() - 1;
    assert!(elections >= failovers, "only {elections} elections were held");
    println!("{failovers} failovers");
    first.finish_tasks().await.unwrap();
    writer::assert_nothing_lost(first.database(), &writers).await;
}

seeded!(failovers: failovers_1 = 1, failovers_2 = 2, failovers_3 = 3);
