//! The calls that users make. Each is a thin typed shell, awaited directly.

mod aggregate;
mod bulk;
mod delete;
mod edit;
mod find;
mod get;
mod insert;
mod output;
mod page;
mod replace;
mod roll_up;
mod transaction;
mod update;
mod watch;
mod writer;

pub use aggregate::{Accumulator, Aggregate, Assignment, Branch, Facet, Source};
pub use bulk::{Bulk, BulkItem, Written};
pub use delete::{Delete, DeleteMany};
pub use edit::{Edit, Modify, Save, StartEdit};
pub use find::Find;
pub use get::{Get, GetMany, Load, Loaded};
pub use insert::{Insert, InsertMany};
pub use page::{OffsetPage, Page};
pub use replace::Replace;
pub use roll_up::{RollUp, Summed};
pub use transaction::Transaction;
pub use update::{Counts, GivesDocument, UpdateMany, UpdateOne, Updated, Upsert, Upserted};
pub use watch::{Changes, Event, ResumeToken, Watch};
pub use writer::Writer;

/// A write of many documents that has been given neither `filter` nor `all`, and so cannot be awaited.
pub struct NeedsFilterOrAll;

/// A write of many documents that says which.
pub struct Filtered;

/// The states in which a write of many documents can be awaited.
#[diagnostic::on_unimplemented(
    message = "this would write every document; add `.filter(..)`, or `.all()` if that is meant"
)]
pub trait HasFilter {}

impl HasFilter for Filtered {}

/// Lets an action be awaited, by its `run` method.
macro_rules! awaitable {
    ([$($generics:tt)*] $action:ty => $output:ty) => {
        impl<$($generics)*> IntoFuture for $action {
            type Output = $crate::Result<$output>;
            type IntoFuture = futures_util::future::BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.run())
            }
        }
    };
}
pub(crate) use awaitable;
