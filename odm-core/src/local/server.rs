use std::fmt;

use super::{
    Error, cluster,
    start::{self, Member},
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
    pub(super) members: Vec<Member>,
}

impl Server {
    /// Starts a single-node replica set, ready for transactions.
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn replica_set() -> Result<Self, Error> {
        worker::run(start::replica_set).await
    }

    /// Starts a standalone server, which has no transactions.
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn standalone() -> Result<Self, Error> {
        worker::run(start::standalone).await
    }

    /// Starts a replica set of three, for [`step_down`](Self::step_down) and [`kill_primary`](Self::kill_primary).
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn failover() -> Result<Self, Error> {
        worker::run(cluster::failover).await
    }

    /// Starts the shards `shard0` and `shard1` behind the `mongos` that lies beside `mongod`.
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn sharded() -> Result<Self, Error> {
        worker::run(cluster::sharded).await
    }

    /// Starts a single-node replica set that requires a login, with one user in `admin` who has the role `root`.
    /// The connection string holds no credentials.
    ///
    /// # Errors
    ///
    /// If no `mongod` can be found, installed or started.
    pub async fn with_root(user: &str, password: &str) -> Result<Self, Error> {
        let (user, password) = (user.to_owned(), password.to_owned());
        worker::run(move || start::with_root(&user, &password)).await
    }

    /// The server's connection string.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    pub(super) fn new(uri: String, members: Vec<Member>) -> Self {
        Self { uri, members }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("uri", &self.uri).finish_non_exhaustive()
    }
}
