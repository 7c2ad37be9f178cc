//! The shop's models: each pattern attribute through each way of writing.

use std::assert_matches;

use mongodb::bson::{Bson, Document, doc};
use odm_core::{Error, prelude::*};
use shop_models::*;

use crate::support::*;

#[odm_core::test(schema = schema())]
async fn an_insert_fills_copies_and_totals(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    let placed = db.insert(order(ada.id, vec![line(lamp.id, 2)], Status::Placed)).await.unwrap();
    assert_eq!((placed.total, placed.customer_name.as_str()), (600, "Byron"));
    let expected = doc! {
        "_id": placed.id, "customer": ada.id, "customer_name": "Byron", "customer_email": "Ada@example.com",
        "items": [{ "product": lamp.id, "name": "Lamp", "price": 300i64, "quantity": 2 }],
        "total": 600i64, "status": "Placed", "placed_at": placed.placed_at,
    };
    assert_eq!(stored::<Order>(&db).await, [expected]);
    let totals = async || {
        let ada = stored::<Customer>(&db).await.remove(0);
        (ada.get_i64("order_count").unwrap(), ada.get_i64("total_spent").unwrap())
    };
    assert_eq!(totals().await, (1, 0));

    let page = db.find::<Order>().filter(|o| o.status().eq(Status::Placed) & o.items().any(|i| i.quantity().gte(2)));
    assert_eq!(page.sort(|o| o.placed_at().desc()).limit(20).await.unwrap(), std::slice::from_ref(&placed));

    let old = db.update_many::<Order>().filter(|o| o.placed_at().lte(placed.placed_at));
    assert_eq!(old.set(|o| o.status().set(Status::Delivered)).await.unwrap().modified, 1);
    assert_eq!(totals().await, (1, 600));
    db.update(placed.id).set(|o| o.items().matching(|i| i.product().eq(lamp.id)).quantity().inc(1)).await.unwrap();
    assert_eq!(totals().await, (1, 900));
    assert!(db.delete(placed.id).await.unwrap());
    assert!(!db.delete(placed.id).await.unwrap());
    assert_eq!(totals().await, (0, 0));
}

#[odm_core::test(schema = schema())]
async fn names_follow_and_prices_stay_frozen(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    let placed = db.insert(order(ada.id, vec![line(lamp.id, 1), line(lamp.id, 2)], Status::Placed)).await.unwrap();
    db.collection::<Order>().update_one(doc! {}, doc! { "$set": { "items.1.gift": true, "note": "x" } }).await.unwrap();
    let mut stale = db.edit(placed.id).await.unwrap();

    db.update(lamp.id).set(|p| p.name().set("$lantern") & p.price().set(500)).await.unwrap();
    let mut edit = db.edit(ada.id).await.unwrap();
    edit.family_name = "King".into();
    edit.save().await.unwrap();
    stale.items[1].quantity = 3;
    stale.items.push(line(lamp.id, 1));
    stale.save().await.unwrap();

    let order = stored::<Order>(&db).await.remove(0);
    let line = |price: i64, quantity: i32| doc! { "product": lamp.id, "name": "$lantern", "price": price, "quantity": quantity };
    let mut gift = line(300, 3);
    gift.insert("gift", true);
    assert_eq!(order.get("items"), Some(&Bson::from(vec![line(300, 1), gift, line(500, 1)])));
    assert_eq!((order.get_str("customer_name").unwrap(), order.get_str("note").unwrap()), ("King", "x"));
    assert_eq!((order.get_i64("total").unwrap(), stale.total), (1700, 1700));
}

#[odm_core::test(schema = schema())]
async fn a_refused_write_changes_nothing(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, i64::MAX).await);
    db.insert(order(ada.id, vec![line(lamp.id, 1)], Status::Delivered)).await.unwrap();
    let before = (stored::<Customer>(&db).await, stored::<Order>(&db).await);

    let missing = db.insert(order(Id::generate(), vec![], Status::Placed)).await;
    assert_matches!(missing, Err(Error::MissingReference { path, .. }) if path == "customer");
    assert_matches!(db.delete(ada.id).await, Err(Error::Restricted { by, .. }) if by == "orders");
    let overflow = db.insert(order(ada.id, vec![line(lamp.id, 1)], Status::Delivered)).await;
    assert_matches!(overflow, Err(Error::Overflow { path }) if path == "total_spent");
    let addresses = vec![Address::builder().street("1 High St").city("Leeds").build(); 6];
    let crowded = db.update(ada.id).set(|c| c.addresses().push_all(addresses)).await;
    assert_matches!(crowded, Err(Error::Invalid { violations, .. }) if violations[0].path == "addresses");
    let twin = db.insert(Customer { id: Id::generate(), ..ada }).await.unwrap_err();
    assert_matches!(&twin, Error::Duplicate { fields, .. } if fields == &["contact.email"]);
    assert!(!format!("{twin} {twin:?}").contains("example.com"));
    assert_matches!(db.update(lamp.id).set(|p| p.stock().inc(i32::MAX)).await, Err(Error::Overflow { .. }));

    assert_eq!((stored::<Customer>(&db).await, stored::<Order>(&db).await), before);
}

