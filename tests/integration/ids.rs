//! Every kind of id, in the database and in JSON.

use std::{
    assert_matches,
    collections::{BTreeMap, HashSet},
};

use mongodb::bson::{Bson, bson, doc};
use odm_core::{Error, prelude::*};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    support::stored,
    types::{binary, oid, uuid},
};

#[derive(Clone, Debug, PartialEq, Embedded)]
struct Sku(String);

#[derive(Clone, Debug, PartialEq, Embedded)]
struct Seat {
    row: i32,
    place: i32,
}

#[derive(Clone, Debug, PartialEq, Embedded)]
#[odm(untagged)]
enum Mixed {
    Number(i64),
    Text(String),
}

/// A model and a test for each `Key = one => stored, another`.
macro_rules! ids {
    ($($test:ident, $model:ident, $(#[$form:meta])* $key:ty = $one:expr => $stored:tt, $another:expr;)*) => {$(
        #[derive(Clone, Debug, PartialEq, Model)]
        #[odm(collection = "things", id = $key)]
        struct $model {
            $(#[$form])*
            id: Id<$model>,
            n: i32,
        }

        #[odm_core::test(schema = schema![$model])]
        async fn $test(db: Odm) {
            let (one, another) = (|| Id::<$model>::new($one), || Id::<$model>::new($another));
            db.insert($model { id: one(), n: 1 }).await.unwrap();
            assert_matches!(db.insert($model { id: one(), n: 1 }).await, Err(Error::Duplicate { .. }));
            assert_eq!(db.get(another()).await.unwrap(), None);
            db.insert($model { id: another(), n: 1 }).await.unwrap();
            db.update::<$model>(one()).set(|m| m.n().inc(1)).await.unwrap();
            assert_eq!(db.get(one()).await.unwrap(), Some($model { id: one(), n: 2 }));
            let page = db.find::<$model>().page(1, None).await.unwrap();
            let next = db.find::<$model>().page(1, page.next.as_deref()).await.unwrap();
            assert_eq!(page.items[0].n + next.items[0].n, 3);
            assert!(db.delete::<$model>(another()).await.unwrap());
            assert_eq!(stored::<$model>(&db).await, [doc! { "_id": bson!($stored), "n": 2 }]);
        }
    )*};
}

ids! {
    text, ByText, String = "$n".to_owned() => "$n", String::new();
    zero, ByNumber, i64 = 0 => 0i64, -1;
    a_uuid, ByUuid, Uuid = uuid(1) => (binary(4, &[1; 16])), Uuid::nil();
    a_newtype, BySku, Sku = Sku("a".into()) => "a", Sku("b".into());
    a_struct, BySeat, Seat = Seat { row: 1, place: 2 } => { "row": 1, "place": 2 }, Seat { row: 2, place: 1 };
    an_untagged_enum, ByMixed, Mixed = Mixed::Number(1) => 1i64, Mixed::Text("1".into());
    text_as_an_object_id, ByHex, #[odm(as_object_id)] String = oid(1).to_hex() => (oid(1)), oid(2).to_hex();
    a_uuid_as_text, ByUuidText, #[odm(as_text)] Uuid = uuid(1) => (uuid(1).to_string()), uuid(2);
    text_or_an_object_id, ByEither, #[odm(text_or_object_id)] String = oid(1).to_hex() => (oid(1)), "a".to_owned();
}

#[odm_core::test(schema = schema![BySeat])]
async fn a_struct_id_is_filtered_by_one_part(db: Odm) {
    let seats = [(1, 1), (1, 2), (2, 1)].map(|(row, place)| BySeat { id: Id::new(Seat { row, place }), n: 0 });
    db.insert_many(seats.clone()).await.unwrap();
    let found = db.find::<BySeat>().filter(|s| s.id().row().eq(1)).sort(|s| s.id().place().asc());
    assert_eq!(found.await.unwrap(), seats[..2]);
}

#[odm_core::test(schema = schema![ByEither])]
async fn an_id_stored_in_its_other_spelling_is_found_and_kept(db: Odm) {
    let hex = oid(1).to_hex();
    db.collection::<ByEither>().insert_one(doc! { "_id": &hex, "n": 1 }).await.unwrap();
    assert_eq!(db.get::<ByEither>(&hex).required().await.unwrap().n, 1);
    db.replace(ByEither { id: Id::new(hex.clone()), n: 2 }).await.unwrap();
    let mut edit = db.edit::<ByEither>(&hex).await.unwrap();
    edit.n += 1;
    edit.save().await.unwrap();
    db.update::<ByEither>(&hex).set(|m| m.n().inc(1)).await.unwrap();
    assert_eq!(stored::<ByEither>(&db).await, [doc! { "_id": &hex, "n": 4 }]);
    assert!(db.delete::<ByEither>(&hex).await.unwrap());
}

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "drafts")]
struct Draft {
    #[odm(rename = "_id")]
    key: Option<ObjectId>,
    id: i32,
}

#[odm_core::test(schema = schema![Draft])]
async fn an_absent_id_is_generated_and_a_field_named_id_is_kept(db: Odm) {
    let draft = db.insert(Draft { key: None, id: 5 }).await.unwrap();
    let key = draft.key.unwrap();
    assert_eq!(stored::<Draft>(&db).await, [doc! { "_id": key, "id": 5 }]);
    assert_eq!(db.get::<Draft>(key).await.unwrap(), Some(draft));
    db.insert_many(vec![Draft { key: None, id: 6 }; 2]).await.unwrap();
    assert_eq!(db.collection::<Draft>().count_documents(doc! { "_id": { "$type": "objectId" } }).await.unwrap(), 3);
}

#[derive(Clone, Debug, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "users")]
struct User {
    id: Id<User>,
}

#[odm_core::test(schema = schema![User])]
async fn an_id_is_plain_text_in_json_and_an_object_id_in_bson(db: Odm) {
    let (id, hex) = (Id::<User>::new(oid(0xab)), oid(0xab).to_hex());
    let json = serde_json::json!({ "id": hex });
    assert_eq!(serde_json::to_value(User { id }).unwrap(), json);
    assert_eq!(serde_json::from_value::<User>(json).unwrap(), User { id });
    let map = BTreeMap::from([(id, 1)]);
    assert_eq!(serde_json::from_str::<BTreeMap<_, _>>(&serde_json::to_string(&map).unwrap()).unwrap(), map);
    assert_eq!(serde_json::to_value(Id::<ByUuid>::new(uuid(1))).unwrap(), uuid(1).to_string());
    assert_eq!(serde_json::to_value(Id::<ByNumber>::new(0)).unwrap(), 0);
    assert_eq!((id.to_string(), hex.parse().ok()), (hex, Some(id)));
    assert!("abc".parse::<Id<User>>().is_err() && Id::new(oid(1)) < id);
    assert_eq!(HashSet::from([id, id, Id::generate()]).len(), 2);
    db.collection::<User>().clone_with_type::<User>().insert_one(User { id }).await.unwrap();
    assert_eq!(stored::<User>(&db).await[0].get("id"), Some(&Bson::from(id)));
}
