//! Declared forms, serde's attributes, and data that the driver's `Collection<T>` wrote.

use std::{assert_matches, collections::BTreeMap, fmt::Debug, time::SystemTime};

use mongodb::bson::{Bson, bson, doc};
use odm_core::{
    Error,
    codec::{Stored, from_bson, to_bson},
    prelude::*,
};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::{
    support::stored,
    types::{binary, date, oid, parse, table, uuid},
};

fn hex(byte: u8) -> String {
    oid(byte).to_hex()
}

table!(identifier_forms, Identifiers {
    #[odm(as_text)] text: ObjectId = oid(0xab) => [hex(0xab)], oid(2) => (hex(2)), not [oid(1), "abc"];
    #[odm(as_text)] text_uuid: Option<Uuid> = Some(uuid(0xab)) => [uuid(0xab).to_string()], None => null, not ["abc", binary(4, &[1; 16])];
    #[odm(as_text)] texts: Vec<ObjectId> = vec![oid(1)] => [[hex(1)]], vec![oid(2)] => [hex(2)], not [[oid(1)]];
    #[odm(as_object_id)] object: String = hex(1) => [oid(1)], hex(2) => (oid(2)), not [hex(1)];
    #[odm(text_or_object_id)] either: ObjectId = oid(1) => [oid(1), hex(1)], oid(2) => (oid(2)), not ["abc", 1];
    #[odm(text_or_object_id)] any_text: String = hex(1) => [oid(1), hex(1)], "abc".into() => "abc", not [1];
    #[odm(text_or_object_id)] eithers: Vec<ObjectId> = vec![oid(1), oid(2)] => [[oid(1), oid(2)], [hex(1), oid(2)]], vec![] => [], not [["abc"]];
    #[odm(binary)] bytes: Vec<u8> = vec![1, 2] => [binary(0, &[1, 2])], vec![] => (binary(0, &[])), not [[1, 2]];
    #[odm(binary)] generic: Option<Uuid> = Some(uuid(1)) => [binary(0, &[1; 16])], Some(uuid(2)) => (binary(0, &[2; 16])), not ["abc"];
});

table!(forms_for_dirty_data, Dirty {
    #[odm(none_as = ["n/a", -1, false])] year: Option<i32> = None => ["n/a", -1, -1.0, -1i64, false, null], Some(0) => 0, not ["", true];
    #[odm(none_as = "")] name: Option<String> = Some("a".into()) => ["a"], None => "", not [1];
    #[odm(none_as = "", as_text)] owner: Option<ObjectId> = None => ["", null], Some(oid(1)) => (hex(1)), not ["abc"];
    #[odm(one_or_many)] tags: Vec<String> = vec!["a".into()] => [["a"], "a"], vec![] => [], not [1, [1], null];
    #[odm(one_or_many)] maybe: Option<Vec<i32>> = Some(vec![1]) => [[1], 1, 1.0], None => null, not ["a"];
    #[odm(one_or_many, text_or_object_id)] links: Vec<ObjectId> = vec![oid(1)] => [[oid(1)], oid(1), hex(1), [hex(1)]], vec![oid(2)] => [oid(2)], not ["abc"];
});

