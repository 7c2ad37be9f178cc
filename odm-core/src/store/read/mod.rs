//! The one read path: a query is planned for every stored version, sent, and its batches decoded.

mod batches;
mod distinct;
mod get;
mod plan;
mod steady;
mod versions;
pub(super) mod write_back;

use std::sync::atomic::Ordering;

pub(crate) use batches::{Batch, Batches};
pub(crate) use plan::{Plan, Query, SCORE};
pub(crate) use steady::Steady;

use super::{target::Target, write::Work};
use crate::{
    Error, Model, Result,
    codec::{Problem, to_bytes},
    query::compile::Match,
    schema::{self, version::overlaps},
};

/// How many bytes of documents are decoded before other tasks, the prefetch among them, get a turn.
const BYTES_PER_TURN: usize = 128 << 10;

/// Takes one stored document.
pub(crate) type Sink<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);

impl Target<'_> {
    /// Gives `sink` every document of `batches`.
    pub async fn drain(self, mut batches: Batches, sink: Sink<'_>) -> Result<()> {
        let mut since_turn = 0;
        while let Some(batch) = batches.next().await? {
            let mut count = 0;
            for document in batch.documents()? {
                let document = document?;
                if let Err(error) = sink(document) {
                    sink(&Box::pin(self.completed(document, error)).await?)?;
                }
                (count, since_turn) = (count + 1, since_turn + document.len());
                if since_turn > BYTES_PER_TURN && batch.has_more {
                    since_turn = 0;
                    tokio::task::yield_now().await;
                }
            }
            self.note_size(&batch, count);
        }
        Ok(())
    }

    /// Remembers how large the model's documents are, to size the next query's batches.
    #[inline]
    pub fn note_size(self, batch: &Batch, count: usize) {
        if let Some(size) = batch.size().checked_div(count) {
            self.odm.site().models[self.model.index].typical_size.store(size, Ordering::Relaxed);
        }
    }

    pub async fn decode<M: Model>(self, document: &[u8]) -> Result<M> {
        match schema::decode(document) {
            Err(error) => schema::decode(&Box::pin(self.completed(document, error)).await?),
            value => value,
        }
    }

    /// [`decode`](Self::decode) for what a write returns. The error must not pass for one that changed nothing.
    pub async fn decode_written<M: Model>(self, document: &[u8]) -> Result<M> {
        self.decode(document).await.map_err(|error| error.after(u64::from(!self.in_transaction())))
    }

    /// A document that is older than a rule lacks the rule's field. This computes it, and stores nothing.
    pub async fn completed(self, document: &[u8], error: Error) -> Result<Vec<u8>> {
        let Error::Decode { cause, .. } = &error else { return Err(error) };
        let path: Vec<_> = cause.path().split('.').filter(|key| key.parse::<usize>().is_err()).collect();
        let is_derived = |field: &crate::query::Path| {
            field.field().is_some_and(|field| field.is_derived()) && overlaps(&field.dotted(), &path.join("."))
        };
        if *cause.problem() != Problem::Missing || !self.model.declared.iter().any(is_derived) {
            return Err(error);
        }
        // The document at hand may be a projection.
        let id = crate::codec::Raw::document(document).get("_id")?.map(|id| id.to_bson()).transpose()?;
        let mut work = Work::dry_run(self.odm);
        let found = work
            .load_matching(Target::plain(self.odm, self.model.index), Match::one_of("_id", Vec::from_iter(id)), 1)
            .await?;
        work.rebuild(self.model.index, &found, None, false).await?;
        match found.first().and_then(|entry| work.after(*entry)) {
            Some(image) => Ok(to_bytes(image)?),
            None => Err(error),
        }
    }
}
