//! Opening a database, and keeping it in step with the schema.

mod catalogue;
mod connect;
mod indexes;
mod migrate;
mod sync;
mod verify;

pub use connect::OdmBuilder;
pub use migrate::Migration;
pub use sync::{SyncAction, SyncNote, SyncPlan, SyncStep};
pub use verify::{Finding, FindingKind, Report};
