//! Collections, validators, indexes and backfills: planned first, then applied.

mod approval;
mod backfill;
mod collections;
mod indexes;
mod lease;
mod meaning;
mod release;
mod sharding;

use std::{fmt, sync::Arc};

use crate::{
    Error, Odm, Result,
    bson::Document,
    schema::link::LinkedModel,
    store::{UNAUTHORIZED, action::awaitable},
};

const NAMESPACE_EXISTS: i32 = 48;

/// A sync that runs when awaited, and gives the plan that it applied.
#[must_use = "a sync does nothing until it is awaited"]
pub struct SyncAction {
    odm: Odm,
    indexes_only: bool,
    force: bool,
    drop_undeclared: bool,
}

/// What a sync would change, and what it leaves alone. It prints as a list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SyncPlan {
    /// The changes, in order. There are none if the database is in step.
    pub steps: Vec<SyncStep>,
    /// What an operator should know.
    pub notes: Vec<SyncNote>,
}

/// One change to the database.
#[derive(Clone, Debug)]
pub struct SyncStep {
    /// The collection that it concerns.
    pub collection: String,
    /// What it does, in words.
    pub summary: String,
    work: Work,
    /// The updates of the catalogue that follow the work, by entry.
    records: Vec<(String, Document)>,
}

#[derive(Clone, Debug)]
enum Work {
    Command(Document),
    /// A command on the `admin` database.
    Admin(Document),
    /// A model and some rules, by position.
    Backfill(usize, Arc<[usize]>),
    Nothing,
}

/// Something that a sync found and did not change.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum SyncNote {
    /// An index that no model declares.
    #[error("`{collection}`: keeps the undeclared index `{name}`")]
    UndeclaredIndex { collection: String, name: String },
    /// An index deletes documents, and its model declares no `ttl` on it.
    #[error("`{collection}`: the index `{name}` still deletes documents; dropping undeclared indexes ends that")]
    UndeclaredExpiry { collection: String, name: String },
    /// A text index that the library did not make holds the collection's only place for one.
    #[error(
        "`{collection}`: searches with the text index `{name}`; dropping undeclared indexes builds the declared one"
    )]
    OtherTextIndex { collection: String, name: String },
    /// Documents that the validator would refuse. It is installed as `moderate`, so they stay writable.
    #[error("`{collection}`: {count} documents break the validator, so it spares them (level `moderate`)")]
    InvalidDocuments { collection: String, count: u64 },
    /// The collection is sharded, but not by the declared key.
    #[error("`{collection}`: stays sharded by {key}; `reshardCollection` changes that to the declared key")]
    OtherShardKey { collection: String, key: String },
    /// A later release has synced the collection.
    #[error("`{collection}`: keeps the validator and the indexes of a later release; force the sync to go back")]
    NewerSchema { collection: String },
    /// The collection exists and is not `kind`, capped or time-series, as its model says. Only a new one can be.
    #[error("`{collection}`: is not {kind}; copy its documents aside, drop it, and sync again")]
    WrongKind { collection: String, kind: &'static str },
}

impl fmt::Display for SyncPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.steps.is_empty() {
            writeln!(f, "nothing to change")?;
        }
        self.steps.iter().try_for_each(|step| writeln!(f, "`{}`: {}", step.collection, step.summary))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}

impl Odm {
    /// Creates collections, installs validators and indexes, and backfills new rules. It drops nothing unless told to.
    pub fn sync(&self) -> SyncAction {
        SyncAction { odm: self.clone(), indexes_only: false, force: false, drop_undeclared: false }
    }
}

impl SyncAction {
    /// The models in the collection of `model`.
    fn sharing<'a>(&'a self, model: &'a LinkedModel) -> impl Iterator<Item = &'a LinkedModel> + Clone {
        model.sharing.iter().map(|at| &self.odm.engine().models[*at])
    }

    /// Leaves validators and backfills out. The `readWrite` role is enough for the rest.
    pub fn indexes_only(self) -> Self {
        Self { indexes_only: true, ..self }
    }

    /// Installs this program's validators and indexes even over a later release's, as after a rollback for good.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// Also drops the indexes that no model declares, but for those that documents of other versions still need.
    pub fn drop_undeclared(self) -> Self {
        Self { drop_undeclared: true, ..self }
    }

