//! Collections, validators, indexes and backfills: planned first, then applied.

use std::{collections::HashMap, fmt, sync::Arc};

use futures_util::TryStreamExt;

use super::catalogue::{Entry, digest};
use crate::{
    Error, Odm, Result,
    bson::{Bson, Document, doc},
    codec::to_bytes,
    schema::{link::LinkedModel, order, validator},
    store::{action::awaitable, tasks},
};

const NAMESPACE_NOT_FOUND: i32 = 26;
const NAMESPACE_EXISTS: i32 = 48;
const UNAUTHORIZED: i32 = 13;

/// A sync that runs when awaited, and gives the plan that it applied.
#[must_use = "a sync does nothing until it is awaited"]
pub struct SyncAction {
    odm: Odm,
    indexes_only: bool,
    force: bool,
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
}

#[derive(Clone, Debug)]
enum Work {
    /// A command, then an update of the collection's entry in the catalogue.
    Command(Document, Option<Document>),
    Record(Document),
    Backfill {
        model: usize,
        rules: Arc<[usize]>,
        digests: Vec<String>,
    },
}

/// Something that a sync found and did not change.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum SyncNote {
    /// An index that no model declares.
    #[error("`{collection}`: keeps the undeclared index `{name}`")]
    UndeclaredIndex { collection: String, name: String },
    /// Documents that the validator would refuse. It is installed as `moderate`, so they stay writable.
    #[error("`{collection}`: {count} documents break the validator, so it spares them (level `moderate`)")]
    InvalidDocuments { collection: String, count: u64 },
    /// A later release has synced the collection.
    #[error("`{collection}`: keeps the validator of a later release")]
    NewerSchema { collection: String },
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
    /// Creates collections, installs validators and indexes, and backfills new rules. It drops nothing.
    pub fn sync(&self) -> SyncAction {
        SyncAction { odm: self.clone(), indexes_only: false, force: false }
    }
}

impl SyncAction {
    /// Leaves validators and backfills out. The `readWrite` role is enough for the rest.
    pub fn indexes_only(self) -> Self {
        Self { indexes_only: true, ..self }
    }

    /// Installs this program's validators even over those of a later release, as after a rollback for good.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// What awaiting would do. It changes nothing.
    pub async fn plan(&self) -> Result<SyncPlan> {
        self.odm.refuse_in_transaction("sync")?;
        let (odm, mut plan) = (&self.odm, SyncPlan::default());
        let listed = self.collections().await?;
        let options = |name: &str| listed.get(name);
        let mut catalogue = odm.read_catalogue().await?;
        let tasks = format!("{}{}", odm.site().prefix, tasks::COLLECTION);
        if !self.indexes_only
            && options(&tasks).is_none()
            && odm.engine().plans.iter().any(|plan| plan.delete > Default::default())
        {
            plan.push(&tasks, "create the collection", Work::Command(doc! { "create": &tasks }, None));
        }
        let mut backfills = SyncPlan::default();
        for model in &odm.engine().models {
            let (entry, existing) =
                (catalogue.remove(&model.collection).unwrap_or_default(), options(odm.site().collection(model).name()));
            if !self.indexes_only {
                self.plan_validator(model, existing, &entry, &mut plan).await?;
                self.plan_backfill(model, existing.is_some(), &entry, &mut backfills);
            }
            self.plan_indexes(model, &mut plan).await?;
        }
        // Backfills come last, when the indexes that they use are there.
        plan.steps.extend(backfills.steps);
        Ok(plan)
    }

