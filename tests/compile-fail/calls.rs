use odm_core::prelude::*;
use shop_models::*;

async fn misuse(db: Odm, order: Id<Order>) {
    let _ = db.find::<Order>().filter(|o| o.totl().eq(1));
    let _ = db.find::<Order>().filter(|o| o.total().eq("many"));
    let _ = db.find::<Order>().filter(|_| Product::fields().stock().eq(1));
    let _ = db.find::<Order>().sort(|o| o.status().asc());
    let _ = db.update(order).set(|o| o.total().set(0));
    let _ = db.delete_many::<Order>().await;
    let _ = Product::builder().name("Lamp").stock(1).build();
}

fn main() {}
