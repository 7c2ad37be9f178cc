//! `scan` and `page`: many documents from one query.

use futures_util::TryStreamExt;
use mongodb::{IndexModel, bson::doc};
use odm_core::prelude::*;

use crate::{
    Result,
    data::{Sample, samples},
    measure::{Cases, Rounds, ensure, floor, ratio},
    models::{Account, Article, Order},
    server::seed,
};

const SCAN_ROUNDS: Rounds = Rounds { warm_up: 1, timed: 4 };
const PAGE_ROUNDS: Rounds = Rounds { warm_up: 50, timed: 500 };
const PAGE: u8 = 100;
const CUSTOMERS: usize = 50;

pub async fn scan(odm: &Odm) -> Result<Cases> {
    Ok(vec![
        ("flat", scan_shape::<Account>(odm, 100_000).await?),
        ("order", scan_shape::<Order>(odm, 100_000).await?),
        ("large [10,000 documents]", scan_shape::<Article>(odm, 10_000).await?),
    ])
}

async fn scan_shape<M: Sample>(odm: &Odm, count: usize) -> Result<f64> {
    let collection = seed(odm, &samples::<M>(count)).await?;
    let measured = ratio(
        SCAN_ROUNDS,
        async |_| counted(collection.find(doc! {}).await?.try_collect().await?, count),
        async |_| counted(odm.find::<M>().await?, count),
    )
    .await?;
    // Leaves the server's cache to the next shape.
    collection.drop().await?;
    Ok(measured)
}

/// A customer's latest orders, through an index.
pub async fn page(odm: &Odm) -> Result<Cases> {
    let customers: Vec<_> = (0..CUSTOMERS).map(|_| ObjectId::new()).collect();
    let mut orders = samples::<Order>(CUSTOMERS * 2 * usize::from(PAGE));
    for (order, customer) in orders.iter_mut().zip(customers.iter().cycle()) {
        order.customer = *customer;
    }
    let collection = seed(odm, &orders).await?;
    collection.create_index(IndexModel::builder().keys(doc! { "customer": 1, "placed_at": -1 }).build()).await?;

    let by_hand = async |round: usize| {
        let find = collection.find(doc! { "customer": customers[round % CUSTOMERS] });
        let cursor = find.sort(doc! { "placed_at": -1 }).limit(PAGE.into()).await?;
        counted::<Order>(cursor.try_collect().await?, PAGE.into())
    };
    let measured = ratio(PAGE_ROUNDS, &by_hand, async |round: usize| {
        let find = odm.find::<Order>().filter(|order| order.customer().eq(customers[round % CUSTOMERS]));
        counted(find.sort(|order| order.placed_at().desc()).limit(PAGE.into()).await?, PAGE.into())
    })
    .await?;
    let raw = odm.collection::<Order>();
    let find = |round| {
        raw.find(doc! { "customer": customers[round % CUSTOMERS] }).sort(doc! { "placed_at": -1 }).limit(PAGE.into())
    };
    Ok(vec![("order", measured), floor(PAGE_ROUNDS, &by_hand, find).await?])
}

fn counted<M>(found: Vec<M>, expected: usize) -> Result<Vec<M>> {
    ensure(found.len() == expected, "a query found the wrong number of documents")?;
    Ok(found)
}
