//! `check` and `sync`.

use serde_json::{Value, json};

use super::{
    connection::Connection,
    files,
    output::{Consent, Exit, Format, Outcome, diff},
    parse::name,
    progress::spinner,
};
use crate::{
    admin::{OdmBuilder, SyncNote, SyncPlan, counted},
    bson::Document,
    schema::to_json,
};

#[derive(Debug, clap::Args)]
pub struct Check {
    /// Compare with the files that `export` wrote here, and not with a database
    #[arg(long, value_parser = name, conflicts_with_all = ["strict", "database", "prefix"])]
    dir: Option<String>,
    /// Count undeclared indexes, invalid documents and a later release's schema as drift too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Check {
    pub(super) async fn run(self, builder: OdmBuilder) -> Outcome {
        if let Some(directory) = &self.dir {
            return files::check(builder.schema(), directory.as_ref(), &self.format);
        }
        let (sync, _spinner) = (self.connection.open(builder).await?.sync(), spinner("comparing"));
        let plan = sync.plan().await?;
        let text = |options: Document| {
            if options.is_empty() { String::new() } else { format!("{:#}\n", to_json(&options.into())) }
        };
        let (mut lines, mut drift) = (Vec::new(), Vec::new());
        for (step, (stored, wanted)) in plan.steps.iter().zip(sync.differences(&plan).await?) {
            let diff = diff(("database", &text(stored)), ("models", &text(wanted)));
            lines.push(format!("`{}`: {}\n{diff}", step.collection, step.summary));
            drift.push(json!({ "collection": step.collection, "summary": step.summary, "diff": diff }));
        }
        let has_drift = !drift.is_empty() || is_stuck(&plan) || self.strict && !plan.notes.is_empty();
        lines.extend(notes(&plan));
        lines.extend(match drift.len() as u64 {
            0 => (!has_drift).then(|| "`sync` has nothing to change".to_owned()),
            count => Some(format!("`sync` would make {}", counted(count, "change"))),
        });
        Ok(self.format.output(Exit::found_if(has_drift), lines, json!({ "drift": drift, "notes": notes(&plan) })))
    }
}

#[derive(Debug, clap::Args)]
pub struct Synchronise {
    /// Leave validators and backfills out, so that the `readWrite` role is enough
    #[arg(long)]
    indexes_only: bool,
    /// Also drop the indexes that no model declares; needs `--yes`
    #[arg(long)]
    drop_undeclared: bool,
    /// Install these validators and indexes even over those of a later release; needs `--yes`
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    format: Format,
}

impl Synchronise {
    pub(super) async fn run(self, builder: OdmBuilder) -> Outcome {
        let mut sync = self.connection.open(builder).await?.sync();
        sync = if self.indexes_only { sync.indexes_only() } else { sync };
        sync = if self.drop_undeclared { sync.drop_undeclared() } else { sync };
        sync = if self.force { sync.force() } else { sync };
        let _spinner = spinner("syncing");
        let mut plan = sync.plan().await?;
        let waits = self.consent.is_lacking(plan.steps.iter().any(|step| self.force || plan.is_destructive(step)));
        let applies = !waits && !self.consent.dry_run && !plan.steps.is_empty();
        if applies {
            plan = sync.apply(&plan).await?;
        }
        let (mut lines, mut steps) = (Vec::new(), Vec::<Value>::new());
        for step in &plan.steps {
            let destructive = plan.is_destructive(step);
            lines.push(format!(
                "`{}`: {}{}",
                step.collection,
                step.summary,
                if destructive { " (destructive)" } else { "" }
            ));
            steps.push(json!({ "collection": step.collection, "summary": step.summary, "destructive": destructive }));
        }
        lines.extend(notes(&plan));
        lines.push(match steps.len() as u64 {
            0 => "nothing to change".to_owned(),
            count => format!("{} {}", if applies { "made" } else { "would make" }, counted(count, "change")),
        });
        let exit = if waits { Exit::NeedsConsent } else { Exit::found_if(is_stuck(&plan)) };
        Ok(self.format.output(exit, lines, json!({ "applied": applies, "steps": steps, "notes": notes(&plan) })))
    }
}

fn notes(plan: &SyncPlan) -> Vec<String> {
    plan.notes.iter().map(SyncNote::to_string).collect()
}

/// Whether the database differs from the models in a way that no sync can change.
fn is_stuck(plan: &SyncPlan) -> bool {
    use SyncNote::{InvalidDocuments, NewerSchema, UndeclaredIndex};
    plan.notes.iter().any(|note| !matches!(note, UndeclaredIndex { .. } | InvalidDocuments { .. } | NewerSchema { .. }))
}
