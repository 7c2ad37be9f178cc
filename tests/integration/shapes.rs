//! Seeded properties of the codec and the validator, over many shapes.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt::Debug,
    sync::Arc,
};

use fastrand::Rng;
use futures_util::TryStreamExt;
use mongodb::{
    bson::{Binary, Bson, Decimal128, Document, RawDocumentBuf, Timestamp, bson, doc},
    error::ErrorKind,
};
use odm_core::{
    codec::{from_bson, from_bytes, to_bytes},
    prelude::*,
};
use serde::{Deserialize, Serialize};

use crate::random::*;

records! {
    /// The shapes whose stored form is serde's.
    #[derive(Clone, Debug, PartialEq, Model, Serialize, Deserialize)]
    #[odm(collection = "shared")]
    #[serde(rename_all = "camelCase")]
    struct Shared {
        #[serde(rename = "_id")]
        id: i32,
        tiny: i8,
        short: i16,
        long: i64,
        byte: u8,
        unsigned_short: u16,
        unsigned: u32,
        unsigned_long: u64,
        single: f32,
        double: f64,
        flag: bool,
        letter: char,
        #[serde(default, alias = "extra")]
        text: String,
        unit: (),
        object_id: ObjectId,
        date: DateTime,
        stamp: Timestamp,
        decimal: Decimal128,
        binary: Binary,
        anything: Bson,
        document: Document,
        newtype: Cents,
        #[serde(skip_serializing_if = "Option::is_none")]
        left_out: Option<(bool, char)>,
        boxed: Option<Box<Part>>,
        shared: Arc<Vec<u8>>,
        array: [Option<u16>; 2],
        queue: VecDeque<Vec<i32>>,
        set: BTreeSet<String>,
        map: BTreeMap<String, Option<u32>>,
        map_of_lists: BTreeMap<String, Vec<Part>>,
        color: Color,
        external: External,
        internal: Internal,
        adjacent: Adjacent,
        untagged: Untagged,
        open: Open,
        externals: Vec<Option<External>>,
        internals: BTreeMap<String, Internal>,
        adjacents: (Adjacent, Option<Adjacent>),
        untaggeds: Vec<Untagged>,
        flat_struct: Flat<Part>,
        flat_option: Flat<Option<Size>>,
        flat_map: Flat<BTreeMap<String, i32>>,
        flat_internal: Flat<Internal>,
        flat_adjacent: Flat<Adjacent>,
        flat_keyed: Flat<Keyed>,
        strict: Strict,
        #[serde(flatten)]
        size: Size,
    }

    #[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        size: Option<u8>,
    }

    /// The shapes that bson's serde refuses, or stores in another way.
    #[derive(Clone, Debug, PartialEq, Model)]
    #[odm(collection = "own")]
    struct Own {
        id: i32,
        by_number: BTreeMap<i64, bool>,
        by_enum: BTreeMap<Color, Part>,
        by_id: BTreeMap<ObjectId, i32>,
        instant: chrono::DateTime<chrono::Utc>,
        uuid: Option<uuid::Uuid>,
        price: rust_decimal::Decimal,
        #[odm(as_text)]
        text_id: ObjectId,
        #[odm(as_text)]
        text_uuids: Vec<uuid::Uuid>,
        #[odm(text_or_object_id)]
        either: Option<ObjectId>,
        #[odm(binary)]
        bytes: Vec<u8>,
        #[odm(none_as = ["", -7])]
        year: Option<u16>,
        #[odm(one_or_many)]
        parts: Vec<Part>,
        #[odm(one_or_many, text_or_object_id)]
        links: Option<Vec<ObjectId>>,
    }
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
enum Keyed {
    Newtype(i32),
    Record { size: i32 },
}

choices! { |rng| [] Keyed: Self::Newtype(any(rng)), Self::Record { size: any(rng) }; }

#[odm_core::test(schema = schema![Shared])]
async fn our_bytes_are_serdes(db: Odm) {
    let mut rng = Rng::with_seed(1);
    let values: Vec<_> = (0..500).map(|id| Shared { id, ..any(&mut rng) }).collect();
    db.collection::<Shared>().clone_with_type::<Shared>().insert_many(&values).await.unwrap();
    let raw = db.collection::<Shared>().clone_with_type::<RawDocumentBuf>();
    let stored: Vec<_> = raw.find(doc! {}).sort(doc! { "_id": 1 }).await.unwrap().try_collect().await.unwrap();
    assert_eq!(stored.len(), values.len());
    for (value, theirs) in values.iter().zip(stored) {
        assert!(to_bytes(value).unwrap() == theirs.as_bytes(), "{value:?}");
    }
    assert_eq!(db.find::<Shared>().sort(|s| s.id().asc()).await.unwrap(), values);
}

