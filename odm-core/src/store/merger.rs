//! Lets concurrent calls share one command. There is no timer: what waited for one batch is the next.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

/// Bounds a merged command, and what one failure can make the others repeat.
const MAX_BATCH: usize = 256;

/// How long a lane waits for a caller to pick up its result. Only one that is not being polled takes that long.
const PICK_UP: Duration = Duration::from_millis(1);

/// Comes with a result, and is dropped when its caller runs again.
type Receipt = mpsc::Sender<()>;
type Waiting<J, R> = Vec<(J, oneshot::Sender<(R, Receipt)>)>;

/// A lane is in the map while a batch of it is running.
pub(crate) struct Merger<L, J, R>(Mutex<HashMap<L, Waiting<J, R>>>);

impl<L, J, R> Default for Merger<L, J, R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Runs jobs, and gives one result for each, in order.
pub(crate) trait Batcher<J, R>: Clone + Send + Sync + 'static {
    /// Whether each batch waits for the disk, so that a full one is worth waiting for.
    const COMMITS: bool = false;

    fn run(&self, jobs: Vec<J>) -> BoxFuture<'_, Vec<R>>;
}

impl<L: Clone + Eq + Hash + Send + 'static, J: Send + 'static, R: Send + 'static> Merger<L, J, R> {
    fn lanes(&self) -> MutexGuard<'_, HashMap<L, Waiting<J, R>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The job's result, or `None` if the runtime that ran its batch shut down.
    pub async fn submit(self: &Arc<Self>, lane: L, job: J, batcher: impl Batcher<J, R>) -> Option<R> {
        match self.enter(lane, job, batcher) {
            Place::First(leader, job) => leader.batcher.run(vec![job]).await.pop(),
            Place::Waiting(result) => result.received().await,
        }
    }

    /// Takes the lane if it is idle, and otherwise leaves the job for its next batch.
    #[inline]
    pub fn enter<B: Batcher<J, R>>(self: &Arc<Self>, lane: L, job: J, batcher: B) -> Place<'_, L, J, R, B> {
        match self.lanes().entry(lane.clone()) {
            Entry::Occupied(mut running) => {
                let (sender, receiver) = oneshot::channel();
                running.get_mut().push((job, sender));
                Place::Waiting(Awaited(receiver))
            }
            Entry::Vacant(idle) => {
                idle.insert(Vec::new());
                Place::First(Leader { merger: self, lane, batcher }, job)
            }
        }
    }

    /// The next batch, or `None` once the lane is idle again.
    fn take(&self, lane: &L) -> Option<Waiting<J, R>> {
        let mut lanes = self.lanes();
        let waiting = lanes.get_mut(lane)?;
        waiting.retain(|(_, caller)| !caller.is_closed());
        if waiting.is_empty() {
            lanes.remove(lane);
            return None;
        }
        Some(waiting.drain(..waiting.len().min(MAX_BATCH)).collect())
    }

    fn waiting(&self, lane: &L) -> usize {
        self.lanes().get(lane).map_or(0, Vec::len)
    }
}

/// Where a caller stands in its lane.
pub(crate) enum Place<'a, L: Clone + Eq + Hash + Send + 'static, J: Send + 'static, R: Send + 'static, B: Batcher<J, R>>
{
    /// It does its job itself, while it holds the lane.
    First(Leader<'a, L, J, R, B>, J),
    Waiting(Awaited<R>),
}

pub(crate) struct Awaited<R>(oneshot::Receiver<(R, Receipt)>);

impl<R> Awaited<R> {
    /// The result, or `None` if the runtime that ran its batch shut down.
    pub async fn received(self) -> Option<R> {
        self.0.await.ok().map(|(result, _)| result)
    }
}

/// The caller that found its lane idle. When it ends or is cancelled, a task takes over whoever is waiting.
pub(crate) struct Leader<
    'a,
    L: Clone + Eq + Hash + Send + 'static,
    J: Send + 'static,
    R: Send + 'static,
    B: Batcher<J, R>,
> {
    merger: &'a Arc<Merger<L, J, R>>,
    lane: L,
    batcher: B,
}

impl<L: Clone + Eq + Hash + Send + 'static, J: Send + 'static, R: Send + 'static, B: Batcher<J, R>> Drop
    for Leader<'_, L, J, R, B>
{
    fn drop(&mut self) {
        let Some(batch) = self.merger.take(&self.lane) else { return };
        let drain = Drain { merger: self.merger.clone(), lane: Some(self.lane.clone()) };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(super::transaction::as_detached(drain.run(batch, self.batcher.clone())));
        }
    }
}

/// Frees the lane if its task is dropped before it is done.
struct Drain<L: Eq + Hash, J, R> {
    merger: Arc<Merger<L, J, R>>,
    lane: Option<L>,
}

impl<L: Clone + Eq + Hash + Send + 'static, J: Send + 'static, R: Send + 'static> Drain<L, J, R> {
    async fn run<B: Batcher<J, R>>(mut self, first: Waiting<J, R>, batcher: B) {
        let mut next = Some(first);
        while let (Some(batch), Some(lane)) = (next, self.lane.clone()) {
            let (jobs, callers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let results = batcher.run(jobs).await;
            let expected = self.merger.waiting(&lane) + callers.len();
            let (receipt, mut receipts) = mpsc::channel(1);
            callers
                .into_iter()
                .zip(results)
                .for_each(move |(caller, result)| drop(caller.send((result, receipt.clone()))));
            // Callers in a loop are about to come back; without this they would split into two batches for good.
            if B::COMMITS {
                let _ = tokio::time::timeout(PICK_UP, receipts.recv()).await;
            }
            for _ in 0..3 {
                if self.merger.waiting(&lane) < expected {
                    tokio::task::yield_now().await;
                }
            }
            next = self.merger.take(&lane);
        }
        self.lane = None;
    }
}

impl<L: Eq + Hash, J, R> Drop for Drain<L, J, R> {
    fn drop(&mut self) {
        if let Some(lane) = &self.lane {
            self.merger.0.lock().unwrap_or_else(PoisonError::into_inner).remove(lane);
        }
    }
}
