pub(super) type OnProgress = Box<dyn FnMut(&Progress) + Send>;

/// How far a migration, a diagnosis or an inference has come in one collection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The collection.
    pub collection: String,
    /// How many of its documents have been dealt with, those that failed included.
    pub done: u64,
    /// How many there were to deal with when the work reached it.
    pub total: u64,
}
