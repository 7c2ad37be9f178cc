//! Non-ASCII text, sparse options, an enum, a map and six levels of nesting.

use std::collections::BTreeMap;

use fastrand::Rng;
use mongodb::{
    Collection,
    bson::{Document, doc},
};
use odm_core::{codec, prelude::*};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Debug, Clone, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "items", index(group, price, id), index(price, id))]
#[allow(clippy::duplicated_attributes, reason = "two indexes share their fields")]
pub struct Item {
    #[serde(rename = "_id")]
    pub id: i64,
    pub name: String,
    pub group: i32,
    pub price: i64,
    pub tags: Vec<String>,
    pub state: State,
    pub labels: BTreeMap<String, String>,
    pub part: Part,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sold_at: Option<DateTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buyer: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum State {
    Listed,
    Reserved { by: String, days: i32 },
}

#[derive(Debug, Clone, PartialEq, Embedded, Serialize, Deserialize)]
pub struct Part {
    pub code: i32,
    pub inner: Option<Box<Part>>,
}

#[derive(Debug, PartialEq, View, Deserialize)]
#[odm(of = Item)]
pub struct Label {
    pub name: String,
    pub price: i64,
}

pub const PER_GROUP: usize = 10;

pub fn word(rng: &mut Rng) -> String {
    ["Größe", "北京烤鸭", "Ελλάδα", "naïve ☕", "مرحبا", "plain"][rng.usize(..6)].repeat(rng.usize(1..3))
}

pub fn item(id: i64) -> Item {
    let rng = &mut Rng::with_seed(id as u64);
    Item {
        id,
        name: word(rng),
        group: id as i32 / PER_GROUP as i32,
        price: rng.i64(0..1_000_000),
        tags: (0..rng.usize(..4)).map(|_| word(rng)).collect(),
        state: if rng.bool() { State::Listed } else { State::Reserved { by: word(rng), days: rng.i32(1..9) } },
        labels: (0..rng.usize(..4)).map(|_| (word(rng), word(rng))).collect(),
        part: (1..6).fold(Part { code: 0, inner: None }, |inner, code| Part { code, inner: Some(Box::new(inner)) }),
        note: (rng.u8(..10) == 0).then(|| word(rng)),
        weight: (rng.u8(..10) == 0).then(|| rng.f64()),
        sold_at: (rng.u8(..10) == 0).then(|| DateTime::from_millis(id)),
        buyer: (rng.u8(..10) == 0).then_some(id),
    }
}

/// The driver's typed collection, which is all that the hand-written side takes from its handle.
pub fn typed<M: Model>(side: &Odm) -> Collection<M> {
    side.collection::<M>().clone_with_type()
}

/// Leaves only these items, stored as another program might: with shuffled fields, and some that are undeclared.
pub async fn store(side: &Odm, items: impl Iterator<Item = Item>) -> Result<()> {
    let foreign = |item: Item| {
        let stored: Document = codec::from_bytes(&codec::to_bytes(&item)?)?;
        let mut fields = Vec::from_iter(stored.into_iter().chain(doc! { "__v": 0, "legacy": { "codes": [1, 2, 3] } }));
        Rng::with_seed(item.id as u64).shuffle(&mut fields);
        Result::Ok(Document::from_iter(fields))
    };
    let documents = items.map(foreign).collect::<Result<Vec<_>>>()?;
    side.collection::<Item>().delete_many(doc! {}).await?;
    if !documents.is_empty() {
        side.collection::<Item>().insert_many(documents).await?;
    }
    Ok(())
}
