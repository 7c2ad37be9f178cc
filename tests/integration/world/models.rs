//! A line's quantity feeds its order's total, its customer's spending and that customer's region.
//! A customer's name goes the other way: to the orders, and from those to their notes.

use odm_core::prelude::*;

#[derive(Clone, Debug, Model)]
#[odm(collection = "regions", id = i32)]
pub struct Region {
    pub id: Id<Region>,
    pub name: String,
    /// No rule watches it.
    #[odm(default)]
    pub visits: i64,
    #[computed(sum(Customer.spent), by = region)]
    pub revenue: i64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "clubs", id = i32)]
pub struct Club {
    pub id: Id<Club>,
    #[odm(default)]
    pub members: Vec<Id<Customer>>,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "customers", id = i32, shard_key(hashed(id)))]
pub struct Customer {
    pub id: Id<Customer>,
    pub name: String,
    #[reference(on_delete = unset)]
    #[extended_ref(region_name = name)]
    pub region: Option<Id<Region>>,
    pub region_name: Option<String>,
    #[reference(mirror = members)]
    #[odm(default)]
    pub clubs: Vec<Id<Club>>,
    #[computed(count(Order), by = customer)]
    pub orders: i64,
    #[computed(sum(Order.total), by = customer, when(paid = true))]
    pub spent: i64,
    #[computed(min(Order.total), by = customer)]
    pub smallest: Option<i64>,
    #[computed(max(Order.total), by = customer)]
    pub largest: Option<i64>,
    #[computed(avg(Order.total), by = customer)]
    pub mean: Option<f64>,
    #[computed(sum(Order.weight), by = customer)]
    pub weight: f64,
    #[subset(Order, by = customer, sort = desc(rank), max = 3)]
    pub top: Vec<Ranked>,
    #[computed(count(Receipt), by = customer)]
    pub receipts: i64,
    #[odm(deleted_at)]
    pub deleted_at: Option<DateTime>,
}

#[derive(Clone, Debug, Embedded)]
pub struct Ranked {
    pub rank: i32,
    pub total: i64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "products", id = i32, shard_key(id))]
pub struct Product {
    pub id: Id<Product>,
    pub name: String,
    pub price: i64,
    /// No rule watches it.
    #[odm(default)]
    pub views: i64,
    #[odm(default)]
    pub boxes: i64,
    #[computed(dozens(boxes))]
    pub pieces: i64,
    #[computed(sum(Order.lines.quantity), by = lines.product)]
    pub sold: i64,
}

fn dozens(boxes: i64) -> i64 {
    12 * boxes
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "orders", id = i64, shard_key(owner), patch)]
pub struct Order {
    pub id: Id<Order>,
    /// The writer that made it.
    pub owner: i64,
    #[reference(on_delete = cascade)]
    #[extended_ref(customer_name = name)]
    pub customer: Id<Customer>,
    pub customer_name: String,
    #[embed(max = 4)]
    #[odm(no_patch)]
    pub lines: Vec<Line>,
    #[computed(total(lines))]
    pub total: i64,
    #[odm(default)]
    pub paid: bool,
    #[odm(default)]
    pub rank: i32,
    #[odm(default)]
    pub weight: f64,
    #[odm(deleted_at)]
    pub deleted_at: Option<DateTime>,
}

fn total(lines: &[Line]) -> i64 {
    lines.iter().map(|line| line.price * line.quantity).sum()
}

#[derive(Clone, Debug, Embedded)]
pub struct Line {
    #[reference(on_delete = keep)]
    #[extended_ref(name, frozen(price))]
    pub product: Id<Product>,
    pub name: String,
    pub price: i64,
    pub quantity: i64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "notes")]
pub struct Note {
    pub id: Id<Note>,
    #[reference(on_delete = cascade)]
    #[extended_ref(customer_name)]
    pub order: Id<Order>,
    pub customer_name: String,
    #[reference(on_delete = restrict)]
    pub club: Option<Id<Club>>,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "receipts", id = i64, shard_key(hashed(id)))]
pub struct Receipt {
    pub id: Id<Receipt>,
    #[reference(on_delete = cascade)]
    #[extended_ref(name)]
    pub customer: Id<Customer>,
    pub name: String,
}

pub fn schema() -> Schema {
    schema![Region, Club, Customer, Product, Order, Note, Receipt]
}