#[odm_core::test(schema = schema![Dirty])]
async fn operators_and_sorts_follow_the_forms(db: Odm) {
    let rows = [
        doc! { "_id": 1, "year": 1990, "tags": "a", "links": hex(1) },
        doc! { "_id": 2, "year": "n/a", "tags": ["b", "a"], "links": [oid(1), hex(1), hex(2)] },
        doc! { "_id": 3, "year": -5, "tags": "b", "links": oid(2) },
    ];
    db.collection::<Dirty>().insert_many(rows).await.unwrap();
    let sorted = db.find::<Dirty>().sort(|d| d.year().asc()).await.unwrap();
    assert_eq!(sorted.iter().map(|row| row.id).collect::<Vec<_>>(), [2, 3, 1]);
    assert_eq!(db.find::<Dirty>().filter(|d| d.links().contains(oid(1))).count().await.unwrap(), 2);
    db.update_many::<Dirty>().all().set(|d| d.tags().add_to_set("a") & d.links().pull(oid(1))).await.unwrap();
    let rows = stored::<Dirty>(&db).await;
    let column = |key: &str| rows.iter().map(|row| row.get(key).unwrap()).collect::<Bson>();
    assert_eq!(column("tags"), bson!([["a"], ["b", "a"], ["b", "a"]]));
    let links: Vec<_> = db.find::<Dirty>().sort(|d| d.id().asc()).await.unwrap().into_iter().map(|d| d.links).collect();
    assert_eq!(links, [vec![], vec![oid(2)], vec![oid(2)]]);
    assert_matches!(db.update::<Dirty>(1).set(|d| d.year().set(-1)).await, Err(Error::Encode(_)));
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(transparent)]
struct Name {
    text: String,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Strict {
    a: i32,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
struct Skips {
    a: i32,
    #[serde(skip)]
    cache: i32,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
struct Flat<T> {
    a: i32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
struct Size {
    w: i32,
    h: i32,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "UPPERCASE")]
enum Tagged {
    Dot,
    Line { len: i32 },
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
enum Keyed {
    Left(i32),
    Right(i32),
}

#[derive(Clone, Debug, Default, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Defaults {
    max_size: i32,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(try_from = "i32", into = "i32")]
struct Even(i32);

impl TryFrom<i32> for Even {
    type Error = &'static str;
    fn try_from(number: i32) -> Result<Self, Self::Error> {
        (number % 2 == 0).then_some(Self(number / 2)).ok_or("odd")
    }
}

impl From<Even> for i32 {
    fn from(even: Even) -> i32 {
        even.0 * 2
    }
}

type Extras = BTreeMap<String, i32>;

fn flat<T>(rest: T) -> Flat<T> {
    Flat { a: 1, rest }
}

table!(serde_attributes, Attributes {
    name: Name = Name { text: "a".into() } => ["a"], Name { text: "b".into() } => "b", not [{ "text": "a" }];
    strict: Strict = Strict { a: 1 } => [{ "a": 1 }], Strict { a: 2 } => { "a": 2 }, not [{ "a": 1, "b": 2 }];
    skips: Skips = Skips { a: 1, cache: 0 } => [{ "a": 1 }], Skips { a: 2, cache: 9 } => { "a": 2 }, not [{}];
    defaults: Defaults = Defaults::default() => [{ "max-size": 0 }, {}], Defaults { max_size: 1 } => { "max-size": 1 }, not [{ "max-size": null }];
    even: Even = Even(1) => [2, 2.0], Even(2) => 4, not ["2"];
});

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "bags")]
struct Bag {
    id: i32,
    inner: Flat<Extras>,
    #[odm(flatten)]
    rest: Extras,
}

#[odm_core::test(schema = schema![Bag])]
async fn a_flattened_map_holds_the_undeclared_keys(db: Odm) {
    let extras = |key: &str| Extras::from([(key.to_owned(), 2)]);
    let bag = db.insert(Bag { id: 1, inner: flat(extras("x")), rest: extras("y") }).await.unwrap();
    let found = db.find::<Bag>().filter(|b| b.rest().get("y").eq(2) & b.inner().rest().contains_key("x"));
    assert_eq!(found.await.unwrap(), std::slice::from_ref(&bag));
    assert_matches!(db.find::<Bag>().filter(|b| b.inner().eq(&bag.inner)).await, Err(Error::Usage(_)));
    assert_eq!(db.find::<Bag>().filter(|b| b.inner().rest().contains_key("a")).count().await.unwrap(), 0);
    assert_matches!(db.find::<Bag>().filter(|b| b.rest().is_empty()).await, Err(Error::Usage(_)));
    let change = Bag::fields().rest().insert("z", 3) & Bag::fields().rest().remove("y");
    db.update::<Bag>(1).set(|b| change & b.inner().set(flat(extras("w")))).await.unwrap();
    assert_eq!(stored::<Bag>(&db).await, [doc! { "_id": 1, "inner": { "a": 1, "w": 2 }, "z": 3 }]);
    assert!(db.update::<Bag>(1).set(|b| b.inner().rest().insert("a", 5)).await.is_err());
    assert!(db.update::<Bag>(1).set(|b| b.rest().set(extras("_odm"))).await.is_err());
    db.update::<Bag>(1).set(|b| b.rest().set(extras("v")) & b.inner().rest().set(Extras::new())).await.unwrap();
    assert_eq!(stored::<Bag>(&db).await, [doc! { "_id": 1, "inner": { "a": 1 }, "v": 2 }]);
    assert!(db.collection::<Bag>().update_one(doc! {}, doc! { "$set": { "z": "text" } }).await.is_err());
}

table!(flattened_enums, FlatEnums {
    tagged: Flat<Tagged> = flat(Tagged::Line { len: 2 }) => [{ "a": 1, "kind": "Line", "LEN": 2 }], flat(Tagged::Dot) => { "a": 1, "kind": "Dot" }, not [{ "a": 1 }, { "a": 1, "kind": "Line" }];
    keyed: Flat<Keyed> = flat(Keyed::Left(2)) => [{ "a": 1, "Left": 2 }, { "Left": 2, "a": 1 }], flat(Keyed::Right(2)) => { "a": 1, "Right": 2 }, not [{ "a": 1 }, { "a": 1, "Left": "x" }, { "a": 1, "Left": 2, "Right": 2 }];
});

table!(a_flattened_option, FlatOption {
    value: Flat<Option<Size>> = flat(None) => [{ "a": 1 }], flat(Some(Size { w: 2, h: 3 })) => { "a": 1, "w": 2, "h": 3 }, not [{ "w": 2, "h": 3 }];
});

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "shapes")]
struct Drawing {
    id: i32,
    #[odm(flatten)]
    shape: Tagged,
    #[odm(flatten)]
    size: Option<Size>,
}

