use futures_util::{StreamExt, stream::BoxStream};
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor, SessionRawBatchCursor};
use tokio::sync::mpsc;

use super::write_back::WriteBack;
use crate::{Error, Result, codec::Raw, store::transaction::Turn};

/// A cursor's replies, undecoded.
pub(crate) struct Batches(Source, Option<Box<WriteBack>>);

enum Source {
    Unread(Box<RawBatchCursor>),
    /// A task fetches the next batch while this one is decoded.
    Prefetched(mpsc::Receiver<mongodb::error::Result<RawBatch>>),
    /// A cursor of a transaction stays with its session.
    InSession(Box<SessionRawBatchCursor>, Turn),
    /// Arrays of documents that the client has put together.
    Made(BoxStream<'static, Result<Vec<u8>>>),
    Done,
}

enum Content {
    Reply(RawBatch),
    Array(Vec<u8>),
}

pub(crate) struct Batch {
    content: Content,
    pub has_more: bool,
}

impl Batches {
    #[inline]
    pub fn plain(cursor: RawBatchCursor) -> Self {
        Self(Source::Unread(Box::new(cursor)), None)
    }

    pub fn in_session(cursor: SessionRawBatchCursor, turn: Turn) -> Self {
        Self(Source::InSession(Box::new(cursor), turn), None)
    }

    pub fn made(arrays: BoxStream<'static, Result<Vec<u8>>>) -> Self {
        Self(Source::Made(arrays), None)
    }

    pub(super) fn writing_back(self, write_back: Option<WriteBack>) -> Self {
        Self(self.0, write_back.map(Box::new))
    }

    pub async fn next(&mut self) -> Result<Option<Batch>> {
        let reply = match &mut self.0 {
            Source::Unread(cursor) => cursor.next().await.transpose()?,
            Source::Prefetched(replies) => replies.recv().await.transpose()?,
            Source::InSession(cursor, turn) => {
                let mut session = turn.session().await?;
                cursor.stream(&mut session).next().await.transpose().map_err(|error| turn.fail(error.into()))?
            }
            Source::Made(arrays) => {
                let batch = |array| Batch { content: Content::Array(array), has_more: true };
                return Ok(arrays.next().await.transpose()?.map(batch));
            }
            Source::Done => None,
        };
        let Some(reply) = reply else { return Ok(None) };
        let cursor = reply.as_raw_document().get_document("cursor");
        let has_more = !matches!(cursor.and_then(|cursor| cursor.get_i64("id")), Ok(0));
        let batch = Batch { content: Content::Reply(reply), has_more };
        self.1.iter_mut().for_each(|write_back| write_back.note(&batch));
        self.0 = match std::mem::replace(&mut self.0, Source::Done) {
            _ if !batch.has_more => Source::Done,
            Source::Unread(cursor) => Source::Prefetched(prefetch(cursor)),
            source => source,
        };
        Ok(Some(batch))
    }

    /// The first document, copied.
    pub async fn first(&mut self) -> Result<Option<Vec<u8>>> {
        while let Some(batch) = self.next().await? {
            if let Some(document) = batch.documents()?.next() {
                return Ok(Some(document?.to_vec()));
            }
        }
        Ok(None)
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
    #[inline]
    pub fn size(&self) -> usize {
        match &self.content {
            Content::Reply(reply) => reply.as_raw_document().as_bytes().len(),
            Content::Array(array) => array.len(),
        }
    }

    #[inline]
    pub fn documents(&self) -> Result<impl Iterator<Item = Result<&[u8]>>> {
        let array = match &self.content {
            Content::Reply(reply) => reply.doc_slices()?.as_bytes(),
            Content::Array(array) => array,
        };
        Ok(Raw::document(array)
            .elements()?
            .map(|element| element.map(|element| element.value.bytes).map_err(Error::from)))
    }
}
