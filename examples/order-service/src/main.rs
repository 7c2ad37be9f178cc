//! Serves on a free loopback port, from the server in `MONGODB_URI` or else a temporary one.

use std::process::ExitCode;

use odm_core::{Odm, local::Scratch};
use tokio::net::TcpListener;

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

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = Scratch::new("orders").await?;
    let db = Odm::new(scratch.database().clone(), order_service::models::schema()).await?;
    db.sync().await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("Serving the database `{}`. Try:", scratch.database().name());
    println!("curl -H 'x-shop: north' http://{}/orders", listener.local_addr()?);
    Ok(order_service::serve(listener, db).await?)
}
