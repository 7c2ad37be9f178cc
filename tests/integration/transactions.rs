//! Transactions, and connections that fail.

use std::assert_matches;

use mongodb::bson::doc;
use odm_core::{Error, prelude::*};
use shop_models::*;

use crate::support::*;

#[derive(Debug)]
enum ShopError {
    SoldOut,
    Store(Error),
}

impl From<Error> for ShopError {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

async fn buy(db: &Odm, customer: Id<Customer>, product: Id<Product>) -> Result<(), ShopError> {
    db.transaction(|tx| async move {
        tx.insert(order(customer, vec![line(product, 2)], Status::Placed)).await?;
        match tx.update(product).filter(|p| p.stock().gte(2)).set(|p| p.stock().inc(-2)).await?.matched {
            0 => Err(ShopError::SoldOut),
            _ => Ok(()),
        }
    })
    .await
}

#[odm_core::test(schema = schema())]
async fn racing_buyers_never_oversell(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    let results = futures_util::future::join_all((0..6).map(|_| buy(&db, ada.id, lamp.id))).await;
    for result in &results {
        if let Err(ShopError::Store(error)) = result {
            panic!("{error}");
        }
    }
    assert_eq!((results.iter().flatten().count(), stored::<Order>(&db).await.len()), (2, 2));
    assert_eq!(stored::<Customer>(&db).await[0].get_i64("order_count").unwrap(), 2);
}

#[odm_core::test(schema = schema())]
async fn misuse_inside_a_body_is_an_error(db: Odm) {
    let (lamp, outer) = (product(&db, 300).await, db.clone());
    let id = lamp.id;
    assert_matches!(db.transaction(|_| async move { outer.get(id).await }).await, Err(Error::Usage(_)));
    let swallowed = db.transaction(|tx| async move {
        tx.update(id).set(|p| p.stock().set(0)).await?;
        let _ = tx.insert(lamp).await;
        Ok(())
    });
    assert_matches!(swallowed.await, Err(Error::Duplicate { .. }));
    assert_eq!(stored::<Product>(&db).await[0].get_i32("stock").unwrap(), 5);
}

#[odm_core::test(schema = schema())]
async fn an_unknown_commit_result_does_not_run_the_body_again(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    let (flaky, commands) = observed(db.database(), schema()).await;
    let data = doc! {
        "failCommands": ["commitTransaction"], "appName": format!("{}-observed", db.database().name()),
        "writeConcernError": { "code": 64, "errmsg": "timed out", "errInfo": { "wtimeout": true } },
    };
    let failpoint = doc! { "configureFailPoint": "failCommand", "mode": { "times": 3 }, "data": data };
    db.client().database("admin").run_command(failpoint).await.unwrap();
    buy(&flaky, ada.id, lamp.id).await.unwrap();
    assert_eq!(commands.take().iter().filter(|name| *name == "commitTransaction").count(), 4);
    assert_eq!(stored::<Order>(&db).await.len(), 1);
    flaky.client().clone().shutdown().await;
}

#[tokio::test]
async fn a_failed_connection_names_its_cause_and_no_password() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (uri, cause) in [
        (format!("mongodb://ada:hunter2@{closed}/shop?serverSelectionTimeoutMS=100"), "cannot reach"),
        (format!("mongodb://ada:hunter2/x@{closed}/shop"), "percent-encoded"),
        (format!("mongodb://ada:hunter2@{closed}/shop?bogus=1"), "option"),
        (format!("mongodb://ada:hunter2@{closed}"), "no database"),
        ("ada:hunter2".to_owned(), "must begin with"),
    ] {
        let error = Odm::connect(&uri, schema()).await.unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(matches!(error, Error::Connection(_)) && text.contains(cause) && !text.contains("hunter2"), "{text}");
    }
}
