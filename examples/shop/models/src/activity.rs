//! What happens in the shop, and what is still to do.

use odm_core::prelude::*;

use crate::{Order, Product};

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

/// Something that a member of staff did. The server deletes it after 90 days.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "audit_log", index(at, ttl = "90d"))]
pub struct AuditEntry {
    pub id: Id<AuditEntry>,
    pub action: String,
    #[odm(created_at)]
    pub at: DateTime,
}

/// A receipt that is waiting to be sent.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "receipts")]
#[queue(priority = urgency, attempts = 5, back_off = "30s")]
pub struct Receipt {
    pub id: Id<Receipt>,
    pub order: Id<Order>,
    pub urgency: i32,
}
