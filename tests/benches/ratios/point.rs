//! `point`: one get, insert or update at a time. The sides alternate on one collection.

use futures_util::TryStreamExt;
use mongodb::{Collection, bson::doc};
use odm_core::Odm;

use crate::{
    Result,
    data::samples,
    measure::{Cases, Rounds, ensure, ratio},
    models::Order,
    server::seed,
};

const ROUNDS: Rounds = Rounds { warm_up: 200, timed: 3_000 };

pub async fn point(odm: &Odm) -> Result<Cases> {
    // A write round takes two orders, one for each side.
    let mut orders = samples::<Order>(2 * ROUNDS.total());
    let added = samples::<Order>(2 * ROUNDS.total());
    let collection = seed(odm, &orders).await?;
    let cases = vec![
        ("get", get(odm, &collection, &orders).await?),
        ("insert", insert(odm, &collection, &added).await?),
        ("update", update(odm, &collection, &mut orders).await?),
    ];

    orders.extend(added);
    orders.sort_by_key(|order| order.id);
    let stored: Vec<Order> = collection.find(doc! {}).sort(doc! { "_id": 1 }).await?.try_collect().await?;
    ensure(stored == orders, "the collection does not hold what was written")?;
    Ok(cases)
}

async fn get(odm: &Odm, collection: &Collection<Order>, orders: &[Order]) -> Result<f64> {
    ratio(
        ROUNDS,
        async |round: usize| Ok(collection.find_one(doc! { "_id": orders[round].id }).await?.ok_or("no such order")?),
        async |round: usize| Ok(odm.get::<Order>(orders[round].id).await?.ok_or("no such order")?),
    )
    .await
}

async fn insert(odm: &Odm, collection: &Collection<Order>, orders: &[Order]) -> Result<f64> {
    // Both sides own their order and drop it inside the timing. Each takes every other id, so they
    // write to the same end of the index.
    let mut for_baseline: Vec<Order> = orders.iter().step_by(2).rev().cloned().collect();
    let mut for_odm: Vec<Order> = orders.iter().skip(1).step_by(2).rev().cloned().collect();
    ratio(
        ROUNDS,
        async |_| {
            collection.insert_one(for_baseline.pop().ok_or("out of orders")?).await?;
            Ok(())
        },
        async |_| {
            odm.insert(for_odm.pop().ok_or("out of orders")?).await?;
            Ok(())
        },
    )
    .await
}

/// Changes every order's total, here and on the server.
async fn update(odm: &Odm, collection: &Collection<Order>, orders: &mut [Order]) -> Result<f64> {
    for order in orders.iter_mut() {
        order.total += 1;
    }
    ratio(
        ROUNDS,
        async |round: usize| {
            let Order { id, total, .. } = orders[2 * round];
            Ok(collection.update_one(doc! { "_id": id }, doc! { "$set": { "total": total } }).await?.modified_count)
        },
        async |round: usize| {
            let Order { id, total, .. } = orders[2 * round + 1];
            Ok(odm.update::<Order>(id).set(|order| order.total().set(total)).await?.modified)
        },
    )
    .await
}
