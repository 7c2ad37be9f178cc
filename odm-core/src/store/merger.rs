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

/// More jobs than this run as two batches, if they may: one keeps the server busy while the other's callers run.
const OVERLAP_ABOVE: usize = 32;

/// How long a lane waits for a caller to pick up its result. Only one that is not being polled takes that long.
const PICK_UP: Duration = Duration::from_millis(1);

/// Comes with a result, and is dropped when its caller runs again.
type Receipt = mpsc::Sender<()>;
type Waiting<J, R> = Vec<(J, oneshot::Sender<(R, Receipt)>)>;
type Lanes<'a, L, J, R> = MutexGuard<'a, HashMap<L, Queue<J, R>>>;

/// A lane is in the map while a batch of it is running.
pub(crate) struct Merger<L, J, R>(Mutex<HashMap<L, Queue<J, R>>>);

struct Queue<J, R> {
    waiting: Waiting<J, R>,
    /// The leader and the tasks that run the lane's batches.
    runners: usize,
    /// The jobs in the batches of those tasks.
    running: usize,
}

impl<J, R> Queue<J, R> {
    fn take(&mut self, most: usize) -> Option<Waiting<J, R>> {
        let len = self.waiting.len().min(most).min(MAX_BATCH);
        self.running += len;
        (len > 0).then(|| self.waiting.drain(..len).collect())
    }
}

impl<L, J, R> Default for Merger<L, J, R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Runs jobs, and gives one result for each, in order.
pub(crate) trait Batcher<J, R>: Clone + Send + Sync + 'static {
    /// Whether each batch waits for the disk, so that a full one is worth waiting for.
    const COMMITS: bool = false;

    /// Whether two batches can run at once without conflict.
    fn may_overlap(&self) -> bool {
        false
    }

    fn run(&self, jobs: Vec<J>) -> BoxFuture<'_, Vec<R>>;
}

impl<L: Eq + Hash, J, R> Merger<L, J, R> {
    fn lanes(&self) -> Lanes<'_, L, J, R> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends a runner and its batch of `len`, and with the last runner the lane.
    fn leave(mut lanes: Lanes<'_, L, J, R>, lane: &L, len: usize) {
        let Some(queue) = lanes.get_mut(lane) else { return };
        (queue.runners, queue.running) = (queue.runners - 1, queue.running - len);
        if queue.runners == 0 {
            lanes.remove(lane);
        }
    }
}

impl<L: Clone + Eq + Hash + Send + 'static, J: Send + 'static, R: Send + 'static> Merger<L, J, R> {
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
                running.get_mut().waiting.push((job, sender));
                Place::Waiting(Awaited(receiver))
            }
            Entry::Vacant(idle) => {
                idle.insert(Queue { waiting: Vec::new(), runners: 1, running: 0 });
                Place::First(Leader { merger: self, lane, batcher }, job)
            }
        }
    }

    /// What a runner does after its batch of `done`. With `None` it has left the lane.
    fn next_batch(self: &Arc<Self>, lane: &L, done: usize, batcher: &impl Batcher<J, R>) -> Option<Waiting<J, R>> {
        let mut lanes = self.lanes();
        let queue = lanes.get_mut(lane)?;
        queue.waiting.retain(|(_, caller)| !caller.is_closed());
        if queue.waiting.is_empty() {
            Self::leave(lanes, lane, done);
            return None;
        }
        queue.running -= done;
        let jobs = queue.waiting.len() + queue.running;
        if jobs <= OVERLAP_ABOVE || !batcher.may_overlap() {
            return queue.take(jobs);
        }
        let batch = queue.take(jobs.div_ceil(2));
        if queue.runners == 1
            && let Some(second) = queue.take(jobs / 2)
        {
            queue.runners += 1;
            drop(lanes);
            self.spawn(lane, second, batcher);
        }
        batch
    }

    fn spawn(self: &Arc<Self>, lane: &L, batch: Waiting<J, R>, batcher: &impl Batcher<J, R>) {
        let drain = Drain { merger: self.clone(), lane: lane.clone(), held: Some(batch.len()) };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(super::transaction::as_detached(drain.run(batch, batcher.clone())));
        }
    }

    fn waiting(&self, lane: &L) -> usize {
        self.lanes().get(lane).map_or(0, |queue| queue.waiting.len())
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
        if let Some(batch) = self.merger.next_batch(&self.lane, 0, &self.batcher) {
            self.merger.spawn(&self.lane, batch, &self.batcher);
        }
    }
}

/// A task that runs one batch after another. It leaves the lane even if it is dropped before it is done.
struct Drain<L: Eq + Hash, J, R> {
    merger: Arc<Merger<L, J, R>>,
    lane: L,
    /// The length of its batch, until it has left.
    held: Option<usize>,
}

impl<L: Clone + Eq + Hash + Send + 'static, J: Send + 'static, R: Send + 'static> Drain<L, J, R> {
    async fn run<B: Batcher<J, R>>(mut self, first: Waiting<J, R>, batcher: B) {
        let mut next = Some(first);
        while let Some(batch) = next {
            let (jobs, callers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let (done, results) = (jobs.len(), batcher.run(jobs).await);
            let expected = self.merger.waiting(&self.lane) + done;
            let (receipt, mut receipts) = mpsc::channel(1);
            callers
                .into_iter()
                .zip(results)
                .for_each(move |(caller, result)| drop(caller.send((result, receipt.clone()))));
            // Callers in a loop are about to come back; without this they would split into small batches for good.
            if B::COMMITS {
                let _ = tokio::time::timeout(PICK_UP, receipts.recv()).await;
            }
            for _ in 0..3 {
                if self.merger.waiting(&self.lane) < expected {
                    tokio::task::yield_now().await;
                }
            }
            next = self.merger.next_batch(&self.lane, done, &batcher);
            self.held = next.as_ref().map(Vec::len);
        }
    }
}

impl<L: Eq + Hash, J, R> Drop for Drain<L, J, R> {
    fn drop(&mut self) {
        if let Some(len) = self.held {
            Merger::leave(self.merger.lanes(), &self.lane, len);
        }
    }
}
