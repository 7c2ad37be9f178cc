//! Finding and mending derived data that another program made untrue.

use std::{fmt, sync::Arc};

use crate::{
    Odm, Result,
    bson::Bson,
    error::show_id,
    query::compile::Match,
    store::{
        target::Target,
        write::{Fault, Job, Outcome, for_all_matching, in_batches},
    },
};

/// A report lists this many findings and counts the rest, so that its memory stays flat.
const MAX_LISTED: usize = 10_000;

/// What [`Odm::verify`] or [`Odm::repair`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many documents were checked.
    pub checked: u64,
    /// How many faults were found.
    pub faults: u64,
    /// How many of them are still there.
    pub remaining: u64,
    /// The first 10,000 faults.
    pub findings: Vec<Finding>,
}

/// One field that is not what its rule says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The document's collection.
    pub collection: String,
    /// The document's stored id.
    pub id: Bson,
    /// The field's stored path.
    pub path: String,
    /// What is wrong.
    pub kind: FindingKind,
    /// Whether `repair` has mended it.
    pub mended: bool,
}

/// The ways in which a field can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// A reference names a document that does not exist.
    Dangling,
    /// A copy, total, subset, computed value or mirror differs from its source.
    Stale,
}

impl Report {
    /// Whether no fault is left.
    pub fn is_clean(&self) -> bool {
        self.remaining == 0
    }

    fn add(&mut self, odm: &Odm, faults: Vec<Fault>, is_repair: bool) {
        for Fault { model, id, path, dangling, mended } in faults {
            let (mended, kind) =
                (mended && is_repair, if dangling { FindingKind::Dangling } else { FindingKind::Stale });
            (self.faults, self.remaining) = (self.faults + 1, self.remaining + u64::from(!mended));
            if self.findings.len() < MAX_LISTED {
                self.findings.push(Finding {
                    collection: odm.engine().models[model].collection.clone(),
                    id,
                    path,
                    kind,
                    mended,
                });
            }
        }
    }

    fn extend(&mut self, other: Report) {
        (self.checked, self.faults, self.remaining) =
            (self.checked + other.checked, self.faults + other.faults, self.remaining + other.remaining);
        self.findings.extend(other.findings.into_iter().take(MAX_LISTED - self.findings.len()));
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.kind == FindingKind::Dangling { "refers to nothing" } else { "differs from its source" };
        let mended = if self.mended { " (mended)" } else { "" };
        write!(f, "`{}` of document {} of `{}` {what}{mended}", self.path, show_id(Some(&self.id)), self.collection)
    }
}

impl Odm {
    /// Recomputes all derived data, of every tenant, and reports what differs. It changes no value.
    pub async fn verify(&self) -> Result<Report> {
        self.refuse_in_transaction("verify")?;
        let (odm, mut report) = (self.all_tenants(), Report::default());
        for model in self.models_with_rules() {
            let job = Job::Rebuild { rules: None, dangling: false, dry_run: true };
            let mut collect = |outcome: &mut Outcome| report.add(&odm, std::mem::take(&mut outcome.faults), false);
            let checked = for_all_matching(Target::plain(&odm, model), &Match::TRUE, &job, &mut collect).await?.matched;
            report.checked += checked;
        }
        Ok(report)
    }

    /// Finishes pending tasks, and mends what [`verify`](Self::verify) would report. Writers may carry on meanwhile.
    ///
    /// A dangling reference gets its `on_delete` rule, so `cascade` deletes the orphan. With `restrict` it is only reported.
    pub async fn repair(&self) -> Result<Report> {
        self.finish_tasks().await?;
        let mut report = Report::default();
        for model in self.models_with_rules() {
            report.extend(self.rebuild_model(model, None, true).await?);
        }
        Ok(report)
    }

    fn models_with_rules(&self) -> Vec<usize> {
        let owners: Vec<_> = self.engine().rules.iter().filter_map(|rule| Some(rule.derives()?.0)).collect();
        let has_buckets =
            |model: usize| self.engine().models[model].shape.bucket.as_ref().is_some_and(|bucket| !bucket.native);
        (0..self.engine().models.len()).filter(|model| owners.contains(model) || has_buckets(*model)).collect()
    }

    /// Looks without writing, and rebuilds under touch only the documents that looked wrong.
    pub(super) async fn rebuild_model(
        &self,
        model: usize,
        rules: Option<Arc<[usize]>>,
        dangling: bool,
    ) -> Result<Report> {
        const STRETCH: usize = 10_000;
        let (odm, mut report, mut after) = (self.all_tenants(), Report::default(), Bson::MinKey);
        let target = Target::plain(&odm, model);
        let job = |dry_run| Job::Rebuild { rules: rules.clone(), dangling, dry_run };
        loop {
            let ids = target.ids(Match::TRUE, Some(&after), STRETCH).await?;
            let Some(last) = ids.last().cloned() else { return Ok(report) };
            let looked = in_batches(target, ids, &job(true)).await?;
            let (faulty, unmendable): (Vec<_>, Vec<_>) = looked.faults.into_iter().partition(|fault| fault.mended);
            let faulty: std::collections::BTreeMap<_, _> =
                faulty.into_iter().map(|fault| (crate::schema::order::Key::of(&fault.id), fault.id)).collect();
            let mut mended = in_batches(target, faulty.into_values().collect(), &job(false)).await?.faults;
            mended.retain(|fault| fault.mended);
            report.add(&odm, [mended, unmendable].concat(), true);
            (report.checked, after) = (report.checked + looked.matched, last);
        }
    }
}
