//! Inferred models. `inferred/models.rs` is both the expected text and code that this test compiles.

#[path = "inferred/documents.rs"]
mod documents;

#[allow(dead_code, clippy::type_complexity)]
mod models {
    include!("inferred/models.rs");
}

use std::sync::{Arc, Mutex};

use models::*;
use mongodb::{
    Database,
    bson::{Document, RawDocumentBuf, doc},
};
use odm_core::{Error, admin::infer, prelude::*};

use crate::support::stored;

#[odm_core::test]
async fn the_inferred_code_is_the_file_that_is_compiled_here(database: Database) {
    documents::fill(&database).await;
    let inferred = infer(&database).collections(documents::COLLECTIONS).await.unwrap();
    let written = concat!(env!("CARGO_TARGET_TMPDIR"), "/models.rs");
    std::fs::write(written, &inferred.code).unwrap();
    assert!(inferred.code.lines().eq(include_str!("inferred/models.rs").lines()), "compare with {written}");
    let read: Vec<_> = inferred.models.iter().map(|model| (model.collection.as_str(), model.documents)).collect();
    assert_eq!(read, documents::COLLECTIONS.into_iter().zip([40, 30, 40, 2, 40]).collect::<Vec<_>>());
}

#[odm_core::test]
async fn the_models_read_every_document_and_their_validators_accept_it(database: Database) {
    documents::fill(&database).await;
    let db = Odm::new(database.clone(), models::schema()).await.unwrap();
    let orders = db.find::<Order>().await.unwrap();
    assert_eq!((orders.len(), orders[1].status, orders[1].drop_off.longitude()), (40, Status::InTransit, 0.5));
    assert_eq!(db.find::<Order>().filter(|o| o.gift_wrap().is_none()).count().await.unwrap(), 20);

    let readings = db.find::<Reading>().await.unwrap();
    assert_eq!((readings.len(), readings.iter().filter(|reading| reading.weight.is_none()).count()), (30, 18));
    assert_eq!(readings[0].tags, ["a0"]);

    let odd = db.find::<Field2OddKey>().await.unwrap();
    assert_eq!((odd.len(), odd[0].wide.len()), (40, 450));
    assert_eq!(odd[0].others_2.keys().collect::<Vec<_>>(), ["", "$price", "a.b"]);
    assert_eq!(db.find::<Abyss>().await.unwrap().len(), 2);
    assert_eq!(db.find::<OrderNumber>().await.unwrap().len(), 40);

    let plan = Odm::new(database, schema![Order, Reading, Field2OddKey, Abyss]).await.unwrap().sync().await.unwrap();
    assert_eq!(plan.notes, []);
}

#[odm_core::test]
async fn a_tidy_document_is_written_as_it_was_read(database: Database) {
    documents::fill(&database).await;
    let db = Odm::new(database, schema![Order]).await.unwrap();
    let (before, orders) = (stored::<Order>(&db).await, db.find::<Order>().await.unwrap());
    db.collection::<Order>().delete_many(doc! {}).await.unwrap();
    db.insert_many(orders).import().await.unwrap();
    for document in before {
        let same: Document =
            document.iter().filter(|(key, _)| *key != "titles").map(|(k, v)| (k.clone(), v.clone())).collect();
        let found = db.collection::<Order>().find_one(same).await.unwrap().expect("a value has changed");
        assert_eq!(found.get("titles"), document.get("titles"));
        assert_eq!(found.keys().filter(|key| *key != "_schema_v").count(), document.len());
    }
}

#[odm_core::test]
async fn a_sample_says_so_and_leaves_its_enums_open(database: Database) {
    documents::fill(&database).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let sampled = infer(&database).collections(["orders"]).sample(39);
    let inferred = sampled.on_progress(move |step| log.lock().unwrap().push((step.done, step.total))).await.unwrap();
    assert!(inferred.code.contains("// Inferred from a sample of 39 documents."), "{}", inferred.code);
    assert!(inferred.code.contains("    #[odm(untagged)]\n    Other(String),\n"), "{}", inferred.code);
    assert_eq!(*seen.lock().unwrap(), [(0, 39), (39, 39)]);
}

#[odm_core::test]
async fn broken_text_and_repeated_keys_do_not_mislead(database: Database) {
    let mut bytes = odm_core::codec::to_bytes(&doc! { "_id": 1, "a": 1, "b": 2, "text": "XX" }).unwrap();
    for (from, to) in [(b'b', b'a'), (b'X', 0xFF)] {
        bytes.iter_mut().filter(|byte| **byte == from).for_each(|byte| *byte = to);
    }
    let documents = [bytes, odm_core::codec::to_bytes(&doc! { "_id": 2 }).unwrap()];
    let raw = documents.map(|bytes| RawDocumentBuf::from_bytes(bytes).unwrap());
    database.collection::<RawDocumentBuf>("things").insert_many(raw).await.unwrap();
    let code = infer(&database).await.unwrap().code;
    assert!(code.contains("pub a: Option<i32>,") && !code.contains("pub text"), "{code}");
    assert!(code.contains("// Left out, for broken UTF-8 or more than 100 levels: \"text\"."), "{code}");
}

#[odm_core::test]
async fn a_missing_or_empty_collection_is_named(database: Database) {
    let refusal = async |names: &[&str]| match infer(&database).collections(names.to_vec()).await {
        Err(Error::Usage(message)) => message,
        other => panic!("{other:?}"),
    };
    assert!(refusal(&[]).await.contains("has no collection"));
    database.create_collection("empty").await.unwrap();
    assert!(refusal(&["nowhere"]).await.contains("has no collection `nowhere`"));
    assert_eq!(refusal(&["empty"]).await, "`empty` has no documents to infer a model from");
    database.collection("users").insert_one(doc! { "name": "Ada" }).await.unwrap();
    let names: Vec<_> = infer(&database).await.unwrap().models.into_iter().map(|model| model.name).collect();
    assert_eq!(names, ["User"]);
}
