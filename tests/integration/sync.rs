//! Validators, indexes and collections, as `sync` installs them.

use std::{assert_matches, collections::BTreeMap};

use futures_util::{TryStreamExt, future::try_join_all};
use mongodb::{
    Database,
    bson::{Document, doc},
};
use odm_core::{Error, admin::SyncNote, geo::Point, local::Server, prelude::*, schema::ExportError};

use crate::support::*;

async fn listed(database: &Database, command: Document) -> Vec<Document> {
    database.run_cursor_command(command).await.unwrap().try_collect().await.unwrap()
}

pub async fn indexes(database: &Database, collection: &str) -> BTreeMap<String, Document> {
    let all = listed(database, doc! { "listIndexes": collection }).await;
    all.into_iter().map(|index| (index.get_str("name").unwrap().to_owned(), index)).collect()
}

pub async fn options(database: &Database, collection: &str) -> Document {
    let found = listed(database, doc! { "listCollections": 1, "filter": { "name": collection } }).await;
    found[0].get_document("options").unwrap().clone()
}

#[derive(Debug, Clone, PartialEq, Embedded)]
#[odm(tag = "kind")]
enum Payment {
    Cash,
    Card { number: String },
}

/// A place to eat.
#[derive(Debug, Clone, Model)]
#[odm(collection = "places")]
#[odm(index(city, desc(stars), name = "best"))]
#[odm(index(text(name, weight = 5), text(about)))]
#[odm(index(geo(at)), index(hashed(city)), index(wildcard(extras)))]
#[odm(index(name, unique, collation(locale = "en", strength = 2)))]
#[odm(index(stars, partial(|p| p.stars().gte(4))), index(about, sparse))]
#[odm(index(closed_at, ttl = "30d"), index(payment.card.number, unique))]
struct Place {
    id: i32,
    /// As the sign shows it.
    name: String,
    #[odm(default)]
    city: String,
    #[odm(default)]
    stars: i32,
    about: Option<String>,
    #[odm(unique)]
    licence: Option<i64>,
    at: Option<Point>,
    #[odm(default)]
    extras: BTreeMap<String, String>,
    payment: Option<Payment>,
    closed_at: Option<DateTime>,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[odm_core::test(schema = schema![Place])]
async fn every_kind_of_index_is_made_once(db: Odm) {
    let made = indexes(db.database(), "places").await;
    let option = |index: &str, key: &str| made[index].get(key).unwrap().clone();
    assert_eq!(made.len(), 12, "{:?}", made.keys());
    assert_eq!(option("best", "key"), doc! { "city": 1, "stars": -1 }.into());
    assert_eq!(option("name_text_about_text", "weights"), doc! { "about": 1, "name": 5 }.into());
    assert_eq!(option("at_2dsphere", "key"), doc! { "at": "2dsphere" }.into());
    assert_eq!(option("city_hashed", "key"), doc! { "city": "hashed" }.into());
    assert_eq!(option("extras.$**_1", "key"), doc! { "extras.$**": 1 }.into());
    assert_eq!(option("stars_1", "partialFilterExpression"), doc! { "stars": { "$gte": 4 } }.into());
    assert_eq!(option("about_1", "sparse"), true.into());
    assert_eq!(odm_core::codec::from_bson(&option("closed_at_1", "expireAfterSeconds")), Ok(30 * 86_400));

    let (again, commands) = observed(db.database(), schema![Place]).await;
    assert!(again.sync().await.unwrap().steps.is_empty());
    assert_eq!(commands.take(), ["listCollections", "find", "listIndexes"]);
    again.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema![Place])]
