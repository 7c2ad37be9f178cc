use std::{fmt, io, path::PathBuf, sync::Arc};

/// Why a server or a scratch database could not be had.
///
/// No error holds the connection string or its password.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no `mongod` to start, and the `local-install` feature is off.
    #[error(
        "no `mongod` was found on PATH or in the cache; set MONGODB_URI to a running server, \
         put `mongod` on PATH, or enable odm-core's `local-install` feature to download it"
    )]
    MongodNotFound,

    /// MongoDB could not be installed into the cache.
    #[error(
        "could not install MongoDB from conda-forge: {reason}; try again, set MONGODB_URI to a \
         running server, or put `mongod` on PATH"
    )]
    Install {
        /// What went wrong, with its causes.
        reason: String,
    },

    /// `mongod` exited or did not become ready.
    #[error("`{}` did not start: {reason}", program.display())]
    Start {
        /// The program that was run.
        program: PathBuf,
        /// What happened, and the cause from the server's log.
        reason: String,
    },

    /// `MONGODB_URI` is not a connection string.
    #[error(
        "MONGODB_URI is not a valid connection string; it has the form \
         mongodb://user:password@host:port/?option=value, with any of `@:/?%` in a name, \
         password or value percent-encoded"
    )]
    InvalidUri,

    /// The server did not answer, or refused the connection.
    #[error("could not connect to MongoDB: {reason}; {}", unreachable_remedy(*from_environment))]
    Unreachable {
        /// The driver's account of the failure.
        reason: String,
        /// Whether `MONGODB_URI` named the server.
        from_environment: bool,
    },

    /// `ODM_LOCAL_TOPOLOGY` names no kind of server.
    #[error("ODM_LOCAL_TOPOLOGY must be `replica-set`, `standalone` or `sharded`")]
    UnknownTopology,

    /// The server has no member that could take over.
    #[error("this server cannot fail over; start one with `Server::failover`")]
    NoFailover,

    /// A scratch database could not be dropped.
    #[error("could not drop the database `{name}`: {reason}")]
    DropDatabase {
        /// The database that is left behind.
        name: String,
        /// The driver's account of the failure.
        reason: String,
    },

    /// The operating system refused a file, port, thread or process.
    #[error("could not {action}: {cause}")]
    Io {
        /// What was attempted.
        action: &'static str,
        /// The operating system's error.
        cause: Arc<io::Error>,
    },
}

impl Error {
    pub(super) fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, cause: Arc::new(cause) }
    }
}

// `unwrap` and a `main` that returns `Err` print this form, and should show the remedy too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn unreachable_remedy(from_environment: bool) -> &'static str {
    if from_environment {
        "check MONGODB_URI, or unset it to use a local server"
    } else {
        "the local server has stopped or is overloaded"
    }
}
