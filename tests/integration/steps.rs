//! Version steps at their edges, and the queries that the server only answers in one form.

use std::assert_matches;

use mongodb::{
    Database,
    bson::{Bson, doc, oid::ObjectId},
};
use odm_core::{Error, geo::Point, prelude::*};

use crate::support::*;

#[derive(Embedded)]
struct Shouted {
    shouted: String,
}

#[derive(Embedded)]
struct Motto {
    motto: String,
}

fn reverse(old: Shouted) -> Motto {
    Motto { motto: old.shouted.chars().rev().collect() }
}

#[derive(Debug, Model)]
#[odm(collection = "cafes", index(text(name), text(motto)), index(geo(at)))]
#[schema_version(3)]
#[upgrade(to = 2, with = reverse)]
#[upgrade(to = 3, rename("title" => "name", "points" => "stars"))]
struct Cafe {
    id: i32,
    name: String,
    motto: String,
    stars: i32,
    at: Point,
}

async fn cafes(db: &Odm) {
    let at = |longitude: f64| doc! { "type": "Point", "coordinates": [longitude, 0.0] };
    let all = [
        doc! { "_id": 1, "title": "Luna", "shouted": "aet", "points": 5, "at": at(0.003) },
        doc! { "_id": 2, "_schema_v": 2, "title": "Luna", "motto": "cake", "points": 4, "at": at(0.001) },
        doc! { "_id": 3, "_schema_v": 3, "name": "Luna", "motto": "tea", "stars": 1, "at": at(0.002) },
    ];
    db.collection::<Cafe>().insert_many(all).await.unwrap();
}

async fn versions(db: &Odm) -> Vec<i32> {
    stored::<Cafe>(db).await.iter().map(|cafe| cafe.get_i32("_schema_v").unwrap_or(1)).collect()
}

#[odm_core::test(schema = schema![Cafe])]
async fn a_search_finds_renamed_and_produced_words(db: Odm) {
    cafes(&db).await;
    for (word, expected) in [("tea", vec![1, 3]), ("luna", vec![1, 2, 3])] {
        let found = db.find::<Cafe>().filter(|_| Filter::text(word)).sort(|c| c.id().asc()).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|cafe| cafe.id)), expected);
    }
    assert_eq!(versions(&db).await, [3, 2, 3]);
}

#[odm_core::test(schema = schema![Cafe])]
async fn the_nearest_come_first_beside_a_renamed_filter(db: Odm) {
    cafes(&db).await;
    let found = db.find::<Cafe>().filter(|c| c.at().near(Point::new(0.0, 0.0), 1_000.0) & c.stars().gte(1));
    assert_eq!(Vec::from_iter(found.await.unwrap().iter().map(|cafe| cafe.id)), [2, 3, 1]);
}

#[derive(Debug, PartialEq, Embedded)]
struct Best {
    stars: i64,
    id: i32,
}

#[odm_core::test(schema = schema![Cafe])]
async fn a_pipeline_filters_and_sorts_by_a_renamed_path_without_converting(db: Odm) {
    cafes(&db).await;
    let good = db.find::<Cafe>().aggregate().filter(|c| c.stars().gte(4)).sort(|c| c.stars().asc());
    let best = good.group::<Best>(|c, best| vec![best.stars().sum_of(c.stars()), best.id().last_of(c.id())]);
    assert_eq!((best.await.unwrap(), versions(&db).await), (vec![Best { stars: 9, id: 1 }], vec![1, 2, 3]));
}

#[derive(Debug, PartialEq, Embedded)]
struct Place {
    city: Option<String>,
}

#[derive(Debug, PartialEq, Model)]
#[odm(collection = "homes")]
#[schema_version(2)]
#[upgrade(to = 2, rename("city" => "to.city", "from.street" => "street"))]
struct Home {
    id: Bson,
    from: Place,
    to: Place,
    street: Option<String>,
}

#[odm_core::test]
async fn a_rename_leaves_the_sub_documents_that_the_model_needs(database: Database) {
    let db = Odm::new(database, schema![Home]).await.unwrap();
    let homes = [doc! { "_id": 1, "from": { "street": "Elm" } }, doc! { "_id": 2, "from": [{ "street": "Oak" }] }];
    db.collection::<Home>().insert_many(homes).await.unwrap();
    let home = db.get::<Home>(Id::new(Bson::Int32(1))).required().await.unwrap();
    assert_eq!((home.from.city, home.to.city, home.street.as_deref()), (None, None, Some("Elm")));
    let refused = db.get::<Home>(Id::new(Bson::Int32(2))).await.unwrap_err();
    assert_matches!(&refused, Error::Upgrade { reason, .. } if reason.contains("`each`"));
}

#[odm_core::test]
async fn a_migration_reaches_ids_of_every_type(database: Database) {
    let db = Odm::new(database, schema![Home]).await.unwrap();
    // More than a migration lists at once, so that it has to go on from a number to the other types.
    let ids = (0..20_001).map(Bson::Int32).chain(["a".into(), ObjectId::new().into(), doc! { "a": 1 }.into()]);
    db.collection::<Home>().insert_many(ids.map(|id| doc! { "_id": id })).await.unwrap();
    assert_eq!(db.migrate().await.unwrap().finished, ["homes"]);
    assert_eq!(db.collection::<Home>().count_documents(doc! { "_schema_v": 2 }).await.unwrap(), 20_004);
}

