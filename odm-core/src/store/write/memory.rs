//! Spares a busy parent one command in each transaction.
//!
//! The next batch of inserts assumes that the parent is as the last one left it, instead of touching it to find out.
//! The parent's update returns what it found. If that differs, the batch is aborted and runs again in the usual way.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mongodb::options::ReturnDocument;

use super::Work;
use crate::{
    Error, Result,
    bson::{Bson, Document},
    codec::to_bytes,
    query::compile::Match,
};

/// Bounds what a lane keeps, and what each batch encodes to compare.
const MAX_BYTES: usize = 16 << 10;

#[derive(Default)]
enum State {
    #[default]
    Empty,
    Holds(usize, Arc<Bson>),
    /// An assumption was wrong, so others write the parent too.
    Off,
}

#[derive(Default)]
pub(crate) struct Memory(Mutex<State>);

impl Memory {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Settles `work`, and remembers the one stored document that it changed, if there was just one.
    pub(super) async fn settle(&self, work: &mut Work) -> Result<()> {
        let state = std::mem::replace(&mut *self.state(), State::Off);
        match state {
            State::Off => return work.settle().await,
            State::Empty => work.settle().await.inspect_err(|_| *self.state() = State::Empty)?,
            State::Holds(model, image) => {
                work.assume(model, image)?;
                // A refusal may rest on the assumption.
                work.settle().await.map_err(|_| work.start_over())?;
            }
        }
        let image = |entry| {
            work.delta(entry).after.filter(|image| to_bytes(&**image).is_ok_and(|bytes| bytes.len() <= MAX_BYTES))
        };
        *self.state() = match work.updated[..] {
            [only]
                if !work.is_other_version(only)
                    && let Some(image) = image(only) =>
            {
                State::Holds(work.model_of(only), image)
            }
            _ => State::Empty,
        };
        Ok(())
    }
}

impl Work {
    /// Takes in a document as if it had been touched. Its first write has to confirm that.
    fn assume(&mut self, model: usize, image: Arc<Bson>) -> Result<()> {
        let entry = self.adopt(model, &to_bytes(&*image)?)?;
        if self.before(entry).is_some() {
            (self.entry_mut(entry).is_touched, self.assumed) = (true, Some(entry));
        }
        Ok(())
    }

    /// Comparing here lets the server find the document by its id alone, which is faster than a filter on its content.
    pub(super) async fn update_assumed(
        &mut self,
        model: usize,
        filter: Match,
        update: Document,
        assumed: &Bson,
    ) -> Result<()> {
        let found = self
            .target(model)
            .update_and_get(filter.render(), update, Vec::new(), None, ReturnDocument::Before)
            .await?;
        if found != Some(to_bytes(assumed)?) {
            return Err(Error::raced());
        }
        self.assumed = None;
        Ok(())
    }

    fn start_over(&self) -> Error {
        self.odm.0.turn.iter().for_each(|turn| turn.start_over());
        Error::raced()
    }
}
