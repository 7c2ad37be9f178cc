use std::fmt;

use super::{
    Error,
    process::Process,
    start::{Topology, start},
    worker,
};

/// A private `mongod`, stopped and its data removed on drop.
///
/// It suits a test that changes the whole server, as a failpoint does. `MONGODB_URI` has no
/// effect on it.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let server = odm_core::local::Server::replica_set().await?;
/// let client = mongodb::Client::with_uri_str(server.uri()).await?;
/// # Ok(()) }
/// ```
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    uri: String,
    _process: Process,
}

impl Server {
    /// Starts a single-node replica set, ready for transactions.
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn replica_set() -> Result<Self, Error> {
        worker::run(|| start(Topology::ReplicaSet)).await
    }

    /// Starts a standalone server, which has no transactions.
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn standalone() -> Result<Self, Error> {
        worker::run(|| start(Topology::Standalone)).await
    }

    /// The server's connection string.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    pub(super) fn new(uri: String, process: Process) -> Self {
        Self { uri, _process: process }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("uri", &self.uri).finish_non_exhaustive()
    }
}
