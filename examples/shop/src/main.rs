//! Fills a scratch database with a generated shop, shows each pattern at work, and drops the database.
//! With a subcommand, it runs that on the shop's models instead.

mod catalogue;
mod seed;
mod show;
mod tour;

use std::process::ExitCode;

use odm_core::{
    Odm,
    cli::{self, clap},
    local::Scratch,
};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An example shop. Without a command, it gives a tour of the patterns on a scratch database.
#[derive(clap::Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Option<cli::Command>,
}

#[tokio::main]
async fn main() -> ExitCode {
    if let Some(command) = cli::parse::<Arguments>().command {
        return command.run(shop_models::schema()).await;
    }
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result {
    let scratch = Scratch::new("shop").await?;
    let toured = fill_and_tour(&scratch).await;
    let dropped = scratch.drop_database().await;
    // If both failed, the tour's error is the likelier cause.
    toured?;
    dropped?;
    println!("\nDropped the database.");
    Ok(())
}

async fn fill_and_tour(scratch: &Scratch) -> Result {
    let db = Odm::new(scratch.database().clone(), shop_models::schema()).await?;
    db.sync().await?;
    seed::fill(&db).await?;
    tour::run(&db).await
}
