//! What the service stores. The same structs are its JSON answers.

use odm_core::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Model, Serialize)]
#[odm(collection = "customers", patch)]
pub struct Customer {
    pub id: Id<Customer>,
    #[odm(tenant)]
    pub shop: String,
    #[odm(length(min = 1, max = 80))]
    pub name: String,
    #[odm(email, unique)]
    pub email: String,
    pub phone: Option<String>,
    #[computed(count(Order), by = customer)]
    pub order_count: i64,
}

#[derive(Debug, Clone, Model, Serialize)]
#[odm(collection = "products")]
pub struct Product {
    pub id: Id<Product>,
    #[odm(tenant)]
    pub shop: String,
    pub name: String,
    /// In cents.
    #[odm(range(min = 0))]
    pub price: i64,
    #[odm(range(min = 0))]
    pub stock: i32,
}

#[derive(Debug, Clone, Model, Serialize)]
#[odm(collection = "orders", patch, index(shop, total))]
pub struct Order {
    pub id: Id<Order>,
    #[odm(tenant)]
    pub shop: String,
    #[reference]
    #[odm(no_patch)]
    pub customer: Id<Customer>,
    // Changing the lines would bypass the stock check.
    #[odm(no_patch, length(min = 1, max = 50))]
    pub lines: Vec<Line>,
    #[computed(total(lines))]
    pub total: i64,
    pub status: Status,
}

fn total(lines: &[Line]) -> Result<i64, &'static str> {
    let add = |total: i64, line: &Line| total.checked_add(line.price.checked_mul(line.quantity.into())?);
    lines.iter().try_fold(0, add).ok_or("the total is too large")
}

#[derive(Debug, Clone, Embedded, Serialize)]
pub struct Line {
    #[extended_ref(frozen(price))]
    pub product: Id<Product>,
    pub price: i64,
    #[odm(range(min = 1))]
    pub quantity: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Placed,
    Shipped,
}

/// One row of the listing, which leaves the lines on the server.
#[derive(Debug, View, Serialize)]
#[odm(of = Order)]
pub struct OrderRow {
    pub id: Id<Order>,
    pub customer: Id<Customer>,
    pub total: i64,
    pub status: Status,
}

pub fn schema() -> Schema {
    schema![Customer, Order, Product]
}
