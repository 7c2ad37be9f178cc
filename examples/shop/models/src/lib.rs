//! Customers, products, orders and page views.

use odm_core::prelude::*;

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

/// Something for sale.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "products")]
pub struct Product {
    pub id: Id<Product>,
    pub name: String,
    /// In cents.
    #[odm(range(min = 0))]
    pub price: i64,
    pub stock: i32,
}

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

/// One look at a product's page.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "page_views")]
#[bucket(key = product, time = at, window = "1h", max = 200)]
pub struct PageView {
    pub product: Id<Product>,
    pub at: DateTime,
    #[bucket(min, max, sum)]
    pub millis: i64,
}

pub fn schema() -> Schema {
    schema![Customer, Order, Product, PageView]
}
