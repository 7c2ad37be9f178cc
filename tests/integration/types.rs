//! Every stored type, through insert, read, filter, update and the validator.

use std::{
    assert_matches,
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    fmt::Debug,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use indexmap::IndexMap;
use mongodb::bson::{self, Binary, Bson, Document, RawDocumentBuf, Timestamp, bson, doc, rawdoc, spec::BinarySubtype};
use odm_core::{
    Error,
    codec::{from_bson, to_bson},
    geo::{Geometry, Point, Polygon},
    prelude::*,
};
use rust_decimal::Decimal;
use serde_json::json;
use uuid::Uuid;

use crate::support::stored;

/// One field of a `table!`, which has an old and a new value.
pub struct Column<M> {
    pub key: &'static str,
    /// Stored values that read as the old value. The first is the one that is written.
    pub spellings: Bson,
    pub new: Bson,
    pub refused: Bson,
    pub is_old: Filter<M>,
    pub is_new: Filter<M>,
    pub set_new: Update<M>,
}

pub async fn check<M: Identified + Clone + Debug + PartialEq>(db: &Odm, old: M, columns: Vec<Column<M>>) {
    db.insert(old.clone()).await.unwrap();
    let (base, plain) = (stored::<M>(db).await.remove(0), db.collection::<M>());
    let count = async |filter: &Filter<M>| db.find::<M>().filter(|_| filter.clone()).count().await.unwrap();
    for Column { key, spellings, new, refused, is_old, is_new, set_new } in columns {
        let with = |value: &Bson| {
            let mut document = base.clone();
            document.insert(key, value);
            document
        };
        let spellings = spellings.as_array().unwrap();
        assert_eq!(base.get(key), spellings.first(), "{key}");
        for spelling in spellings {
            plain.replace_one(doc! {}, with(spelling)).await.unwrap_or_else(|error| panic!("{key}: {error}"));
            assert_eq!(db.find::<M>().await.unwrap(), std::slice::from_ref(&old), "{key}: {spelling}");
            let counts = [count(&is_old).await, count(&!is_old.clone()).await, count(&is_new).await];
            assert_eq!(counts, [1, 0, 0], "{key}: {spelling}");
            let update = db.update_one::<M>().filter(|_| is_old.clone()).set(|_| set_new.clone());
            assert_ne!(update.returning_new().await.unwrap().unwrap(), old, "{key}: {spelling}");
            assert_eq!(stored::<M>(db).await, [with(&new)], "{key}: {spelling}");
            assert_eq!([count(&is_old).await, count(&is_new).await], [0, 1], "{key}: {spelling}");
        }
        for value in refused.as_array().unwrap() {
            assert!(from_bson::<M>(&with(value).into()).is_err(), "the decoder took {key}: {value}");
            assert!(plain.replace_one(doc! {}, with(value)).await.is_err(), "the validator took {key}: {value}");
        }
    }
}

/// A test of a model whose fields read `name: Type = old => [spellings], new => stored, not [refused];`.
macro_rules! table {
    ($test:ident, $model:ident { $(
        $(#[$attribute:meta])* $field:ident: $type:ty = $old:expr => $spellings:tt, $new:expr => $stored:tt, not $refused:tt;
    )* }) => {
        #[derive(Clone, Debug, PartialEq, Model)]
        #[odm(collection = "table")]
        struct $model {
            id: i32,
            $($(#[$attribute])* $field: $type,)*
        }

        #[odm_core::test(schema = schema![$model])]
        async fn $test(db: Odm) {
            let (old, new) = ($model { id: 1, $($field: $old,)* }, $model { id: 1, $($field: $new,)* });
            let columns = vec![$($crate::types::Column {
                key: stringify!($field),
                spellings: bson!($spellings),
                new: bson!($stored),
                refused: bson!($refused),
                is_old: $model::fields().$field().eq(&old.$field),
                is_new: $model::fields().$field().eq(&new.$field),
                set_new: $model::fields().$field().set(&new.$field),
            },)*];
            $crate::types::check(&db, old, columns).await;
        }
    };
}
pub(crate) use table;

pub fn date(millis: i64) -> DateTime {
    DateTime::from_millis(millis)
}

pub fn oid(byte: u8) -> ObjectId {
    ObjectId::from_bytes([byte; 12])
}

pub fn uuid(byte: u8) -> Uuid {
    Uuid::from_bytes([byte; 16])
}

pub fn binary(subtype: u8, bytes: &[u8]) -> Binary {
    Binary { subtype: BinarySubtype::from(subtype), bytes: bytes.to_vec() }
}

pub fn parse<T: std::str::FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

fn decimal(text: &str) -> bson::Decimal128 {
    parse(text)
}

/// Made from bytes, because bson 2 and bson 3 give a `Regex` fields of different types.
fn regex(pattern: &str) -> bson::Regex {
    let bytes = [&[pattern.len() as u8 + 11, 0, 0, 0, 0x0B, b'r', 0], pattern.as_bytes(), b"\0i\0\0"].concat();
    odm_core::codec::from_bytes::<HashMap<String, _>>(&bytes).unwrap().remove("r").unwrap()
}

table!(scalars, Scalars {
    tiny: i8 = -128 => [-128, -128i64, -128.0], 127 => 127, not [128, 1.5, "1", null];
    short: u16 = 3 => [3, 3i64, 3.0], 65_535 => 65_535, not [3.5, 70_000, -1];
    word: u32 = 0 => [0i64, 0, 0.0], u32::MAX => 4_294_967_295i64, not [4_294_967_296i64, -1];
    long: u64 = 1 => [1i64, 1], (1 << 63) - 1 => (i64::MAX), not [-1, 1e17];
    huge: i128 = -1 => [-1i64], i64::MIN.into() => (i64::MIN), not [1e30];
    single: f32 = 2.0 => [2.0, 2, 2i64], 0.1 => (f64::from(0.1f32)), not ["2"];
    flag: bool = true => [true], false => false, not [1];
    letter: char = 'é' => ["é"], '$' => "$", not ["", "ab"];
    boxed: Box<str> = "a".into() => ["a"], "$b".into() => "$b", not [1];
    shared: Arc<str> = "a".into() => ["a"], "".into() => "", not [["a"]];
    cow: Cow<'static, str> = "a".into() => ["a"], "b".into() => "b", not [null];
    address: IpAddr = parse("10.0.0.1") => ["10.0.0.1"], parse("::1") => "::1", not [[10, 0, 0, 1]];
    socket: SocketAddr = parse("10.0.0.1:80") => ["10.0.0.1:80"], parse("[::1]:1") => "[::1]:1", not [80];
});

table!(types_of_other_crates, Foreign {
    system: SystemTime = SystemTime::UNIX_EPOCH - Duration::from_millis(5) => [date(-5)], SystemTime::UNIX_EPOCH => (date(0)), not [5];
    utc: chrono::DateTime<chrono::Utc> = parse("1970-01-01T00:00:01Z") => [date(1000)], parse("1969-12-31T23:59:59.9995Z") => (date(-1)), not ["1970-01-01T00:00:01Z"];
    naive: chrono::NaiveDateTime = parse("1970-01-01T00:00:01") => [date(1000)], parse("1970-01-01T00:00:00.0019") => (date(1)), not [1000i64];
    day: chrono::NaiveDate = parse("2024-02-29") => ["2024-02-29"], parse("0001-01-01") => "0001-01-01", not [date(0)];
    offset: time::OffsetDateTime = time::OffsetDateTime::UNIX_EPOCH => [date(0)], time::OffsetDateTime::from_unix_timestamp_nanos(-1).unwrap() => (date(-1)), not [0];
    stamp: jiff::Timestamp = parse("1970-01-01T01:00:01+01:00") => [date(1000)], parse("1969-12-31T23:59:59.9995Z") => (date(-1)), not [""];
    civil: jiff::civil::Date = parse("2024-02-29") => ["2024-02-29"], parse("2025-01-01") => "2025-01-01", not [1];
    unique: Uuid = uuid(1) => [binary(4, &[1; 16])], uuid(2) => (binary(4, &[2; 16])), not [uuid(1).to_string()];
    price: Decimal = parse("2.00") => [decimal("2.00"), decimal("2"), 2, 2i64], Decimal::MIN => (decimal("-79228162514264337593543950335")), not ["2", 2.5];
    ordered: IndexMap<String, i32> = [("b".into(), 1), ("a".into(), 2)].into() => [{ "b": 1, "a": 2 }, { "a": 2.0, "b": 1 }], IndexMap::new() => {}, not [{ "a": "x" }, []];
    json: serde_json::Value = json!({ "a": [1, null, 0.5] }) => [{ "a": [1i64, null, 0.5] }, { "a": [1, null, 0.5] }], json!({ "$gt": "" }) => { "$gt": "" }, not [];
    json_item: serde_json::Value = json!([1]) => [[1i64]], json!(1) => 1i64, not [];
    json_null: serde_json::Value = json!([null]) => [[null]], json!(null) => null, not [];
});

table!(bson_values, Values {
    object_id: ObjectId = oid(1) => [oid(1)], oid(2) => (oid(2)), not [oid(1).to_hex()];
    instant: DateTime = DateTime::MIN => [DateTime::MIN], DateTime::MAX => (DateTime::MAX), not [0];
    stamp: Timestamp = Timestamp { time: 1, increment: 2 } => [Timestamp { time: 1, increment: 2 }], Timestamp { time: 2, increment: 1 } => (Timestamp { time: 2, increment: 1 }), not [date(1)];
    exact: bson::Decimal128 = decimal("7") => [decimal("7"), 7], decimal("1E+400") => (decimal("1E+400")), not [7.5];
    blob: Binary = binary(0x80, b"a") => [binary(0x80, b"a")], binary(0, b"a") => (binary(0, b"a")), not ["a"];
    old_blob: Binary = binary(2, b"a") => [binary(2, b"a")], binary(2, b"") => (binary(2, b"")), not [1];
    pattern: bson::Regex = regex("a") => [regex("a")], regex(".*") => (regex(".*")), not ["a"];
    anything: Bson = bson!("text") => ["text"], regex(".*").into() => (regex(".*")), not [];
    bound: Bson = Bson::MinKey => [Bson::MinKey], Bson::MaxKey => (Bson::MaxKey), not [];
    document: Document = doc! { "a": 1, "b": [2] } => [{ "a": 1, "b": [2] }, { "b": [2], "a": 1 }], doc! { "a": 1, "b": 2 } => { "a": 1, "b": 2 }, not [[], 1];
    raw: RawDocumentBuf = rawdoc! { "a": { "b": 1 } } => [{ "a": { "b": 1 } }], rawdoc! { "a.b": 1 } => { "a.b": 1 }, not ["a"];
    point: Point = Point::new(1.0, 2.0) => [{ "type": "Point", "coordinates": [1.0, 2.0] }, { "coordinates": [1, 2], "type": "Point" }], Point::new(2.0, 1.0) => { "type": "Point", "coordinates": [2.0, 1.0] }, not [{ "type": "Point", "coordinates": [1] }];
    shape: Geometry = Geometry::GeometryCollection { geometries: vec![Geometry::Point { coordinates: [1.0, 2.0] }] } => [{ "type": "GeometryCollection", "geometries": [{ "type": "Point", "coordinates": [1.0, 2.0] }] }], Geometry::MultiPoint { coordinates: vec![] } => { "type": "MultiPoint", "coordinates": [] }, not [{ "type": "Blob" }];
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Embedded)]
#[odm(rename_all = "lowercase")]
enum Color {
    Red,
    #[odm(alias = "azure")]
    Blue,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Embedded)]
struct Code(u16);

#[derive(Clone, Debug, PartialEq, Embedded)]
struct Tree {
    size: i32,
    children: Vec<Tree>,
    next: Option<Box<Tree>>,
}

fn leaf(size: i32) -> Tree {
    Tree { size, children: vec![], next: None }
}

table!(containers, Containers {
    boxed: Box<i32> = Box::new(1) => [1, 1.0], Box::new(2) => 2, not ["1"];
    shared: Arc<Vec<i32>> = Arc::new(vec![1]) => [[1]], Arc::default() => [], not [1];
    array: [u8; 2] = [1, 2] => [[1, 2], [1.0, 2i64]], [2, 1] => [2, 1], not [[1], [1, 2, 3], [1, 256]];
    tuple: (i32, String) = (1, "a".into()) => [[1, "a"]], (1, "b".into()) => [1, "b"], not [["a", 1], [1], [1, "a", 2]];
    queue: VecDeque<Option<i32>> = [None, Some(1)].into() => [[null, 1]], [None].into() => [null], not [null];
    nested: Vec<Vec<i32>> = vec![vec![]] => [[[]]], vec![] => [], not [[1]];
    sorted: BTreeSet<i32> = [2, 1].into() => [[1, 2], [2, 1]], [1].into() => [1], not [["a"]];
    hashed: HashSet<String> = ["a".into()].into() => [["a"]], HashSet::new() => [], not ["a"];
    by_number: HashMap<i64, bool> = [(-1, true)].into() => [{ "-1": true }], [(0, true)].into() => { "0": true }, not [{ "a": true }, { "01": true }];
    by_enum: BTreeMap<Color, i32> = [(Color::Red, 1)].into() => [{ "red": 1 }], [(Color::Blue, 1)].into() => { "blue": 1 }, not [{ "green": 1 }, { "azure": 1 }];
    by_newtype: BTreeMap<Code, i32> = [(Code(7), 1)].into() => [{ "7": 1 }], [(Code(8), 1)].into() => { "8": 1 }, not [{ "x": 1 }, { "-1": 1 }];
    by_id: BTreeMap<ObjectId, i32> = [(oid(1), 1)].into() => [{ (oid(1).to_hex()): 1 }], BTreeMap::new() => {}, not [{ "x": 1 }];
    by_uuid: BTreeMap<Uuid, i32> = [(uuid(1), 1)].into() => [{ (uuid(1).to_string()): 1 }], BTreeMap::new() => {}, not [{ "x": 1 }];
    tree: Tree = Tree { next: Some(Box::new(leaf(2))), ..leaf(1) } => [{ "size": 1, "children": [], "next": { "size": 2, "children": [], "next": null } }, { "size": 1, "children": [], "next": { "children": [], "size": 2 } }], Tree { children: vec![leaf(2)], ..leaf(1) } => { "size": 1, "children": [{ "size": 2, "children": [], "next": null }], "next": null }, not [{ "size": 1, "children": [{}] }];
});

#[derive(Clone, Debug, PartialEq, Embedded)]
enum Level {
    Low,
    #[odm(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Embedded)]
#[odm(tag = "kind")]
enum Event {
    Click {
        x: i32,
    },
    #[odm(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Embedded)]
enum Open {
    Known,
    #[odm(untagged)]
    Custom(String),
}

table!(enum_fallbacks, Fallbacks {
    color: Color = Color::Blue => ["blue", "azure"], Color::Red => "red", not ["green", 1];
    level: Level = Level::Unknown => ["Unknown", "Newer"], Level::Low => "Low", not [1];
    event: Event = Event::Unknown => [{ "kind": "Unknown" }, { "kind": "Drag", "x": 1 }], Event::Click { x: 1 } => { "kind": "Click", "x": 1 }, not [{ "kind": "Click" }, {}];
    open: Open = Open::Custom("mine".into()) => ["mine"], Open::Known => "Known", not [1];
});

#[test]
fn values_without_an_exact_stored_form_are_errors() {
    assert!(to_bson(&u64::MAX).is_err() && to_bson(&i128::MIN).is_err() && to_bson(&json!(u64::MAX)).is_err());
    assert!(to_bson(&BTreeMap::from([("a\0".to_owned(), 1)])).is_err());
    assert!(to_bson(&(0..120).fold(leaf(0), |tree, _| Tree { next: Some(Box::new(tree)), ..leaf(0) })).is_err());
    for text in ["NaN", "1E+40", "1E-40"] {
        assert!(from_bson::<Decimal>(&decimal(text).into()).is_err(), "{text}");
    }
    assert!(from_bson::<jiff::Timestamp>(&DateTime::MAX.into()).is_err());
    assert!(from_bson::<time::OffsetDateTime>(&DateTime::MIN.into()).is_err());
    assert!(from_bson::<Uuid>(&binary(3, &[1; 16]).into()).is_err());
}

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "places", index(geo(at)))]
struct Place {
    id: i32,
    at: Point,
}

#[odm_core::test(schema = schema![Place])]
async fn places_are_found_by_distance_and_area(db: Odm) {
    db.insert_many([3, 0, 2, 1].map(|id| Place { id, at: Point::new(f64::from(id), 0.0) })).await.unwrap();
    let ids = |places: Vec<Place>| places.iter().map(|place| place.id).collect::<Vec<_>>();
    let near = || db.find::<Place>().filter(|p| p.at().near(Point::new(2.1, 0.0), 150_000.0));
    assert_eq!(ids(near().await.unwrap()), [2, 3, 1]);
    assert_eq!(ids(near().sort(|p| p.id().asc()).await.unwrap()), [1, 2, 3]);
    assert_eq!(near().count().await.unwrap(), 3);
    let area = Polygon::new([[0.5, -1.0], [2.5, -1.0], [2.5, 1.0], [0.5, 1.0]]);
    let at = Place::fields().at();
    for (filter, expected) in [(at.within(&area), [1, 2]), (at.intersects(&area), [1, 2]), (!at.within(&area), [0, 3])]
    {
        assert_eq!(ids(db.find::<Place>().filter(|_| filter).sort(|p| p.id().asc()).await.unwrap()), expected);
    }
    let off_the_globe = db.find::<Place>().filter(|p| p.at().near(Point::new(0.0, 91.0), 1.0)).await;
    assert_matches!(off_the_globe, Err(Error::Usage(_)));
}

trait Reading: odm_core::codec::Stored + Send + Sync {
    const COLLECTION: &'static str;
}

impl Reading for i32 {
    const COLLECTION: &'static str = "counts";
}

impl Reading for String {
    const COLLECTION: &'static str = "notes";
}

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = T::COLLECTION)]
struct Entry<T: Reading> {
    id: i32,
    value: T,
}

#[odm_core::test(schema = schema![Entry<i32>, Entry<String>])]
async fn a_generic_model_has_a_collection_and_a_validator_for_each_type(db: Odm) {
    db.insert(Entry { id: 1, value: 5 }).await.unwrap();
    db.insert(Entry { id: 1, value: "five".to_owned() }).await.unwrap();
    db.update::<Entry<i32>>(1).set(|e| e.value().inc(1)).await.unwrap();
    assert_eq!(db.find::<Entry<String>>().filter(|e| e.value().starts_with("fi")).count().await.unwrap(), 1);
    assert_eq!(stored::<Entry<i32>>(&db).await, [doc! { "_id": 1, "value": 6 }]);
    assert_eq!(stored::<Entry<String>>(&db).await, [doc! { "_id": 1, "value": "five" }]);
    assert_eq!(db.collection::<Entry<String>>().name(), "notes");
    assert!(db.collection::<Entry<String>>().insert_one(doc! { "_id": 2, "value": 6 }).await.is_err());
}
