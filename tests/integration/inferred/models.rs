use std::collections::BTreeMap;

use odm_core::bson::{Binary, Bson, Decimal128, Document, Regex, Timestamp, Uuid};
use odm_core::geo;
use odm_core::prelude::*;

// Inferred from 40 documents.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "orders", rename_all = "camelCase")]
pub struct Order {
    pub id: Id<Order>,
    pub order_number: i32,
    pub placed_at: DateTime,
    pub status: Status,
    pub note: String,
    pub line_items: Vec<LineItem>,
    pub drop_off: geo::Point,
    pub coupon_code: Option<String>,
    pub visits_by_day: BTreeMap<String, i64>,
    pub titles: BTreeMap<String, String>,
    #[odm(rename = "__v", revision)]
    pub revision: i32,
    #[odm(skip_serializing_if = "Option::is_none")]
    pub gift_wrap: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Embedded)]
#[odm(rename_all = "snake_case")]
pub enum Status {
    Delivered,
    InTransit,
    Placed,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
#[odm(rename_all = "camelCase")]
pub struct LineItem {
    #[odm(rename = "_id")]
    pub id: ObjectId,
    pub sku: String,
    pub unit_price: f64,
}

// Inferred from 30 documents.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "readings", id = String)]
#[schema_version(3)]
// The fields below fit every stored version, so the steps change nothing.
#[upgrade(to = 2)]
#[upgrade(to = 3)]
#[allow(clippy::duplicated_attributes)]
pub struct Reading {
    pub id: Id<Reading>,
    #[odm(none_as = ["", "n/a"])]
    pub weight: Option<f64>,
    #[odm(one_or_many)]
    pub tags: Vec<String>,
    #[odm(text_or_object_id, none_as = "")]
    pub owner: Option<ObjectId>,
    #[odm(one_or_many, text_or_object_id)]
    pub parents: Vec<Option<ObjectId>>,
    #[odm(text_or_object_id)]
    pub slug: String,
    #[odm(as_text)]
    pub session: Uuid,
    pub device: Uuid,
    #[odm(binary)]
    pub avatar: Vec<u8>,
    pub thumbnails: Vec<Binary>,
    pub legacy_id: Binary,
    #[odm(none_as = false)]
    pub address: Option<Address>,
    #[odm(one_or_many)]
    pub phones: Vec<Phone>,
    pub zip: ZipValue,
    pub shape: ShapeValue,
    pub anything: Option<Bson>,
    pub serial: i64,
    pub measure: Bson,
    pub price: Decimal128,
    pub ratio: Bson,
    pub matrix: Vec<Vec<Option<i32>>>,
    pub links: BTreeMap<String, String>,
    pub track: Track,
    pub nothing: Option<Bson>,
    pub empty: Empty,
    pub rare: Rare,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Address {
    pub city: String,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Phone {
    #[odm(skip_serializing_if = "Option::is_none")]
    pub home: Option<i32>,
    #[odm(skip_serializing_if = "Option::is_none")]
    pub work: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
#[odm(untagged)]
pub enum ZipValue {
    Number(i32),
    Text(String),
}

#[derive(Debug, Clone, PartialEq, Embedded)]
#[odm(untagged)]
pub enum ShapeValue {
    Object(Shape),
    List(Vec<i32>),
    Bool(bool),
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Shape {
    pub side: i32,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Track {
    pub r#type: String,
    pub coordinates: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Empty {
    pub list: Vec<Bson>,
    pub document: Document,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Rare {
    pub at: Timestamp,
    pub like: Regex,
    pub gone: Bson,
}

// Inferred from 40 documents.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "2 \"odd\" keys")]
#[schema_version(1, field = "_schema_v2")]
pub struct Field2OddKey {
    pub id: Bson,
    #[odm(rename = "ID")]
    pub id_3: i32,
    #[odm(rename = "id")]
    pub id_2: i32,
    pub r#type: i32,
    #[odm(rename = "self")]
    pub self_field: i32,
    #[odm(rename = "Self")]
    pub self_field_2: i32,
    #[odm(rename = "crate")]
    pub crate_field: i32,
    pub build: i32,
    #[odm(rename = "with_build")]
    pub with_build_field: i32,
    pub builder: i32,
    pub eq: i32,
    pub others: i32,
    #[odm(rename = "_")]
    pub field: i32,
    #[odm(rename = "first name")]
    pub first_name_2: i32,
    #[odm(rename = "firstName")]
    pub first_name_3: i32,
    pub first_name: i32,
    #[odm(rename = "\u{feff}name")]
    pub name: i32,
    #[odm(rename = "2fa")]
    pub field_2fa: i32,
    #[odm(rename = "名前")]
    pub field_2: i32,
    #[odm(rename = "größe")]
    pub gr_e: i32,
    #[odm(rename = "a\"]\n// \\")]
    pub a: i32,
    #[odm(rename = "\u{202e}txt")]
    pub txt: i32,
    #[odm(rename = "_schema_v")]
    pub schema_v: String,
    pub string: Field2OddKeyString,
    pub level: Level,
    pub link: Document,
    pub deep: Vec<Vec<Vec<Vec<Vec<Vec<Vec<Vec<Vec<Vec<Vec<Vec<Bson>>>>>>>>>>>>,
    pub wide: BTreeMap<String, bool>,
    // The keys that are data, or that no field can be stored under.
    #[odm(flatten)]
    pub others_2: BTreeMap<String, i32>,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Field2OddKeyString {
    pub option: Field2OddKeyStringOption,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Field2OddKeyStringOption {
    pub vec: Field2OddKeyStringOptionVec,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Field2OddKeyStringOptionVec {
    pub result: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Embedded)]
pub enum Level {
    #[odm(rename = "A-B")]
    AB,
    #[odm(rename = "Self")]
    Self2,
    #[odm(rename = "a b")]
    AB2,
    #[odm(rename = "self")]
    Self3,
}

// Inferred from 2 documents.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "abysses")]
pub struct Abyss {
    pub id: AbyssKey,
    pub name: String,
    // Left out, for broken UTF-8 or more than 100 levels: "pit".
    // Left out, for broken UTF-8 or more than 100 levels: a flattened map of the other keys.
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct AbyssKey {
    pub day: i32,
    pub site: String,
    #[odm(skip_serializing_if = "Option::is_none")]
    pub first: Option<bool>,
}

// Inferred from 40 documents.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "order_numbers", rename_all = "camelCase")]
pub struct OrderNumber {
    pub id: Option<Bson>,
    pub order_number: i32,
}

pub fn schema() -> Schema {
    schema![Order, Reading, Field2OddKey, Abyss, OrderNumber]
}
