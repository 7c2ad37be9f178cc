//! `#[odm(shard_key(..))]`: what a key must be, and what it rules out.

use super::{
    declaration::Role,
    index::{Index, IndexKey, may_be_unstored},
    link::{LinkedModel, refuse},
};
use crate::{
    Result,
    bson::{Bson, Document},
    query::{Path, Step, compile::Match},
};

impl LinkedModel {
    /// The key as `shardCollection` takes it. It is empty if the model declares none.
    pub fn shard_pattern(&self) -> Document {
        let kind = |kind: &IndexKey| if *kind == IndexKey::Hashed { Bson::from("hashed") } else { 1.into() };
        self.shard_key.iter().zip(self.shape.shard_key).map(|(path, (_, own))| (path.dotted(), kind(own))).collect()
    }

    /// Whether a write with this filter can be sent to one shard. Any can, on a model without a shard key.
    pub fn is_routed(&self, filter: &Match) -> bool {
        let pins = |part: &Match, path: &Path| matches!(part, Match::Op { key, operator: "$eq", negated: false, .. } if *key == path.dotted());
        self.shard_key.iter().all(|path| filter.conjuncts().iter().any(|part| pins(part, path)))
    }

    /// What a filter on the ids of these documents needs besides, to reach only their shards.
    pub fn route<'a>(&self, images: impl Iterator<Item = &'a Bson> + Clone) -> Match {
        Match::all(self.shard_key.iter().filter(|path| path.dotted() != "_id").map(|path| {
            let values = images.clone().map(|image| path.value(image).map_or(Bson::Null, |value| value.into_owned()));
            Match::one_of(&path.dotted(), values.collect())
        }))
    }

    /// Checks the key against every index, the implied ones too, and adds the one that sharding needs.
    pub(super) fn link_shard_key(&mut self) -> Result<()> {
        let Some(first) = self.shard_key.first() else { return Ok(()) };
        if self.shape.capped.is_some() || self.shape.is_time_series() {
            return refuse(self.shape, first, "a capped or native time-series collection cannot have a shard key here");
        }
        self.shard_key.iter().try_for_each(|path| self.check_shard_field(path))?;
        let pattern = self.shard_pattern();
        let has_prefix = |index: &Index| {
            index.keys.keys().take(pattern.len()).eq(pattern.keys()) && !index.options.contains_key("collation")
        };
        if let Some(index) =
            self.indexes.iter().find(|index| index.options.contains_key("unique") && !has_prefix(index))
        {
            let why = format!(
                "each shard enforces the unique index `{}` by itself, so it must begin with the shard key and have no \
                 collation; this holds too for the index of a `to` reference or of a bucket",
                index.name
            );
            return refuse(self.shape, first, why);
        }
        let serves = |index: &Index| {
            index.keys.iter().take(pattern.len()).eq(&pattern)
                && index.options.keys().all(|option| option == "unique" || option == "expireAfterSeconds")
                && (index.keys.len() == pattern.len()
                    || self.shape.bucket.is_some() && index.keys.keys().all(|key| !key.contains('.')))
        };
        let by_id = Index::new(Document::from_iter([("_id".to_owned(), 1.into())]), Document::new());
        if !self.indexes.iter().chain([&by_id]).any(serves) {
            self.indexes.push(Index::new(pattern, Document::new()));
        }
        Ok(())
    }

    fn check_shard_field(&self, path: &Path) -> Result<()> {
        let is_derived = |step: &Step| matches!(step, Step::Field(field) if field.is_derived());
        let is_stamp = |role| self.role(role).is_some_and(|own| own.dotted() == path.dotted());
        let problem = match () {
            _ if path.dotted() != "_id" && may_be_unstored(self, path) => {
                "a shard key is one value that every document stores: no `Option`, list, default, alias or version step"
            }
            _ if path.steps.iter().any(is_derived) || [Role::UpdatedAt, Role::Revision].into_iter().any(is_stamp) => {
                "a shard key cannot change, and the library changes this field"
            }
            _ => return Ok(()),
        };
        refuse(self.shape, path, problem)
    }
}
