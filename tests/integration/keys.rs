//! Several models in one collection, against plain sets of their keys.

use std::{assert_matches, collections::BTreeSet};

use futures_util::future::try_join_all;
use mongodb::bson::doc;
use odm_core::{prelude::*, store::Event};

use crate::{explain::examined_by, support::*, sync::indexes};

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "app")]
#[key(org = String)]
struct Org {
    id: Id<Org>,
    name: String,
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "app")]
#[key(user = String, under = Org)]
struct User {
    id: Id<User>,
    name: String,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "app")]
#[key(note = i64, under = User)]
struct Note {
    id: Id<Note>,
    words: i32,
}

fn schema() -> Schema {
    schema![Note, Org, User]
}

const TEXTS: [&str; 12] =
    ["google", "googleplex", "Google", "google plus", "google#user#x", "google$", "", "%23", "a,b", "\0", "é", "\n"];

#[odm_core::test(schema = schema())]
async fn a_family_is_one_range_and_each_model_sees_its_own_kind(db: Odm) {
    db.insert_many(TEXTS.map(|name| Org { id: Org::key(name), name: name.into() })).await.unwrap();
    let work = |task: i64| {
        let (db, mut random) = (db.clone(), fastrand::Rng::with_seed(task as u64));
        tokio::spawn(async move {
            let mut notes = BTreeSet::new();
            for _ in 0..40 {
                let (org, user) = (TEXTS[random.usize(0..12)], TEXTS[random.usize(0..12)]);
                let (id, number) = (
                    User::key(&Org::key(org), user),
                    [i64::MIN, -100, -8, 0, 8, 100, i64::MAX - 3][random.usize(0..7)] + task,
                );
                db.replace(User { id: id.clone(), name: user.into(), deleted_at: None }).upsert().await.unwrap();
                db.replace(Note { id: Note::key(&id, number), words: 1 }).upsert().await.unwrap();
                notes.insert((org.to_owned(), user.to_owned(), number));
            }
            notes
        })
    };
    let notes: BTreeSet<_> = try_join_all((0..4).map(work)).await.unwrap().into_iter().flatten().collect();
    let users: BTreeSet<_> = notes.iter().map(|(org, user, _)| (org, user)).collect();
    assert_eq!(stored::<Org>(&db).await.len(), 12 + users.len() + notes.len());
    let parts = |note: &Note| {
        let user = note.id.key().parent();
        (user.key().parent().key().segment().clone(), user.key().segment().clone(), *note.id.key().segment())
    };
    let in_order = db.find::<Note>().sort(|n| n.id().asc()).await.unwrap();
    assert_eq!(Vec::from_iter(in_order.iter().map(parts)), Vec::from_iter(notes.clone()));
    for org in TEXTS {
        let family = db.family(&Org::key(org)).await.unwrap();
        assert_eq!(family.of::<Org>().await.unwrap(), [Org { id: Org::key(org), name: org.into() }]);
        let own = users.iter().filter(|(own, _)| *own == org).map(|(_, user)| user.to_string());
        assert_eq!(
            Vec::from_iter(family.of::<User>().await.unwrap().into_iter().map(|user| user.name)),
            Vec::from_iter(own)
        );
        let under = db.find::<Note>().filter(|n| n.id().is_under(&Org::key(org))).sort(|n| n.id().asc()).await.unwrap();
        assert_eq!(
            (under.len(), &under),
            (notes.iter().filter(|note| note.0 == org).count(), &family.of::<Note>().await.unwrap())
        );
    }
    let size = 1
        + users.iter().filter(|user| user.0 == "google").count()
        + notes.iter().filter(|note| note.0 == "google").count();
    let read = async |db: Odm| drop(db.family(&Org::key("google")).await.unwrap());
    assert_eq!(
        (examined_by(&db, schema(), read).await, indexes(db.database(), "app").await.len()),
        (vec![size as u64], 1)
    );

    assert_eq!(db.update_many::<Org>().all().set(|o| o.name().set("renamed")).await.unwrap().matched, 12);
    assert_eq!(db.delete_many::<User>().all().await.unwrap(), users.len() as u64);
    assert!(db.family(&Org::key("google")).await.unwrap().of::<User>().await.unwrap().is_empty());
    assert_eq!(db.delete_many::<Note>().all().await.unwrap(), notes.len() as u64);
    assert_eq!(db.collection::<Org>().count_documents(doc! { "name": "renamed" }).await.unwrap(), 12);
    assert_eq!(stored::<Org>(&db).await.len(), 12 + users.len());
}

