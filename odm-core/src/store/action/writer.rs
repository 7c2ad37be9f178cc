//! Collecting single inserts into large ones.

use std::{
    marker::PhantomData,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use crate::{
    Error, Model, Odm, Result,
    codec::to_bytes,
    store::{target::Call, write::InsertMode},
};

/// A batch is sent at this size even if it has few values.
const BATCH_BYTES: usize = 16 << 20;

/// Takes values one at a time, and inserts them in batches in the background. Clones share the buffer.
///
/// Only [`flush`](Self::flush) confirms that they are stored. What is buffered when the last clone is dropped is
/// still written while the runtime lives, and a failure then is logged.
pub struct Writer<M> {
    call: Call,
    queue: mpsc::Sender<Message>,
    state: Arc<Shared>,
    model: PhantomData<fn(M)>,
}

enum Message {
    Value(Vec<u8>),
    Flush(oneshot::Sender<Result<()>>),
}

#[derive(Default)]
struct Shared(Mutex<State>);

/// A failure is final: if one clone's flush cleared it, another's would confirm values that were lost.
#[derive(Default)]
struct State {
    stored: u64,
    failure: Option<Error>,
    is_reported: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Odm {
    /// Starts a writer that sends a batch once it has `capacity` values, or its first has waited for `delay`.
    ///
    /// It holds at most two batches: the one being sent, and the next.
    pub fn writer<M: Model>(&self, capacity: usize, delay: Duration) -> Result<Writer<M>> {
        self.refuse_in_transaction("writer")?;
        let (call, state, capacity) = (Call::new::<M>(self), Arc::<Shared>::default(), capacity.clamp(1, 1 << 24));
        call.target()?.tenant()?;
        let (queue, messages) = mpsc::channel(capacity);
        let delay = delay.min(Duration::from_secs(86_400));
        tokio::spawn(write(call.clone(), messages, state.clone(), capacity, delay));
        Ok(Writer { call, queue, state, model: PhantomData })
    }
}

fn stopped<E>(_: E) -> Error {
    Error::shutting_down()
}

impl<M: Model> Writer<M> {
    /// Buffers a value, and waits while the buffer is full.
    ///
    /// It refuses a value that could not be stored. Once a batch has failed it refuses every value with that
    /// batch's error; start a new writer to go on.
    pub async fn send(&self, value: M) -> Result<()> {
        let document = to_bytes(&value)?;
        let target = self.call.target()?;
        if target.plan().insert == Default::default() {
            target.check_encoded(&document)?;
        }
        self.state.lock().failure.clone().map_or(Ok(()), Err)?;
        self.queue.send(Message::Value(document)).await.map_err(stopped)
    }

    /// Waits until everything sent so far is stored, or gives the writer's first failure.
    ///
    /// If some values were stored, that is [`Error::Partial`] with their number.
    pub async fn flush(&self) -> Result<()> {
        let (reply, flushed) = oneshot::channel();
        self.queue.send(Message::Flush(reply)).await.map_err(stopped)?;
        flushed.await.map_err(stopped)?
    }
}

impl<M> Clone for Writer<M> {
    fn clone(&self) -> Self {
        Self { call: self.call.clone(), queue: self.queue.clone(), state: self.state.clone(), model: PhantomData }
    }
}

async fn write(
    call: Call,
    mut messages: mpsc::Receiver<Message>,
    state: Arc<Shared>,
    capacity: usize,
    delay: Duration,
) {
    while let Some(first) = messages.recv().await {
        let (mut batch, mut bytes, mut next, deadline) = (Vec::new(), 0, Some(first), Instant::now() + delay);
        while let Some(Message::Value(value)) = next.take_if(|next| matches!(next, Message::Value(_))) {
            bytes += value.len();
            batch.push(value);
            if batch.len() < capacity && bytes < BATCH_BYTES {
                next = timeout_at(deadline, messages.recv()).await.ok().flatten();
            }
        }
        let count = batch.len() as u64;
        let inserted =
            async { call.write("writer", call.target()?.insert_all(batch, InsertMode::default())).await }.await;
        let mut state = state.lock();
        state.stored += match &inserted {
            Ok(_) => count,
            Err(Error::Partial { done, .. }) => *done,
            Err(_) => 0,
        };
        state.failure = state.failure.take().or(inserted.err().map(Error::without_progress));
        if let Some(Message::Flush(reply)) = next {
            let result = state.failure.clone().map_or(Ok(()), |error| Err(error.after(state.stored)));
            state.is_reported |= reply.send(result).is_ok() && state.failure.is_some();
        }
    }
    if let State { failure: Some(error), is_reported: false, .. } = &*state.lock() {
        tracing::error!(%error, "a writer was dropped without a flush, and some of its values were not stored");
    }
}
