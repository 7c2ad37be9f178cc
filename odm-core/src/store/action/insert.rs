use tracing::Instrument;

use super::awaitable;
use crate::{
    Model, Odm, Result,
    codec::to_bytes,
    store::{
        options::option_setters,
        target::{Call, Target},
        write::{InsertMode, Inserted, Part},
    },
};

/// An insert of one value, which gives the value as it was stored.
#[must_use = "a write does nothing until it is awaited"]
pub struct Insert<M> {
    call: Call,
    value: M,
    mode: InsertMode,
}

/// An insert of many values, in order, which gives those that were stored.
#[must_use = "a write does nothing until it is awaited"]
pub struct InsertMany<M> {
    call: Call,
    values: Vec<M>,
    mode: InsertMode,
}

impl Odm {
    /// Inserts a value, filling in the fields that the library owns.
    pub fn insert<M: Model>(&self, value: M) -> Insert<M> {
        Insert { call: Call::new::<M>(self), value, mode: InsertMode::default() }
    }

    /// Inserts values in order. If it fails after storing some, the error is [`Partial`](crate::Error::Partial).
    ///
    /// Events are stored bucket by bucket, so those that were stored need not be the first; a transaction stores all or none.
    pub fn insert_many<M: Model>(&self, values: impl IntoIterator<Item = M>) -> InsertMany<M> {
        InsertMany { call: Call::new::<M>(self), values: values.into_iter().collect(), mode: InsertMode::default() }
    }
}

impl<M: Model> Insert<M> {
    option_setters!(timeout write_concern comment defer);

    /// Keeps the value's frozen copies, timestamps and revision, for data from another system.
    pub fn import(mut self) -> Self {
        self.mode.import = true;
        self
    }

    pub(super) async fn part(&mut self) -> Option<Part> {
        self.call.target().ok()?.insert_part(|| to_bytes(&self.value).ok(), self.mode)
    }

    async fn run(self) -> Result<M> {
        let target = self.call.target()?;
        match insert(&self.call, target, to_bytes(&self.value)?, self.mode).await? {
            Some(Inserted::As(stored)) => target.decode(&stored).await,
            _ => Ok(self.value),
        }
    }
}

async fn insert(call: &Call, target: Target<'_>, document: Vec<u8>, mode: InsertMode) -> Result<Option<Inserted>> {
    if !target.inserts_by_default() {
        return Ok(call.write("insert", target.insert_all(vec![document], mode)).await?.pop());
    }
    target.insert_alone(document, mode).instrument(call.span("insert")).await.map(Some)
}

impl<M: Model> InsertMany<M> {
    option_setters!(timeout write_concern comment defer);

    /// Keeps the values' frozen copies, timestamps and revisions, for data from another system.
    pub fn import(mut self) -> Self {
        self.mode.import = true;
        self
    }

    /// Leaves out each value that a unique index refuses, and stores the rest.
    ///
    /// Inside a transaction, each value is first looked for in the declared unique indexes, a query for each.
    pub fn ignore_duplicates(mut self) -> Self {
        self.mode.ignore_duplicates = true;
        self
    }

    async fn run(mut self) -> Result<Vec<M>> {
        let target = self.call.target()?;
        let documents = self.values.iter().map(to_bytes).collect::<Result<_, _>>()?;
        let results = match self.mode.ignore_duplicates && target.in_transaction() {
            true => self.call.write("insert_many", Box::pin(target.insert_new(documents, self.mode))).await?,
            false => self.call.write("insert_many", target.insert_all(documents, self.mode)).await?,
        };
        for (value, result) in self.values.iter_mut().zip(&results) {
            if let Inserted::As(stored) = result {
                *value = target.decode(stored).await?;
            }
        }
        let mut results = results.iter();
        self.values.retain(|_| !matches!(results.next(), Some(Inserted::Duplicate)));
        Ok(self.values)
    }
}

awaitable!([M: Model] Insert<M> => M);
awaitable!([M: Model] InsertMany<M> => Vec<M>);
