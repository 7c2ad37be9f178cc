//! The one write path.
//!
//! A write that no rule watches is one statement. Any other is a [`Job`]: its documents are loaded into a
//! [`Work`], changed in memory, completed by the rules and stored, in a transaction if others depend on them.

mod ahead;
mod bundle;
mod convert;
mod delete;
mod diff;
mod duplicates;
mod flush;
mod insert;
mod job;
mod lookup;
mod memory;
mod shared;
mod update;
mod work;

pub(crate) use bundle::{Answer, Bundle, Part};
pub(crate) use convert::{CONVERSION_BATCH, Converted};
pub(crate) use insert::{InsertMode, Inserted, batches};
pub(crate) use job::{Intent, Job, Outcome, for_all_matching, in_batches};
pub(crate) use lookup::{Link, Links};
pub(crate) use update::{Image, UpdateRequest};
pub(crate) use work::{Delta, EntryId, Fault, Origin, Work};

use crate::{
    Error, Result, Violation,
    bson::Bson,
    schema::{constraint, link::LinkedModel},
};

/// The largest document that the server stores.
const MAX_DOCUMENT: usize = 16 << 20;

impl LinkedModel {
    fn refuse_violations(&self, violations: Vec<Violation>) -> Result<()> {
        match violations.is_empty() {
            true => Ok(()),
            false => Err(Error::Invalid { collection: self.collection.clone(), violations }),
        }
    }

    /// Checks the constraints on what differs from `before`.
    fn check(&self, document: &Bson, before: Option<&Bson>) -> Result<()> {
        let mut violations = Vec::new();
        constraint::check(self.root.shape(), None, (document, before), "", &mut violations);
        self.refuse_violations(violations)
    }

    fn check_size(&self, document: &[u8]) -> Result<()> {
        match document.len() {
            size if size > MAX_DOCUMENT => Err(Error::TooLarge(format!(
                "a document of `{}` would take {size} bytes, and may take {MAX_DOCUMENT}",
                self.collection
            ))),
            _ => Ok(()),
        }
    }
}

impl Error {
    /// Says how far a write of many documents got, if it got anywhere.
    pub(crate) fn after(self, earlier: u64) -> Self {
        match self {
            Error::Partial { done, cause } => Error::Partial { done: done + earlier, cause },
            cause if earlier > 0 => Error::Partial { done: earlier, cause: Box::new(cause) },
            cause => cause,
        }
    }

    /// Like [`after`](Self::after), for the error of a batch of `len`, which is written if only its upkeep failed.
    fn after_batch(self, earlier: u64, len: usize) -> Self {
        let committed = if matches!(self, Error::UpkeepPending(_)) { len as u64 } else { 0 };
        self.after(earlier + committed)
    }

    /// Whether the error lies in the data, and not in the server, the connection or the call.
    pub(crate) fn concerns_a_document(&self) -> bool {
        use Error::*;
        !matches!(
            self,
            Driver(_)
                | Connection(_)
                | OutcomeUnknown(_)
                | Timeout
                | UpkeepPending(_)
                | Usage(_)
                | NeedsMigration { .. }
                | Partial { .. }
        )
    }

    pub(crate) fn without_progress(self) -> Self {
        if let Error::Partial { cause, .. } = self { *cause } else { self }
    }
}
