//! Faults of design, found from the declarations and a sample of the documents.
//!
//! A check is a function from a [`Case`], or from one of its places, to symptoms. Add it to a list below.

mod arrays;
mod case;
mod contents;
mod indexes;
mod references;
mod symptom;
mod versions;

use std::{collections::HashSet, time::Duration};

use mongodb::Database;
pub use symptom::{Diagnosis, Symptom, SymptomKind};

use self::case::{Case, Declared, Place};
use super::{
    Progress,
    profile::{self, Reading},
};
use crate::{Odm, Result, store::UNAUTHORIZED, store::action::awaitable};

const AT_EACH_PLACE: [fn(&Case<'_>, &Place<'_>) -> Option<Symptom>; 3] =
    [arrays::huge, contents::data_as_keys, contents::mixed_types];
const OF_EACH_COLLECTION: [fn(&Case<'_>) -> Vec<Symptom>; 4] =
    [arrays::unbounded, contents::large_documents, references::declared, indexes::redundant];

const SAMPLE: u32 = 1_000;
const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// An examination that runs when awaited. [`Odm::doctor`] and [`doctor`] make it. It changes nothing.
#[must_use = "an examination does nothing until it is awaited"]
pub struct Doctor {
    database: Database,
    odm: Option<Odm>,
    collections: Vec<String>,
    reading: Reading,
    unused_after: Duration,
    allowed: Vec<SymptomKind>,
}

/// Examines the collections of `database` by their data alone.
pub fn doctor(database: &Database) -> Doctor {
    Doctor {
        database: database.clone(),
        odm: None,
        collections: Vec::new(),
        reading: Reading { sample: Some(SAMPLE), on_progress: None },
        unused_after: WEEK,
        allowed: Vec::new(),
    }
}

impl Odm {
    /// Examines the models, and their collections' indexes and documents, of every tenant.
    pub fn doctor(&self) -> Doctor {
        Doctor { odm: Some(self.all_tenants()), ..doctor(self.database()) }
    }
}

impl Doctor {
    /// Only these collections, by the names that the server knows. One that is missing is an error.
    pub fn collections(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.collections.extend(names.into_iter().map(Into::into));
        self
    }

    /// Reads this many random documents of each collection. The default is 1,000.
    pub fn sample(mut self, documents: u32) -> Self {
        self.reading.sample = Some(documents);
        self
    }

    /// Reads every document. A sample can miss the one that is too large.
    pub fn all_documents(mut self) -> Self {
        self.reading.sample = None;
        self
    }

    /// How long the server must have counted no use of an index for it to be unused. The default is a week.
    pub fn unused_after(self, unused_after: Duration) -> Self {
        Self { unused_after, ..self }
    }

    /// Leaves out the symptoms of this kind.
    pub fn allow(mut self, kind: SymptomKind) -> Self {
        self.allowed.push(kind);
        self
    }

    /// Calls `report` as documents are read.
    pub fn on_progress(mut self, report: impl FnMut(&Progress) + Send + 'static) -> Self {
        self.reading.on_progress = Some(Box::new(report));
        self
    }

    async fn run(mut self) -> Result<Diagnosis> {
        self.odm.iter().try_for_each(|odm| odm.refuse_in_transaction("doctor"))?;
        let (database, listed) = (&self.database, profile::list(&self.database).await?);
        let names: Vec<String> = match &self.odm {
            Some(odm) if self.collections.is_empty() => Declared::collections(odm),
            _ => profile::named(database, &listed, &self.collections)?.into_iter().map(|listed| listed.name).collect(),
        };
        let (mut diagnosis, mut suspects) = (Diagnosis::default(), Vec::new());
        for name in &names {
            let stored = listed.iter().find(|listed| listed.name == *name);
            let case = Case {
                name,
                declared: self.odm.as_ref().and_then(|odm| Declared::of(odm, name)),
                profile: self.reading.profile(database, name).await?,
                indexes: match stored {
                    Some(stored) if !stored.is_view => Some(indexes::list(database, name).await?),
                    _ => None,
                },
            };
            case.walk(&mut |place| {
                diagnosis.symptoms.extend(AT_EACH_PLACE.iter().filter_map(|check| check(&case, place)));
                suspects.extend(references::suspect(&case, place));
            });
            diagnosis.symptoms.extend(OF_EACH_COLLECTION.iter().flat_map(|check| check(&case)));
            diagnosis.symptoms.extend(versions::leftovers(&case).await?);
            match indexes::unused(&case, database, self.unused_after).await {
                Err(error) if error.server_code() == Some(UNAUTHORIZED) => diagnosis.skipped.push(format!(
                    "`{name}`: unused indexes, since the user's role lacks `indexStats`; `clusterMonitor` has it"
                )),
                unused => diagnosis.symptoms.extend(unused?),
            }
            diagnosis.documents += case.profile.root.count;
        }
        diagnosis.symptoms.extend(references::confirm(suspects, database, &listed).await?);

        let mut seen = HashSet::new();
        diagnosis.symptoms.retain(|own| !self.allowed.contains(&own.kind) && seen.insert(own.identity()));
        diagnosis.symptoms.sort_by_key(Symptom::identity);
        Ok(Diagnosis { collections: names, ..diagnosis })
    }
}

awaitable!([] Doctor => Diagnosis);
