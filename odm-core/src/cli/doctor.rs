//! `doctor`, with or without models.

use std::time::Duration;

use super::{
    connection::Connection,
    output::{Exit, Format, Outcome},
    parse::name,
    progress::bar,
};
use crate::admin::{self, OdmBuilder, SymptomKind, counted};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, clap::Args)]
pub struct Doctor {
    /// The collections to examine; all of them if none is named
    #[arg(value_name = "COLLECTION", value_parser = name)]
    collections: Vec<String>,
    /// How many random documents of each collection to read
    #[arg(long, value_name = "N", default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(1..))]
    sample: u32,
    /// Read every document
    #[arg(long, conflicts_with = "sample")]
    all: bool,
    /// Report an index once the server has counted no use of it for this many days
    #[arg(long, value_name = "N", default_value_t = 7)]
    unused_days: u32,
    /// Leave out findings of these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    allow: Vec<SymptomKind>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Doctor {
    pub(super) async fn run(self, builder: Option<OdmBuilder>) -> Outcome {
        let doctor = match builder {
            Some(builder) => self.connection.open_existing(builder).await?.doctor().collections(self.collections),
            None => {
                let database = self.connection.database().await?;
                admin::doctor(&database).collections(self.connection.collections(&database, self.collections).await?)
            }
        };
        let doctor = if self.all { doctor.all_documents() } else { doctor.sample(self.sample) };
        let doctor = self.allow.into_iter().fold(doctor, admin::Doctor::allow);
        let diagnosis = doctor.unused_after(DAY * self.unused_days).on_progress(bar("reading")).await?;

        let mut lines: Vec<_> = diagnosis.symptoms.iter().flat_map(|own| [own.to_string(), String::new()]).collect();
        lines.extend(diagnosis.skipped.iter().map(|skipped| format!("skipped {skipped}")));
        lines.push(format!(
            "read {} of {}, and found {}",
            counted(diagnosis.documents, "document"),
            counted(diagnosis.collections.len() as u64, "collection"),
            counted(diagnosis.symptoms.len() as u64, "fault"),
        ));
        Ok(self.format.output(Exit::found_if(!diagnosis.symptoms.is_empty()), lines, serde_json::to_value(&diagnosis)?))
    }
}
