use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};

use super::{Delete, DeleteMany, Filtered, Insert, Replace, UpdateMany, UpdateOne, Updated, Upsert, Upserted};
use crate::{Model, Odm, Result};

/// How many writes of an unordered bulk are under way at once.
const IN_FLIGHT: usize = 32;

/// What one write of a [`Bulk`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// A document was inserted.
    Inserted,
    /// An update ran.
    Updated(Updated),
    /// A document was replaced, or updated by an upsert.
    Replaced,
    /// This many documents were deleted.
    Deleted(u64),
}

/// A write that can join a [`Bulk`].
pub trait BulkItem {
    #[doc(hidden)]
    fn into_write(self) -> BoxFuture<'static, Result<Written>>;
}

macro_rules! items {
    ($($action:ty: $written:expr;)*) => {$(
        impl<M: Model> BulkItem for $action {
            fn into_write(self) -> BoxFuture<'static, Result<Written>> {
                self.into_future().map(|result| result.map($written)).boxed()
            }
        }
    )*};
}

items! {
    Insert<M>: |_| Written::Inserted;
    Replace<M>: |_| Written::Replaced;
    Upsert<M>: |upserted| if matches!(upserted, Upserted::Inserted(_)) { Written::Inserted } else { Written::Replaced };
    UpdateOne<M>: Written::Updated;
    UpdateMany<M, Filtered>: Written::Updated;
    Delete<M>: |deleted| Written::Deleted(deleted.into());
    DeleteMany<M, Filtered>: Written::Deleted;
}

/// Writes of any kinds and models, which gives a result for each. One that fails does not stop the others.
#[must_use = "a write does nothing until it is awaited"]
pub struct Bulk {
    writes: Vec<BoxFuture<'static, Result<Written>>>,
    in_flight: usize,
}

impl Odm {
    /// Starts a list of writes. Each is atomic by itself; to make all of them so, use a transaction.
    pub fn bulk(&self) -> Bulk {
        Bulk { writes: Vec::new(), in_flight: 1 }
    }
}

impl Bulk {
    /// Adds a write that has not been awaited.
    pub fn push(mut self, write: impl BulkItem) -> Self {
        self.writes.push(write.into_write());
        self
    }

    /// Lets the writes run concurrently, in any order. The results stay in order.
    pub fn unordered(self) -> Self {
        Self { in_flight: IN_FLIGHT, ..self }
    }
}

impl IntoFuture for Bulk {
    type Output = Vec<Result<Written>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        stream::iter(self.writes).buffered(self.in_flight).collect().boxed()
    }
}