async fn unique_indexes_pass_over_none_other_variants_and_deleted_rows(db: Odm) {
    let place = |id: i32, name: &str, payment| Place::builder().id(id).name(name).payment(payment).build();
    let card = || Payment::Card { number: "4".into() };
    db.insert_many([place(1, "Roma", card()), place(2, "Oslo", Payment::Cash), place(3, "Bern", Payment::Cash)])
        .await
        .unwrap();
    let refused = async |place| match db.insert(place).await {
        Err(Error::Duplicate { fields, .. }) => fields,
        other => panic!("{other:?}"),
    };
    assert_eq!(refused(place(4, "ROMA", Payment::Cash)).await, ["name"]);
    assert_eq!(refused(place(4, "Pisa", card())).await, ["payment.number"]);
    db.delete::<Place>(1).await.unwrap();
    db.insert(place(4, "ROMA", card())).await.unwrap();
    assert_eq!(stored::<Place>(&db).await.len(), 4);
}

#[odm_core::test]
async fn hand_made_indexes_are_known_by_meaning_and_dropped_only_on_request(database: Database) {
    let by_hand = doc! { "createIndexes": "places", "indexes": [
        { "key": { "city": 1.0, "stars": -1i64 }, "name": "mine" },
        { "key": { "closed_at": 1 }, "name": "expiry", "expireAfterSeconds": 60 },
        { "key": { "stars": 1 }, "name": "stars_1" },
    ] };
    database.run_command(by_hand).await.unwrap();
    let db = Odm::new(database.clone(), schema![Place]).await.unwrap();
    let shown = db.sync().plan().await.unwrap();
    assert_eq!(indexes(&database, "places").await.len(), 4);
    assert_eq!(shown.notes, [SyncNote::UndeclaredIndex { collection: "places".into(), name: "stars_1".into() }]);
    assert_eq!(db.sync().apply(&shown).await.unwrap().to_string(), shown.to_string());

    let made = indexes(&database, "places").await;
    assert!(
        ["mine", "stars_1", "stars_1_v2"].iter().all(|name| made.contains_key(*name)) && !made.contains_key("best")
    );
    assert_eq!(odm_core::codec::from_bson(made["expiry"].get("expireAfterSeconds").unwrap()), Ok(30 * 86_400));
    assert_eq!(db.sync().drop_undeclared().await.unwrap().to_string(), "`places`: drop the index `stars_1`\n");
    assert_eq!(indexes(&database, "places").await.len(), made.len() - 1);
}

#[odm_core::test]
async fn indexes_only_leaves_the_validator_out(database: Database) {
    let db = Odm::new(database.clone(), schema![Place]).await.unwrap();
    db.sync().indexes_only().await.unwrap();
    assert_eq!((indexes(&database, "places").await.len(), options(&database, "places").await), (12, doc! {}));
    db.sync().await.unwrap();
    let validator = options(&database, "places").await.get_document("validator").unwrap().to_string();
    assert!(validator.contains("A place to eat.") && validator.contains("As the sign shows it."));
}

#[odm_core::test]
async fn a_new_validator_leaves_dirty_documents_writable(database: Database) {
    let db = Odm::new(database.clone(), schema![Place]).await.unwrap();
    let places = db.collection::<Place>();
    places
        .insert_many([doc! { "_id": 1, "name": "Roma", "stars": "many" }, doc! { "_id": 2, "name": "Oslo" }])
        .await
        .unwrap();
    assert_eq!(db.sync().await.unwrap().notes, [SyncNote::InvalidDocuments { collection: "places".into(), count: 1 }]);
    assert!(db.sync().await.unwrap().steps.is_empty());
    assert_eq!(db.update_many::<Place>().all().set(|p| p.city().set("Here")).await.unwrap().modified, 2);
    assert!(places.update_one(doc! { "_id": 2 }, doc! { "$set": { "stars": "few" } }).await.is_err());

    places.update_one(doc! { "_id": 1 }, doc! { "$set": { "stars": 3 } }).await.unwrap();
    db.sync().await.unwrap();
    assert_eq!(options(&database, "places").await.get_str("validationLevel").unwrap(), "strict");
}

