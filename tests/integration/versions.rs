//! Customers of versions 1 and 2 beside those of version 3.

use std::assert_matches;

use mongodb::bson::doc;
use odm_core::{Error, prelude::*};
use shop_models::*;

use crate::support::*;

/// One customer of each version, oldest first.
async fn mixed(db: &Odm) -> [Id<Customer>; 3] {
    let (first, second) = (Id::<Customer>::generate(), Id::<Customer>::generate());
    let old = [
        doc! { "_id": first, "name": "Zoe Adams", "email": "z@example.com", "addresses": [], "legacy": 1 },
        doc! { "_id": second, "_schema_v": 2, "name": "Mary Carr", "contact": { "email": "m@example.com" }, "addresses": [] },
    ];
    db.collection::<Customer>().insert_many(old).await.unwrap();
    [first, second, customer(db, "ada").await.id]
}

fn ids(customers: Vec<Customer>) -> Vec<Id<Customer>> {
    customers.into_iter().map(|customer| customer.id).collect()
}

#[odm_core::test(schema = schema())]
async fn reads_upgrade_in_memory_and_follow_renames(db: Odm) {
    let [zoe, mary, ada] = mixed(&db).await;
    let before = stored::<Customer>(&db).await;
    let read = db.get(zoe).await.unwrap().unwrap();
    assert_eq!(
        (&*read.given_name, &*read.family_name, &*read.contact.email, read.order_count),
        ("Zoe", "Adams", "z@example.com", 0)
    );
    assert_eq!(db.get(mary).await.unwrap().unwrap().family_name, "Carr");

    let all = db.find::<Customer>();
    assert_eq!(ids(all.clone().filter(|c| c.contact().email().eq("z@example.com")).await.unwrap()), [zoe]);
    assert_eq!(all.clone().filter(|c| c.contact().email().ne("z@example.com")).count().await.unwrap(), 2);
    assert_eq!(ids(all.clone().sort(|c| c.contact().email().asc()).await.unwrap()), [ada, mary, zoe]);
    assert_eq!(stored::<Customer>(&db).await, before);
    assert_eq!(ids(all.sort(|c| c.family_name().asc()).await.unwrap()), [zoe, ada, mary]);
}

#[odm_core::test(schema = schema())]
async fn writes_to_old_documents_lose_nothing(db: Odm) {
    let [zoe, mary, ada] = mixed(&db).await;
    let taken = db.update(ada).set(|c| c.contact().email().set("z@example.com")).await;
    assert_matches!(taken, Err(Error::Duplicate { .. }));
    let placed = db.insert(order(mary, vec![], Status::Placed)).await.unwrap();
    assert_eq!(placed.customer_name, "Carr");
    db.update(zoe).set(|c| c.given_name().set("Zoë")).await.unwrap();

    let stored = stored::<Customer>(&db).await;
    let upgraded = doc! {
        "_id": zoe, "addresses": [], "legacy": 1, "_schema_v": 3,
        "contact": { "email": "z@example.com" }, "given_name": "Zoë", "family_name": "Adams",
    };
    assert_eq!(stored[0], upgraded);
    assert_eq!((stored[1].get_i32("_schema_v").unwrap(), stored[1].get_i64("order_count").unwrap()), (2, 1));
}

#[odm_core::test]
async fn an_unknown_version_is_neither_read_nor_written(database: mongodb::Database) {
    let (db, id) = (Odm::new(database, schema()).await.unwrap(), Id::<Product>::generate());
    let future = doc! { "_id": id, "name": "Lamp", "price": 1, "stock": 1, "_schema_v": 2 };
    db.collection::<Product>().insert_one(&future).await.unwrap();
    assert_matches!(db.get(id).await, Err(Error::UnknownVersion { found: 2, .. }));
    assert_matches!(db.update(id).set(|p| p.stock().set(2)).await, Err(Error::UnknownVersion { .. }));
    assert_matches!(
        db.update_many::<Product>().all().set(|p| p.stock().set(2)).await,
        Err(Error::UnknownVersion { .. })
    );
    assert_eq!(stored::<Product>(&db).await, [future]);
}

#[odm_core::test(schema = schema())]
async fn migrate_lists_failures_and_then_retires_old_versions(db: Odm) {
    let [zoe, ..] = mixed(&db).await;
    let nameless = doc! { "_id": ObjectId::new(), "email": "n@example.com", "addresses": [] };
    db.collection::<Customer>().insert_one(&nameless).await.unwrap();
    let first = db.migrate().await.unwrap();
    assert!(
        matches!(&first.failures[..], [(_, Error::Upgrade { from: 2, to: 3, .. })]) && first.upgraded == 2,
        "{first:?}"
    );
    assert_eq!(stored::<Customer>(&db).await[3], nameless);

    db.collection::<Customer>().update_one(nameless, doc! { "$set": { "name": "No Name" } }).await.unwrap();
    assert_eq!(db.migrate().await.unwrap().upgraded, 1);
    assert_eq!(db.collection::<Customer>().count_documents(doc! { "_schema_v": 3 }).await.unwrap(), 4);
    assert!(db.collection::<Customer>().insert_one(doc! { "name": "Too Late", "addresses": [] }).await.is_err());
    assert!(db.sync().await.unwrap().steps.is_empty());

    let (fresh, commands) = observed(db.database(), schema()).await;
    let adams = fresh.find::<Customer>().filter(|c| c.family_name().eq("Adams")).select::<Key>().await.unwrap();
    assert_eq!((adams[0].id, commands.take()), (zoe, vec!["find".to_owned()]));
    fresh.client().clone().shutdown().await;
}

#[derive(View)]
#[odm(of = Customer)]
struct Key {
    id: Id<Customer>,
}

#[derive(Debug, Model)]
#[odm(collection = "members", index(email, unique, collation(locale = "en", strength = 2)))]
#[schema_version(2)]
#[upgrade(to = 2, rename("mail" => "email"))]
struct Member {
    id: i32,
    email: Option<String>,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[odm_core::test(schema = schema![Member])]
async fn a_unique_index_holds_across_versions(db: Odm) {
    db.collection::<Member>().insert_one(doc! { "_id": 1, "mail": "ada@example.com" }).await.unwrap();
    let twin = || Member::builder().id(2).email("ADA@example.com").build();
    assert_matches!(db.insert(twin()).await, Err(Error::Duplicate { .. }));
    db.delete::<Member>(1).await.unwrap();
    db.insert(twin()).await.unwrap();
    assert_matches!(db.restore::<Member>(1).await, Err(Error::Duplicate { .. }));
}
