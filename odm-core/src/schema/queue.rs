//! What a `#[queue]` stores beside its payload, and the index that a claim walks.

use super::{
    declaration::Role,
    link::{LinkedModel, refuse},
    model::QueueShape,
};
use crate::{
    Result,
    bson::{Bson, Document},
    query::compile::expression,
};

/// The sub-document that holds a job's state.
pub(crate) const STATE: &str = "_odm.queue";
/// When the job can next be claimed: the end of its delay, of its back-off or of its lease.
pub(crate) const VISIBLE_AT: &str = "_odm.queue.visible_at";

impl QueueShape {
    pub(super) fn check(&self, model: &LinkedModel) -> Result<()> {
        let (versions, priority) = (&model.shape.versions, self.priority.map(|path| path()));

        match priority {
            _ if model.shape.capped.is_some() => refuse(model.shape, &model.root, "a queue cannot be `capped`"),
            _ if model.shape.key.is_some() => {
                refuse(model.shape, &model.root, "a queue needs a collection of its own, so it has no `#[key]`")
            }
            _ if !model.shard_key.is_empty() => {
                refuse(model.shape, &model.root, "a claim looks at all jobs, so a queue has no shard key")
            }
            Some(path) if expression::as_path(&expression::value(&path, &expression::root())).is_none() => {
                refuse(model.shape, &path, "a priority is read from an index, so it has no default, alias or `none_as`")
            }
            Some(path) if versions.changes(&path.dotted()) => {
                refuse(model.shape, &path, "a version step cannot change a queue's priority")
            }
            _ => Ok(()),
        }
    }

    /// The order in which jobs are claimed.
    pub(crate) fn order(&self) -> Document {
        let priority = self.priority.map(|path| (path().dotted(), Bson::Int32(-1)));
        priority.into_iter().chain([VISIBLE_AT, "_id"].map(|key| (key.to_owned(), 1.into()))).collect()
    }

    /// For workers that serve all tenants, and for those that serve one.
    pub(super) fn index_keys(&self, model: &LinkedModel) -> Vec<Document> {
        let of_tenant = model
            .role(Role::Tenant)
            .map(|tenant| [(tenant.dotted(), 1.into())].into_iter().chain(self.order()).collect());
        [self.order()].into_iter().chain(of_tenant).collect()
    }
}
