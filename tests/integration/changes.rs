//! Change streams.

use std::{assert_matches, time::Duration};

use mongodb::bson::doc;
use odm_core::{
    Error,
    prelude::*,
    store::{Changes, Event, ResumeToken},
};
use shop_models::*;

use crate::support::*;

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "notes")]
struct Note {
    id: Id<Note>,
    #[odm(tenant)]
    team: String,
    text: String,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

async fn next<M: Identified>(changes: &mut Changes<M>) -> Event<M> {
    tokio::time::timeout(Duration::from_secs(20), changes.next()).await.unwrap().unwrap().unwrap()
}

#[odm_core::test(schema = schema())]
async fn events_are_typed_and_resume_from_text(db: Odm) {
    let mut changes = db.watch::<Product>().await.unwrap();
    let lamp = product(&db, 300).await;
    let id = lamp.id;
    assert_eq!(next(&mut changes).await, Event::Inserted { id, document: lamp.clone() });
    let token = changes.resume_token().unwrap().to_string();
    drop(changes);

    db.collection::<Product>().update_one(doc! {}, doc! { "$inc": { "_odm.touch": 1 } }).await.unwrap();
    db.update(id).set(|p| p.stock().set(1)).await.unwrap();
    let mut changes = db.watch::<Product>().resume_after(token.parse().unwrap()).await.unwrap();
    assert_eq!(next(&mut changes).await, Event::Updated { id, document: Product { stock: 1, ..lamp } });
    db.delete(id).await.unwrap();
    assert_eq!(next(&mut changes).await, Event::Deleted { id });

    db.collection::<Product>().drop().await.unwrap();
    assert_matches!(changes.next().await, Err(Error::Usage(_)));
    assert_eq!(changes.next().await.unwrap(), None);
    assert_matches!("not a token".parse::<ResumeToken>(), Err(Error::Usage(_)));
}

#[odm_core::test(schema = schema())]
async fn old_documents_are_upgraded_and_a_bad_one_is_one_error(db: Odm) {
    let mut changes = db.watch::<Customer>().await.unwrap();
    let old =
        doc! { "name": "Ada King", "email": "a@example.com", "addresses": [], "order_count": 0, "total_spent": 0 };
    db.collection::<Customer>().insert_many([doc! { "name": 1 }, old]).bypass_document_validation(true).await.unwrap();
    assert!(changes.next().await.is_err());
    assert_matches!(next(&mut changes).await, Event::Inserted { document, .. } if document.family_name == "King");
}

#[odm_core::test(schema = schema![Note])]
async fn a_tenant_sees_only_its_own_events(db: Odm) {
    let (ours, theirs) = (db.tenant("a"), db.tenant("b"));
    assert!(matches!(db.watch::<Note>().await, Err(Error::Usage(_))));
    let no_images = doc! { "collMod": "notes", "changeStreamPreAndPostImages": { "enabled": false } };
    db.database().run_command(no_images).await.unwrap();
    assert!(matches!(ours.watch::<Note>().await, Err(Error::Usage(_))));
    db.sync().await.unwrap();
    let mut changes = ours.watch::<Note>().await.unwrap();

    let mut id = Id::generate();
    for (handle, team) in [(&theirs, "b"), (&ours, "a")] {
        id = Id::generate();
        handle.insert(Note { id, team: team.into(), text: "one".into(), deleted_at: None }).await.unwrap();
        handle.update(id).set(|n| n.text().set("two")).await.unwrap();
        handle.delete(id).await.unwrap();
        db.collection::<Note>().delete_one(doc! { "_id": id }).await.unwrap();
    }
    let note = |text: &str| Note { id, team: "a".into(), text: text.into(), deleted_at: None };
    assert_eq!(next(&mut changes).await, Event::Inserted { id, document: note("one") });
    assert_eq!(next(&mut changes).await, Event::Updated { id, document: note("two") });
    assert_eq!(next(&mut changes).await, Event::Deleted { id });
    assert_eq!(next(&mut changes).await, Event::Deleted { id });
}

#[odm_core::test(schema = schema())]
async fn a_transaction_cannot_watch(db: Odm) {
    let watched = db.transaction(|tx| async move { tx.watch::<Product>().await.map(drop) }).await;
    assert_matches!(watched, Err(Error::Usage(_)));
}
