//! Opening a database, and keeping it in step with the schema.

mod catalogue;
mod connect;
mod migrate;
mod status;
mod sync;
mod verify;

pub use connect::OdmBuilder;
pub use migrate::{Migrate, Migration, Progress};
pub use status::CollectionStatus;
pub use sync::{SyncAction, SyncNote, SyncPlan, SyncStep};
pub use verify::{Finding, FindingKind, Report};
