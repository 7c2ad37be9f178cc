//! Comparing a declared index with what the server lists, which rewrites text keys and expands collations.

use crate::{
    bson::{Bson, Document},
    schema::{index::Index, order},
};

type Pairs = Vec<(String, Bson)>;

/// The keys, with those of a text index replaced by one marker, and its weights by field.
fn keys_and_weights(keys: &Document, options: &Document) -> (Pairs, Pairs) {
    let is_text = |key: &str, kind: &Bson| kind.as_str() == Some("text") || key == "_ftsx";
    let mut keys: Vec<_> = keys
        .iter()
        .map(
            |(key, kind)| {
                if is_text(key, kind) { ("_fts".to_owned(), "text".into()) } else { (key.clone(), kind.clone()) }
            },
        )
        .collect();
    keys.dedup();
    let mut weights: Vec<_> = options.get_document("weights").ok().cloned().unwrap_or_default().into_iter().collect();
    weights.sort_by(|left, right| left.0.cmp(&right.0));
    (keys, weights)
}

fn same_pairs(left: &[(String, Bson)], right: &[(String, Bson)]) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).all(|(left, right)| left.0 == right.0 && order::same(&left.1, &right.1))
}

fn same_option(left: Option<&Bson>, right: Option<&Bson>) -> bool {
    let is_set = |value: &&Bson| **value != Bson::Boolean(false);
    order::same(left.filter(is_set).unwrap_or(&Bson::Null), right.filter(is_set).unwrap_or(&Bson::Null))
}

impl Index {
    /// Whether a listed index does what this one would, its name and its expiry aside.
    pub(in crate::admin) fn means(&self, listed: &Document) -> bool {
        let own = keys_and_weights(&self.keys, &self.options);
        let other = keys_and_weights(&listed.get_document("key").ok().cloned().unwrap_or_default(), listed);
        let collation = |options: &Document, part: &str| options.get_document("collation").ok()?.get(part).cloned();
        same_pairs(&own.0, &other.0)
            && same_pairs(&own.1, &other.1)
            && ["unique", "sparse", "partialFilterExpression"]
                .iter()
                .all(|option| same_option(self.options.get(option), listed.get(option)))
            && ["locale", "strength"]
                .iter()
                .all(|part| same_option(collation(&self.options, part).as_ref(), collation(listed, part).as_ref()))
    }

    /// The expiry that the listed index should have, if it has another.
    pub(super) fn new_expiry(&self, listed: &Document) -> Option<i64> {
        let own = self.options.get("expireAfterSeconds");
        own.filter(|_| !same_option(own, listed.get("expireAfterSeconds")))?.as_i64()
    }
}
