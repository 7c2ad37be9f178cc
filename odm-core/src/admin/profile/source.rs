//! Listing collections and reading their documents.

use futures_util::TryStreamExt;
use mongodb::Database;

use super::Profile;
use crate::{
    Error, Result,
    admin::progress::{OnProgress, Progress},
    bson::{Document, RawDocumentBuf, doc},
    store::{CATALOGUE, LOCKS, tasks},
};

/// How many documents are read between two reports of progress.
const REPORT_EVERY: u64 = 500;

#[derive(Clone)]
pub(crate) struct Listed {
    pub name: String,
    pub is_view: bool,
    pub is_time_series: bool,
}

impl Listed {
    /// Whether it stores documents of the user's: it is no view, and none of the library's own collections.
    pub fn holds_data(&self) -> bool {
        !self.is_view && ![CATALOGUE, LOCKS, tasks::COLLECTION].iter().any(|own| self.name.ends_with(own))
    }
}

/// The collections and views that the user may see, by name, without the server's own.
pub(crate) async fn list(database: &Database) -> Result<Vec<Listed>> {
    let command = doc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true };
    let listed: Vec<Document> = database.run_cursor_command(command).await?.try_collect().await?;
    let read = |entry: &Document| {
        let name = entry.get_str("name").ok().filter(|name| !name.starts_with("system."))?.to_owned();
        let kind = entry.get_str("type").unwrap_or_default();
        Some(Listed { name, is_view: kind == "view", is_time_series: kind == "timeseries" })
    };
    let mut listed: Vec<_> = listed.iter().filter_map(read).collect();
    listed.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(listed)
}

/// The collections with these names. Without names, all but views and the library's own.
pub(in crate::admin) fn named(database: &Database, listed: &[Listed], names: &[String]) -> Result<Vec<Listed>> {
    let lacks =
        |what: &str| Error::Usage(format!("the database `{}` has no {what} that the user may see", database.name()));
    let mut chosen = Vec::<Listed>::new();
    for name in names {
        let found = listed.iter().find(|listed| listed.name == *name);
        let found = found.ok_or_else(|| lacks(&format!("collection `{name}`")))?;
        chosen.extend(chosen.iter().all(|other| other.name != *name).then(|| found.clone()));
    }
    if names.is_empty() {
        chosen.extend(listed.iter().filter(|listed| listed.holds_data()).cloned());
    }
    if chosen.is_empty() { Err(lacks("collection")) } else { Ok(chosen) }
}

/// How much of each collection is read, and who is told.
#[derive(Default)]
pub(in crate::admin) struct Reading {
    /// The size of a random sample. Without it every document is read.
    pub sample: Option<u32>,
    pub on_progress: Option<OnProgress>,
}

impl Reading {
    pub async fn profile(&mut self, database: &Database, name: &str) -> Result<Profile> {
        let collection = database.collection::<RawDocumentBuf>(name);
        let stored = collection.estimated_document_count().await?;
        let sample = self.sample.map(|size| size.max(1)).filter(|size| u64::from(*size) < stored);
        let mut cursor =
            collection.aggregate(sample.map(|size| doc! { "$sample": { "size": i64::from(size) } })).await?;
        let mut profile = Profile { is_sample: sample.is_some(), ..Profile::default() };
        let mut report = |done: u64| {
            let progress =
                Progress { collection: name.to_owned(), done, total: sample.map_or(stored, u64::from).max(done) };
            self.on_progress.iter_mut().for_each(|report| report(&progress));
        };
        report(0);
        while cursor.advance().await? {
            profile.add(cursor.current().as_bytes());
            if profile.root.count.is_multiple_of(REPORT_EVERY) {
                report(profile.root.count);
            }
        }
        report(profile.root.count);
        Ok(profile)
    }
}