#[odm_core::test(schema = schema![Drawing])]
async fn setting_a_flattened_field_removes_the_keys_of_its_old_value(db: Odm) {
    db.insert(Drawing { id: 1, shape: Tagged::Line { len: 2 }, size: Some(Size { w: 2, h: 3 }) }).await.unwrap();
    let found = db.find::<Drawing>().filter(|d| d.shape().is_line() & d.size().w().eq(2) & d.size().is_some());
    assert_eq!(found.count().await.unwrap(), 1);
    db.update::<Drawing>(1).set(|d| d.shape().set(Tagged::Dot) & d.size().unset()).await.unwrap();
    assert_eq!(stored::<Drawing>(&db).await, [doc! { "_id": 1, "kind": "Dot" }]);
    assert_eq!(db.find::<Drawing>().filter(|d| d.size().is_none()).count().await.unwrap(), 1);
    assert_eq!(db.update::<Drawing>(1).set(|d| d.size().w().set(9)).await.unwrap().modified, 0);
    db.modify(1, |drawing: &mut Drawing| drawing.size = Some(Size { w: 4, h: 5 })).await.unwrap();
    assert_eq!(stored::<Drawing>(&db).await, [doc! { "_id": 1, "kind": "Dot", "w": 4, "h": 5 }]);
    db.modify(1, |drawing: &mut Drawing| (drawing.shape, drawing.size) = (Tagged::Line { len: 7 }, None))
        .await
        .unwrap();
    assert_eq!(stored::<Drawing>(&db).await, [doc! { "_id": 1, "kind": "Line", "LEN": 7 }]);
}

#[odm_core::test]
async fn attributes_shape_the_same_documents_as_under_serde(database: mongodb::Database) {
    async fn agree<T>(database: &mongodb::Database, value: T)
    where
        T: Stored + Serialize + DeserializeOwned + Debug + PartialEq + Send + Sync,
    {
        let id = database.collection::<T>("values").insert_one(&value).await.unwrap().inserted_id;
        let plain = database.collection::<mongodb::bson::Document>("values");
        let theirs = Bson::from(plain.find_one(doc! { "_id": id }).projection(doc! { "_id": 0 }).await.unwrap());
        assert_eq!(to_bson(&value).unwrap().to_string(), theirs.to_string());
        assert_eq!(from_bson::<T>(&theirs).unwrap(), value);
    }
    agree(&database, flat(Extras::from([("x".into(), 1)]))).await;
    agree(&database, flat(Tagged::Line { len: 2 })).await;
    agree(&database, flat(Keyed::Left(2))).await;
    agree(&database, flat(None::<Size>)).await;
    agree(&database, flat(Some(Size { w: 2, h: 3 }))).await;
    agree(&database, flat(Defaults { max_size: 2 })).await;
    agree(&database, flat(BTreeMap::from([("x".to_owned(), (Even(2), Name { text: "a".into() }))]))).await;
    assert!(from_bson::<Even>(&bson!(3)).is_err());
    assert_eq!(from_bson::<Skips>(&bson!({ "a": 1, "cache": "x" })).unwrap(), Skips { a: 1, cache: 0 });
    assert!(to_bson(&flat(Extras::from([("a".into(), 2)]))).is_err(), "a flattened key may not repeat a field");
}