#[derive(Embedded)]
#[odm(tag = "kind")]
enum OldOutline {
    Round { diameter: i32 },
    Square { side: i32 },
}

#[derive(Debug, PartialEq, Embedded)]
#[odm(tag = "kind")]
enum Outline {
    Circle { radius: i32 },
    Square { side: i32 },
}

fn halve(old: OldOutline) -> Outline {
    match old {
        OldOutline::Round { diameter } => Outline::Circle { radius: diameter / 2 },
        OldOutline::Square { side } => Outline::Square { side },
    }
}

#[derive(Debug, Model)]
#[odm(collection = "tiles", validation(action = warn))]
#[schema_version(2)]
#[upgrade(to = 2, with = halve)]
struct Tile {
    id: i32,
    #[odm(flatten)]
    outline: Outline,
}

#[odm_core::test]
async fn a_step_on_an_enum_replaces_its_variants_fields_alone(database: Database) {
    let db = Odm::new(database, schema![Tile]).await.unwrap();
    db.collection::<Tile>()
        .insert_one(doc! { "_id": 1, "kind": "Round", "diameter": 8, "side": "left" })
        .await
        .unwrap();
    assert_eq!(db.get::<Tile>(1).required().await.unwrap().outline, Outline::Circle { radius: 4 });
    // A validator that only warns cannot keep old documents out.
    assert_eq!(db.migrate().await.unwrap().unfinished, ["tiles"]);
    assert_eq!(
        stored::<Tile>(&db).await,
        [doc! { "_id": 1, "kind": "Circle", "side": "left", "radius": 4, "_schema_v": 2 }]
    );
}

#[derive(Embedded)]
struct Whole {
    euros: i64,
    tip: i64,
}

#[derive(Embedded)]
struct Exact {
    cents: i64,
    tip_cents: i64,
}

fn to_exact(old: Whole) -> Exact {
    Exact { cents: old.euros * 100, tip_cents: old.tip * 100 }
}

fn to_whole(new: Exact) -> Whole {
    Whole { euros: new.cents / 100, tip: new.tip_cents / 100 }
}

#[derive(Debug, Model)]
#[odm(collection = "bills")]
#[upgrade(to = 2, remove("memo"), with = to_exact, back = to_whole)]
struct Bill {
    id: i32,
    euros: i64,
    tip: i64,
    memo: Option<String>,
}

#[odm_core::test]
async fn a_write_keeps_what_only_the_next_release_can_hold(database: Database) {
    let db = Odm::new(database, schema![Bill]).await.unwrap();
    let bill = |tip_cents: i64| doc! { "_id": 1, "_schema_v": 2, "cents": 1_250i64, "tip_cents": tip_cents };
    db.collection::<Bill>().insert_one(bill(100)).await.unwrap();
    db.update::<Bill>(1).set(|b| b.tip().inc(1)).await.unwrap();
    let b = Bill::fields();
    for (update, path) in [(b.euros().inc(1), "`cents`"), (b.memo().set("late"), "`memo`")] {
        let refused = db.update::<Bill>(1).set(|_| update).await.unwrap_err();
        assert_matches!(&refused, Error::Upgrade { reason, .. } if reason.contains(path));
    }
    assert_eq!(stored::<Bill>(&db).await, [bill(200)]);
}

#[derive(Model)]
#[odm(collection = "bills")]
#[upgrade(to = 2, remove("memo"))]
struct NeedsMemo {
    id: i32,
    memo: String,
}

#[derive(Model)]
#[odm(collection = "stars")]
#[schema_version(2)]
#[upgrade(to = 2, rename("followers" => "fans"))]
struct RenamedFans {
    id: i32,
    #[outlier(max = 3)]
    fans: Vec<i64>,
    has_overflow: bool,
}

#[test]
fn a_step_that_cannot_be_kept_is_refused_when_the_schema_is_linked() {
    assert!(schema![NeedsMemo].check().unwrap_err().to_string().contains("`NeedsMemo.memo`: is removed in version 2"));
    assert!(schema![RenamedFans].check().unwrap_err().to_string().contains("would not reach the overflow"));
}

#[odm_core::test(schema = schema![Cafe])]
async fn a_query_for_each_of_many_parents_fits_the_servers_pipelines(db: Odm) {
    cafes(&db).await;
    let best = db.find::<Cafe>().sort(|c| c.stars().desc()).skip(1).limit(1);
    let found = best.for_each(0..600, |c, parent| c.stars().gte(parent % 6)).await.unwrap();
    let ids = Vec::from_iter(found.iter().map(|cafes| cafes.first().map(|cafe| cafe.id)));
    assert_eq!(ids, Vec::from_iter((0..600).map(|parent| (parent % 6 < 5).then_some(2))));
}

#[odm_core::test]
async fn an_update_whose_result_cannot_be_read_says_that_it_was_applied(database: Database) {
    let db = Odm::new(database, schema![Bill]).await.unwrap();
    db.collection::<Bill>().insert_one(doc! { "_id": 1, "euros": 1i64, "tip": "none" }).await.unwrap();
    let unread = db.update::<Bill>(1).set(|b| b.euros().inc(1)).returning_new().await;
    assert_matches!(unread, Err(Error::Partial { done: 1, cause }) if matches!(*cause, Error::Decode { .. }));
    assert_eq!(stored::<Bill>(&db).await[0].get_i64("euros").unwrap(), 2);
}
