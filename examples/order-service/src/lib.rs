//! An order service for several shops, written without one call on the driver.

mod error;
pub mod models;

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, Query},
    http::{StatusCode, request::Parts},
    routing::{get, patch, post},
};
use odm_core::{prelude::*, store::Page};
use serde::Deserialize;
use tokio::net::TcpListener;

use crate::{error::ApiError, models::*};

type Reply<T> = Result<Json<T>, ApiError>;
type Created<T> = Result<(StatusCode, Json<T>), ApiError>;

/// Answers requests on `listener` until the future is dropped.
pub async fn serve(listener: TcpListener, db: Odm) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/customers", post(add_customer))
        .route("/customers/{id}", get(customer).patch(patch_customer))
        .route("/products", post(add_product))
        .route("/orders", get(list_orders).post(place_order))
        .route("/orders/{id}", patch(patch_order));
    axum::serve(listener, routes.with_state(db)).await
}

/// The database as the shop in the `x-shop` header sees it. A real service takes the shop from a verified login.
struct Shop(Odm);

impl FromRequestParts<Odm> for Shop {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, db: &Odm) -> Result<Self, ApiError> {
        match parts.headers.get("x-shop").and_then(|name| name.to_str().ok()) {
            Some(name) if !name.is_empty() => Ok(Self(db.tenant(name))),
            _ => Err(ApiError::new(StatusCode::BAD_REQUEST, "name a shop in the `x-shop` header")),
        }
    }
}

fn created<T>(value: T) -> Created<T> {
    Ok((StatusCode::CREATED, Json(value)))
}

fn found<T>(value: Option<T>) -> Reply<T> {
    value.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "not found"))
}

#[derive(Deserialize)]
struct NewCustomer {
    name: String,
    email: String,
    phone: Option<String>,
}

async fn add_customer(Shop(db): Shop, Json(new): Json<NewCustomer>) -> Created<Customer> {
    created(db.insert(Customer::builder().name(new.name).email(new.email).phone(new.phone).build()).await?)
}

async fn customer(Shop(db): Shop, Path(id): Path<Id<Customer>>) -> Reply<Customer> {
    found(db.get(id).await?)
}

async fn patch_customer(
    Shop(db): Shop,
    Path(id): Path<Id<Customer>>,
    Json(patch): Json<CustomerPatch>,
) -> Reply<Customer> {
    found(db.update(id).patch(patch).returning_new().await?)
}

#[derive(Deserialize)]
struct NewProduct {
    name: String,
    price: i64,
    stock: i32,
}

async fn add_product(Shop(db): Shop, Json(new): Json<NewProduct>) -> Created<Product> {
    created(db.insert(Product::builder().name(new.name).price(new.price).stock(new.stock).build()).await?)
}

#[derive(Deserialize)]
struct NewOrder {
    customer: Id<Customer>,
    lines: Vec<NewLine>,
}

#[derive(Deserialize)]
struct NewLine {
    product: Id<Product>,
    quantity: i32,
}

async fn place_order(Shop(db): Shop, Json(new): Json<NewOrder>) -> Created<Order> {
    let lines = new.lines.iter().map(|line| Line::builder().product(line.product).quantity(line.quantity).build());
    let order = Order::builder().customer(new.customer).lines(lines.collect::<Vec<_>>()).status(Status::Placed).build();
    db.transaction(|tx| async move {
        // Inserting first checks the quantities and the references.
        let order = tx.insert(order).await?;
        for line in &order.lines {
            let in_stock = tx.update(line.product).filter(|p| p.stock().gte(line.quantity));
            if in_stock.set(|p| p.stock().dec(line.quantity)).await?.matched == 0 {
                return Err(ApiError::new(StatusCode::CONFLICT, format!("product {} is out of stock", line.product)));
            }
        }
        created(order)
    })
    .await
}

async fn patch_order(Shop(db): Shop, Path(id): Path<Id<Order>>, Json(patch): Json<OrderPatch>) -> Reply<Order> {
    found(db.update(id).patch(patch).returning_new().await?)
}

#[derive(Deserialize)]
struct Listing {
    customer: Option<Id<Customer>>,
    status: Option<Status>,
    min_total: Option<i64>,
    sort: Option<String>,
    size: Option<u64>,
    page: Option<String>,
}

async fn list_orders(Shop(db): Shop, Query(listing): Query<Listing>) -> Reply<Page<OrderRow>> {
    let fields = Order::fields();
    let allowed = SortOptions::new().allow("id", fields.id()).allow("total", fields.total());
    let sort = allowed
        .parse(listing.sort.as_deref().unwrap_or("-id"))
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error))?;
    let page = db
        .find::<Order>()
        .filter_if(listing.customer, |o, customer| o.customer().eq(customer))
        .filter_if(listing.status, |o, status| o.status().eq(status))
        .filter_if(listing.min_total, |o, least| o.total().gte(least))
        .sort(|_| sort)
        .select::<OrderRow>()
        .page(listing.size.unwrap_or(20).clamp(1, 100), listing.page.as_deref());
    Ok(Json(page.await?))
}
