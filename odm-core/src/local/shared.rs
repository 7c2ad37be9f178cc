//! The one server that a process's examples and tests share.

use std::{env, sync::OnceLock};

use super::{Error, Server, cluster, start, worker};

const VARIABLE: &str = "MONGODB_URI";
const TOPOLOGY: &str = "ODM_LOCAL_TOPOLOGY";

// Never dropped: the watchdog stops it. A failure is kept too, or every test would wait for it anew.
static SERVER: OnceLock<Result<Server, Error>> = OnceLock::new();

/// The connection string of the server that examples and tests should use.
///
/// That is `MONGODB_URI` if it is set and not empty. Otherwise it names a single-node replica set,
/// started on first use and shared by every thread and runtime until the process ends.
/// `ODM_LOCAL_TOPOLOGY` set to `standalone` or `sharded` starts that kind of server instead.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = mongodb::Client::with_uri_str(odm_core::local::uri().await?).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// If no `mongod` can be found, installed or started. Later calls return the same error.
pub async fn uri() -> Result<String, Error> {
    if is_from_environment() {
        return env::var(VARIABLE).map_err(|_| Error::InvalidUri);
    }
    let server = match SERVER.get() {
        Some(server) => server,
        None => worker::run(|| Ok(SERVER.get_or_init(start_chosen))).await?,
    };
    match server {
        Ok(server) => Ok(server.uri().to_owned()),
        Err(error) => Err(error.clone()),
    }
}

fn start_chosen() -> Result<Server, Error> {
    match env::var_os(TOPOLOGY).unwrap_or_default().to_str() {
        Some("" | "replica-set") => start::replica_set(),
        Some("standalone") => start::standalone(),
        Some("sharded") => cluster::sharded(),
        _ => Err(Error::UnknownTopology),
    }
}

pub(super) fn is_from_environment() -> bool {
    env::var_os(VARIABLE).is_some_and(|uri| !uri.is_empty())
}
