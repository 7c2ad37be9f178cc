//! `infer`.

use super::{
    connection::Connection,
    output::{Exit, Format, Outcome},
    parse::name,
    progress::bar,
};
use crate::admin;

#[derive(Debug, clap::Args)]
pub struct Infer {
    /// The collections to write models for; all that have documents if none is named
    #[arg(value_name = "COLLECTION", value_parser = name)]
    collections: Vec<String>,
    /// Read only this many random documents of each; the models may then fail to read the others
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Infer {
    pub(super) async fn run(self) -> Outcome {
        let database = self.connection.database().await?;
        let infer =
            admin::infer(&database).collections(self.connection.collections(&database, self.collections).await?);
        let inferred = self.sample.into_iter().fold(infer, admin::Infer::sample).on_progress(bar("reading")).await?;
        Ok(self.format.output(Exit::Clean, [&inferred.code], serde_json::to_value(&inferred)?))
    }
}
