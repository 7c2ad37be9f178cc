//! Starting a server blocks, and must not depend on a caller's runtime, which may end first.

use std::{io, thread};

use tokio::{
    runtime::{Builder, Runtime},
    sync::oneshot,
};

use super::Error;

/// Runs `job` on a thread of its own. If the caller stops waiting, the result is dropped there.
pub(super) async fn run<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new()
        .name("odm-local".into())
        .spawn(move || drop(sender.send(job())))
        .map_err(Error::io("start a thread"))?;
    receiver.await.map_err(|_| io::Error::other("its thread panicked")).map_err(Error::io("start the server"))?
}

pub(super) fn runtime() -> Result<Runtime, Error> {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(Error::io("start an async runtime"))
}
