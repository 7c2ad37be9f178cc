//! Rust models from stored documents.

mod code;
mod names;
mod records;
mod types;

use mongodb::Database;

use super::{
    Progress,
    profile::{self, Reading},
};
use crate::{Error, Result, store::action::awaitable};

/// An inference that runs when awaited. [`infer`] makes it.
#[must_use = "an inference does nothing until it is awaited"]
pub struct Infer {
    database: Database,
    collections: Vec<String>,
    reading: Reading,
}

/// Models that read every document which they were inferred from.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Inferred {
    /// Formatted Rust: the models, their embedded types and a function `schema`.
    pub code: String,
    /// One entry for each model.
    pub models: Vec<InferredModel>,
}

/// Where one inferred model came from.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct InferredModel {
    /// The struct's name.
    pub name: String,
    /// Its collection.
    pub collection: String,
    /// How many documents were read.
    pub documents: u64,
}

/// Writes a model for each collection of `database` that has documents. It reads them all, and changes nothing.
///
/// ```no_run
/// # async fn example(database: odm_core::mongodb::Database) -> odm_core::Result<()> {
/// let inferred = odm_core::admin::infer(&database).collections(["users"]).await?;
/// print!("{}", inferred.code);
/// # Ok(()) }
/// ```
pub fn infer(database: &Database) -> Infer {
    Infer { database: database.clone(), collections: Vec::new(), reading: Reading::default() }
}

impl Infer {
    /// Only these collections or views. One that is missing or empty is an error.
    pub fn collections(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.collections.extend(names.into_iter().map(Into::into));
        self
    }

    /// Reads this many random documents of each collection. The models may then fail to read the others.
    pub fn sample(mut self, documents: u32) -> Self {
        self.reading.sample = Some(documents);
        self
    }

    /// Calls `report` as documents are read.
    pub fn on_progress(mut self, report: impl FnMut(&Progress) + Send + 'static) -> Self {
        self.reading.on_progress = Some(Box::new(report));
        self
    }

    async fn run(mut self) -> Result<Inferred> {
        let empty = |name: &str| Error::Usage(format!("`{name}` has no documents to infer a model from"));
        let (listed, mut profiles) = (profile::list(&self.database).await?, Vec::new());
        for collection in profile::named(&self.database, &listed, &self.collections)? {
            match self.reading.profile(&self.database, &collection.name).await? {
                profile if profile.root.count > 0 => profiles.push((collection.name, profile)),
                _ if self.collections.is_empty() => {}
                _ => return Err(empty(&collection.name)),
            }
        }
        if profiles.is_empty() {
            return Err(empty(self.database.name()));
        }
        let (mut file, mut models) = (code::File::default(), Vec::new());
        // Models choose their names before any embedded type does.
        let names: Vec<_> = profiles.iter().map(|(name, _)| file.types.claim(&names::singular(name), "")).collect();
        for ((collection, profile), name) in profiles.into_iter().zip(names) {
            file.model(&name, &collection, &profile);
            models.push(InferredModel { name, collection, documents: profile.root.count });
        }
        Ok(Inferred { code: file.finish(&models), models })
    }
}

awaitable!([] Infer => Inferred);
