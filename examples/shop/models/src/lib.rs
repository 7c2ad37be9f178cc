//! The models of an online shop.

mod activity;
mod catalogue;
mod customers;
mod orders;

pub use activity::*;
pub use catalogue::*;
pub use customers::*;
use odm_core::prelude::*;
pub use orders::*;

pub fn schema() -> Schema {
    schema![Customer, Order, Product, PageView, Category, Brand, Review, WishList, Cart, AuditEntry, Receipt]
}
