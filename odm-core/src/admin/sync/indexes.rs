//! Indexes: those to create, and what becomes of those that no model declares.

use futures_util::TryStreamExt;

use super::{SyncAction, SyncNote, SyncPlan, Work};
use crate::{
    Error, Result,
    admin::catalogue::Catalogue,
    bson::{Bson, Document, doc},
    schema::{
        index::{Index, LANGUAGE_KEY},
        link::LinkedModel,
        version::overlaps,
    },
};

const NAMESPACE_NOT_FOUND: i32 = 26;

fn name_of(index: &Document) -> String {
    index.get_str("name").unwrap_or_default().to_owned()
}

fn is_text(options: &Document) -> bool {
    options.contains_key("weights")
}

/// Whether a partial filter tests `key`, at any depth.
fn tests(filter: &Document, key: &str) -> bool {
    let mut branches = filter.values().filter_map(Bson::as_array).flatten().filter_map(Bson::as_document);
    filter.contains_key(key) || branches.any(|branch| tests(branch, key))
}

/// The indexes of one collection, as a plan is made for them.
struct Indexes<'a> {
    collection: &'a str,
    stored_name: &'a str,
    taken: Vec<String>,
    may_drop: bool,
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
        let mut indexes =
            Indexes { collection: &model.collection, stored_name, taken, may_drop: self.drop_undeclared, plan };
        let mut declared: Vec<&Index> = Vec::new();
        for index in self.sharing(model).flat_map(|model| &model.indexes) {
            if declared.iter().any(|other| (&other.keys, &other.options) == (&index.keys, &index.options)) {
                continue;
            }
            declared.push(index);
            let mut take = |test: &dyn Fn(&Document) -> bool| listed.iter().position(test).map(|at| listed.remove(at));
            if let Some(found) = take(&|listed| index.means(listed)) {
                indexes.adjust(index, &found);
            } else if let Some(rival) = take(&|listed| is_text(&index.options) && is_text(listed)) {
                indexes.replace_text(index, &rival);
            } else {
                indexes.create(index);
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
                indexes.keep(name);
            }
        }
        Ok(())
    }
}

/// A unique index takes all documents without its key for duplicates, so it would refuse every upgrade but the first.
fn partial_twin(listed: &Document, keys: &Document, moved: &[&String]) -> Option<Index> {
    let is_set = |option| listed.get(option).is_some_and(|value| value.as_bool() != Some(false));
    let mut stored = listed.get_document("partialFilterExpression").ok().cloned().unwrap_or_default();
    let leaves_them_out = is_set("sparse") && moved.len() == keys.len() || moved.iter().any(|key| tests(&stored, key));
    if moved.is_empty() || !is_set("unique") || leaves_them_out {
        return None;
    }
    stored.extend(moved.iter().map(|key| (key.to_string(), doc! { "$exists": true }.into())));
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

    /// A collection has only one text index, so the new one cannot be built beside the old.
    fn replace_text(&mut self, index: &Index, rival: &Document) {
        match self.may_drop || rival.get_str("language_override").is_ok_and(|key| key == LANGUAGE_KEY) {
            true => self.rebuild(index, rival, ", to build the declared text index"),
            false => self
                .plan
                .notes
                .push(SyncNote::OtherTextIndex { collection: self.collection.to_owned(), name: name_of(rival) }),
        }
    }

    fn rebuild(&mut self, index: &Index, listed: &Document, why: &str) {
        let name = name_of(listed);
        self.drop(&name, why);
        self.taken.retain(|taken| *taken != name);
        self.create(index);
    }

    fn keep(&mut self, name: String) {
        self.plan.notes.push(SyncNote::UndeclaredIndex { collection: self.collection.to_owned(), name });
    }

    fn adjust(&mut self, index: &Index, listed: &Document) {
        let name = name_of(listed);
        if listed.contains_key("expireAfterSeconds") && !index.options.contains_key("expireAfterSeconds") {
            match self.may_drop {
                true => self.rebuild(index, listed, ", to build it without its expiry"),
                false => {
                    self.plan.notes.push(SyncNote::UndeclaredExpiry { collection: self.collection.to_owned(), name })
                }
            }
        } else if let Some(seconds) = index.new_expiry(listed) {
            let command =
                doc! { "collMod": self.stored_name, "index": { "name": &name, "expireAfterSeconds": seconds } };
            self.push(format!("set the expiry of the index `{name}`"), command);
        }
    }

    fn drop(&mut self, name: &str, why: &str) {
        self.push(format!("drop the index `{name}`{why}"), doc! { "dropIndexes": self.stored_name, "index": name });
    }
}
