//! `verify` and `repair`.

use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::{
    connection::Connection,
    output::{Consent, Exit, Format, Outcome},
    progress::spinner,
};
use crate::{
    admin::{Finding, FindingKind, OdmBuilder, Report, counted},
    schema::to_json,
};

/// Text lists this many findings. JSON lists all that the report has.
const MAX_SHOWN: usize = 50;

#[derive(Debug, clap::Args)]
pub struct Verify {
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Verify {
    pub(super) async fn run(self, builder: OdmBuilder) -> Outcome {
        let (odm, _spinner) = (self.connection.open_existing(builder).await?, spinner("verifying"));
        let (report, tasks) = (odm.verify().await?, odm.backlog().await?.tasks);
        let (lines, json) = describe(&report, tasks);
        Ok(self.format.output(Exit::found_if(!report.is_clean()), lines, json))
    }
}

#[derive(Debug, clap::Args)]
pub struct Repair {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Repair {
    pub(super) async fn run(self, builder: OdmBuilder) -> Outcome {
        let (odm, applies) = (self.connection.open_existing(builder).await?, self.consent.yes);
        let _spinner = spinner(if applies { "repairing" } else { "verifying" });
        let report = if applies { odm.repair().await? } else { odm.verify().await? };
        let tasks = odm.backlog().await?.tasks;
        let (mut lines, mut json) = describe(&report, tasks);
        json["applied"] = applies.into();
        let has = |kind| report.findings.iter().any(|finding| finding.kind == kind);
        // Findings beyond those that are listed may be of any kind.
        let may_have = |kind| has(kind) || report.faults > report.findings.len() as u64;
        if applies {
            lines.push(format!("mended {}; {} left", report.faults - report.remaining, report.remaining));
        } else {
            lines.extend(
                may_have(FindingKind::Stale).then(|| "would rewrite each differing field from its source".into()),
            );
            lines.extend(may_have(FindingKind::Dangling).then(|| {
                "would apply `on_delete` to each dangling reference: `cascade` deletes its document, `unset` clears it".into()
            }));
        }
        let waits = self.consent.is_lacking(report.faults + tasks > 0);
        Ok(self.format.output(
            if waits { Exit::NeedsConsent } else { Exit::found_if(!report.is_clean() || applies && tasks > 0) },
            lines,
            json,
        ))
    }
}

fn describe(report: &Report, tasks: u64) -> (Vec<String>, Value) {
    let mut lines: Vec<_> = report.findings.iter().take(MAX_SHOWN).map(Finding::to_string).collect();
    let unshown = report.faults - lines.len() as u64;
    lines.extend(
        (unshown > 0).then(|| format!("and {unshown} more; `--json` lists the first {}", report.findings.len())),
    );
    lines.push(format!(
        "checked {}, and found {}",
        counted(report.checked, "document"),
        counted(report.faults, "fault")
    ));
    lines.extend((tasks > 0).then(|| format!("{} pending, which `repair` finishes", counted(tasks, "follow-up task"))));
    let finding = |own: &Finding| {
        let kind = format!("{:?}", own.kind).to_snake_case();
        json!({ "collection": own.collection, "id": to_json(&own.id), "path": own.path, "kind": kind, "mended": own.mended, "cause": own.cause })
    };
    let json = json!({
        "checked": report.checked,
        "faults": report.faults,
        "remaining": report.remaining,
        "pending_tasks": tasks,
        "findings": report.findings.iter().map(finding).collect::<Vec<_>>(),
    });
    (lines, json)
}