#[odm_core::test(schema = schema())]
async fn keys_are_stored_as_text_and_validated_by_kind(db: Odm) {
    let (ada, app, mut changes) =
        (User::key(&Org::key("acme"), "ada"), db.collection::<User>(), db.watch::<User>().await.unwrap());
    db.insert(Note { id: Note::key(&ada, 9), words: 1 }).await.unwrap();
    db.insert(User::builder().id(ada.clone()).name("Ada").build()).await.unwrap();
    assert_matches!(changes.next().await.unwrap(), Some(Event::Inserted { id, .. }) if id == ada);
    let ids = Vec::from_iter(stored::<User>(&db).await.iter().map(|row| row.get_str("_id").unwrap().to_owned()));
    assert_eq!(ids, ["org#acme#user#ada", "org#acme#user#ada#note#00000000000000000009"]);
    assert_eq!(serde_json::from_str::<Id<User>>(&serde_json::to_string(&ada).unwrap()).unwrap(), ada);
    for forged in ["org#acme", "org#acme#user#a#b", "user#ada", "org#acme#user#%61da", "org#a c#user#ada", &ids[1]] {
        assert!(forged.parse::<Id<User>>().is_err(), "{forged}");
    }
    assert!(app.insert_one(doc! { "_id": "org#acme#user#bo", "words": 1 }).await.is_err());
    app.insert_one(doc! { "_id": "team#red" }).await.unwrap();
    assert!(db.sync().await.unwrap().steps.is_empty() && schema().validators().unwrap().len() == 1);
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(user = String, under = Org)]
#[schema_version(2)]
#[upgrade(to = 2, rename("name" => "login"))]
struct LaterUser {
    id: Id<LaterUser>,
    #[odm(unique)]
    login: String,
}

#[odm_core::test(schema = schema())]
async fn one_kind_is_migrated_without_the_others(old: Odm) {
    let org = old.insert(Org { id: Org::key("acme"), name: "Acme".into() }).await.unwrap();
    old.insert(User::builder().id(User::key(&org.id, "ada")).name("Ada").build()).await.unwrap();
    let db = Odm::new(old.database().clone(), schema![Org, LaterUser]).await.unwrap();
    db.sync().await.unwrap();
    db.insert(LaterUser { id: LaterUser::key(&org.id, "acme"), login: "Acme".into() }).await.unwrap();
    assert_eq!(db.migrate().await.unwrap().upgraded, 1);
    db.insert(Org { id: Org::key("next"), name: "Next".into() }).await.unwrap();
    assert_eq!(stored::<Org>(&db).await[0], doc! { "_id": "org#acme", "name": "Acme" });
    assert!(db.sync().await.unwrap().steps.is_empty());
}

#[derive(Model)]
#[odm(collection = "app")]
#[key(team = u32)]
struct Team {
    id: Id<Team>,
    #[odm(unique)]
    name: String,
}

#[test]
fn kinds_that_would_get_in_each_others_way_are_refused() {
    assert!(schema![Org, Team].check().unwrap_err().to_string().contains("would also bind `Org`"));
    assert!(schema![User, LaterUser].check().unwrap_err().to_string().contains("has the same `#[key]`"));
}

#[odm_core::test(schema = schema())]
async fn a_collation_does_not_widen_a_family(db: Odm) {
    let user = |org: &str| User { id: User::key(&Org::key(org), "ada"), name: org.into(), deleted_at: None };
    db.insert_many(["acme", "ACME"].map(user)).await.unwrap();
    let found = db.find::<User>().filter(|u| u.id().is_under(&Org::key("acme"))).collation(ignoring_case());
    assert_eq!(found.await.unwrap(), [user("acme")]);
}
