//! The `$set` and `$unset` that turn one document into another.

use crate::{
    bson::{Bson, Document},
    query::compile::{is_plain_key, join},
    schema::order,
};

#[derive(Default)]
pub(super) struct Diff {
    set: Document,
    unset: Document,
}

impl Diff {
    /// `None` if a key that changes cannot be named in an update.
    pub fn between(old: &Bson, new: &Bson) -> Option<Self> {
        let mut diff = Self::default();
        diff.add("", old.as_document()?, new.as_document()?).then_some(diff)
    }

    fn add(&mut self, path: &str, old: &Document, new: &Document) -> bool {
        // NaN differs from itself in Rust, and is no change.
        let differs = |old: &Bson, new: &Bson| old != new && !order::same(old, new);
        let changed: Vec<_> =
            new.iter().filter(|(key, value)| old.get(key).is_none_or(|old| differs(old, value))).collect();
        let removed: Vec<_> = old.keys().filter(|key| !new.contains_key(key)).collect();
        if !changed.iter().map(|(key, _)| key).chain(&removed).all(|key| is_plain_key(key)) {
            return false;
        }
        for (key, value) in changed {
            let path = join(path, key);
            let nested = match (old.get(key), value) {
                (Some(Bson::Document(old)), Bson::Document(new)) => self.add(&path, old, new),
                _ => false,
            };
            if !nested {
                self.set.insert(path, value.clone());
            }
        }
        self.unset.extend(removed.into_iter().map(|key| (join(path, key), "".into())));
        true
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.set.keys().chain(self.unset.keys())
    }

    pub fn into_update(self) -> Document {
        let parts = [("$set", self.set), ("$unset", self.unset)].into_iter().filter(|(_, part)| !part.is_empty());
        parts.map(|(operator, part)| (operator.to_owned(), part.into())).collect()
    }
}
