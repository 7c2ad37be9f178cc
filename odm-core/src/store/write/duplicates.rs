//! Ignoring duplicates inside a transaction, which the server ends at the first one that it refuses.

use super::{InsertMode, Inserted};
use crate::{
    Error, Result,
    bson::{Bson, Document, doc},
    codec::Raw,
    query::compile::Match,
    schema::{index::Index, version::overlaps},
    store::{options::Options, target::Target},
};

impl Target<'_> {
    /// Inserts each document that no declared unique index already holds. The snapshot makes looking first safe:
    /// a duplicate that another writer commits meanwhile is a write conflict, and the transaction runs again.
    pub async fn insert_new(self, documents: Vec<Vec<u8>>, mode: InsertMode) -> Result<Vec<Inserted>> {
        let by_id = Index::new(doc! { "_id": 1 }, Document::new());
        let unique = self.model.indexes.iter().filter(|index| index.options.contains_key("unique"));
        let unique: Vec<_> = [&by_id].into_iter().chain(unique).collect();
        self.refuse_unknown_keys(&unique)?;
        let mut results = Vec::new();
        for mut document in documents {
            self.complete(&mut document, mode)?;
            let (image, mut is_held) = (Raw::document(&document).to_bson()?, false);
            for index in &unique {
                is_held = is_held || self.holds(index, &image).await?;
            }
            let mode = InsertMode { ignore_duplicates: false, ..mode };
            results.push(match is_held {
                true => Inserted::Duplicate,
                false => match self.insert_all(vec![document.clone()], mode).await?.pop() {
                    Some(Inserted::As(stored)) => Inserted::As(stored),
                    _ => Inserted::As(document),
                },
            });
        }
        Ok(results)
    }

    /// Looking for a value that is about to change could leave out a document that is no duplicate.
    fn refuse_unknown_keys(self, unique: &[&Index]) -> Result<()> {
        let has_hook = self
            .plan()
            .rules
            .iter()
            .map(|rule| &self.odm.engine().rules[*rule])
            .any(|rule| rule.is_hook() || rule.is_for_mixed_versions());
        let mut derived = self
            .model
            .declared
            .iter()
            .filter(|path| path.field().is_some_and(|field| field.is_derived() || field.keep_last().is_some()));
        let is_key = |path: &str| unique.iter().flat_map(|index| index.keys.keys()).any(|key| overlaps(key, path));
        match has_hook || derived.any(|path| is_key(&path.dotted())) || self.plan().layout.is_some() {
            true => Err(Error::Usage(format!(
                "a hook or a pattern may change the unique keys of a `{}`, so a transaction cannot look for its \
                 duplicates; ignore them outside the transaction",
                self.model.shape.name
            ))),
            false => Ok(()),
        }
    }

    /// Whether `index` surely has an entry that `document` would repeat.
    async fn holds(self, index: &Index, document: &Bson) -> Result<bool> {
        let keys: Vec<_> = index.keys.keys().map(|key| (key, values_at(document, key))).collect();
        let is_left_out = index.options.contains_key("sparse") && keys.iter().all(|(_, values)| values.is_empty());
        // Which values of two arrays pair up in an entry is left to the server, which then refuses the insert.
        if is_left_out || keys.iter().filter(|(_, values)| values.len() > 1).count() > 1 {
            return Ok(false);
        }
        let same = |(key, values): (&String, Vec<Bson>)| {
            Match::one_of(key, if values.is_empty() { vec![Bson::Null] } else { values })
        };
        let partial = index.options.get_document("partialFilterExpression").cloned().unwrap_or_default();
        let pipeline = vec![
            doc! { "$match": Match::all(keys.into_iter().map(same)).render() },
            doc! { "$match": partial.clone() },
            doc! { "$limit": 1 },
            doc! { "$replaceWith": { "$literal": document } },
            doc! { "$match": partial },
            doc! { "$project": { "_id": 1 } },
        ];
        let options = Options { collation: index.collation(), ..self.options.for_upkeep() };
        Ok(!Target { options: &options, ..self }.aggregate(pipeline, 2).await?.all().await?.is_empty())
    }
}

/// The values that an index takes from a dotted path, through any arrays.
fn values_at(value: &Bson, path: &str) -> Vec<Bson> {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Bson::Array(items) if path.is_empty() && !items.is_empty() => items.clone(),
        _ if path.is_empty() => vec![value.clone()],
        Bson::Array(items) => items.iter().flat_map(|item| values_at(item, path)).collect(),
        Bson::Document(fields) => fields.get(key).map_or_else(Vec::new, |inner| values_at(inner, rest)),
        _ => Vec::new(),
    }
}
