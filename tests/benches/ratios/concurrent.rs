//! `get_64`: many tasks, each getting one order after another by id.

use fastrand::Rng;
use mongodb::bson::{doc, oid::ObjectId};
use odm_core::Odm;

use crate::{
    Result,
    data::samples,
    measure::{Cases, Rounds, ratio},
    models::Order,
    server::seed,
};

const TASKS: usize = 64;
const GETS_PER_TASK: usize = 50;
const ROUNDS: Rounds = Rounds { warm_up: 2, timed: 24 };

pub async fn get_64(odm: &Odm) -> Result<Cases> {
    let orders = samples::<Order>(TASKS * GETS_PER_TASK);
    let collection = seed(odm, &orders).await?;
    // No two tasks ask for the same order, so neither side gains from repeats.
    let mut ids: Vec<_> = orders.iter().map(|order| order.id).collect();
    Rng::with_seed(1).shuffle(&mut ids);

    let by_baseline = |ids: Vec<ObjectId>| {
        let collection = collection.clone();
        async move {
            let mut found = Vec::with_capacity(ids.len());
            for id in ids {
                found.push(collection.find_one(doc! { "_id": id }).await?.ok_or("no such order")?);
            }
            Result::Ok(found)
        }
    };
    let by_odm = |ids: Vec<ObjectId>| {
        let odm = odm.clone();
        async move {
            let mut found = Vec::with_capacity(ids.len());
            for id in ids {
                found.push(odm.get::<Order>(id).await?.ok_or("no such order")?);
            }
            Result::Ok(found)
        }
    };
    let measured =
        ratio(ROUNDS, async |_| in_tasks(&ids, &by_baseline).await, async |_| in_tasks(&ids, &by_odm).await).await?;
    Ok(vec![("order", measured)])
}

/// Gives each task its share of the ids, and waits for them all.
async fn in_tasks<F>(ids: &[ObjectId], task: &impl Fn(Vec<ObjectId>) -> F) -> Result<Vec<Vec<Order>>>
where
    F: Future<Output = Result<Vec<Order>>> + Send + 'static,
{
    let running: Vec<_> = ids.chunks(GETS_PER_TASK).map(|share| tokio::spawn(task(share.to_vec()))).collect();
    let mut found = Vec::with_capacity(TASKS);
    for handle in running {
        found.push(handle.await??);
    }
    Ok(found)
}
