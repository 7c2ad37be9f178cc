use futures_util::StreamExt;
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor, SessionRawBatchCursor};
use tokio::sync::mpsc;

use crate::{
    Error, Result,
    codec::{CodecError, Plain, Problem, Raw},
    store::transaction::Turn,
};

/// A cursor's replies, undecoded.
pub(crate) struct Batches(Source);

enum Source {
    Unread(Box<RawBatchCursor>),
    /// A task fetches the next batch while this one is decoded.
    Prefetched(mpsc::Receiver<mongodb::error::Result<RawBatch>>),
    /// A cursor of a transaction stays with its session.
    InSession(Box<SessionRawBatchCursor>, Turn),
    Done,
}

pub(crate) struct Batch {
    reply: RawBatch,
    pub has_more: bool,
}

impl Batches {
    pub fn plain(cursor: RawBatchCursor) -> Self {
        Self(Source::Unread(Box::new(cursor)))
    }

    pub fn in_session(cursor: SessionRawBatchCursor, turn: Turn) -> Self {
        Self(Source::InSession(Box::new(cursor), turn))
    }

    pub async fn next(&mut self) -> Result<Option<Batch>> {
        let reply = match &mut self.0 {
            Source::Unread(cursor) => cursor.next().await.transpose()?,
            Source::Prefetched(replies) => replies.recv().await.transpose()?,
            Source::InSession(cursor, turn) => {
                let mut session = turn.session().await?;
                cursor.stream(&mut session).next().await.transpose().map_err(|error| turn.fail(error.into()))?
            }
            Source::Done => None,
        };
        let Some(reply) = reply else { return Ok(None) };
        let mut batch = Batch { reply, has_more: true };
        batch.has_more = batch.cursor()?.get("id")?.map(Raw::read::<Plain, i64>).transpose()? != Some(0);
        self.0 = match std::mem::replace(&mut self.0, Source::Done) {
            _ if !batch.has_more => Source::Done,
            Source::Unread(cursor) => Source::Prefetched(prefetch(cursor)),
            source => source,
        };
        Ok(Some(batch))
    }

    /// Every document, copied. For replies that are known to be small.
    pub async fn all(mut self) -> Result<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        while let Some(batch) = self.next().await? {
            batch.documents()?.try_for_each(|document| document.map(|document| all.push(document.to_vec())))?;
        }
        Ok(all)
    }
}

fn prefetch(mut cursor: Box<RawBatchCursor>) -> mpsc::Receiver<mongodb::error::Result<RawBatch>> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Some(reply) = cursor.next().await {
            let failed = reply.is_err();
            if sender.send(reply).await.is_err() || failed {
                break;
            }
        }
    });
    receiver
}

impl Batch {
    fn cursor(&self) -> Result<Raw<'_>> {
        Ok(Raw::document(self.reply.as_raw_document().as_bytes())
            .get("cursor")?
            .ok_or(CodecError::from(Problem::Malformed))?)
    }

    pub fn size(&self) -> usize {
        self.reply.as_raw_document().as_bytes().len()
    }

    pub fn documents(&self) -> Result<impl Iterator<Item = Result<&[u8]>>> {
        let documents = Raw::document(self.reply.doc_slices()?.as_bytes()).elements()?;
        Ok(documents.map(|element| element.map(|element| element.value.bytes).map_err(Error::from)))
    }
}
