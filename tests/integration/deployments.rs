//! A standalone server, and one that requires a login.

use std::assert_matches;

use mongodb::{Client, bson::doc};
use odm_core::{Error, local::Server, prelude::*};
use shop_models::{Customer, PageView, Status};

use crate::support::*;

#[derive(Clone, Debug, Model)]
#[odm(collection = "boxes")]
#[schema_version(2)]
#[upgrade(to = 2, rename("count" => "dozens"))]
struct Crate {
    id: i32,
    dozens: i64,
    #[computed(pieces(dozens))]
    pieces: i64,
    #[embed(keep_last = 2)]
    #[odm(default)]
    log: Vec<i32>,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

fn pieces(dozens: i64) -> i64 {
    12 * dozens
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_standalone_serves_what_needs_no_transaction_and_names_the_rest() {
    let server = Server::standalone().await.unwrap();
    let database = Client::with_uri_str(server.uri()).await.unwrap().database("shop");
    let refusal = Odm::new(database.clone(), shop_models::schema()).await.unwrap_err().to_string();
    assert!(refusal.contains("the tree `categories` needs transactions") && refusal.contains("--replSet"), "{refusal}");

    let db = Odm::new(database, schema![Crate, PageView]).await.unwrap();
    db.collection::<Crate>().insert_many([1, 2].map(|id| doc! { "_id": id, "count": 1 })).await.unwrap();
    db.sync().await.unwrap();
    let add = |n| tokio::spawn(db.update::<Crate>(1).set(|c| c.dozens().inc(1) & c.log().push(n)).into_future());
    for added in futures_util::future::try_join_all([7; 16].map(add)).await.unwrap() {
        added.unwrap();
    }
    db.update_many::<Crate>().all().set(|c| c.dozens().inc(1)).await.unwrap();
    db.delete::<Crate>(2).await.unwrap();
    assert_eq!(db.migrate().await.unwrap().failed, 0);
    db.collection::<Crate>().update_one(doc! { "_id": 2 }, doc! { "$set": { "pieces": 0 } }).await.unwrap();
    assert_eq!((db.verify().await.unwrap().faults, db.repair().await.unwrap().remaining), (1, 0));
    let crates = stored::<Crate>(&db).await;
    assert_eq!(crates.iter().map(|own| own.get_i64("pieces").unwrap()).collect::<Vec<_>>(), [18 * 12, 24]);
    assert_eq!(crates[0].get_array("log").unwrap().len(), 2);

    let product = Id::generate();
    db.insert_many((0..300).map(|millis| PageView { product, at: DateTime::from_millis(millis), millis }))
        .await
        .unwrap();
    assert_eq!((db.find::<PageView>().count().await.unwrap(), stored::<PageView>(&db).await.len()), (300, 2));
    let transaction = db.transaction(|tx| async move { tx.get::<Crate>(1).await }).await;
    assert_matches!(&transaction, Err(Error::Usage(why)) if why.contains("standalone"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_role_can_do_its_own_work() {
    let server = Server::with_root("root", "hunter2").await.unwrap();
    let login = async |credentials: &str| {
        let uri = server.uri().replace("://", &format!("://{credentials}@")).replace("/?", "/shop?authSource=admin&");
        Odm::connect(&uri, shop_models::schema()).await
    };
    let refused = login("root:hunter3").await.unwrap_err();
    assert!(
        matches!(refused, Error::Connection(_)) && !format!("{refused} {refused:?}").contains("hunter"),
        "{refused}"
    );
    let root = login("root:hunter2").await.unwrap();
    for role in ["readWrite", "read"] {
        let user = doc! { "createUser": role, "pwd": "hunter2", "roles": [{ "role": role, "db": "shop" }] };
        root.client().database("admin").run_command(user).await.unwrap();
    }
    let old = doc! { "_id": ObjectId::new(), "name": "Zoe Adams", "email": "z@example.com", "addresses": [] };
    root.collection::<Customer>().insert_one(&old).await.unwrap();

    let reader = login("read:hunter2").await.unwrap();
    let zoe = reader.find::<Customer>().filter(|c| c.contact().email().eq("z@example.com")).await.unwrap().remove(0);
    assert_eq!((&*zoe.family_name, zoe.order_count), ("Adams", 0));
    let by_step = reader.find::<Customer>().filter(|c| c.family_name().eq("Adams")).await.unwrap_err();
    assert!(by_step.to_string().contains("privilege"), "{by_step}");
    assert!(reader.delete(zoe.id).await.unwrap_err().to_string().contains("privilege"));
    assert_eq!((reader.verify().await.unwrap().checked, stored::<Customer>(&root).await), (1, vec![old]));

    let db = login("readWrite:hunter2").await.unwrap();
    assert!(db.sync().await.unwrap_err().to_string().contains("`dbAdmin`"));
    db.sync().indexes_only().await.unwrap();
    root.sync().await.unwrap();
    assert!(db.sync().await.unwrap().steps.is_empty());
    let lamp = product(&db, 3).await;
    db.insert_many((0..1_001).map(|_| order(zoe.id, vec![line(lamp.id, 1)], Status::Delivered))).await.unwrap();
    db.update(zoe.id).set(|c| c.family_name().set("King")).await.unwrap();
    db.insert(PageView { product: lamp.id, at: DateTime::now(), millis: 1 }).await.unwrap();
    assert_eq!(
        root.collection::<shop_models::Order>().count_documents(doc! { "customer_name": "King" }).await.unwrap(),
        1_001
    );
    assert_eq!(reader.get(zoe.id).required().await.unwrap().total_spent, 3_003);
    assert_eq!(db.repair().await.unwrap().faults, 0);
}
