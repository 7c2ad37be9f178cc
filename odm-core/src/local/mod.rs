//! A real MongoDB server for examples and tests.
//!
//! [`uri`] names the server to use, [`Scratch`] is a fresh database on it, and [`Server`] is a
//! server of your own.
//!
//! A local server is the `mongod` on `PATH`, or else the one in the user's cache directory. The
//! `local-install` feature puts conda-forge's build there on first use.
//!
//! It listens on loopback only, without authentication, and keeps its data in a temporary
//! directory. On Unix it is stopped and its data removed however this process ends, `SIGKILL`
//! included. On Windows only dropping a [`Server`] does that, so the server behind [`uri`] is
//! left running: set `MONGODB_URI` there.

mod cache;
mod cluster;
mod connect;
mod error;
mod harness;
#[cfg(feature = "local-install")]
mod install;
mod locate;
mod log;
mod process;
#[cfg(feature = "local-install")]
mod progress;
mod scratch;
mod server;
mod shared;
mod start;
#[cfg(unix)]
mod watchdog;
mod worker;

pub use error::Error;
#[doc(hidden)]
pub use harness::{TestOutcome, run_test};
pub use scratch::Scratch;
pub use server::Server;
pub use shared::uri;