#[derive(Debug, Clone, Embedded)]
struct Reply {
    text: String,
    replies: Vec<Reply>,
}

#[derive(Debug, Clone, Embedded)]
struct Author {
    #[odm(pattern = r"^\d+$")]
    badge: String,
}

#[derive(Debug, Clone, Model)]
#[odm(collection = "threads", validation(closed))]
struct Thread {
    id: i32,
    #[odm(flatten)]
    author: Author,
    #[odm(length(max = 2))]
    flag: Option<String>,
    #[embed]
    first: Option<Reply>,
}

#[derive(Debug, Clone, Model)]
#[odm(collection = "drafts", validation(level = moderate, action = warn))]
struct Draft {
    id: i32,
}

#[odm_core::test(schema = schema![Thread, Draft])]
async fn validators_close_cut_recursion_and_match_text_as_rust_does(db: Odm) {
    let threads = db.collection::<Thread>();
    let accepts = async |id: i32, more: Document| {
        threads.insert_one(doc! { "_id": id, "badge": "7" }.into_iter().chain(more).collect::<Document>()).await.is_ok()
    };
    assert!(accepts(1, doc! { "_odm": { "touch": 1 }, "badge": "٣", "flag": "🇳🇴" }).await);
    assert!(!accepts(2, doc! { "extra": 1 }).await);
    assert!(!accepts(2, doc! { "badge": "7\n" }).await);
    assert!(!accepts(2, doc! { "flag": "abc" }).await);
    assert!(!accepts(2, doc! { "first": { "text": "", "replies": [{ "text": 1, "replies": [] }] } }).await);
    let deep = (0..45).fold(Vec::new(), |replies, _| vec![Reply { text: "x".into(), replies }]).pop();
    db.insert(Thread { id: 2, author: Author { badge: "1".into() }, flag: None, first: deep }).await.unwrap();

    let drafts = options(db.database(), "drafts").await;
    assert_eq!(
        (drafts.get_str("validationLevel").unwrap(), drafts.get_str("validationAction").unwrap()),
        ("moderate", "warn")
    );
}

