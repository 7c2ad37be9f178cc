use std::fmt;

use crate::{bson::Bson, codec::CodecError};

/// The result of a call to the library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No variant prints a password or a rejected value.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The declarations do not fit together.
    #[error("invalid schema: {0}")]
    Schema(String),

    /// The call cannot be carried out as it was written. The message names the remedy.
    #[error("{0}")]
    Usage(String),

    /// A value has no stored form.
    #[error("cannot store the value: {0}")]
    Encode(#[from] CodecError),

    /// A stored document is not a value of its model.
    #[error("cannot read document {id} of `{collection}`: {cause}")]
    Decode { collection: String, id: String, cause: CodecError },

    /// A stored document has a version that this program has no step for.
    #[error(
        "document {id} of `{collection}` has schema version {found}, and this program knows versions \
         {oldest} to {newest}; deploy a release that declares the missing step"
    )]
    UnknownVersion { collection: String, id: String, found: i64, oldest: u32, newest: u32 },

    /// A version step failed. The stored document is unchanged.
    #[error("cannot convert document {id} of `{collection}` from version {from} to {to}: {reason}")]
    Upgrade { collection: String, id: String, from: u32, to: u32, reason: String },

    /// A query needs more old documents upgraded than one call will do.
    #[error("more than {limit} old documents of `{collection}` must be upgraded to answer this; run `migrate` first")]
    NeedsMigration { collection: String, limit: usize },

    /// No document has this id.
    #[error("`{collection}` has no document {id}")]
    NotFound { collection: String, id: String },

    /// A unique index refused the write.
    #[error("`{collection}` already has a document with this {} (index `{index}`)", .fields.join(", "))]
    Duplicate { collection: String, index: String, fields: Vec<String> },

    /// Another writer changed a field between `edit` and `save`.
    #[error("another writer changed {} of document {id} of `{collection}`; read it again", .paths.join(", "))]
    Conflict { collection: String, id: String, paths: Vec<String> },

    /// A constraint, or the server's validator, refused the write.
    #[error("invalid document{}: {}", naming(.collection), Joined(.violations))]
    Invalid { collection: String, violations: Vec<Violation> },

    /// A reference names a document that does not exist.
    #[error("`{path}` of `{collection}` refers to a document that `{target}` does not have")]
    MissingReference { collection: String, path: String, target: String },

    /// A delete was refused, because a reference with `on_delete = restrict` points at the document.
    #[error("document {id} of `{collection}` is still referred to by `{path}` of `{by}`")]
    Restricted { collection: String, id: String, by: String, path: String },

    /// A document with this id was deleted, and the task that deals with its children has not finished.
    #[error(
        "the delete of document {id} of `{collection}` is still reaching its children; reuse the id once that has finished"
    )]
    DeletePending { collection: String, id: String },

    /// A node of a tree would become its own ancestor. Nothing was changed.
    #[error("document {id} of `{collection}` would be its own ancestor")]
    Cycle { collection: String, id: String },
    /// A job's lease has run out, so another worker may have it. Nothing was changed.
    #[error("the lease on job {id} of `{collection}` has run out; extend a lease before it does")]
    LeaseLost { collection: String, id: String },
    /// A hook refused the write. Nothing was changed.
    #[error("{0}")]
    Hook(std::sync::Arc<dyn std::error::Error + Send + Sync>),

    /// Arithmetic left the range of a field's type.
    #[error("`{path}` would overflow")]
    Overflow { path: String },

    /// The function of a computed field returned an error.
    #[error("cannot compute `{path}`: {reason}")]
    Computed { path: String, reason: String },

    /// A page token is damaged, or belongs to another query.
    #[error("the page token is damaged, or was made for another sort order")]
    PageToken,

    /// The work is past a stated limit.
    #[error("too large: {0}")]
    TooLarge(String),

    /// The call's time ran out. A transaction that ends this way changed nothing.
    #[error("the time allowed for the call ran out")]
    Timeout,

    /// The write is committed, and its follow-up task is recorded but not finished.
    #[error("committed, upkeep pending: `connect`, the worker or `repair` will finish it ({0})")]
    UpkeepPending(Box<Error>),

    /// A write of many documents failed after some of its batches were committed.
    #[error("stopped after {done} documents, which stay written: {cause}")]
    Partial { done: u64, cause: Box<Error> },

    /// The write may or may not have been applied.
    #[cfg(feature = "driver")]
    #[error("the write may or may not have been applied: {0}")]
    OutcomeUnknown(crate::store::DriverError),

    /// The connection string is not valid, or the server cannot be reached or refuses the login.
    #[cfg(feature = "driver")]
    #[error("{0}")]
    Connection(crate::store::DriverError),

    /// Any other failure of the server or the driver.
    #[cfg(feature = "driver")]
    #[error("{0}")]
    Driver(crate::store::DriverError),
}

impl Error {
    /// Wraps a hook's own error.
    pub fn hook(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Error::Hook(error.into().into())
    }
}

/// One broken constraint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The stored, dotted path of the value.
    pub path: String,
    /// What the value must be, such as `length must be at most 80`.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.path, self.message)
    }
}

/// A driver error that a caller converts does not say which collection refused the document.
fn naming(collection: &str) -> String {
    if collection.is_empty() { String::new() } else { format!(" for `{collection}`") }
}

struct Joined<'a>(&'a [Violation]);

impl fmt::Display for Joined<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.0.iter().map(Violation::to_string).collect();
        f.write_str(&all.join("; "))
    }
}

/// An id as errors print it.
pub(crate) fn show_id(id: Option<&Bson>) -> String {
    match id {
        Some(Bson::ObjectId(id)) => id.to_hex(),
        Some(Bson::Binary(binary)) => binary.to_uuid().map_or_else(|_| binary.to_string(), |uuid| uuid.to_string()),
        Some(other) => other.to_string(),
        None => "(no id)".to_owned(),
    }
}