#[odm_core::test(schema = schema())]
async fn the_server_refuses_a_bad_document_from_any_client(db: Odm) {
    let bad = doc! { "name": "Lamp", "price": "hunter2", "stock": 1 };
    let error = Error::from(db.collection::<Product>().insert_one(bad).await.unwrap_err());
    assert_matches!(&error, Error::Invalid { violations, .. } if violations[0].path == "price");
    assert!(!format!("{error} {error:?}").contains("hunter2"));

    for (name, validator) in schema().validators().unwrap() {
        let listed =
            db.database().run_command(doc! { "listCollections": 1, "filter": { "name": name } }).await.unwrap();
        let listed = listed.get_document("cursor").unwrap().get_array("firstBatch").unwrap()[0].as_document().unwrap();
        assert_eq!(listed.get_document("options").unwrap().get_document("validator").unwrap(), &validator);
    }
    let again = db.sync().await.unwrap();
    assert!(again.steps.is_empty(), "{again}");
}

#[odm_core::test(schema = schema())]
async fn an_unwatched_write_is_one_command(db: Odm) {
    let ada = customer(&db, "Ada").await;
    let (db, commands) = observed(db.database(), schema()).await;
    let lamp = product(&db, 300).await;
    commands.take();
    let sell =
        async || db.update(lamp.id).filter(|p| p.stock().gte(3)).set(|p| p.stock().inc(-3)).await.unwrap().matched;
    assert_eq!((sell().await, sell().await), (1, 0));
    db.update(ada.id).set(|c| c.given_name().set("Augusta")).await.unwrap();
    db.update_many::<Product>().all().set(|p| p.stock().inc(1)).await.unwrap();
    db.edit(ada.id).await.unwrap().save().await.unwrap();
    assert_eq!(commands.take(), ["update", "update", "update", "update", "find"]);
    assert_eq!(stored::<Product>(&db).await[0].get_i32("stock").unwrap(), 3);
    db.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema())]
async fn a_save_conflicts_only_on_the_paths_that_it_changes(db: Odm) {
    let lamp = product(&db, 300).await;
    let (mut first, mut second) = (db.edit(lamp.id).await.unwrap(), db.edit(lamp.id).await.unwrap());
    first.stock = 9;
    first.save().await.unwrap();
    second.stock = 1;
    assert_matches!(second.save().await, Err(Error::Conflict { paths, .. }) if paths == ["stock"]);
    (second.stock, second.price) = (5, 1);
    second.save().await.unwrap();
    let lamp = stored::<Product>(&db).await.remove(0);
    assert_eq!((lamp.get_i32("stock").unwrap(), lamp.get_i64("price").unwrap()), (9, 1));
}

#[odm_core::test(schema = schema())]
async fn a_large_rename_is_finished_by_a_task_and_faults_are_repaired(db: Odm) {
    let ada = customer(&db, "Ada").await;
    db.insert_many((0..1_100).map(|_| order(ada.id, vec![], Status::Placed))).await.unwrap();
    db.update(ada.id).set(|c| c.family_name().set("King")).await.unwrap();
    let named =
        async |name: &str| db.collection::<Order>().count_documents(doc! { "customer_name": name }).await.unwrap();
    assert_eq!((named("King").await, db.backlog().await.unwrap().tasks), (1_100, 0));

    db.collection::<Order>().update_one(doc! {}, doc! { "$set": { "customer_name": "Wrong" } }).await.unwrap();
    db.collection::<Customer>().update_one(doc! {}, doc! { "$set": { "order_count": 7 } }).await.unwrap();
    let paths: Vec<_> = db.verify().await.unwrap().findings.into_iter().map(|finding| finding.path).collect();
    assert_eq!((paths, named("Wrong").await), (vec!["order_count".to_owned(), "customer_name".to_owned()], 1));
    assert!(db.repair().await.unwrap().is_clean());
    assert_eq!((named("Wrong").await, stored::<Customer>(&db).await[0].get_i64("order_count").unwrap()), (0, 1_100));
}

