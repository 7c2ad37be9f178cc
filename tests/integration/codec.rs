//! The codec against bson's serde, and the validator against the codec.

use std::collections::BTreeMap;

use mongodb::bson::{Bson, Document, doc};
use odm_core::{
    Error,
    codec::{from_bytes, to_bytes},
    prelude::*,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
enum External {
    Unit,
    Newtype(i32),
    Tuple(i32, String),
    Record { size: u16 },
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Internal {
    Unit,
    Newtype(Pair<i32>),
    Record { size: u16 },
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Unit,
    Newtype(String),
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
struct Pair<T> {
    left: T,
    right: Option<T>,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
struct Cents(i64);

#[derive(Clone, Debug, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "samples")]
#[serde(rename_all = "camelCase")]
struct Sample {
    #[serde(rename = "_id")]
    id: i64,
    small_number: u8,
    price: Cents,
    ratio: f64,
    #[serde(default, alias = "label")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    maybe: Option<(bool, char)>,
    counts: BTreeMap<String, u32>,
    enums: (External, Internal, Adjacent, Untagged),
    #[serde(flatten)]
    pair: Pair<String>,
}

fn sample(id: i64, random: &mut fastrand::Rng) -> Sample {
    let text: String = (0..random.usize(0..6)).map(|_| random.char('!'..='é')).collect();
    let external = [
        External::Unit,
        External::Newtype(random.i32(..)),
        External::Tuple(1, text.clone()),
        External::Record { size: 7 },
    ];
    let internal =
        [Internal::Unit, Internal::Newtype(Pair { left: 1, right: None }), Internal::Record { size: random.u16(..) }];
    Sample {
        id,
        small_number: random.u8(..),
        price: Cents(random.i64(..)),
        ratio: random.f64(),
        name: text.clone(),
        maybe: random.bool().then_some((true, 'é')),
        counts: (0..random.u32(0..3)).map(|n| (format!("k{n}"), random.u32(..))).collect(),
        enums: (
            random.choice(external).unwrap(),
            random.choice(internal).unwrap(),
            random.choice([Adjacent::Unit, Adjacent::Newtype(text.clone())]).unwrap(),
            random.choice([Untagged::Number(3), Untagged::Text(text.clone())]).unwrap(),
        ),
        pair: Pair { left: text.clone(), right: random.bool().then_some(text) },
    }
}

fn bytes(document: &Document) -> Vec<u8> {
    mongodb::bson::RawDocumentBuf::try_from(document).unwrap().into_bytes()
}

#[odm_core::test(schema = schema![Sample])]
async fn our_bytes_are_the_drivers_and_read_back_in_any_order(db: Odm) {
    let mut random = fastrand::Rng::with_seed(1);
    let samples: Vec<_> = (0..300).map(|id| sample(id, &mut random)).collect();
    db.collection::<Sample>().clone_with_type::<Sample>().insert_many(&samples).await.unwrap();
    for (sample, stored) in samples.iter().zip(crate::support::stored::<Sample>(&db).await) {
        assert_eq!(to_bytes(sample).unwrap(), bytes(&stored));
        let mut fields: Vec<_> = stored.into_iter().chain(doc! { "unknown": [1, { "a": 2 }] }).collect();
        random.shuffle(&mut fields);
        assert_eq!(&from_bytes::<Sample>(&bytes(&fields.into_iter().collect())).unwrap(), sample);
        let equal = db
            .find::<Sample>()
            .filter(|s| s.id().eq(sample.id) & s.enums().eq(&sample.enums) & s.counts().eq(&sample.counts));
        assert_eq!(equal.await.unwrap(), std::slice::from_ref(sample));
    }
}

#[odm_core::test(schema = schema![Sample])]
async fn the_validator_accepts_what_the_decoder_accepts(db: Odm) {
    let odd = doc! { "values": [null, 3, 3.0, 3.5, -1, 70_000, (1i64 << 60), 1e17, "", "text", true, [], [true, "x"], {}, { "a": 1 }, { "a": -1 }] };
    let (mut random, mut id, mut accepted) = (fastrand::Rng::with_seed(2), 0, 0);
    for key in ["smallNumber", "price", "ratio", "name", "label", "maybe", "counts", "enums", "left", "right"] {
        for value in odd.get_array("values").unwrap().iter().map(Some).chain([None]) {
            id += 1;
            let mut document: Document = from_bytes(&to_bytes(&sample(id, &mut random)).unwrap()).unwrap();
            document.remove(if key == "label" { "name" } else { key });
            document.extend(value.map(|value| (key.to_owned(), value.clone())));
            let (decodes, is_stored) = (
                from_bytes::<Sample>(&bytes(&document)).is_ok(),
                db.collection::<Sample>().insert_one(&document).await.is_ok(),
            );
            assert_eq!(decodes, is_stored, "{key}: {value:?}");
            accepted += i64::from(decodes);
        }
    }
    assert!(accepted > 20 && accepted < id);
}

#[test]
fn damaged_or_deep_bytes_are_errors() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut refused = 0;
    for id in 0..5_000 {
        let mut damaged = to_bytes(&sample(id, &mut random)).unwrap();
        let at = random.usize(..damaged.len());
        assert!(from_bytes::<Sample>(&damaged[..at]).is_err());
        damaged[at] = random.u8(..);
        refused += usize::from(from_bytes::<Sample>(&damaged).is_err())
            + usize::from(from_bytes::<Document>(&damaged).is_err());
    }
    assert!(refused > 1_000);
    let deep = (0..110).fold(doc! {}, |inner, _| doc! { "a": Bson::Document(inner) });
    assert!(from_bytes::<Document>(&bytes(&deep)).unwrap_err().to_string().contains("deeper than 100"));
}

#[test]
fn a_text_is_read_exactly_when_it_is_utf8() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(4), 0);
    for round in 0..20_000 {
        let letters = &['a', '\0', 'é', '€', '\u{d7ff}', '🌍', '\u{10ffff}'][..1 + round % 7];
        let text = String::from_iter(
            (0..random.usize(1..[8, 40, 200][round % 3])).map(|_| letters[random.usize(..letters.len())]),
        );
        let mut stored = bytes(&doc! { "t": &text });
        let content = stored.len() - 2 - text.len()..stored.len() - 2;
        stored[random.usize(content.clone())] = random.u8(..);
        let expected = std::str::from_utf8(&stored[content]).ok();
        let read = from_bytes::<BTreeMap<String, String>>(&stored).ok();
        assert_eq!(read.as_ref().map(|fields| &*fields["t"]), expected);
        refused += usize::from(expected.is_none());
    }
    assert!((5_000..19_000).contains(&refused));
}

#[odm_core::test]
async fn an_undecodable_document_is_one_error_that_says_where(database: mongodb::Database) {
    use futures_util::StreamExt;
    let (db, mut random) = (Odm::new(database, schema![Sample]).await.unwrap(), fastrand::Rng::with_seed(4));
    db.insert_many((0..3).map(|id| sample(id, &mut random))).await.unwrap();
    db.collection::<Sample>().update_one(doc! { "_id": 1 }, doc! { "$set": { "counts.x": "hunter2" } }).await.unwrap();
    let results: Vec<_> = db.find::<Sample>().sort(|s| s.id().asc()).stream().collect().await;
    let [Ok(_), Err(error @ Error::Decode { .. }), Ok(_)] = &results[..] else { panic!("{results:?}") };
    assert_eq!(
        error.to_string(),
        "cannot read document 1 of `samples`: at `counts.x`: expected an integer, found string"
    );
}
