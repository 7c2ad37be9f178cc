use std::any::TypeId;

use super::{
    ShapeFn,
    declaration::{ModelFn, PathFn},
    index::IndexDeclaration,
    version::Versions,
};
use crate::{
    codec::Stored,
    query::{
        Fields, Path,
        kind::{Always, Kind, Open},
    },
};

/// A type whose values are the documents of a collection. Derive it with [`Model`](macro@crate::Model).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a model",
    note = "add `#[derive(Model)]` to it; an `Embedded` type has no collection of its own"
)]
pub trait Model: Stored + Send + Sync {
    #[doc(hidden)]
    fn model() -> &'static ModelShape;

    /// The typed paths of the model's fields, for building filters outside a closure.
    fn fields() -> Fields<Self> {
        Self::Kind::handle::<Self, Self, (Always, Open), crate::codec::Plain>(Path::root(Self::shape))
    }

    /// The name of the model's collection.
    fn collection_name() -> String {
        (Self::model().collection)()
    }
}

/// A model whose documents have an id: every model but a bucketed event.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a model with an id",
    note = "add `#[derive(Model)]` to it; the events of a `#[bucket]` have no id"
)]
pub trait Identified: Model {
    /// The type of the id, without the [`Id`](crate::Id) around it.
    type Key: Stored + Send + Sync;

    /// The stored form of a key, which the id field may choose.
    #[doc(hidden)]
    fn encode_key(key: &crate::Id<Self>) -> Result<crate::bson::Bson, crate::codec::CodecError>;
}

/// A model with a `#[tree(..)]` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no tree",
    note = "put `#[tree(parent)]` or another link on a field"
)]
pub trait TreeModel: Identified {}

/// A model with `#[queue]`.
#[diagnostic::on_unimplemented(message = "`{Self}` is no queue", note = "put `#[queue]` on the model")]
pub trait QueueModel: Identified {}

#[doc(hidden)]
pub struct KeyShape {
    pub kind: &'static str,
    pub parent: Option<ModelFn>,
}

#[doc(hidden)]
pub struct QueueShape {
    pub priority: Option<PathFn>,
    pub attempts: u32,
    pub back_off_millis: i64,
}

#[doc(hidden)]
pub struct ModelShape {
    pub name: &'static str,
    pub type_id: TypeId,
    pub collection: fn() -> String,
    pub shape: ShapeFn,
    pub versions: Versions,
    pub indexes: &'static [IndexDeclaration],
    pub shard_key: &'static [(super::declaration::PathFn, super::index::IndexKey)],
    pub bucket: Option<BucketShape>,
    pub key: Option<KeyShape>,
    pub queue: Option<QueueShape>,
    /// The most bytes, and the most documents, of a capped collection.
    pub capped: Option<(i64, Option<i64>)>,
    pub validation: Validation,
    /// Whether some field is not stored, so that a value differs from its stored form.
    pub skips_fields: bool,
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Validation {
    /// Whether the validator refuses undeclared fields.
    pub closed: bool,
    pub level: &'static str,
    pub action: &'static str,
}

#[doc(hidden)]
pub struct BucketShape {
    /// The fields that events are grouped by, by position.
    pub key: &'static [usize],
    pub time: usize,
    /// The field by which a resent event is recognised.
    pub id: Option<usize>,
    pub window_millis: Option<i64>,
    pub retention_millis: Option<i64>,
    /// Whether the server keeps the buckets, in a time-series collection.
    pub native: bool,
    pub max: usize,
    pub start_key: &'static str,
    pub end_key: &'static str,
    pub count_key: &'static str,
    pub events_key: &'static str,
}

impl ModelShape {
    pub(crate) fn is_time_series(&self) -> bool {
        self.bucket.as_ref().is_some_and(|bucket| bucket.native)
    }
}

impl BucketShape {
    /// Numbers the buckets of one key and window.
    pub(crate) const SEQUENCE: &str = "seq";
    /// The size of a bucket's events.
    pub(crate) const BYTES: &str = "bytes";
    pub(crate) const STATISTICS: &str = "stats";
}
