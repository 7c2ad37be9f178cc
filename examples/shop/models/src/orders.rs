//! Orders.

use odm_core::prelude::*;

use crate::{Customer, Product};

/// What a customer bought at one time.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "orders", index(customer, desc(placed_at)))]
pub struct Order {
    pub id: Id<Order>,
    #[extended_ref(customer_name = family_name, customer_email = contact.email)]
    pub customer: Id<Customer>,
    pub customer_name: String,
    pub customer_email: String,
    #[embed(max = 50)]
    pub items: Vec<LineItem>,
    #[computed(order_total(items))]
    pub total: i64,
    pub status: Status,
    pub placed_at: DateTime,
}

fn order_total(items: &[LineItem]) -> Result<i64, &'static str> {
    let add = |total: i64, item: &LineItem| total.checked_add(item.price.checked_mul(item.quantity.into())?);
    items.iter().try_fold(0, add).ok_or("the total is too large")
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct LineItem {
    // The name follows the product; the price stays as sold.
    #[reference(on_delete = keep)]
    #[extended_ref(name, frozen(price))]
    pub product: Id<Product>,
    pub name: String,
    pub price: i64,
    pub quantity: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Embedded)]
pub enum Status {
    Placed,
    Shipped,
    Delivered,
}
