//! Subcommands for your own binary, since only that links your models.
//!
//! ```no_run
//! use odm_core::{cli, cli::clap, prelude::*};
//!
//! #[derive(clap::Parser)]
//! struct Arguments {
//!     #[command(subcommand)]
//!     command: cli::Command,
//! }
//!
//! async fn run(schema: Schema) -> std::process::ExitCode {
//!     cli::parse::<Arguments>().command.run(schema).await
//! }
//! ```
//!
//! Each command parses its options, makes a call that [`Odm`](crate::Odm), [`Schema`](crate::Schema) or
//! [`admin`](crate::admin) offers, and prints the result.

mod connection;
mod doctor;
mod files;
mod infer;
mod output;
mod parse;
mod progress;
mod sync;
mod upkeep;
mod versions;

use std::process::ExitCode;

pub use clap;
pub use output::{Exit, Output};
pub use parse::{parse, parse_from};

use crate::admin::OdmBuilder;

/// The commands that need the models. Mount it with `#[command(subcommand)]`, or `#[command(flatten)]` among yours.
#[derive(Debug, clap::Subcommand)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub enum Command {
    /// Write the validators and the indexes to files
    Export(files::Export),
    /// Show how the database, or the exported files, differ from the models
    Check(sync::Check),
    /// Create collections, install validators and indexes, and backfill new rules
    Sync(sync::Synchronise),
    /// Count the documents of each schema version, and the unfinished follow-up tasks
    Status(versions::Status),
    /// Store every older document in the current version
    Migrate(versions::Migrate),
    /// Recompute copies, totals and references, and report what differs
    Verify(upkeep::Verify),
    /// Finish follow-up tasks, and mend what `verify` reports
    Repair(upkeep::Repair),
    /// Print the schema as a Mermaid diagram
    Map(files::Map),
    /// Look for faults of design in the models and in a sample of the documents
    Doctor(doctor::Doctor),
}

impl Command {
    /// Runs the command and prints its output. It takes a [`Schema`](crate::Schema), or an [`OdmBuilder`] with hooks.
    pub async fn run(self, schema: impl Into<OdmBuilder>) -> ExitCode {
        self.output(schema).await.print()
    }

    /// Runs the command, and gives what it would print. Progress bars are still drawn on a terminal.
    pub async fn output(self, schema: impl Into<OdmBuilder>) -> Output {
        let builder = schema.into();
        let outcome = match self {
            Command::Export(command) => command.run(builder.schema()),
            Command::Check(command) => command.run(builder).await,
            Command::Sync(command) => command.run(builder).await,
            Command::Status(command) => command.run(builder).await,
            Command::Migrate(command) => command.run(builder).await,
            Command::Verify(command) => command.run(builder).await,
            Command::Repair(command) => command.run(builder).await,
            Command::Map(command) => command.run(builder.schema()),
            Command::Doctor(command) => command.run(Some(builder)).await,
        };
        outcome.unwrap_or_else(Output::failure)
    }
}

/// The commands of the `odm` binary, which need no models.
#[derive(Debug, clap::Parser)]
#[command(name = "odm", version, about = "Infers Rust models from a MongoDB database, and examines its design")]
#[command(long_about = None)]
#[non_exhaustive]
pub enum Standalone {
    /// Print Rust models that read the documents of collections
    Infer(infer::Infer),
    /// Look for faults of design in a sample of the documents
    Doctor(doctor::Doctor),
}

impl Standalone {
    /// Runs the command, and gives what it would print.
    pub async fn output(self) -> Output {
        let outcome = match self {
            Standalone::Infer(command) => command.run().await,
            Standalone::Doctor(command) => command.run(None).await,
        };
        outcome.unwrap_or_else(Output::failure)
    }
}
