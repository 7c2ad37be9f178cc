//! How patterns plug into the store.

use futures_util::future::BoxFuture;

use super::{
    read::{Batches, Plan, Query},
    target::Target,
    write::{Delta, EntryId, Link, Work},
};
use crate::{
    Result,
    bson::{Bson, Document},
    query::{Condition, Path, compile::Match},
    schema::order::Key,
};

pub(crate) type Done<'a> = BoxFuture<'a, Result<()>>;

fn nothing<'a>() -> Done<'a> {
    Box::pin(std::future::ready(Ok(())))
}

/// What a write needs beyond its one statement.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    #[default]
    Nothing,
    /// The document in memory.
    Document,
    /// Other documents, and so a transaction.
    Transaction,
}

/// The writes to one model that a rule cares about.
#[derive(Clone, Default)]
pub(crate) struct Watch {
    pub model: usize,
    pub insert: Need,
    pub delete: Need,
    /// What an update of one of `paths` needs. The empty path stands for every path.
    pub update: Need,
    pub paths: Vec<String>,
    /// The paths of the same document that such an update makes the rule write.
    pub writes: Vec<String>,
}

/// Which faults [`Rule::rebuild`] deals with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rebuild<'a> {
    /// Only what derives from these targets, if given.
    pub only: Option<&'a std::collections::HashSet<Key>>,
    /// Whether a reference to a missing target gets its `on_delete` rule.
    pub dangling: bool,
}

/// Keeps one piece of derived data true. The write path calls it for the models that it watches.
pub(crate) trait Rule: Send + Sync {
    /// Names the rule in errors, tasks and the catalogue.
    fn name(&self) -> String;

    fn watches(&self) -> Vec<Watch>;

    /// Whether the rule runs the application's own code.
    fn is_hook(&self) -> bool {
        false
    }

    /// Whether the rule has nothing to do once a collection holds only the current version.
    fn is_for_mixed_versions(&self) -> bool {
        false
    }

    /// Before the write: fills in the documents' own derived fields.
    fn prepare<'a>(&'a self, _: &'a mut Work, _model: usize, _: &'a [EntryId]) -> Done<'a> {
        nothing()
    }

    /// After the write: changes other documents, which are then written in turn.
    fn propagate<'a>(&'a self, _: &'a mut Work, _model: usize, _: &'a [Delta]) -> Done<'a> {
        nothing()
    }

    /// Once everything is written: the last chance to refuse.
    fn confirm<'a>(&'a self, _: &'a mut Work, _model: usize, _: &'a [Delta]) -> Done<'a> {
        nothing()
    }

    /// The model that holds what the rule derives, and a text that changes when the derivation does.
    fn derives(&self) -> Option<(usize, String)> {
        None
    }

    /// Makes the derived data of these documents right from its sources, whatever it holds now.
    fn rebuild<'a>(&'a self, _: &'a mut Work, _: &'a [EntryId], _: Rebuild<'a>) -> Done<'a> {
        nothing()
    }

    /// The documents that a follow-up task for these targets has to rebuild.
    fn dependents(&self, _: &super::Engine, _: &[Link]) -> Condition {
        Condition::any([])
    }

    /// The ids that a scoped filter matches, if the rule lets them be deleted only in a certain order.
    fn deletion_order<'a>(&'a self, _: Target<'a>, _: &Condition) -> Option<BoxFuture<'a, Result<Vec<Bson>>>> {
        None
    }

    /// The document that inserting this one would touch. Inserts with the same parent share a transaction.
    fn parent_of(&self, _model: usize, _document: &Bson) -> Option<Key> {
        None
    }
}

/// Stores the values of a model in some other way than one to a document.
pub(crate) trait Layout: Send + Sync {
    /// Refuses a value that cannot be stored.
    fn check(&self, _: Target<'_>, _value: &[u8]) -> Result<()> {
        Ok(())
    }

    fn insert<'a>(&'a self, target: Target<'a>, values: Vec<Vec<u8>>) -> Done<'a>;

    /// The stages that turn stored documents into at least the values that pass `filter`.
    fn unpack(&self, filter: &Match) -> Vec<Document>;

    /// The stored documents that can hold a value that passes `filter`.
    fn holders(&self, filter: &Match) -> Match;

    /// The query's values, if there is a faster way to them than [`unpack`](Self::unpack).
    fn open<'a>(&'a self, _: Target<'a>, _: &Query, _: &Plan) -> Option<BoxFuture<'a, Result<Batches>>> {
        None
    }

    /// The stored documents whose values all pass `filter` and fall into one period, and an expression that gives
    /// their `time`, `count`, and the `min`, `max` and `sum` of `field`.
    fn summaries(&self, _filter: &Match, _field: &Path, _period: i64) -> Option<(Match, Document)> {
        None
    }

    /// Checks what these stored documents say about their values, and mends it unless this is a dry run.
    /// Gives each wrong document's id and its first wrong path.
    fn rebuild<'a>(
        &'a self,
        _: Target<'a>,
        _ids: &'a [Bson],
        _dry_run: bool,
    ) -> BoxFuture<'a, Result<Vec<(Bson, String)>>> {
        Box::pin(std::future::ready(Ok(Vec::new())))
    }

    /// Brings the values in these documents to the current version, and counts them.
    fn convert<'a>(&'a self, target: Target<'a>, ids: &'a [Bson], dry_run: bool) -> BoxFuture<'a, Result<u64>>;

    /// Deletes the values that pass `filter`, and counts them.
    fn delete<'a>(&'a self, target: Target<'a>, filter: &'a Condition) -> BoxFuture<'a, Result<u64>>;
}
