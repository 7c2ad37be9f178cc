//! A schema with every relation in it, random writers, and a judge that recomputes it with the plain driver.

pub mod models;
pub mod oracle;
pub mod others;
pub mod proxy;
pub mod writer;

use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use models::*;
use mongodb::{
    Client,
    bson::{Document, doc},
    options::ClientOptions,
};
use odm_core::prelude::*;

/// Whether the tests run in their long form: `cargo test -p odm-tests --features long`.
pub const LONG: bool = cfg!(feature = "long");

/// Customers below this are never deleted.
pub const LASTING: i32 = 8;
/// The customer with more receipts than one transaction renames.
pub const CROWDED: i32 = -1;
pub const CROWD: i64 = 1_010;

/// A client of its own, as another process would have.
pub async fn connect(uri: &str, database: &str, schema: Schema) -> Odm {
    let mut options = ClientOptions::parse(uri).await.unwrap();
    options.app_name = Some(database.to_owned());
    Odm::new(Client::with_options(options).unwrap().database(database), schema).await.unwrap()
}

pub fn customer(id: i32) -> Customer {
    Customer::builder().id(Id::new(id)).name("0").build()
}

pub fn product(id: i32) -> Product {
    Product::builder().id(Id::new(id)).name("0").price(10 + i64::from(id)).build()
}

pub fn line(product: i32, quantity: i64) -> Line {
    Line::builder().product(Id::new(product)).quantity(quantity).build()
}

pub fn order(id: i64, customer: i32, lines: Vec<Line>) -> Order {
    Order::builder().id(Id::new(id)).owner(0).customer(Id::new(customer)).lines(lines).build()
}

pub fn receipt(id: i64, customer: i32) -> Receipt {
    Receipt::builder().id(Id::new(id)).customer(Id::new(customer)).build()
}

/// Syncs, and stores `size` customers and products.
pub async fn populate(db: &Odm, size: i32) {
    db.sync().await.unwrap();
    db.insert_many((0..size / 4).map(|id| Region::builder().id(Id::new(id)).name("0").build())).await.unwrap();
    db.insert_many((0..size / 4).map(|id| Club::builder().id(Id::new(id)).build())).await.unwrap();
    db.insert_many((0..size).map(customer)).await.unwrap();
    db.insert_many((0..size).map(product)).await.unwrap();
}

pub async fn add_crowd(db: &Odm, receipts: i64) {
    db.insert(customer(CROWDED)).await.unwrap();
    db.insert_many((1..=receipts).map(|n| receipt(-n, CROWDED))).await.unwrap();
}

/// Waits for something that happens in the background. It gives up before the server would expire a transaction.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(45);
    while !holds().await {
        assert!(Instant::now() < deadline, "never came true: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The sessions with an open transaction, of the clients that [`connect`] made for this database.
pub async fn open_transactions(db: &Odm) -> Vec<Document> {
    let pipeline = [
        doc! { "$currentOp": { "idleSessions": true } },
        doc! { "$match": { "appName": db.database().name(), "transaction": { "$exists": true } } },
        doc! { "$replaceWith": "$lsid" },
    ];
    db.client().database("admin").aggregate(pipeline).await.unwrap().try_collect().await.unwrap()
}

/// One test for each seed in the long form, so that each can be run by itself, and the first alone in the short form.
macro_rules! seeded {
    ($body:ident: $first:ident = $seed:literal $(, $name:ident = $more:literal)*) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $first() {
            $body($seed).await
        }
        $(
            #[cfg(feature = "long")]
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $name() {
                $body($more).await
            }
        )*
    };
}
pub(crate) use seeded;
