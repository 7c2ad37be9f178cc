//! Typed pipelines, and the scopes that they keep.

use std::assert_matches;

use mongodb::bson::doc;
use odm_core::{Error, prelude::*};
use shop_models::{LineItem, Order, PageView, Product, Status};

use crate::support::*;

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "sales")]
#[schema_version(2)]
#[upgrade(to = 2, rename("town" => "city"))]
struct Sale {
    id: Id<Sale>,
    #[odm(tenant)]
    shop: String,
    city: Option<String>,
    amount: i32,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Debug, PartialEq, Embedded)]
struct Total {
    city: Option<String>,
    count: u32,
    sum: i64,
}

async fn sales(db: &Odm) -> Odm {
    let sales = [
        doc! { "shop": "a", "city": "Leeds", "amount": 1, "_schema_v": 2 },
        doc! { "shop": "a", "town": "Leeds", "amount": 4 },
        doc! { "shop": "a", "city": null, "amount": 10, "_schema_v": 2 },
        doc! { "shop": "a", "amount": 20, "_schema_v": 2 },
        doc! { "shop": "a", "city": "Leeds", "amount": 100, "deleted_at": DateTime::now(), "_schema_v": 2 },
        doc! { "shop": "b", "city": "Leeds", "amount": 1000, "_schema_v": 2 },
    ];
    db.collection::<Sale>().insert_many(sales).bypass_document_validation(true).await.unwrap();
    // A new handle, because `sync` found no old documents.
    Odm::new(db.database().clone(), schema![Sale]).await.unwrap().tenant("a")
}

#[odm_core::test(schema = schema![Sale])]
async fn a_group_keeps_the_scope_and_reads_old_versions_in_place(db: Odm) {
    let shop = sales(&db).await;
    let totals = shop
        .find::<Sale>()
        .aggregate()
        .group::<Total>(|s, t| vec![t.city().group_by(s.city()), t.count().count_rows(), t.sum().sum_of(s.amount())]);
    let expected = [Total { city: None, count: 2, sum: 30 }, Total { city: Some("Leeds".into()), count: 2, sum: 5 }];
    assert_eq!(totals.clone().sort(|t| t.sum().desc()).await.unwrap(), expected);
    assert_eq!(totals.clone().filter(|t| t.sum().lt(6)).await.unwrap(), expected[1..]);
    assert_eq!(totals.clone().sort(|t| t.city().asc()).skip(1).await.unwrap(), expected[1..]);
    assert_eq!(totals.clone().filter(|t| t.city().eq("$city")).await.unwrap(), []);
    assert_eq!(totals.limit(0).await.unwrap(), []);
    assert!(stored::<Sale>(&db).await[1].contains_key("town"));

    #[derive(Debug, PartialEq, Embedded)]
    struct Spread {
        mean: f64,
        range: Range,
        ends: Range,
        cities: Vec<String>,
    }
    #[derive(Debug, PartialEq, Embedded)]
    struct Range {
        from: i32,
        to: i32,
    }
    let spread = shop.find::<Sale>().sort(|s| s.amount().desc()).aggregate().group::<Spread>(|s, out| {
        vec![
            out.mean().avg_of(s.amount()),
            out.range().from().min_of(s.amount()),
            out.range().to().max_of(s.amount()),
            out.ends().from().first_of(s.amount()),
            out.ends().to().last_of(s.amount()),
            out.cities().list_of(s.city()),
        ]
    });
    let (range, ends) = (Range { from: 1, to: 20 }, Range { from: 20, to: 1 });
    assert_eq!(spread.await.unwrap(), [Spread { mean: 8.75, range, ends, cities: vec!["Leeds".into(); 2] }]);
}

#[odm_core::test(schema = schema![Sale])]
async fn a_lookup_is_scoped_and_gives_current_documents(db: Odm) {
    #[derive(Embedded)]
    struct Near {
        amount: i32,
        others: Vec<Sale>,
    }
    let sales = sales(&db).await.find::<Sale>().sort(|s| s.amount().asc()).aggregate();
    let near =
        sales.project::<Near>(|s, n| vec![n.amount().copy_of(s.amount()), n.others().lookup(s.city(), |o| o.city())]);
    let sums = |near: &Near| (near.amount, near.others.iter().map(|sale| sale.amount).sum::<i32>());
    assert_eq!(near.await.unwrap().iter().map(sums).collect::<Vec<_>>(), [(1, 5), (4, 5), (10, 0), (20, 0)]);
}

