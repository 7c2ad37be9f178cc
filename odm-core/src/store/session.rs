//! One session that serves single writes in turn. The driver spawns a task for each session that it starts itself, which
//! costs a twentieth of a short write.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use mongodb::{Client, ClientSession};

/// `Client::shutdown` waits for a moment without any session, so none is kept for longer.
const KEPT_FOR: Duration = Duration::from_millis(20);

/// This many writes go between two kept sessions, so that the moment comes even while a writer goes on.
const PAUSE: u8 = 2;

/// Empty while its session is lent, and after a write that failed or was cancelled, which the server may still be running.
type Slot = Mutex<Option<ClientSession>>;

#[derive(Default)]
pub(crate) struct KeptSession(Mutex<State>);

#[derive(Default)]
struct State {
    slot: Weak<Slot>,
    /// The writes since the slot ended.
    paused: u8,
}

#[derive(Default)]
pub(crate) struct Lease {
    /// `None` leaves it to the driver, which starts no more sessions than it has connections.
    pub session: Option<ClientSession>,
    slot: Weak<Slot>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl KeptSession {
    #[inline]
    pub async fn lend(&self, client: &Client) -> Lease {
        let slot = {
            let mut state = lock(&self.0);
            if let Some(slot) = state.slot.upgrade() {
                return Lease { session: lock(&slot).take(), slot: state.slot.clone() };
            }
            if state.paused < PAUSE {
                state.paused += 1;
                return Lease::default();
            }
            let slot = Arc::default();
            *state = State { slot: Arc::downgrade(&slot), paused: 0 };
            slot
        };
        let weak = Arc::downgrade(&slot);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            drop(slot);
        });
        // Like the driver's own, it ties no write to an earlier one.
        Lease { session: client.start_session().causal_consistency(false).await.ok(), slot: weak }
    }
}

impl Lease {
    /// Keeps the session for the next write.
    #[inline]
    pub fn give_back(self) {
        if let (Some(session), Some(slot)) = (self.session, self.slot.upgrade()) {
            *lock(&slot) = Some(session);
        }
    }
}
