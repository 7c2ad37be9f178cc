//! `status` and `migrate`.

use serde_json::json;

use super::{
    connection::Connection,
    output::{Consent, Exit, Format, Outcome},
    progress::{bar, spinner},
};
use crate::{
    admin::{CollectionStatus, OdmBuilder, counted},
    schema::to_json,
};

#[derive(Debug, clap::Args)]
pub struct Status {
    /// Exit with 1 while older documents or follow-up tasks remain, too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Status {
    pub(super) async fn run(self, builder: OdmBuilder) -> Outcome {
        let (odm, _spinner) = (self.connection.open_existing(builder).await?, spinner("counting"));
        let (collections, backlog) = (odm.status().await?, odm.backlog().await?);
        let older: u64 = collections.iter().map(CollectionStatus::older).sum();
        let unknown: u64 = collections.iter().map(CollectionStatus::unknown).sum();
        let oldest = backlog.oldest.and_then(|date| date.try_to_rfc3339_string().ok());

        let width =
            collections.iter().map(|status| status.collection.chars().count()).fold("collection".len(), usize::max);
        let mut lines = vec![format!("{:width$}  current  documents by version", "collection")];
        lines.extend(
            collections.iter().map(|own| format!("{:width$}  {:<7}  {}", own.collection, own.current, stored(own))),
        );
        lines.extend((older > 0).then(|| format!("{} of older versions; see `migrate`", counted(older, "document"))));
        lines.extend(
            (unknown > 0).then(|| format!("{} that this release has no step for", counted(unknown, "document"))),
        );
        lines.push(match (backlog.tasks, oldest.as_deref().unwrap_or("an unknown time")) {
            (0, _) => "no follow-up task is pending".to_owned(),
            (tasks, oldest) => {
                format!("{} pending, the oldest since {oldest}; see `repair`", counted(tasks, "follow-up task"))
            }
        });
        let tasks = json!({ "pending": backlog.tasks, "oldest": oldest, "documents_done": backlog.documents_done });
        let json = json!({ "collections": collections, "older": older, "unknown": unknown, "tasks": tasks });
        Ok(self.format.output(Exit::found_if(unknown > 0 || self.strict && older + backlog.tasks > 0), lines, json))
    }
}

fn stored(status: &CollectionStatus) -> String {
    let mut counts: Vec<_> = status.versions.iter().map(|(version, count)| format!("v{version}: {count}")).collect();
    counts.extend((status.malformed > 0).then(|| format!("malformed: {}", status.malformed)));
    if counts.is_empty() { "none".to_owned() } else { counts.join(", ") }
}

#[derive(Debug, clap::Args)]
pub struct Migrate {
    /// Upgrade at most this many documents a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_per_second: Option<u32>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Migrate {
    pub(super) async fn run(self, builder: OdmBuilder) -> Outcome {
        let (migrate, applies) = (self.connection.open_existing(builder).await?.migrate(), self.consent.yes);
        let migrate =
            if applies { migrate.on_progress(bar("upgrading")) } else { migrate.dry_run().on_progress(bar("trying")) };
        let report = match self.max_per_second {
            Some(limit) => migrate.max_per_second(limit).await?,
            None => migrate.await?,
        };
        let mut lines: Vec<_> = report.failures.iter().map(|(_, error)| error.to_string()).collect();
        let (upgraded, failed) = (counted(report.upgraded, "document"), report.failed);
        if applies {
            lines.push(format!("upgraded {upgraded}; {failed} failed"));
            let finished = |name| format!("`{name}` now refuses older versions, so its old steps can be deleted");
            lines.extend(report.finished.iter().map(finished));
            let unfinished = |name| {
                format!(
                    "`{name}` still accepts older versions, so keep its steps: its validator is not enforced, or is a later release's"
                )
            };
            lines.extend(report.unfinished.iter().map(unfinished));
        } else {
            lines.push(format!("would upgrade {upgraded}; {failed} would fail"));
            lines.push(
                "a collection with no older document left would then refuse the writes of older releases".to_owned(),
            );
        }
        let failures =
            report.failures.iter().map(|(id, error)| json!({ "id": to_json(id), "error": error.to_string() }));
        let json = json!({
            "applied": applies,
            "upgraded": report.upgraded,
            "failed": failed,
            "failures": failures.collect::<Vec<_>>(),
            "finished": report.finished,
            "unfinished": report.unfinished,
        });
        let exit = if self.consent.is_lacking(report.upgraded > 0) {
            Exit::NeedsConsent
        } else {
            Exit::found_if(failed > 0 || !report.unfinished.is_empty())
        };
        Ok(self.format.output(exit, lines, json))
    }
}
