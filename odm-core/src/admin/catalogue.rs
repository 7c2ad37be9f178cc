//! What the database remembers about the programs that have synced it.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use mongodb::Collection;

use crate::{
    Embedded, Odm, Result,
    bson::{Document, RawDocumentBuf, doc},
    codec::from_bytes,
    schema::{link::LinkedModel, order::fnv},
    store::CATALOGUE,
};

/// One model's entry. Each field only grows, so that programs can sync in any order.
#[derive(Clone, Default, Embedded)]
#[odm(default, no_builder)]
pub(super) struct Entry {
    #[odm(rename = "_id")]
    pub collection: String,
    /// The highest version that a program has written.
    pub version: u32,
    /// The highest version that a program has had a step for.
    pub newest: u32,
    /// The validator forbids versions below this.
    pub oldest: u32,
    /// A digest of the declarations of each release that has synced, the latest last.
    pub releases: Vec<String>,
    /// A digest of each rule that has been backfilled.
    pub rules: Vec<String>,
}

/// The entries by id.
pub(super) struct Catalogue(HashMap<String, Entry>);

impl Catalogue {
    pub fn of(&self, model: &LinkedModel) -> Entry {
        self.0.get(&model.catalogue_id()).cloned().unwrap_or_default()
    }

    /// Acts as if the model's older versions were forbidden already.
    pub fn retire_older(&mut self, model: &LinkedModel) {
        self.0.entry(model.catalogue_id()).or_default().oldest = model.shape.versions.current;
    }
}

/// A short text that stands for `bytes`, the same in every release.
pub(super) fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", fnv(bytes))
}

impl Odm {
    pub(super) fn catalogue(&self) -> Collection<Document> {
        self.site().named(CATALOGUE)
    }

    pub(super) async fn read_catalogue(&self) -> Result<Catalogue> {
        let stored: Vec<RawDocumentBuf> = self.catalogue().clone_with_type().find(doc! {}).await?.try_collect().await?;
        let read = |entry: &RawDocumentBuf| {
            let unreadable =
                |cause| crate::Error::Decode { collection: CATALOGUE.to_owned(), id: "(unknown)".to_owned(), cause };
            from_bytes(entry.as_bytes()).map(|entry: Entry| (entry.collection.clone(), entry)).map_err(unreadable)
        };
        stored.iter().map(read).collect::<Result<_>>().map(Catalogue)
    }

    pub(super) async fn update_catalogue(&self, collection: &str, update: Document) -> Result<()> {
        self.catalogue().update_one(doc! { "_id": collection }, update).upsert(true).await?;
        Ok(())
    }
}
