//! How many times faster the ODM is than the driver's `Collection<T>` with serde.
//!
//! `cargo bench --bench ratios -- [ID...]` prints a line for each row named, or for all that have a target.
//! Every row but those of the codec uses a scratch database on the local server.

mod buckets;
mod codec;
mod concurrent;
mod costs;
mod data;
mod large;
mod measure;
#[cfg(feature = "memory")]
mod memory;
mod models;
mod point;
mod reads;
mod relations;
mod row;
mod server;
mod shapes;
mod sweep;
mod versions;
mod writes;

use std::process::ExitCode;

use row::Row;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    for row in chosen_rows()? {
        let line = row.report().await.map_err(|error| format!("{}: {error}", row.id))?;
        println!("{line}");
    }
    Ok(())
}

fn chosen_rows() -> Result<Vec<Row>> {
    // Cargo adds `--bench`.
    let ids: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if ids.is_empty() {
        Ok(Row::ALL.iter().copied().filter(Row::has_target).collect())
    } else {
        ids.iter().map(|id| Row::named(id)).collect()
    }
}
