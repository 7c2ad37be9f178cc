//! The handle on a database, the one read path and the one write path.

pub(crate) mod action;
mod driver_error;
mod engine;
mod handle;
pub(crate) mod hooks;
mod merger;
pub(crate) mod options;
pub(crate) mod patience;
pub(crate) mod read;
pub(crate) mod rule;
mod session;
pub(crate) mod target;
pub(crate) mod tasks;
pub(crate) mod transaction;
pub(crate) mod uri;
mod wire;
pub(crate) mod write;

pub use action::*;
pub use driver_error::DriverError;
pub(crate) use driver_error::UNAUTHORIZED;
pub(crate) use engine::{Engine, ModelPlan, Settings};
pub(crate) use handle::Site;
pub use handle::{Odm, TenantKey};
pub use hooks::{Change, Hooks};
pub use tasks::{Backlog, Worker};
pub(crate) use wire::{commands, raw};

/// What the database remembers about the programs that have synced it.
pub(crate) const CATALOGUE: &str = "_odm_catalogue";
/// Documents that exist only to be contended for.
pub(crate) const LOCKS: &str = "_odm_locks";
