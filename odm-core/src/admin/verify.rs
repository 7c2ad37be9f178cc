//! Finding and mending derived data that another program made untrue.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use crate::{
    Error, Odm, Result,
    bson::Bson,
    error::show_id,
    query::compile::Match,
    schema::{link::LinkedModel, order::Key},
    store::{
        target::Target,
        write::{Fault, Job, Outcome, in_batches},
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
    /// The field's stored path. It is empty if the whole document failed.
    pub path: String,
    /// What is wrong.
    pub kind: FindingKind,
    /// The error, if the kind is [`FindingKind::Failed`].
    pub cause: Option<String>,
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
    /// The document could not be checked or mended, as when its total overflows or a `restrict` blocks its cascade.
    Failed,
}

impl Report {
    /// Whether no fault is left.
    pub fn is_clean(&self) -> bool {
        self.remaining == 0
    }

    fn add(&mut self, finding: Finding) {
        (self.faults, self.remaining) = (self.faults + 1, self.remaining + u64::from(!finding.mended));
        self.findings.extend((self.findings.len() < MAX_LISTED).then_some(finding));
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cause) = &self.cause {
            return write!(f, "document {} of `{}` failed: {cause}", show_id(Some(&self.id)), self.collection);
        }
        let what = if self.kind == FindingKind::Dangling { "refers to nothing" } else { "differs from its source" };
        let mended = if self.mended { " (mended)" } else { "" };
        write!(f, "`{}` of document {} of `{}` {what}{mended}", self.path, show_id(Some(&self.id)), self.collection)
    }
}

impl Odm {
    /// Recomputes all derived data, of every tenant, and reports what differs. It changes no value.
    pub async fn verify(&self) -> Result<Report> {
        self.refuse_in_transaction("verify")?;
        self.walk_models(Aim::Verify).await
    }

    /// Finishes pending tasks, and mends what [`verify`](Self::verify) would report. Writers may carry on meanwhile.
    ///
    /// A dangling reference gets its `on_delete` rule, so `cascade` deletes the orphan. With `restrict` it is only reported.
    pub async fn repair(&self) -> Result<Report> {
        // What keeps a task from ending is found again below, on the document that it concerns.
        self.finish_tasks().await.or_else(|error| if error.concerns_a_document() { Ok(()) } else { Err(error) })?;
        self.walk_models(Aim::Repair).await
    }

    /// Builds what newly declared rules derive, and fails if any document cannot be built.
    pub(super) async fn backfill(&self, model: usize, rules: Arc<[usize]>) -> Result<()> {
        let (odm, aim) = (self.all_tenants(), Aim::Backfill(rules));
        Walk { target: Target::plain(&odm, model), aim: &aim, report: &mut Report::default() }.run().await
    }

    async fn walk_models(&self, aim: Aim) -> Result<Report> {
        let (odm, mut report) = (self.all_tenants(), Report::default());
        let mut owners: BTreeSet<_> = self.engine().rules.iter().filter_map(|rule| Some(rule.derives()?.0)).collect();
        let has_buckets = |model: &&LinkedModel| model.shape.bucket.as_ref().is_some_and(|bucket| !bucket.native);
        owners.extend(self.engine().models.iter().filter(has_buckets).map(|model| model.index));
        for model in owners {
            Walk { target: Target::plain(&odm, model), aim: &aim, report: &mut report }.run().await?;
        }
        Ok(report)
    }
}

#[derive(PartialEq)]
enum Aim {
    Verify,
    Repair,
    Backfill(Arc<[usize]>),
}

/// One pass over one model.
struct Walk<'a> {
    target: Target<'a>,
    aim: &'a Aim,
    report: &'a mut Report,
}

impl Walk<'_> {
    /// Looks without writing, and rebuilds under touch only the documents that looked wrong.
    async fn run(mut self) -> Result<()> {
        const STRETCH: usize = 10_000;
        let mut after = Bson::MinKey;
        loop {
            let ids = self.target.ids(self.target.holders(Match::TRUE), Some(&after), STRETCH).await?;
            let Some(last) = ids.last().cloned() else { return Ok(()) };
            let looked = self.rebuild(&ids, true).await?;
            let (faulty, left): (Vec<_>, Vec<_>) =
                looked.faults.into_iter().partition(|fault| fault.mended && *self.aim != Aim::Verify);
            let faulty: BTreeMap<_, _> = faulty.into_iter().map(|fault| (Key::of(&fault.id), fault.id)).collect();
            let mended = self.rebuild(&faulty.into_values().collect::<Vec<_>>(), false).await?.faults;
            mended.into_iter().filter(|fault| fault.mended).for_each(|fault| self.note(fault, true));
            left.into_iter().for_each(|fault| self.note(fault, false));
            (self.report.checked, after) = (self.report.checked + looked.matched, last);
        }
    }

    /// A document that fails is reported, and holds up no other.
    async fn rebuild(&mut self, ids: &[Bson], dry_run: bool) -> Result<Outcome> {
        const BATCH: usize = 500;
        let rules = if let Aim::Backfill(rules) = self.aim { Some(rules.clone()) } else { None };
        let (goes_on, job) = (rules.is_none(), Job::Rebuild { rules, dangling: *self.aim == Aim::Repair, dry_run });
        let (mut total, mut batches): (_, Vec<_>) = (Outcome::default(), ids.chunks(BATCH).rev().collect());
        while let Some(batch) = batches.pop() {
            match (in_batches(self.target, batch.to_vec(), &job).await.map_err(Error::without_progress), batch) {
                (Ok(outcome), _) => total.add(outcome),
                (Err(error), _) if !goes_on || !error.concerns_a_document() => return Err(error),
                (Err(error), [id]) => {
                    let (collection, kind) = (self.target.model.collection.clone(), FindingKind::Failed);
                    let (id, cause) = (id.clone(), Some(error.to_string()));
                    self.report.add(Finding { collection, id, path: String::new(), kind, cause, mended: false });
                    total.matched += 1;
                }
                (Err(_), _) => batches.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
            }
        }
        Ok(total)
    }

    fn note(&mut self, Fault { model, id, path, dangling, .. }: Fault, mended: bool) {
        // A mend can lead a rule to look at documents of other models.
        let collection = self.target.odm.engine().models[model].collection.clone();
        let kind = if dangling { FindingKind::Dangling } else { FindingKind::Stale };
        self.report.add(Finding { collection, id, path, kind, cause: None, mended });
    }
}