    /// What awaiting would do. It changes nothing.
    pub async fn plan(&self) -> Result<SyncPlan> {
        self.odm.refuse_in_transaction("sync")?;
        let (listed, catalogue) = (self.collections().await?, self.odm.read_catalogue().await?);
        let (mut plan, mut backfills) = (SyncPlan::default(), SyncPlan::default());
        self.plan_own_collections(&listed, &mut plan);
        for model in &self.odm.engine().models {
            let existing = listed.get(self.odm.site().collection(model).name());
            if existing.is_some() && self.is_superseded(model, &catalogue)? {
                plan.notes.push(SyncNote::NewerSchema { collection: model.collection.clone() });
                continue;
            }
            if model.leads_collection() {
                self.plan_collection(model, existing, &catalogue, &mut plan).await?;
                self.plan_indexes(model, &catalogue, &mut plan).await?;
            }
            if !self.indexes_only {
                if model.leads_collection() {
                    self.plan_sharding(model, &mut plan).await?;
                }
                self.plan_backfill(model, existing.is_some(), &catalogue.of(model), &mut backfills);
            }
        }
        // Backfills come last, when the indexes that they use are there.
        plan.steps.extend(backfills.steps);
        Ok(plan)
    }

    /// Applies those steps of a plan that are still needed, and gives them. Processes take turns.
    pub async fn apply(&self, shown: &SyncPlan) -> Result<SyncPlan> {
        let is_shown = |step: &SyncStep| {
            shown.steps.iter().any(|shown| (&shown.collection, &shown.summary) == (&step.collection, &step.summary))
        };
        self.apply_where(is_shown).await
    }

    async fn apply_where(&self, is_wanted: impl Fn(&SyncStep) -> bool) -> Result<SyncPlan> {
        self.odm.refuse_in_transaction("sync")?;
        let work = async {
            let mut plan = self.plan().await?;
            plan.steps.retain(is_wanted);
            self.carry_out(&plan).await.map(|()| plan)
        };
        lease::holding(&self.odm, work).await
    }

    /// Installs a validator without the older versions, and says whether the server now refuses them.
    pub(super) async fn forbid_older(&self, model: &LinkedModel) -> Result<bool> {
        let work = async {
            let mut catalogue = self.odm.read_catalogue().await?;
            catalogue.retire_older(model);
            if self.is_superseded(model, &catalogue)? {
                return Ok(false);
            }
            let (listed, mut plan) = (self.collections().await?, SyncPlan::default());
            self.plan_collection(model, listed.get(self.odm.site().collection(model).name()), &catalogue, &mut plan)
                .await?;
            self.carry_out(&plan).await?;
            Ok(model.shape.validation.action == "error" && model.shape.validation.level != "off")
        };
        lease::holding(&self.odm, work).await
    }

    async fn carry_out(&self, plan: &SyncPlan) -> Result<()> {
        for step in &plan.steps {
            match &step.work {
                Work::Command(command) => self.command(step, command).await?,
                Work::Backfill(model, rules) => self.odm.backfill(*model, rules.clone()).await?,
                Work::Admin(command) => {
                    let sent = self.odm.client().database("admin").run_command(command.clone()).await;
                    sent.map_err(|error| lacking_privilege(error.into(), &step.summary))?;
                }
                Work::Nothing => {}
            }
            for (id, update) in &step.records {
                self.odm.update_catalogue(id, update.clone()).await?;
            }
        }
        Ok(())
    }

    async fn command(&self, step: &SyncStep, command: &Document) -> Result<()> {
        let run =
            async |command: Document| self.odm.database().run_command(command).await.map(drop).map_err(Error::from);
        let mut result = run(command.clone()).await;
        // A write created the collection since the plan was made.
        if result.as_ref().is_err_and(|error| error.server_code() == Some(NAMESPACE_EXISTS)) {
            let rename = |(key, value)| (if key == "create" { "collMod".to_owned() } else { key }, value);
            result = run(command.clone().into_iter().map(rename).collect()).await;
        }
        result.map_err(|error| lacking_privilege(error, &format!("{} of `{}`", step.summary, step.collection)))
    }

    async fn run(self) -> Result<SyncPlan> {
        // A database that is in step is only read.
        let plan = self.plan().await?;
        if plan.steps.is_empty() { Ok(plan) } else { self.apply_where(|_| true).await }
    }
}

awaitable!([] SyncAction => SyncPlan);

fn lacking_privilege(error: Error, action: &str) -> Error {
    match error.server_code() {
        Some(UNAUTHORIZED) => Error::Usage(format!(
            "the user's role may not {action}; `collMod` needs `dbAdmin`, and a sync of indexes only needs `readWrite`"
        )),
        _ => error,
    }
}

impl SyncPlan {
    fn push(&mut self, collection: &str, summary: &str, work: Work, records: Vec<(String, Document)>) {
        self.steps.push(SyncStep { collection: collection.to_owned(), summary: summary.to_owned(), work, records });
    }
}
