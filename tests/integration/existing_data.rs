//! Collections that other programs write too.

use std::{assert_matches, collections::BTreeMap};

use mongodb::bson::{Bson, Document, bson, doc};
use odm_core::{Error, prelude::*};

use crate::{
    random::{Internal, Part, Size, Untagged},
    support::*,
    types::oid,
};

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "people")]
struct Person {
    id: i32,
    #[odm(rename = "\u{feff}full name")]
    name: String,
    r#type: Option<String>,
    #[odm(unique)]
    badge: Option<i32>,
    #[odm(none_as = [-1, ""])]
    age: Option<i32>,
    size: Option<Size>,
    #[odm(default)]
    notes: Vec<Document>,
    #[odm(revision, rename = "__v", default)]
    revision: i32,
}

async fn insert(db: &Odm, id: i32, fields: Document) -> Document {
    let mut person = doc! { "_id": id, "\u{feff}full name": "Ada" };
    person.extend(fields);
    db.collection::<Person>().insert_one(&person).await.unwrap();
    person
}

#[odm_core::test(schema = schema![Person])]
async fn a_save_touches_only_what_changed(db: Odm) {
    let (db, commands) = observed(db.database(), schema![Person]).await;
    let mut null = insert(&db, 1, doc! { "type": null, "size": { "h": 1.0, "unit": "cm", "w": 2 }, "__v": 0 }).await;
    let mut missing = insert(&db, 2, doc! { "theirs": [1], "__v": 0 }).await;
    for (id, expected) in [(1, &mut null), (2, &mut missing)] {
        let mut person = db.edit::<Person>(id).await.unwrap();
        commands.take();
        person.save().await.unwrap();
        assert_eq!(commands.take(), [""; 0]);
        person.name = "Eve".into();
        person.size.iter_mut().for_each(|size| size.w = 3);
        person.save().await.unwrap();
        expected.extend(doc! { "\u{feff}full name": "Eve", "__v": 1 });
    }
    null.insert("size", doc! { "h": 1.0, "unit": "cm", "w": 3 });
    assert_eq!(stored::<Person>(&db).await, [null, missing]);
    let found = db.find::<Person>().filter(|p| p.name().eq("Eve") & p.r#type().is_none());
    assert_eq!(found.clone().count().await.unwrap(), 2);
    assert_eq!(found.filter(|p| p.r#type().exists()).distinct(|p| p.id()).await.unwrap(), [1]);
}

#[odm_core::test(schema = schema![Person])]
async fn every_write_raises_a_revision_that_another_program_keeps(db: Odm) {
    insert(&db, 1, doc! { "notes": [{ "a": 1 }, { "a": 1, "b": 2 }] }).await;
    db.update::<Person>(1).set(|p| p.notes().pull(doc! { "a": 1 })).await.unwrap();
    db.update_many::<Person>().all().set(|p| p.notes().push(doc! { "$each": [1, 2] })).await.unwrap();
    let person = db.modify(1, |person: &mut Person| person.age = Some(3)).await.unwrap();
    db.replace(Person { age: Some(4), ..person }).await.unwrap();
    let now = stored::<Person>(&db).await.remove(0);
    assert_eq!((&now["notes"], &now["__v"]), (&bson!([{ "a": 1, "b": 2 }, { "$each": [1, 2] }]), &bson!(4)));
}

#[odm_core::test(schema = schema![Person])]
async fn a_duplicate_is_no_conflict_and_none_is_no_duplicate(db: Odm) {
    insert(&db, 1, doc! { "badge": 7 }).await;
    let ada = db.get::<Person>(1).required().await.unwrap();
    db.insert_many([2, 3].map(|id| Person { id, badge: None, ..ada.clone() })).await.unwrap();
    let mut other = db.edit::<Person>(2).await.unwrap();
    other.badge = Some(7);
    assert_matches!(other.save().await, Err(Error::Duplicate { fields, .. }) if fields == ["badge"]);
    let more =
        [(4, None), (5, Some(7)), (3, Some(8)), (6, Some(8))].map(|(id, badge)| Person { id, badge, ..ada.clone() });
    let kept = db.transaction(|tx| async move { tx.insert_many(more).ignore_duplicates().await }).await.unwrap();
    assert_eq!(kept.iter().map(|person| person.id).collect::<Vec<_>>(), [4, 6]);
    assert_eq!(db.collection::<Person>().count_documents(doc! { "badge": null }).await.unwrap(), 3);
}

#[odm_core::test(schema = schema![Person])]
async fn a_sentinel_is_never_a_value(db: Odm) {
    let before = [insert(&db, 1, doc! { "age": 1 }).await, insert(&db, 2, doc! { "age": -1 }).await];
    assert_eq!(db.delete_many::<Person>().filter(|p| p.age().eq(-1)).await.unwrap(), 0);
    let age = Person::fields().age();
    for update in [age.dec(2), age.mul(-1), age.min(-1), age.set(-1)] {
        assert_matches!(db.update::<Person>(1).set(|_| update).await, Err(Error::Encode(_)));
    }
    assert_eq!(stored::<Person>(&db).await, before);
}

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "things")]
struct Thing {
    id: Bson,
    rank: Option<i32>,
    #[odm(default)]
    values: Vec<Untagged>,
    state: Option<Internal>,
    #[odm(flatten)]
    rest: BTreeMap<String, Bson>,
}

#[odm_core::test(schema = schema![Thing])]
async fn pages_and_large_writes_visit_ids_of_every_type(db: Odm) {
    let ids = bson!([null, 1, 2.5, 3i64, "a", "b", { "k": 1 }, (oid(1)), true, (DateTime::from_millis(0))]);
    let things = ids.as_array().unwrap().iter().map(|id| doc! { "_id": id });
    db.collection::<Thing>().insert_many(things).await.unwrap();
    for query in [db.find::<Thing>(), db.find::<Thing>().sort(|t| t.rank().asc())] {
        let (mut seen, mut token) = (Vec::new(), None::<String>);
        for _ in 0..4 {
            let page = query.clone().page(3, token.as_deref()).await.unwrap();
            seen.extend(page.items.into_iter().map(|thing| thing.id));
            token = page.next;
        }
        assert_eq!((Bson::from(seen), token), (ids.clone(), None));
    }
    // Two changes to one field are made in memory.
    db.update_many::<Thing>().all().set(|t| t.rank().inc(1) & t.rank().mul(2)).await.unwrap();
    assert_eq!(db.collection::<Thing>().count_documents(doc! { "rank": 2 }).await.unwrap(), 10);
}

#[odm_core::test(schema = schema![Thing])]
async fn a_new_variant_does_not_read_what_the_old_one_left(db: Odm) {
    let thing = doc! { "_id": 1, "state": { "kind": "newer", "note": "theirs", "other": 1 } };
    db.collection::<Thing>().insert_one(thing).await.unwrap();
    db.update_one::<Thing>().set(|t| t.state().set(Internal::Newtype(Part { size: 1, note: None }))).await.unwrap();
    assert_eq!(
        stored::<Thing>(&db).await[0]["state"],
        bson!({ "kind": "newtype", "note": null, "other": 1, "size": 1 })
    );
}

#[odm_core::test(schema = schema![Thing])]
async fn what_the_server_cannot_tell_apart_is_refused(db: Odm) {
    #[derive(View)]
    #[odm(of = Thing)]
    struct Rest {
        rest: BTreeMap<String, Bson>,
    }
    let thing = doc! { "_id": 1, "rank": 1, "values": [{ "w": 1, "h": 2 }, { "w": 1 }], "colour": "red" };
    db.collection::<Thing>().insert_one(thing).await.unwrap();
    let view = db.find::<Thing>().select::<Rest>().one().await.unwrap().unwrap();
    assert_eq!(view.rest, [("colour".to_owned(), "red".into())].into());
    assert_matches!(db.find::<Thing>().distinct(|t| t.rest()).await, Err(Error::Usage(_)));

    let line = Untagged::Line { w: 1 };
    assert_matches!(db.find::<Thing>().filter(|t| t.values().contains(&line)).await, Err(Error::Usage(_)));
    let widen = |t: &Fields<Thing>| t.values().matching(|value| value.eq(&line)).set(Untagged::Line { w: 2 });
    db.update_one::<Thing>().set(widen).await.unwrap();
    assert_eq!(stored::<Thing>(&db).await[0]["values"], bson!([{ "w": 1, "h": 2 }, { "w": 2 }]));
    db.update_one::<Thing>().set(|t| t.values().pull(Untagged::Line { w: 2 }) & t.values().pull(&line)).await.unwrap();
    assert_eq!(stored::<Thing>(&db).await[0]["values"], bson!([{ "w": 1, "h": 2 }]));
}
