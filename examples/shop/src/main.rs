//! Fills a scratch database with a generated shop, shows each pattern at work, and drops the database.

mod seed;
mod show;
mod tour;

use std::process::ExitCode;

use odm_core::{Odm, local::Scratch};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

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

async fn run() -> Result {
    if std::env::args_os().len() > 1 {
        return Err("this program takes no arguments\nusage: shop".into());
    }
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