#[odm_core::test(schema = schema![Draft])]
async fn the_servers_refusal_names_paths_and_no_values(db: Odm) {
    let stricter = doc! { "$jsonSchema": { "properties": { "name": { "maxLength": 4 } } } };
    db.database().run_command(doc! { "create": "places", "validator": stricter }).await.unwrap();
    let db = Odm::new(db.database().clone(), schema![Place]).await.unwrap();
    db.insert(Place::builder().id(1).name("Roma").build()).await.unwrap();
    let rename = || db.update::<Place>(1).set(|p| p.name().set("hunter2"));
    for error in [rename().await.unwrap_err(), rename().returning_new().await.unwrap_err()] {
        assert_matches!(&error, Error::Invalid { violations, .. } if violations[0].path == "name");
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

mod older {
    use odm_core::prelude::*;

    #[derive(Model)]
    #[odm(collection = "members")]
    pub struct Member {
        pub id: i32,
        #[odm(unique)]
        pub mail: String,
    }
}

#[derive(Debug, Model)]
#[odm(collection = "members")]
#[schema_version(2)]
#[upgrade(to = 2, rename("mail" => "email"))]
struct Member {
    id: i32,
    #[odm(unique)]
    email: String,
}

#[odm_core::test]
async fn releases_that_sync_at_once_leave_the_newest_schema(database: Database) {
    for round in 0..3 {
        let open = async |at: usize| {
            let schema = if (at + round).is_multiple_of(2) { schema![older::Member] } else { schema![Member] };
            Odm::new(database.clone(), schema).await.unwrap().with_prefix(&format!("r{round}_"))
        };
        let handles = futures_util::future::join_all((0..6).map(open)).await;
        try_join_all(handles.iter().map(|db| db.sync().into_future())).await.unwrap();
        let installed = options(&database, &format!("r{round}_members")).await;
        assert_eq!(installed.get_document("validator").unwrap(), &schema![Member].validators().unwrap()[0].1);
        let newer = &handles[1 - round % 2];
        newer.insert_many([1, 2].map(|id| Member { id, email: id.to_string() })).await.unwrap();
    }
}

#[odm_core::test(schema = schema![older::Member])]
async fn an_old_unique_index_keeps_serving_old_documents_without_refusing_new_ones(old: Odm) {
    old.insert_many((0..300).map(|id| older::Member { id, mail: format!("m{id}") })).await.unwrap();
    let db = Odm::new(old.database().clone(), schema![Member]).await.unwrap();
    db.sync().drop_undeclared().await.unwrap();
    assert_eq!(old.sync().await.unwrap().notes, [SyncNote::NewerSchema { collection: "members".into() }]);
    db.insert_many([-1, -2].map(|id| Member { id, email: format!("m{id}") })).await.unwrap();
    assert!(matches!(old.insert(older::Member { id: 999, mail: "m7".into() }).await, Err(Error::Duplicate { .. })));

    let by_email = || db.find::<Member>().filter(|m| m.email().eq("m7"));
    assert_eq!(by_email().await.unwrap()[0].id, 7);
    assert_eq!(examined(&by_email().explain().await.unwrap()), 1);

    assert_eq!(db.migrate().await.unwrap().finished, ["members"]);
    db.sync().drop_undeclared().await.unwrap();
    assert_eq!(Vec::from_iter(indexes(db.database(), "members").await.into_keys()), ["_id_", "_schema_v_1", "email_1"]);
}

#[derive(Debug, Model)]
#[odm(collection = "log", capped(bytes = 100_000, max = 3))]
struct Line {
    id: i32,
    text: String,
}

#[odm_core::test(schema = schema![Line])]
async fn a_capped_collection_keeps_its_last_documents(db: Odm) {
    db.insert_many((0..5).map(|id| Line { id, text: "x".into() })).await.unwrap();
    db.update::<Line>(4).set(|l| l.text().set("y")).await.unwrap();
    let kept = [doc! { "_id": 2, "text": "x" }, doc! { "_id": 3, "text": "x" }, doc! { "_id": 4, "text": "y" }];
    assert_eq!(stored::<Line>(&db).await, kept);
    assert!(db.sync().await.unwrap().steps.is_empty());

    let late = db.with_prefix("late_");
    late.insert(Line { id: 1, text: "x".into() }).await.unwrap();
    assert_eq!(late.sync().await.unwrap().notes, [SyncNote::WrongKind { collection: "log".into(), kind: "capped" }]);
}

#[tokio::test]
async fn a_missing_privilege_is_named() {
    let server = Server::standalone().await.unwrap();
    let client = mongodb::Client::with_uri_str(server.uri()).await.unwrap();
    let db = Odm::new(client.database("app"), schema![Place]).await.unwrap();
    db.database().create_collection("places").await.unwrap();
    let refuse = doc! { "failCommands": ["collMod"], "errorCode": 13 };
    let failpoint = doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": refuse };
    client.database("admin").run_command(failpoint).await.unwrap();
    let error = db.sync().await.unwrap_err().to_string();
    assert!(error.contains("may not replace the validator of `places`") && error.contains("dbAdmin"), "{error}");
    db.sync().indexes_only().await.unwrap();
    assert_eq!(indexes(db.database(), "places").await.len(), 12);
}

#[test]
fn exported_validators_are_checked_for_staleness() {
    let directory = tempfile::tempdir().unwrap();
    schema![older::Member].write_validators(&directory).unwrap();
    schema![older::Member].check_validators(&directory).unwrap();
    let stale = schema![Member].check_validators(&directory);
    assert_matches!(stale, Err(ExportError::Stale(files)) if files == [directory.path().join("members.json")]);
}
