//! `cargo run -p patterns -- [NAME...]` runs the named examples, or all, each on a scratch database.

mod attribute;
mod bucket;
mod outlier;
mod polymorphic;
mod queue;
mod single_collection;
mod tree;

use std::{pin::Pin, process::ExitCode};

use odm_core::{Odm, Schema, local::Scratch};

type Run = fn(Odm) -> Pin<Box<dyn Future<Output = odm_core::Result<()>>>>;

macro_rules! examples {
    ($($name:ident),*) => {
        [$((stringify!($name), $name::schema(), (|db| Box::pin($name::run(db))) as Run)),*]
    };
}

#[tokio::main]
async fn main() -> ExitCode {
    let examples = examples![attribute, bucket, outlier, polymorphic, queue, single_collection, tree];
    let (known, wanted) = (examples.each_ref().map(|(name, ..)| *name), Vec::from_iter(std::env::args().skip(1)));
    if wanted.iter().any(|name| !known.contains(&name.as_str())) {
        eprintln!("error: the examples are {}", known.join(", "));
        return ExitCode::FAILURE;
    }
    for (name, schema, run) in
        examples.into_iter().filter(|(name, ..)| wanted.is_empty() || wanted.iter().any(|own| own == name))
    {
        println!("\n{name}");
        if let Err(error) = in_scratch(schema, run).await {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

async fn in_scratch(schema: Schema, run: Run) -> Result<(), Box<dyn std::error::Error>> {
    let scratch = Scratch::new("patterns").await?;
    let example = async {
        let db = Odm::new(scratch.database().clone(), schema).await?;
        db.sync().await?;
        run(db).await
    };
    let result = example.await;
    scratch.drop_database().await?;
    Ok(result?)
}
