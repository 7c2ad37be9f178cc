//! Typed change streams.

mod event;
mod token;

use std::marker::PhantomData;

pub use event::Event;
use futures_util::TryStreamExt;
use mongodb::{
    change_stream::ChangeStream,
    options::{ChangeStreamOptions, FullDocumentBeforeChangeType, FullDocumentType},
};
pub use token::ResumeToken;

use super::awaitable;
use crate::{
    Error, Identified, Odm, Result,
    bson::{RawDocumentBuf, doc},
    store::target::{Call, Target},
};

/// A change stream on `M`. Awaiting it opens it.
#[must_use = "a change stream is not open until it is awaited"]
pub struct Watch<M> {
    call: Call,
    after: Option<ResumeToken>,
    model: PhantomData<fn() -> M>,
}

/// An open change stream on `M`.
pub struct Changes<M> {
    call: Call,
    stream: ChangeStream<RawDocumentBuf>,
    model: PhantomData<fn() -> M>,
}

impl Odm {
    /// Follows the committed changes to every `M`, by any program. Bucketed events have no id, and cannot be watched.
    ///
    /// On a tenant's handle, it needs the images of changed documents, which `sync` has the server keep.
    pub fn watch<M: Identified>(&self) -> Watch<M> {
        Watch { call: Call::new::<M>(self), after: None, model: PhantomData }
    }
}

impl<M: Identified> Watch<M> {
    /// Starts after the place that `token` marks, and not from now.
    pub fn resume_after(mut self, token: ResumeToken) -> Self {
        self.after = Some(token);
        self
    }

    async fn run(self) -> Result<Changes<M>> {
        let target = self.call.target()?;
        if target.in_transaction() {
            return Err(Error::Usage("a change stream cannot be opened inside a transaction".into()));
        }
        let mut options = ChangeStreamOptions::default();
        // Unlike `resumeAfter`, this also continues past a dropped collection.
        options.start_after = self.after.as_ref().map(ResumeToken::for_driver).transpose()?;
        options.full_document = Some(FullDocumentType::UpdateLookup);
        let open = async {
            if target.tenant()?.is_some() {
                require_images(target).await?;
                options.full_document = Some(FullDocumentType::Required);
                options.full_document_before_change = Some(FullDocumentBeforeChangeType::Required);
            }
            Ok(target.collection().watch().with_options(options).await?.with_type())
        };
        let stream = self.call.read("watch", open).await?;
        Ok(Changes { call: self.call, stream, model: PhantomData })
    }
}

awaitable!([M: Identified] Watch<M> => Changes<M>);

/// Only the image of a deleted document says whose it was.
async fn require_images(target: Target<'_>) -> Result<()> {
    let name = target.collection().name();
    let filter = doc! { "name": name, "options.changeStreamPreAndPostImages.enabled": true };
    match target.odm.database().list_collections().filter(filter).await?.try_next().await? {
        Some(_) => Ok(()),
        None => Err(Error::Usage(format!(
            "to watch one tenant, run `sync`, which enables `changeStreamPreAndPostImages` on `{name}`"
        ))),
    }
}

impl<M: Identified> Changes<M> {
    /// Waits for the next event. A document that cannot be read is one `Err`, and the stream goes on.
    ///
    /// Dropping or renaming the collection gives an `Err`, and then `None`.
    pub async fn next(&mut self) -> Result<Option<Event<M>>> {
        let target = self.call.target()?;
        while let Some(change) = self.stream.try_next().await? {
            if let Some(event) = event::read(target, change.as_bytes()).await? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// The place after everything that [`next`](Self::next) has given, if the server has named one yet.
    pub fn resume_token(&self) -> Option<ResumeToken> {
        ResumeToken::from_driver(&self.stream.resume_token()?)
    }
}