#[odm_core::test(schema = schema![Sale])]
async fn facets_and_raw_stages_see_current_documents(db: Odm) {
    #[derive(Embedded)]
    struct Report {
        all: Vec<Sale>,
        totals: Vec<Total>,
    }
    let leeds = sales(&db).await.find::<Sale>().aggregate().raw::<Sale>(doc! { "$match": { "city": "Leeds" } });
    let report = leeds.facet::<Report>(|rows, r| {
        let totals = rows.clone().group::<Total>(|s, t| vec![t.count().count_rows(), t.sum().sum_of(s.amount())]);
        vec![r.all().rows_of(rows), r.totals().rows_of(totals)]
    });
    let report = report.one().await.unwrap().unwrap();
    assert_eq!((report.all.len(), report.totals), (2, vec![Total { city: None, count: 2, sum: 5 }]));
}

#[odm_core::test(schema = shop_models::schema())]
async fn lists_unwind_and_buckets_unpack(db: Odm) {
    #[derive(Embedded)]
    struct Line {
        item: LineItem,
    }
    #[derive(Embedded)]
    struct Sold {
        product: Id<Product>,
        units: i64,
    }
    #[derive(Embedded)]
    struct Seen {
        units: i64,
        views: Vec<PageView>,
    }
    let (ada, lamp) = (customer(&db, "Ada").await.id, product(&db, 300).await.id);
    db.insert(order(ada, vec![line(lamp, 2), line(lamp, 3)], Status::Placed)).await.unwrap();
    db.insert(order(ada, vec![], Status::Placed)).await.unwrap();
    db.insert_many((1..4).map(|millis| PageView { product: lamp, at: DateTime::now(), millis })).await.unwrap();

    let lines = db.find::<Order>().aggregate().project::<Line>(|o, l| vec![l.item().unwind(o.items())]);
    let seen = lines
        .clone()
        .group::<Sold>(|l, s| vec![s.product().group_by(l.item().product()), s.units().sum_of(l.item().quantity())])
        .project::<Seen>(|s, out| {
            vec![out.units().copy_of(s.units()), out.views().lookup(s.product(), |v| v.product())]
        });
    let seen = seen.await.unwrap();
    assert_eq!((seen.len(), seen[0].units, seen[0].views.len()), (1, 5, 3));
    let views = db.find::<PageView>().aggregate();
    let time = views.group::<Total>(|v, t| vec![t.count().count_rows(), t.sum().sum_of(v.millis())]);
    assert_eq!(time.await.unwrap(), [Total { city: None, count: 3, sum: 6 }]);

    let by_struct = lines.group::<Line>(|l, out| vec![out.item().group_by(l.item())]);
    assert!(matches!(by_struct.await, Err(Error::Usage(_))));
}

#[odm_core::test(schema = schema![Sale])]
async fn a_pipeline_that_cannot_be_right_is_refused(db: Odm) {
    let rows = sales(&db).await.find::<Sale>().aggregate();
    assert_matches!(db.find::<Sale>().aggregate().await, Err(Error::Usage(_)));
    assert_matches!(rows.clone().raw::<Sale>(doc! { "$out": "copy" }).await, Err(Error::Usage(_)));
    assert_matches!(rows.clone().group::<Total>(|_, _| vec![]).await, Err(Error::Usage(_)));
    let twice = rows.clone().group::<Total>(|s, t| vec![t.sum().count_rows(), t.sum().sum_of(s.amount())]);
    assert_matches!(twice.await, Err(Error::Usage(_)));
    assert_matches!(rows.group::<Total>(|_, t| vec![t.count().count_rows()]).await, Err(Error::Decode { .. }));
}

#[derive(Debug, Clone, Model)]
#[odm(collection = "readings")]
struct Reading {
    id: i32,
    value: i64,
    #[odm(as_object_id)]
    sensor: Option<String>,
}

#[odm_core::test]
async fn a_value_that_would_be_wrong_stops_the_pipeline(database: mongodb::Database) {
    let db = Odm::new(database, schema![Reading]).await.unwrap();
    db.insert_many([1, 2].map(|id| Reading { id, value: i64::MAX, sensor: None })).await.unwrap();
    let rows = || db.find::<Reading>().aggregate();
    let sum = || rows().group::<Total>(|r, t| vec![t.count().count_rows(), t.sum().sum_of(r.value())]);
    assert_matches!(sum().filter(|t| t.sum().lt(0)).await, Err(Error::Overflow { path }) if path == "sum");
    assert_matches!(rows().group::<Total>(|r, t| vec![t.city().group_by(r.sensor())]).await, Err(Error::Usage(_)));

    db.collection::<Reading>().update_one(doc! { "_id": 2 }, doc! { "$set": { "_schema_v": 7 } }).await.unwrap();
    assert_matches!(sum().await, Err(Error::UnknownVersion { id, found: 7, .. }) if id == "2");
}
