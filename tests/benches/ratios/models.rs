//! The three shapes of document. Both sides use the same types.

use odm_core::prelude::*;
use serde::{Deserialize, Serialize};

/// Flat, about 250 bytes.
#[derive(Debug, Clone, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "accounts")]
pub struct Account {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub name: String,
    pub email: String,
    pub city: String,
    pub country: String,
    pub age: i32,
    pub visits: i64,
    pub balance: i64,
    pub score: f64,
    pub active: bool,
    pub team: ObjectId,
    pub created_at: DateTime,
    pub last_seen: DateTime,
}

/// Nested, about 1.5 kB.
#[derive(Debug, Clone, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "orders")]
pub struct Order {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub customer: ObjectId,
    pub email: String,
    #[embed]
    pub ship_to: Address,
    #[embed(max = 50)]
    pub lines: Vec<Line>,
    pub total: i64,
    pub status: Status,
    pub note: Option<String>,
    pub placed_at: DateTime,
}

#[derive(Debug, Clone, PartialEq, Embedded, Serialize, Deserialize)]
pub struct Address {
    pub street: String,
    pub city: String,
    pub postcode: String,
}

#[derive(Debug, Clone, PartialEq, Embedded, Serialize, Deserialize)]
pub struct Line {
    pub product: ObjectId,
    pub sku: String,
    pub name: String,
    pub price: i64,
    pub quantity: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Embedded, Serialize, Deserialize)]
pub enum Status {
    Placed,
    Shipped,
    Delivered,
}

/// Large, about 15 kB.
#[derive(Debug, Clone, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "articles")]
pub struct Article {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub author: ObjectId,
    pub title: String,
    pub body: String,
    pub tags: Vec<String>,
    pub views: i64,
    pub rating: f64,
    #[embed(max = 100)]
    pub comments: Vec<Comment>,
    pub published_at: DateTime,
}

#[derive(Debug, Clone, PartialEq, Embedded, Serialize, Deserialize)]
pub struct Comment {
    pub author: ObjectId,
    pub name: String,
    pub text: String,
    pub votes: i32,
    pub at: DateTime,
}
