//! What `#[odm_core::test]` expands to.

use std::{
    fmt::Debug,
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
};

use mongodb::Database;

use super::{Scratch, shared, worker};

/// What a test may return.
#[diagnostic::on_unimplemented(message = "a test must return `()` or a `Result` whose error is `Debug`, not `{Self}`")]
pub trait TestOutcome {
    /// Whether the test passed.
    fn is_success(&self) -> bool;
}

impl TestOutcome for () {
    fn is_success(&self) -> bool {
        true
    }
}

impl<T, E: Debug> TestOutcome for Result<T, E> {
    fn is_success(&self) -> bool {
        self.is_ok()
    }
}

/// Runs `body` on a runtime and a database of its own. The database is dropped if it succeeds.
///
/// # Panics
///
/// If there is no server: a skipped test would look like a passing one.
#[track_caller]
pub fn run_test<F, Fut, T>(name: &str, body: F) -> T
where
    F: FnOnce(Database) -> Fut,
    Fut: Future<Output = T>,
    T: TestOutcome,
{
    let ready = worker::runtime().and_then(|runtime| {
        let scratch = runtime.block_on(Scratch::new(name))?;
        Ok((runtime, scratch))
    });
    let (runtime, scratch) = match ready {
        Ok(ready) => ready,
        Err(error) => panic!("`{name}` has no database: {error}"),
    };

    let database = scratch.database().clone();
    let client = database.client().clone();
    // Called inside the runtime, since it may spawn before it returns its future.
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(async { body(database).await })));

    if outcome.as_ref().is_ok_and(T::is_success) {
        if let Err(error) = runtime.block_on(scratch.drop_database()) {
            // The harness discards what a passing test gives to `eprintln!`.
            let _ = writeln!(io::stderr(), "warning: {error}");
        }
    } else if shared::is_from_environment() {
        // Not said of a local server, which takes its databases with it.
        let name = scratch.database().name();
        eprintln!("the database `{name}` was kept for inspection");
    }
    // A client that is merely dropped cleans up in a task, which can panic as the runtime ends.
    runtime.block_on(async { client.shutdown().immediate(true).await });
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
}