    async fn plan_validator(
        &self,
        model: &LinkedModel,
        existing: Option<&Document>,
        entry: &Entry,
        plan: &mut SyncPlan,
    ) -> Result<()> {
        let (versions, wanted, collection) =
            (&model.shape.versions, model.shape.validation, self.odm.site().collection(model));
        let schema = validator::render_versions(model, versions.known().filter(|version| *version >= entry.oldest));
        let (own, newest) = (digest(&to_bytes(&schema)?), *versions.known().end());
        let was_superseded = entry.validators.contains(&own) && entry.validators.last() != Some(&own);
        if existing.is_some()
            && !self.force
            && (entry.version > versions.current || entry.newest > newest || was_superseded)
        {
            plan.notes.push(SyncNote::NewerSchema { collection: model.collection.clone() });
            return Ok(());
        }
        let has = |key: &str, value: Bson, default: &str| {
            existing.is_some_and(|options| order::same(options.get(key).unwrap_or(&default.into()), &value))
        };
        let is_installed = |level: &str| {
            has("validator", schema.clone().into(), "")
                && has("validationLevel", level.into(), "strict")
                && has("validationAction", wanted.action.into(), "error")
        };
        let mut level = wanted.level;
        if existing.is_some() && !is_installed(level) && (level, wanted.action) == ("strict", "error") {
            let count = collection.count_documents(doc! { "$nor": [schema.clone()] }).await?;
            if count > 0 {
                level = "moderate";
                plan.notes.push(SyncNote::InvalidDocuments { collection: model.collection.clone(), count });
            }
        }
        let mut record =
            doc! { if self.force { "$set" } else { "$max" }: { "version": versions.current, "newest": newest } };
        if entry.validators.last() != Some(&own) {
            record.insert("$push", doc! { "validators": { "$each": [own], "$slice": -100 } });
        }
        if !is_installed(level) {
            let (verb, summary) = if existing.is_some() {
                ("collMod", "replace the validator")
            } else {
                ("create", "create the collection with its validator")
            };
            let command = doc! { verb: collection.name(), "validator": schema, "validationLevel": level, "validationAction": wanted.action };
            plan.push(&model.collection, summary, Work::Command(command, Some(record)));
        } else if record.len() > 1 {
            plan.push(&model.collection, "record the validator", Work::Record(record));
        }
        Ok(())
    }

    /// Installs a validator without the older versions, and says whether the server now refuses them.
    pub(super) async fn forbid_older(&self, model: &LinkedModel) -> Result<bool> {
        let entry = self.odm.read_catalogue().await?.remove(&model.collection).unwrap_or_default();
        let (entry, mut plan) = (Entry { oldest: model.shape.versions.current, ..entry }, SyncPlan::default());
        let listed = self.collections().await?;
        self.plan_validator(model, listed.get(self.odm.site().collection(model).name()), &entry, &mut plan).await?;
        self.apply(&plan).await?;
        let is_ours = !plan.notes.iter().any(|note| matches!(note, SyncNote::NewerSchema { .. }));
        Ok(is_ours && model.shape.validation.action == "error" && model.shape.validation.level != "off")
    }

    /// The options of each collection that exists, by name.
    async fn collections(&self) -> Result<HashMap<String, Document>> {
        let listed: Vec<Document> =
            self.odm.database().run_cursor_command(doc! { "listCollections": 1 }).await?.try_collect().await?;
        let entry = |listed: &Document| {
            Some((listed.get_str("name").ok()?.to_owned(), listed.get_document("options").ok()?.clone()))
        };
        Ok(listed.iter().filter_map(entry).collect())
    }

    async fn plan_indexes(&self, model: &LinkedModel, plan: &mut SyncPlan) -> Result<()> {
        let name = self.odm.site().collection(model).name();
        let mut listed: Vec<Document> =
            match self.odm.database().run_cursor_command(doc! { "listIndexes": name }).await.map_err(Error::from) {
                Err(error) if error.server_code() == Some(NAMESPACE_NOT_FOUND) => Vec::new(),
                cursor => cursor?.try_collect().await?,
            };
        let name_of = |index: &Document| index.get_str("name").unwrap_or_default().to_owned();
        let taken: Vec<_> = listed.iter().map(name_of).collect();
        for index in &model.indexes {
            if let Some(found) = listed.iter().position(|listed| index.means(listed)).map(|at| listed.remove(at)) {
                if let Some(seconds) = index.new_expiry(&found) {
                    let command =
                        doc! { "collMod": name, "index": { "name": name_of(&found), "expireAfterSeconds": seconds } };
                    plan.push(
                        &model.collection,
                        &format!("set the expiry of the index `{}`", name_of(&found)),
                        Work::Command(command, None),
                    );
                }
                continue;
            }
            // An index that means something else keeps its name, and its place.
            let free = (1..)
                .map(|n| if n == 1 { index.name.clone() } else { format!("{}_v{n}", index.name) })
                .find(|name| !taken.contains(name));
            let mut specification = doc! { "key": index.keys.clone(), "name": &free };
            specification.extend(index.options.clone());
            let command = doc! { "createIndexes": name, "indexes": [specification] };
            plan.push(
                &model.collection,
                &format!("create the index `{}`", free.unwrap_or_default()),
                Work::Command(command, None),
            );
        }
        let undeclared = listed.iter().map(name_of).filter(|name| name != "_id_");
        plan.notes
            .extend(undeclared.map(|name| SyncNote::UndeclaredIndex { collection: model.collection.clone(), name }));
        Ok(())
    }

