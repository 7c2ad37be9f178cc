//! Generated data. The seed is fixed, so only the ids differ between runs.

use fastrand::Rng;
use odm_core::prelude::*;
use shop_models::{Address, Contact, Customer, LineItem, Order, PageView, Product, Status};

use crate::Result;

const CUSTOMERS: usize = 300;
const ORDERS: usize = 2_000;
const PAGE_VIEWS: usize = 2_000;
const VIEWED_PRODUCTS: usize = 4;

const HOUR: i64 = 60 * 60 * 1_000;
/// 2026-01-01 00:00 UTC.
const OPENING: i64 = 1_767_225_600_000;

const GIVEN_NAMES: [&str; 8] = ["Amara", "Bo", "Carmen", "Dev", "Elif", "Finn", "Hana", "Ivo"];
const FAMILY_NAMES: [&str; 8] = ["Abe", "Berg", "Costa", "Diallo", "Evans", "Khan", "Novak", "Ortiz"];
const STREETS: [&str; 4] = ["Mill Lane", "High Street", "Park Road", "Quay Side"];
const CITIES: [&str; 4] = ["Leeds", "Cork", "Perth", "Halifax"];
const MATERIALS: [&str; 5] = ["Copper", "Glass", "Oak", "Steel", "Stone"];
const THINGS: [&str; 8] = ["bowl", "clock", "jug", "kettle", "lamp", "mug", "tray", "vase"];
const STATUSES: [Status; 3] = [Status::Placed, Status::Shipped, Status::Delivered];

pub async fn fill(db: &Odm) -> Result {
    let rng = &mut Rng::with_seed(7);
    let customers = db.insert_many((0..CUSTOMERS).map(|number| customer(rng, number))).await?;
    let products = db.insert_many(products(rng)).await?;
    db.insert_many((0..ORDERS).map(|_| order(rng, &customers, &products))).await?;
    db.insert_many((0..PAGE_VIEWS).map(|_| page_view(rng, &products[..VIEWED_PRODUCTS]))).await?;

    println!(
        "Filled `{}` with {} customers, {} products, {} orders and {} page views.",
        db.database().name(),
        db.find::<Customer>().count().await?,
        db.find::<Product>().count().await?,
        db.find::<Order>().count().await?,
        db.find::<PageView>().count().await?,
    );
    Ok(())
}

fn pick<'a, T>(rng: &mut Rng, from: &'a [T]) -> &'a T {
    &from[rng.usize(..from.len())]
}

fn customer(rng: &mut Rng, number: usize) -> Customer {
    let (given, family) = (*pick(rng, &GIVEN_NAMES), *pick(rng, &FAMILY_NAMES));
    // The number keeps the address unique, as the index demands.
    let email = format!("{given}.{family}{number}@example.com").to_lowercase();
    let addresses: Vec<Address> = (0..rng.usize(1..=3)).map(|_| address(rng)).collect();
    Customer::builder()
        .given_name(given)
        .family_name(family)
        .contact(Contact { email, phone: None })
        .addresses(addresses)
        .build()
}

fn address(rng: &mut Rng) -> Address {
    Address { street: format!("{} {}", rng.u8(1..100), pick(rng, &STREETS)), city: (*pick(rng, &CITIES)).to_owned() }
}

fn products(rng: &mut Rng) -> Vec<Product> {
    MATERIALS
        .iter()
        .flat_map(|material| THINGS.map(|thing| format!("{material} {thing}")))
        .map(|name| Product::builder().name(name).price(rng.i64(5..100) * 100).stock(rng.i32(0..500)).build())
        .collect()
}

fn order(rng: &mut Rng, customers: &[Customer], products: &[Product]) -> Order {
    let items: Vec<LineItem> = (0..rng.usize(1..=4))
        .map(|_| LineItem::builder().product(pick(rng, products).id).quantity(rng.i32(1..=3)).build())
        .collect();
    Order::builder()
        .customer(pick(rng, customers).id)
        .items(items)
        .status(*pick(rng, &STATUSES))
        .placed_at(within_hours(rng, 90 * 24))
        .build()
}

fn page_view(rng: &mut Rng, products: &[Product]) -> PageView {
    PageView { product: pick(rng, products).id, at: within_hours(rng, 6), millis: rng.i64(200..30_000) }
}

fn within_hours(rng: &mut Rng, hours: i64) -> DateTime {
    DateTime::from_millis(OPENING + rng.i64(0..hours * HOUR))
}