#[odm_core::test(schema = schema())]
async fn concurrent_writers_leave_every_copy_and_total_right(db: Odm) {
    let (other, _) = observed(db.database(), schema()).await;
    let (customers, lamp) = ([customer(&db, "Ada").await.id, customer(&db, "Mary").await.id], product(&db, 7).await.id);
    let writer = |seed: u64| {
        let db = if seed.is_multiple_of(2) { db.clone() } else { other.clone() };
        tokio::spawn(async move {
            let (mut random, mut own) = (fastrand::Rng::with_seed(seed), Vec::<Id<Order>>::new());
            for step in 0..15 {
                let (who, name) = (customers[random.usize(0..2)], format!("{seed}-{step}"));
                match (random.u8(0..7), own.last().copied()) {
                    (0, _) => assert_eq!(db.update(who).set(|c| c.family_name().set(name)).await.unwrap().matched, 1),
                    (1, _) => assert_eq!(db.update(lamp).set(|p| p.name().set(name)).await.unwrap().matched, 1),
                    (2, Some(id)) => assert_eq!(db.update(id).set(|o| o.customer().set(who)).await.unwrap().matched, 1),
                    (3, Some(_)) => assert!(db.delete(own.pop().unwrap()).await.unwrap()),
                    _ => own.push(
                        db.insert(order(who, vec![line(lamp, random.i32(1..9))], Status::Delivered)).await.unwrap().id,
                    ),
                }
            }
        })
    };
    futures_util::future::try_join_all((0..8).map(writer)).await.unwrap();

    let (orders, lamp) = (stored::<Order>(&db).await, stored::<Product>(&db).await.remove(0));
    assert!(!orders.is_empty());
    let first_line = |order: &Document| order.get_array("items").unwrap()[0].as_document().unwrap().clone();
    for customer in stored::<Customer>(&db).await {
        let own: Vec<_> = orders.iter().filter(|order| order.get("customer") == customer.get("_id")).collect();
        let spent: i64 = own.iter().map(|order| 7 * i64::from(first_line(order).get_i32("quantity").unwrap())).sum();
        assert_eq!(
            (customer.get_i64("order_count").unwrap(), customer.get_i64("total_spent").unwrap()),
            (own.len() as i64, spent)
        );
        assert!(own.iter().all(|order| order.get("customer_name") == customer.get("family_name")));
        assert!(own.iter().all(|order| first_line(order).get("name") == lamp.get("name")));
    }
    other.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema())]
async fn events_fill_buckets_by_window_and_count(db: Odm) {
    let product = Id::generate();
    let view = move |second: i64| PageView { product, at: DateTime::from_millis(second * 1000), millis: second };
    let writers =
        (0..5).map(|writer| tokio::spawn(db.insert_many((0..90).map(|n| view(writer * 90 + n))).into_future()));
    for written in futures_util::future::try_join_all(writers).await.unwrap() {
        written.unwrap();
    }
    db.insert(view(3_600)).await.unwrap();
    db.insert(view(1_000)).await.unwrap();

    let buckets = stored::<PageView>(&db).await;
    let mut counts: Vec<_> = buckets.iter().map(|bucket| bucket.get_array("measurements").unwrap().len()).collect();
    counts.sort_unstable();
    assert_eq!((counts.len(), counts[0], counts.iter().sum::<usize>()), (4, 1, 452));
    assert!(counts[3] <= 200);
    let sum = |bucket: &Document| {
        bucket.get_document("stats").unwrap().get_document("millis").unwrap().get_i64("sum").unwrap()
    };
    assert_eq!(buckets.iter().map(sum).sum::<i64>(), (0..450).sum::<i64>() + 4_600);

    let late =
        db.find::<PageView>().filter(|v| v.product().eq(product) & v.at().gte(view(449).at)).sort(|v| v.at().asc());
    assert_eq!(late.await.unwrap(), [view(449), view(1_000), view(3_600)]);
    assert_eq!(db.delete_many::<PageView>().filter(|v| v.millis().gte(2)).await.unwrap(), 450);
    assert_eq!(stored::<PageView>(&db).await.iter().map(sum).sum::<i64>(), 1);
}
