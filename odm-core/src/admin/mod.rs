//! Opening a database, and keeping it in step with the schema.

mod catalogue;
mod connect;
mod doctor;
mod infer;
mod migrate;
mod profile;
mod progress;
mod status;
mod sync;
mod verify;

pub use connect::OdmBuilder;
pub use doctor::{Diagnosis, Doctor, Symptom, SymptomKind, doctor};
pub use infer::{Infer, Inferred, InferredModel, infer};
pub use migrate::{Migrate, Migration};
#[cfg(feature = "cli")]
pub(crate) use profile::list as list_collections;
pub use progress::Progress;
pub use status::CollectionStatus;
pub use sync::{SyncAction, SyncNote, SyncPlan, SyncStep};
pub use verify::{Finding, FindingKind, Report};

/// A number with its noun, such as `1 document` or `2 documents`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
