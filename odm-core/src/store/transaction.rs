//! Transactions: their retries, their deadline, and what may happen inside one.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use mongodb::{
    ClientSession,
    error::{TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT},
    options::{ReadConcern, ReadPreference, TransactionOptions, WriteConcern},
};
use tokio::{
    sync::MappedMutexGuard,
    time::{Instant, timeout, timeout_at},
};
use tracing::Instrument;

use super::{
    DriverError, Odm,
    options::Options,
    patience::Patience,
    tasks::{self, Pending},
};
use crate::{Error, Result, bson::doc};

/// How long a call waits for its abort. Without a primary that takes far longer, and goes on in the background.
const ABORT_PATIENCE: Duration = Duration::from_secs(1);

tokio::task_local! {
    /// The engine whose transaction body the task is running.
    static INSIDE: usize;
    /// Set in a task that no caller can drop.
    static DETACHED: ();
}

fn identity(odm: &Odm) -> usize {
    Arc::as_ptr(odm.engine()).addr()
}

/// A call on the outer handle would escape the transaction, or wait for ever on what it has written.
#[inline]
pub(crate) fn refuse_outer_handle(odm: &Odm) -> Result<()> {
    match odm.0.turn.is_none() && INSIDE.try_with(|inside| *inside == identity(odm)).unwrap_or(false) {
        true => Err(Error::Usage(
            "this call is inside a transaction but on the outer handle; make it on the body's `tx`".into(),
        )),
        false => Ok(()),
    }
}

/// One attempt at a transaction.
struct Attempt {
    session: tokio::sync::Mutex<Option<ClientSession>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Once set, the attempt can only be aborted.
    first_error: Option<Error>,
    tasks: Vec<Pending>,
    writes: u64,
    /// Whether a call was dropped, so that its command may still be on its way.
    is_cut_off: bool,
}

/// A handle's share in a transaction.
#[derive(Clone)]
pub(crate) struct Turn {
    attempt: Arc<Attempt>,
    /// A write reads, changes and stores documents, so two must not interleave.
    writer: Arc<tokio::sync::Mutex<()>>,
}

impl Turn {
    fn new(session: ClientSession) -> Self {
        let attempt = Attempt { session: Some(session).into(), state: Mutex::default() };
        Self { attempt: Arc::new(attempt), writer: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.attempt.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The share of a hook, which writes during another write's turn.
    pub fn nested(&self) -> Self {
        Self { attempt: self.attempt.clone(), writer: Arc::default() }
    }

    pub async fn session(&self) -> Result<MappedMutexGuard<'_, ClientSession>> {
        let session = self.attempt.session.lock().await;
        self.state().first_error.clone().map_or(Ok(()), Err)?;
        tokio::sync::MutexGuard::try_map(session, Option::as_mut)
            .map_err(|_| Error::Usage("the transaction of this handle has ended".into()))
    }

    pub fn fail(&self, error: Error) -> Error {
        self.state().first_error.get_or_insert(error).clone()
    }

    /// Ends the attempt so that it is made again, whatever else has gone wrong in it.
    pub fn start_over(&self) {
        self.state().first_error = Some(Error::raced());
    }

    pub fn count_write(&self) {
        self.state().writes += 1;
    }

    pub fn writes(&self) -> u64 {
        self.state().writes
    }

    pub fn add_task(&self, task: Pending) {
        self.state().tasks.push(task);
    }

    /// Runs a write. If it fails or is dropped halfway, the transaction cannot commit.
    pub async fn take<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        struct Unfinished<'a>(&'a Turn, Option<u64>);
        impl Drop for Unfinished<'_> {
            fn drop(&mut self) {
                self.0.state().is_cut_off |= self.1.is_some();
                if self.1.is_some_and(|before| before != self.0.writes()) {
                    self.0.fail(Error::Usage("a write in the transaction was cancelled halfway".into()));
                }
            }
        }
        let _turn = self.writer.lock().await;
        let mut unfinished = Unfinished(self, Some(self.writes()));
        let result = write.await;
        let wrote = unfinished.1.take() != Some(self.writes());
        result.map_err(|error| if wrote || error.is_transient() { self.fail(error) } else { error })
    }
}

/// Ends the attempt when the caller's future is dropped.
struct Ending<'a>(Turn, &'a Odm);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.fail(Error::Usage("the transaction of this handle has ended".into()));
        let has_ended = self.0.attempt.session.try_lock().is_ok_and(|session| session.is_none());
        if let (false, Ok(runtime)) = (has_ended, tokio::runtime::Handle::try_current()) {
            let (odm, attempt) = (self.1.clone(), self.0.attempt.clone());
            runtime.spawn(async move {
                let session = attempt.session.lock().await.take()?;
                abort(odm, session, true).await.ok()
            });
        }
    }
}

/// Gives up a transaction. If this fails, the server has aborted already, or will when the transaction expires.
async fn abort(odm: Odm, mut session: ClientSession, is_cut_off: bool) -> Result<()> {
    session.abort_transaction().await?;
    // A first command that was cut off can reach the server after the abort, and start the transaction.
    if is_cut_off { supersede(odm, session).await } else { Ok(()) }
}

/// Begins a later transaction on the session. The server then ends the earlier one, and refuses its commands.
async fn supersede(odm: Odm, mut session: ClientSession) -> Result<()> {
    session.start_transaction().selection_criteria(ReadPreference::Primary.into()).await?;
    odm.tasks().find_one(doc! { "_id": 0 }).session(&mut session).await?;
    Ok(session.abort_transaction().await?)
}