fn shuffled(rng: &mut Rng, value: Bson) -> Bson {
    match value {
        Bson::Array(items) => items.into_iter().map(|item| shuffled(rng, item)).collect(),
        Bson::Document(fields) => {
            let mut fields: Vec<_> = fields.into_iter().map(|(key, value)| (key, shuffled(rng, value))).collect();
            rng.shuffle(&mut fields);
            Document::from_iter(fields).into()
        }
        other => other,
    }
}

fn round_trip<M: Model + Random + Debug + PartialEq>() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..500 {
        let value: M = any(&mut rng);
        let mut bytes = to_bytes(&value).unwrap();
        assert_eq!(from_bytes::<M>(&bytes).unwrap(), value);
        assert_eq!(from_bson::<M>(&shuffled(&mut rng, from_bytes(&bytes).unwrap())).unwrap(), value);
        assert!(from_bytes::<M>(&bytes[..rng.usize(..bytes.len())]).is_err());
        assert!(from_bytes::<M>(&[&bytes[..], &[0]].concat()).is_err());
        // Whatever damaged bytes read as can be written again.
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        assert!(from_bytes::<M>(&bytes).iter().all(|damaged| to_bytes(damaged).is_ok()));
    }
}

#[test]
fn values_read_back_in_any_field_order() {
    round_trip::<Shared>();
    round_trip::<Own>();
}

/// Inserts documents that each differ from a valid one in one place, and compares the two verdicts on each.
async fn compare_verdicts<M: Model + Random>(db: &Odm, count: i32) {
    let others = bson!([
        null, 3, 3.0, 3.5, -1, -7.0, 256, 70_000, (1i64 << 40), (1i64 << 60), 1e17, 1e300, (f64::NAN), (f64::INFINITY),
        "", "x", "text", "Unit", "record", "Record", true, [], [1, 2], [true, "x"], [[]], [null], {}, { "size": 1 },
        { "size": "x" }, { "kind": "unit" }, { "t": "Unit" }, (DateTime::from_millis(1)), (ObjectId::from_bytes([1; 12])),
        ("7".parse::<Decimal128>().unwrap()),
    ]);
    let (mut rng, mut paths) = (Rng::with_seed(3), Vec::new());
    let damaged = |id| {
        let mut document: Document = from_bytes(&to_bytes(&any::<M>(&mut rng)).unwrap()).unwrap();
        document.insert("_id", id);
        paths.push(mutate(&mut rng, &mut document, others.as_array().unwrap()));
        document
    };
    let documents: Vec<_> = (0..count).map(damaged).collect();
    for batch in documents.chunks(100) {
        let error = db.collection::<M>().insert_many(batch).ordered(false).await.unwrap_err();
        assert!(matches!(*error.kind, ErrorKind::InsertMany(_)), "{error}");
    }
    let accepted = db.collection::<M>().distinct("_id", doc! {}).await.unwrap();
    let accepted: BTreeSet<_> = accepted.iter().filter_map(Bson::as_i32).collect();
    let disagreement = |(id, (document, path)): (i32, (Document, String))| {
        let field = document.get(path.split('.').next().unwrap()).cloned();
        let error = from_bson::<M>(&document.into()).err();
        (error.is_none() != accepted.contains(&id)).then(|| format!("{path} in {}: {error:?}", Bson::from(field)))
    };
    let disagreements: Vec<_> = (0..).zip(documents.into_iter().zip(paths)).filter_map(disagreement).collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(accepted.len() > count as usize / 5);
}

#[odm_core::test(schema = schema![Shared, Own])]
async fn the_validator_accepts_exactly_what_the_decoder_accepts(db: Odm) {
    compare_verdicts::<Shared>(&db, 4_000).await;
    compare_verdicts::<Own>(&db, 1_500).await;
}

#[test]
fn a_map_takes_the_first_of_two_equal_keys() {
    let bytes = mongodb::bson::rawdoc! { "a": 1, "b": 2, "b": 3, "a": 4 }.into_bytes();
    let expected = [("a".to_owned(), 1), ("b".to_owned(), 2)];
    assert_eq!(from_bytes(&bytes), Ok(BTreeMap::from(expected.clone())));
    assert_eq!(from_bytes(&bytes), Ok(std::collections::HashMap::from(expected)));
}

#[test]
fn a_length_that_lies_reserves_nothing() {
    // A string, an array, a document and binary data that each claim 2 GiB.
    for tag in [0x02, 0x03, 0x04, 0x05] {
        let bytes = [13, 0, 0, 0, tag, b'a', 0, 0xff, 0xff, 0xff, 0x7f, 0, 0];
        assert_eq!(*from_bytes::<Document>(&bytes).unwrap_err().problem(), odm_core::codec::Problem::Malformed);
    }
}
