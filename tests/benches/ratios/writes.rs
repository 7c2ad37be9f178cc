//! `insert_many`: the client's processor time for 30,000 orders.

use std::cell::RefCell;

use cpu_time::ProcessTime;
use futures_util::TryStreamExt;
use mongodb::bson::doc;
use odm_core::Odm;

use crate::{
    Result,
    data::samples,
    measure::{Cases, Rounds, ensure, ratio_by},
    models::Order,
};

const ORDERS: usize = 30_000;
const ROUNDS: Rounds = Rounds { warm_up: 1, timed: 4 };

pub async fn insert_many(odm: &Odm) -> Result<Cases> {
    let batches: Vec<_> = (0..ROUNDS.total()).map(|_| samples::<Order>(ORDERS)).collect();
    let (mut for_baseline, mut for_odm) = (batches.clone(), batches);
    let baseline = odm.database().collection::<Order>("baseline_orders");
    // The orders outlive the rounds. The allocator defers much of a drop's cost, which the next side would pay.
    let inserted = RefCell::new(Vec::new());
    let keep = |orders: Vec<Order>| {
        let count = orders.len();
        inserted.borrow_mut().push(orders);
        Ok(count)
    };
    let measured = ratio_by(
        &|| ProcessTime::now().as_duration(),
        ROUNDS,
        async |_| {
            let orders = for_baseline.pop().ok_or("out of orders")?;
            baseline.insert_many(&orders).await?;
            keep(orders)
        },
        async |_| keep(odm.insert_many(for_odm.pop().ok_or("out of orders")?).await?),
    )
    .await?;

    let mut stored = Vec::new();
    for collection in [baseline, odm.collection::<Order>().clone_with_type()] {
        stored.push(collection.find(doc! {}).sort(doc! { "_id": 1 }).await?.try_collect::<Vec<Order>>().await?);
    }
    ensure(stored[0] == stored[1], "the two sides stored different orders")?;
    Ok(vec![("order", measured)])
}
