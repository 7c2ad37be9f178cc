//! `decode_shapes`: documents made of enums, of maps and of flattened structs.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use odm_core::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    codec::{decode_floor, decode_shape},
    data::Sample,
    measure::Cases,
    models::{Address, Line, Order, Status},
};

#[derive(PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Event {
    Opened,
    Paid { amount: i64, method: Method },
    Moved { status: Status, at: DateTime },
}

#[derive(PartialEq, Embedded, Serialize, Deserialize)]
enum Method {
    Cash,
    Card { last_digits: i32 },
}

#[derive(PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "histories")]
struct Enums {
    #[serde(rename = "_id")]
    id: ObjectId,
    events: Vec<Event>,
}

#[derive(PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "stocks")]
struct Maps {
    #[serde(rename = "_id")]
    id: ObjectId,
    prices: HashMap<String, i64>,
    names: BTreeMap<String, String>,
}

#[derive(PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "baskets")]
struct MapsOfStructs {
    #[serde(rename = "_id")]
    id: ObjectId,
    lines: HashMap<String, Line>,
}

#[derive(PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "parcels")]
struct Flattened {
    #[serde(rename = "_id")]
    id: ObjectId,
    total: i64,
    #[serde(flatten)]
    address: Address,
    status: Status,
}

impl Sample for Enums {
    fn random(rng: &mut Rng) -> Self {
        let event = |_| match rng.u8(..4) {
            0 => Event::Opened,
            1 => Event::Paid { amount: rng.i64(..), method: Method::Cash },
            2 => Event::Paid { amount: rng.i64(..), method: Method::Card { last_digits: rng.i32(0..10_000) } },
            _ => Event::Moved { status: Status::Shipped, at: DateTime::from_millis(rng.i64(0..1 << 40)) },
        };
        Self { id: ObjectId::new(), events: (0..20).map(event).collect() }
    }
}

impl Sample for Maps {
    fn random(rng: &mut Rng) -> Self {
        let Order { id, lines, .. } = Order::random(rng);
        let prices = lines.iter().map(|line| (line.sku.clone(), line.price)).collect();
        Self { id, prices, names: lines.into_iter().map(|line| (line.sku, line.name)).collect() }
    }
}

impl Sample for MapsOfStructs {
    fn random(rng: &mut Rng) -> Self {
        let Order { id, lines, .. } = Order::random(rng);
        Self { id, lines: lines.into_iter().map(|line| (line.sku.clone(), line)).collect() }
    }
}

impl Sample for Flattened {
    fn random(rng: &mut Rng) -> Self {
        let Order { id, total, ship_to, status, .. } = Order::random(rng);
        Self { id, total, address: ship_to, status }
    }
}

pub async fn decode() -> Result<Cases> {
    Ok(vec![
        ("enums", decode_shape::<Enums>().await?),
        ("maps of scalars", decode_shape::<Maps>().await?),
        ("their floor", floor_of_maps().await?),
        ("maps of structs", decode_shape::<MapsOfStructs>().await?),
        ("flattened", decode_shape::<Flattened>().await?),
    ])
}

/// The ratio of a side that only fills the maps, from entries that are decoded already.
async fn floor_of_maps() -> Result<f64> {
    let fill = |Maps { id, prices, names }| {
        let (prices, names) = (Vec::from_iter(prices), Vec::from_iter(names));
        move || Maps { id, prices: prices.iter().cloned().collect(), names: names.iter().cloned().collect() }
    };
    decode_floor(fill).await
}