    fn plan_backfill(&self, model: &LinkedModel, has_documents: bool, entry: &Entry, plan: &mut SyncPlan) {
        let derived = self.odm.engine().rules.iter().enumerate().filter_map(|(index, rule)| {
            let (_, meaning) =
                rule.derives().filter(|(owner, meaning)| *owner == model.index && !meaning.is_empty())?;
            Some((index, rule.name(), digest(format!("{} {meaning}", rule.name()).as_bytes())))
        });
        let derived: Vec<_> = derived.collect();
        let new: Vec<_> = derived.iter().filter(|(.., digest)| !entry.rules.contains(digest)).collect();
        let digests: Vec<_> = derived.iter().map(|(.., digest)| digest.clone()).collect();
        match (new.is_empty(), has_documents) {
            (true, _) => {}
            (false, false) => {
                plan.push(&model.collection, "record its rules", Work::Record(doc! { "$set": { "rules": digests } }))
            }
            (false, true) => {
                let names: Vec<_> = new.iter().map(|(_, name, _)| name.as_str()).collect();
                let work = Work::Backfill {
                    model: model.index,
                    rules: new.iter().map(|(index, ..)| *index).collect(),
                    digests,
                };
                plan.push(&model.collection, &format!("backfill {}", names.join(", ")), work);
            }
        }
    }

    /// Applies a plan that this handle made.
    pub async fn apply(&self, plan: &SyncPlan) -> Result<()> {
        for step in &plan.steps {
            let record = match &step.work {
                Work::Command(command, record) => {
                    self.command(step, command).await?;
                    record.clone()
                }
                Work::Record(record) => Some(record.clone()),
                Work::Backfill { model, rules, digests } => {
                    self.odm.rebuild_model(*model, Some(rules.clone()), false).await?;
                    Some(doc! { "$set": { "rules": digests } })
                }
            };
            if let Some(record) = record {
                self.odm.update_catalogue(&step.collection, record).await?;
            }
        }
        Ok(())
    }

    async fn command(&self, step: &SyncStep, command: &Document) -> Result<()> {
        let run =
            async |command: Document| self.odm.database().run_command(command).await.map(drop).map_err(Error::from);
        match run(command.clone()).await {
            // Another process, or a write, created the collection since the plan was made.
            Err(error) if error.server_code() == Some(NAMESPACE_EXISTS) && command.len() == 1 => Ok(()),
            Err(error) if error.server_code() == Some(NAMESPACE_EXISTS) => {
                run(command
                    .iter()
                    .map(|(key, value)| {
                        (if key == "create" { "collMod".to_owned() } else { key.clone() }, value.clone())
                    })
                    .collect())
                .await
            }
            Err(error) if error.server_code() == Some(UNAUTHORIZED) => Err(Error::Usage(format!(
                "the user's role may not {} of `{}`; `collMod` needs `dbAdmin`, and `sync().indexes_only()` needs only `readWrite`",
                step.summary, step.collection
            ))),
            result => result,
        }
    }

    async fn run(self) -> Result<SyncPlan> {
        let plan = self.plan().await?;
        self.apply(&plan).await.map(|()| plan)
    }
}

awaitable!([] SyncAction => SyncPlan);

impl SyncPlan {
    fn push(&mut self, collection: &str, summary: &str, work: Work) {
        self.steps.push(SyncStep { collection: collection.to_owned(), summary: summary.to_owned(), work });
    }
}
