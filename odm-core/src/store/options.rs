use std::time::Duration;

use mongodb::options::{Collation, CollationStrength, Hint, ReadConcern, SelectionCriteria, WriteConcern};

use crate::bson::Bson;

/// What a caller can set on one call.
#[derive(Clone)]
pub(crate) struct Options {
    pub timeout: Option<Duration>,
    pub selection: Option<SelectionCriteria>,
    pub read_concern: Option<ReadConcern>,
    pub write_concern: Option<WriteConcern>,
    pub hint: Option<Hint>,
    pub collation: Option<Collation>,
    pub comment: Option<Bson>,
    pub deleted: Deleted,
    /// Whether the call returns before its follow-up tasks are done.
    pub deferred: bool,
}

/// Which soft-deleted documents a call sees.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deleted {
    Hidden,
    Included,
    Only,
}

impl Default for Options {
    fn default() -> Self {
        Self::NONE
    }
}

impl Options {
    pub const NONE: Self = Self {
        timeout: None,
        selection: None,
        read_concern: None,
        write_concern: None,
        hint: None,
        collation: None,
        comment: None,
        deleted: Deleted::Hidden,
        deferred: false,
    };

    /// Those that also suit the commands that the library sends on its own behalf.
    pub fn for_upkeep(&self) -> Self {
        Self { hint: None, collation: None, selection: None, read_concern: None, ..self.clone() }
    }
}

/// Gives an action the option methods that are listed. It must have `call.options()`.
macro_rules! option_setters {
    ($($option:ident)*) => { $($crate::store::options::option_setters!(@ $option);)* };
    (@ timeout) => { $crate::store::options::option_setters!(@set timeout(limit: std::time::Duration) timeout = Some(limit),
        "Gives up after `limit`, with [`Error::Timeout`](crate::Error::Timeout), or with `OutcomeUnknown` if a write may have landed."); };
    (@ comment) => { $crate::store::options::option_setters!(@set comment(text: impl Into<String>) comment = Some(text.into().into()),
        "Tags the commands in the server's log and profiler."); };
    (@ read_preference) => { $crate::store::options::option_setters!(@set read_preference(preference: mongodb::options::ReadPreference)
        selection = Some(preference.into()), "Chooses the members that may answer. A transaction always reads from the primary."); };
    (@ read_concern) => { $crate::store::options::option_setters!(@set read_concern(concern: mongodb::options::ReadConcern)
        read_concern = Some(concern), "Sets the read concern. A transaction always reads its snapshot."); };
    (@ write_concern) => { $crate::store::options::option_setters!(@set write_concern(concern: mongodb::options::WriteConcern)
        write_concern = Some(concern), "Sets the write concern. Inside a transaction, the transaction's own applies."); };
    (@ hint) => { $crate::store::options::option_setters!(@set hint(index: impl Into<String>)
        hint = Some(mongodb::options::Hint::Name(index.into())), "Has the server use the index of this name."); };
    (@ collation) => { $crate::store::options::option_setters!(@set collation(collation: mongodb::options::Collation)
        collation = Some(collation), "Compares text by `collation` in the filter and the sort."); };
    (@ with_deleted) => { $crate::store::options::option_setters!(@set with_deleted() deleted = $crate::store::options::Deleted::Included,
        "Sees soft-deleted documents too."); };
    (@ only_deleted) => { $crate::store::options::option_setters!(@set only_deleted() deleted = $crate::store::options::Deleted::Only,
        "Sees soft-deleted documents alone."); };
    (@ defer) => { $crate::store::options::option_setters!(@set defer() deferred = true,
        "Returns at the commit, and lets follow-up tasks finish in the background."); };
    (@set $name:ident($($argument:ident: $type:ty)?) $field:ident = $value:expr, $doc:literal) => {
        #[doc = $doc]
        pub fn $name(mut self $(, $argument: $type)?) -> Self {
            self.call.options().$field = $value;
            self
        }
    };
}
pub(crate) use option_setters;

impl crate::schema::index::Index {
    /// The collation under which the index compares text.
    pub(crate) fn collation(&self) -> Option<Collation> {
        let declared = self.options.get_document("collation").ok()?;
        let strength = CollationStrength::try_from(declared.get_i32("strength").ok()?.unsigned_abs()).ok();
        Some(Collation::builder().locale(declared.get_str("locale").ok()?).strength(strength).build())
    }
}