/// Runs `body` in a transaction of its own until it commits, and then its follow-up tasks.
pub(crate) async fn run<T, E: From<Error>, Body: Future<Output = Result<T, E>>>(
    odm: &Odm,
    options: &Options,
    mut body: impl FnMut(Odm) -> Body,
) -> Result<T, E> {
    let mut patience = Patience::new(odm, options);
    loop {
        let ending = Ending(begin(odm, options).await?, odm);
        let tx = odm.changed(|handle| handle.turn = Some(ending.0.clone()));
        let result = timeout_at(patience.deadline, INSIDE.scope(identity(odm), Box::pin(body(tx)))).await;
        let session = ending.0.attempt.session.lock().await.take();
        let State { first_error, tasks, is_cut_off, .. } = std::mem::take(&mut *ending.0.state());
        let is_cut_off = is_cut_off || result.is_err();
        let Some(session) = session else { return Err(Error::Timeout.into()) };
        let failure = match (result, first_error) {
            (Ok(Ok(value)), None) => match finish(odm, options, session, tasks, patience.deadline).await {
                Ok(()) => return Ok(value),
                Err(error) if error.is_transient() => {
                    patience.wait().await?;
                    continue;
                }
                Err(error) => return Err(error.into()),
            },
            (_, Some(error)) if error.is_transient() => None,
            (Ok(Err(error)), _) => Some(error),
            (Ok(Ok(_)), Some(error)) => Some(error.into()),
            (Err(_), _) => Some(Error::Timeout.into()),
        };
        let _ = timeout(ABORT_PATIENCE, tokio::spawn(abort(odm.clone(), session, is_cut_off))).await;
        match failure {
            Some(error) => return Err(error),
            None => patience.wait().await?,
        }
    }
}

async fn begin(odm: &Odm, options: &Options) -> Result<Turn> {
    if !odm.engine().has_transactions {
        return Err(Error::Usage(
            "this needs a transaction, and the server is a standalone; make it a replica set of one".into(),
        ));
    }
    let mut session = odm.client().start_session().await?;
    let concern = options.write_concern.as_ref().or(odm.database().write_concern()).cloned();
    let settings = TransactionOptions::builder()
        .read_concern(ReadConcern::snapshot())
        .write_concern(concern.unwrap_or_else(WriteConcern::majority))
        .selection_criteria(mongodb::options::SelectionCriteria::from(ReadPreference::Primary));
    session.start_transaction().with_options(settings.build()).await?;
    Ok(Turn::new(session))
}

/// A handle whose reads all see the moment of the first one. It cannot write.
pub(crate) async fn snapshot(odm: &Odm) -> Result<Odm> {
    let turn = Turn::new(odm.client().start_session().snapshot(true).await?);
    Ok(odm.changed(|handle| handle.turn = Some(turn)))
}

async fn finish(
    odm: &Odm,
    options: &Options,
    mut session: ClientSession,
    tasks: Vec<Pending>,
    deadline: Instant,
) -> Result<()> {
    // A commit that is dropped before it is sent would leave the transaction open.
    let (odm, deferred) = (odm.clone(), options.deferred);
    detached(async move {
        if let Err(error) = commit(&mut session, deadline).await {
            // The driver allows no abort after a commit, and one that was refused may have left the locks held.
            tokio::spawn(supersede(odm, session));
            return Err(error);
        }
        if tasks.is_empty() {
            return Ok(());
        }
        let upkeep = tokio::spawn(tasks::finish_all(odm, tasks).in_current_span());
        match deferred {
            true => Ok(()),
            false => joined(upkeep).await.map_err(|error| Error::UpkeepPending(Box::new(error))),
        }
    })
    .await
}

/// Repeats the commit alone while its result is unknown: running the body again could apply it twice.
async fn commit(session: &mut ClientSession, deadline: Instant) -> Result<()> {
    let unknown = |last: Option<Error>| {
        let why = last.map_or("the server did not answer".to_owned(), |error| error.to_string());
        Error::OutcomeUnknown(DriverError::plain(format!("the commit was not confirmed: {why}")))
    };
    let mut last = None;
    // A body that used up its time still gets one fair try.
    let deadline = deadline.max(Instant::now() + Duration::from_secs(1));
    loop {
        match timeout_at(deadline, session.commit_transaction().into_future()).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if error.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT) => last = Some(error.into()),
            // Only the server's word that the transaction is gone settles an earlier try.
            Ok(Err(error)) if last.is_some() && !error.contains_label(TRANSIENT_TRANSACTION_ERROR) => {
                return Err(unknown(Some(error.into())));
            }
            Ok(Err(error)) => {
                let unsure = !error.contains_label(TRANSIENT_TRANSACTION_ERROR);
                return Err(Error::from_driver(error, None, unsure));
            }
            Err(_) => return Err(unknown(last)),
        }
        if timeout_at(deadline, tokio::time::sleep(Duration::from_millis(20))).await.is_err() {
            return Err(unknown(last));
        }
    }
}

/// Runs `work` on a task of its own, so that dropping the caller does not stop it halfway.
pub(crate) async fn detached<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    // A transaction's body can be dropped wherever it runs, when its time is up.
    match DETACHED.try_with(|()| ()).is_ok() && INSIDE.try_with(|_| ()).is_err() {
        true => Box::pin(work).await,
        false => joined(tokio::spawn(as_detached(work).in_current_span())).await,
    }
}

/// Marks `work` as the whole of a spawned task, so that [`detached`] needs no further one.
pub(super) fn as_detached<F: Future>(work: F) -> impl Future<Output = F::Output> {
    DETACHED.scope((), work)
}

async fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> Result<T> {
    task.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::shutting_down()),
    })
}

impl Odm {
    pub(crate) fn refuse_in_transaction(&self, call: &str) -> Result<()> {
        refuse_outer_handle(self)?;
        self.0.turn.as_ref().map_or(Ok(()), |_| Err(Error::Usage(format!("`{call}` cannot run inside a transaction"))))
    }
}
