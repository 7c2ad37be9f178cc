//! Times the same work through odm-core and its peers, and prints a Markdown table. See `README.md`.

mod data;
mod measure;
mod models;
mod report;
mod sides;
mod tasks;

use mongodb::bson::doc;
use odm_core::local::Server;

use sides::Sides;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result<()> {
    if cfg!(debug_assertions) {
        return Err("an unoptimised build says nothing about speed; add `--release`".into());
    }
    let words: Vec<_> = std::env::args().skip(1).collect();
    let is_chosen = |task: &&tasks::Task| words.is_empty() || words.iter().any(|word| task.name.contains(word));
    let chosen: Vec<_> = tasks::TASKS.iter().filter(is_chosen).collect();
    if chosen.is_empty() {
        return Err(format!("no task's name contains any of {words:?}").into());
    }

    let server = Server::replica_set().await?;
    // The drivers' default pool sizes differ.
    let (mut sides, database) = Sides::connect(&format!("{}&w=1&maxPoolSize=64", server.uri())).await?;
    let build = database.run_command(doc! { "buildInfo": 1 }).await?;
    let cores = std::thread::available_parallelism()?;
    println!("Median MB/s. MongoDB {}, {}, {cores} cores.\n", build.get_str("version")?, sides.node_versions());
    println!("{}", report::header());
    for task in chosen {
        println!("{}", report::row(task, &measure::measure(task, &mut sides, &database).await?));
    }
    Ok(())
}