#[derive(Clone, Debug, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "legacy")]
struct Legacy {
    #[odm(rename = "id")]
    id: i32,
    #[odm(serde)]
    chrono: chrono::DateTime<chrono::Utc>,
    #[odm(serde)]
    time: time::OffsetDateTime,
    #[odm(serde)]
    jiff: jiff::Timestamp,
    #[odm(serde)]
    system: SystemTime,
    #[odm(binary)]
    uuid: Uuid,
    #[odm(serde)]
    price: Option<Decimal>,
    #[serde(with = "time::serde::rfc3339")]
    with: time::OffsetDateTime,
    day: chrono::NaiveDate,
    civil: jiff::civil::Date,
    bytes: Vec<u8>,
    #[odm(serde)]
    address: std::net::IpAddr,
}

#[odm_core::test(schema = schema![Legacy])]
async fn the_old_forms_are_what_the_driver_writes(db: Odm) {
    let time = time::OffsetDateTime::from_unix_timestamp_nanos(1_500_000_001).unwrap();
    let old = Legacy {
        id: 7,
        chrono: parse("2024-01-01T00:00:00.000000001Z"),
        time,
        jiff: parse("2024-01-01T00:00:00Z"),
        system: time.into(),
        uuid: uuid(1),
        price: Some(parse("1.50")),
        with: time,
        day: parse("2024-02-29"),
        civil: parse("2024-02-29"),
        bytes: vec![1, 2],
        address: parse("10.0.0.1"),
    };
    let typed = db.collection::<Legacy>().clone_with_type::<Legacy>();
    typed.insert_one(&old).await.unwrap();
    db.insert(old.clone()).await.unwrap();
    let mut both = stored::<Legacy>(&db).await;
    assert!(both.iter_mut().all(|row| matches!(row.remove("_id"), Some(Bson::ObjectId(_)))));
    assert_eq!(both[0], both[1]);

    let found = db.find::<Legacy>().filter(|l| l.id().eq(7) & l.uuid().eq(uuid(1))).await.unwrap();
    assert_eq!(found, [old.clone(), old.clone()]);
    let new = Legacy { price: None, with: time::OffsetDateTime::UNIX_EPOCH, ..old };
    db.update_many::<Legacy>().all().set(|l| l.price().set(new.price) & l.with().set(new.with)).await.unwrap();
    assert_eq!(typed.find_one(doc! { "with": "1970-01-01T00:00:00Z" }).await.unwrap(), Some(new));
}

#[derive(Debug, PartialEq, Embedded, Serialize)]
struct Overrides {
    #[serde(with = "time::serde::rfc3339")]
    #[odm(native)]
    at: time::OffsetDateTime,
    #[serde(skip)]
    #[odm(stored)]
    secret: i32,
    #[serde(rename = "inJson")]
    #[odm(rename = "in_store")]
    name: i32,
}

#[test]
fn our_attributes_override_serdes_for_storage_alone() {
    let value = Overrides { at: time::OffsetDateTime::UNIX_EPOCH, secret: 1, name: 2 };
    assert_eq!(to_bson(&value).unwrap(), bson!({ "at": date(0), "secret": 1, "in_store": 2 }));
    assert_eq!(serde_json::to_string(&value).unwrap(), r#"{"at":"1970-01-01T00:00:00Z","inJson":2}"#);
}
