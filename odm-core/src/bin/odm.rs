//! The commands that need no models: `odm infer` and `odm doctor`.

use std::process::ExitCode;

use odm_core::cli::{self, Exit, Standalone};

fn main() -> ExitCode {
    let command = cli::parse::<Standalone>();
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(command.output()).print(),
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            ExitCode::from(Exit::Failed as u8)
        }
    }
}
