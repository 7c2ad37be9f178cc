//! Indexes: those to create, and what becomes of those that no model declares.

use futures_util::TryStreamExt;

use super::{SyncAction, SyncNote, SyncPlan, Work};
use crate::{
    Error, Result,
    admin::catalogue::Catalogue,
    bson::{Document, doc},
    schema::{index::Index, link::LinkedModel, version::overlaps},
};

const NAMESPACE_NOT_FOUND: i32 = 26;

fn name_of(index: &Document) -> String {
    index.get_str("name").unwrap_or_default().to_owned()
}

/// The indexes of one collection, as a plan is made for them.
struct Indexes<'a> {
    collection: &'a str,
    stored_name: &'a str,
    taken: Vec<String>,
    plan: &'a mut SyncPlan,
}

impl SyncAction {
    pub(super) async fn plan_indexes(
        &self,
        model: &LinkedModel,
        catalogue: &Catalogue,
        plan: &mut SyncPlan,
    ) -> Result<()> {
        // The server indexes a time-series collection by itself.
        if model.shape.is_time_series() {
            return Ok(());
        }
        let stored_name = self.odm.site().collection(model).name();
        let listing = self.odm.database().run_cursor_command(doc! { "listIndexes": stored_name }).await;
        let mut listed: Vec<Document> = match listing.map_err(Error::from) {
            Err(error) if error.server_code() == Some(NAMESPACE_NOT_FOUND) => Vec::new(),
            cursor => cursor?.try_collect().await?,
        };
        let taken = listed.iter().map(name_of).collect();
        let mut indexes = Indexes { collection: &model.collection, stored_name, taken, plan };
        let mut declared: Vec<&Index> = Vec::new();
        for index in self.sharing(model).flat_map(|model| &model.indexes) {
            if declared.iter().any(|other| (&other.keys, &other.options) == (&index.keys, &index.options)) {
                continue;
            }
            declared.push(index);
            match listed.iter().position(|listed| index.means(listed)).map(|at| listed.remove(at)) {
                Some(found) => indexes.adjust(index, &found),
                None => indexes.create(index),
            }
        }
        let unstable = |model: &LinkedModel| {
            let (versions, oldest) = (&model.shape.versions, catalogue.of(model).oldest);
            versions.known().filter(move |version| *version >= oldest).flat_map(|version| versions.unstable(version))
        };
        let unstable: Vec<_> = self.sharing(model).flat_map(unstable).collect();
        for index in listed.iter().filter(|index| name_of(index) != "_id_") {
            let (name, keys) = (name_of(index), index.get_document("key").ok().cloned().unwrap_or_default());
            let moved: Vec<_> = keys.keys().filter(|key| unstable.iter().any(|path| overlaps(path, key))).collect();
            if let Some(twin) = partial_twin(index, &keys, &moved) {
                let has_keys = |other: &&Index| other.keys == keys && other.options.contains_key("unique");
                if !declared.iter().any(has_keys) && !listed.iter().any(|other| twin.means(other)) {
                    indexes.create(&twin);
                }
                indexes.drop(&name, ", which a partial one replaces, since documents of other versions lack its key");
            } else if self.drop_undeclared && moved.is_empty() {
                indexes.drop(&name, "");
            } else {
                indexes.plan.notes.push(SyncNote::UndeclaredIndex { collection: model.collection.clone(), name });
            }
        }
        Ok(())
    }
}

/// A unique index takes all documents without its key for duplicates, so it would refuse every upgrade but the first.
fn partial_twin(listed: &Document, keys: &Document, moved: &[&String]) -> Option<Index> {
    let is_set = |option| listed.get(option).is_some_and(|value| value.as_bool() != Some(false));
    if moved.is_empty() || !is_set("unique") || is_set("sparse") || is_set("partialFilterExpression") {
        return None;
    }
    let stored: Document = moved.iter().map(|key| (key.to_string(), doc! { "$exists": true }.into())).collect();
    let mut options = doc! { "unique": true, "partialFilterExpression": stored };
    let kept = ["collation", "expireAfterSeconds"].into_iter();
    options.extend(kept.filter_map(|option| Some((option.to_owned(), listed.get(option)?.clone()))));
    Some(Index { name: name_of(listed), keys: keys.clone(), options })
}

impl Indexes<'_> {
    fn push(&mut self, summary: String, command: Document) {
        self.plan.push(self.collection, &summary, Work::Command(command), Vec::new());
    }

    fn create(&mut self, index: &Index) {
        // An index that means something else keeps its name, and its place.
        let mut names = (1..).map(|n| if n == 1 { index.name.clone() } else { format!("{}_v{n}", index.name) });
        let name = names.find(|name| !self.taken.contains(name)).unwrap_or_default();
        let mut specification = doc! { "key": index.keys.clone(), "name": &name };
        specification.extend(index.options.clone());
        self.push(
            format!("create the index `{name}`"),
            doc! { "createIndexes": self.stored_name, "indexes": [specification] },
        );
        self.taken.push(name);
    }

    fn adjust(&mut self, index: &Index, listed: &Document) {
        if let (Some(seconds), name) = (index.new_expiry(listed), name_of(listed)) {
            let command =
                doc! { "collMod": self.stored_name, "index": { "name": &name, "expireAfterSeconds": seconds } };
            self.push(format!("set the expiry of the index `{name}`"), command);
        }
    }

    fn drop(&mut self, name: &str, why: &str) {
        self.push(format!("drop the index `{name}`{why}"), doc! { "dropIndexes": self.stored_name, "index": name });
    }
}
