//! Customers, and the lists that they keep.

use odm_core::prelude::*;

use crate::{Order, Product, Status};

/// Someone who orders.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "customers", index(contact.email, unique))]
#[schema_version(3)]
#[upgrade(to = 2, rename("email" => "contact.email"))]
#[upgrade(to = 3, with = split_name)]
pub struct Customer {
    pub id: Id<Customer>,
    #[odm(length(min = 1, max = 80))]
    pub given_name: String,
    pub family_name: String,
    #[embed]
    pub contact: Contact,
    #[embed(max = 5)]
    pub addresses: Vec<Address>,
    #[computed(count(Order), by = customer)]
    pub order_count: i64,
    /// In cents, over delivered orders.
    #[computed(sum(Order.total), by = customer, when(status = Status::Delivered))]
    pub total_spent: i64,
}

#[derive(Embedded)]
struct FullName {
    name: String,
}

#[derive(Embedded)]
struct SplitName {
    given_name: String,
    family_name: String,
}

fn split_name(old: FullName) -> SplitName {
    let (given, family) = old.name.rsplit_once(' ').unwrap_or((&old.name, ""));
    SplitName { given_name: given.to_owned(), family_name: family.to_owned() }
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Contact {
    pub email: String,
    pub phone: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Address {
    pub street: String,
    pub city: String,
}

/// Products that a customer would like. A product that is withdrawn leaves every list.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "wish_lists")]
pub struct WishList {
    pub id: Id<WishList>,
    #[reference(on_delete = cascade)]
    pub customer: Id<Customer>,
    #[reference(on_delete = unset)]
    #[odm(length(max = 200), unique_items)]
    pub products: Vec<Id<Product>>,
}

/// What a customer is about to order.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "carts")]
pub struct Cart {
    pub id: Id<Cart>,
    #[reference(on_delete = cascade)]
    #[odm(unique)]
    pub customer: Id<Customer>,
    #[embed(max = 50)]
    pub lines: Vec<CartLine>,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct CartLine {
    // Unlike an order, a cart shows today's price.
    #[reference(on_delete = keep)]
    #[extended_ref(price)]
    pub product: Id<Product>,
    pub price: i64,
    #[odm(range(min = 1))]
    pub quantity: i32,
}
