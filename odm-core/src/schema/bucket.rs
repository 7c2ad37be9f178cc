//! What a `#[bucket]` declaration needs from its fields, and the indexes that it brings.

use super::{
    declaration::Declaration,
    index::Index,
    link::{LinkedModel, refuse},
    model::BucketShape,
    version::Origin,
};
use crate::{
    Result,
    bson::{Document, doc},
    query::Path,
};

impl BucketShape {
    pub(super) fn check(&self, model: &LinkedModel) -> Result<()> {
        let member = |at: &usize| model.root.member(*at);
        if let Some(id) = self.id.as_ref().map(member)
            && (!id.shape().is_plain_scalar() || self.id.is_some_and(|id| self.key.contains(&id)))
        {
            return refuse(model.shape, &id, "an event's id is a number, a text or a UUID, and no `Option` or key");
        }
        for key in self.key.iter().map(member) {
            if key.shape().may_be_array() || key.field().is_some_and(|field| !field.aliases.is_empty()) {
                return refuse(
                    model.shape,
                    &key,
                    "a bucket's key is no list, has no alias and is not stored through serde",
                );
            }
        }
        let versions = &model.shape.versions;
        let summarised = model.declarations().filter(|(_, declared)| matches!(declared, Declaration::Statistic(_)));
        let filed_by = self.key.iter().chain([&self.time]).chain(&self.id).map(member);

        for path in filed_by.chain(summarised.map(|(path, _)| path.clone())) {
            if versions.changes(&path.dotted()) {
                return refuse(
                    model.shape,
                    &path,
                    "a version step cannot change a bucket's key, time, id or statistics",
                );
            }
        }
        let is_produced =
            |path: &String| versions.known().any(|version| versions.origin(path, version) == Origin::Produced);
        let declared = (0..super::link::fields_of(model.root.shape()).len()).map(|at| member(&at));
        match declared.filter(|_| self.native).find(|path| is_produced(&path.dotted())) {
            Some(path) => refuse(
                model.shape,
                &path,
                "a time-series collection cannot store upgrades; only rename or remove whole fields",
            ),
            None => Ok(()),
        }
    }

    pub(super) fn indexes(&self, model: &LinkedModel) -> Vec<Index> {
        // The server indexes a time-series collection by key and time.
        if self.native {
            return Vec::new();
        }
        let name = |at: &usize| Path::dotted(&model.root.member(*at));
        let after_key = |rest: &[&str], options: Document| {
            let keys = self.key.iter().map(name).chain(rest.iter().map(|key| key.to_string()));
            Index::new(keys.map(|key| (key, 1.into())).collect(), options)
        };
        let mut indexes = match self.window_millis {
            Some(_) => vec![after_key(&[self.start_key, Self::SEQUENCE], doc! { "unique": true })],
            // A key's buckets are then without number: one index finds the last, and the others a range of time.
            None => vec![
                after_key(&[Self::SEQUENCE], doc! { "unique": true }),
                after_key(&[self.start_key], doc! {}),
                after_key(&[self.end_key], doc! {}),
            ],
        };
        let ids = self.id.iter().map(|id| format!("{}.{}", self.events_key, name(id)));
        indexes.extend(ids.map(|ids| after_key(&[&ids], doc! { "unique": true })));
        let expiry = self.retention_millis.map(|millis| doc! { "expireAfterSeconds": millis / 1000 });
        indexes.extend(expiry.map(|expiry| Index::new(doc! { self.end_key: 1 }, expiry)));
        indexes
    }
}
