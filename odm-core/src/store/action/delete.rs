use std::marker::PhantomData;

use super::{Filtered, HasFilter, NeedsFilterOrAll, awaitable, get::stored_id};
use crate::{
    Identified, IntoId, Model, Odm, Result,
    bson::Bson,
    query::{Condition, Fields, Filter},
    store::{
        options::{Deleted, option_setters},
        target::Call,
        write::Part,
    },
};

/// A delete of one document, which gives whether there was one.
#[must_use = "a write does nothing until it is awaited"]
pub struct Delete<M> {
    call: Call,
    id: Option<Bson>,
    filter: Condition,
    purge: bool,
    model: PhantomData<fn(M)>,
}

/// A delete of every document that matches, which gives their number. It has no sort or limit.
#[must_use = "a write does nothing until it is awaited"]
pub struct DeleteMany<M, State> {
    call: Call,
    filter: Condition,
    purge: bool,
    model: PhantomData<fn(M, State)>,
}

impl Odm {
    /// Deletes the document with this id, softly if the model has a `deleted_at` field.
    pub fn delete<M: Identified>(&self, id: impl IntoId<M>) -> Delete<M> {
        let id = stored_id(id);
        let filter = Condition::or_invalid(id.clone().and_then(|id| Ok(self.engine().model(M::model())?.has_id(id))));
        Delete { call: Call::new::<M>(self), id: id.ok(), filter, purge: false, model: PhantomData }
    }

    /// Deletes every document that passes a `filter`, or `all` of them.
    pub fn delete_many<M: Model>(&self) -> DeleteMany<M, NeedsFilterOrAll> {
        DeleteMany { call: Call::new::<M>(self), filter: Condition::ALWAYS, purge: false, model: PhantomData }
    }
}

macro_rules! deletion {
    () => {
        option_setters!(timeout write_concern hint collation comment only_deleted defer);

        /// Really removes documents of a model with soft deletion, those that are soft-deleted already too.
        pub fn purge(mut self) -> Self {
            if self.call.options().deleted == Deleted::Hidden {
                self.call.options().deleted = Deleted::Included;
            }
            self.purge = true;
            self
        }

        async fn count(self, many: bool) -> Result<u64> {
            let target = self.call.target()?;
            self.call.write("delete", target.delete_matching(target.scoped(self.filter)?, many, self.purge)).await
        }
    };
}

impl<M: Model> Delete<M> {
    deletion!();

    /// Deletes only if the document passes `filter`, atomically.
    pub fn filter(mut self, filter: impl FnOnce(&Fields<M>) -> Filter<M>) -> Self {
        self.filter = self.filter.and(filter(&M::fields()).condition);
        self
    }

    pub(super) async fn part(&mut self) -> Option<Part> {
        let target = self.call.target().ok()?;
        target.delete_part(self.id.as_ref()?, &target.scoped(self.filter.clone()).ok()?).await
    }

    async fn run(self) -> Result<bool> {
        Ok(self.count(false).await? > 0)
    }
}

impl<M: Model, State> DeleteMany<M, State> {
    deletion!();

    /// Deletes the documents that pass `filter`. Several filters must all hold.
    pub fn filter(mut self, filter: impl FnOnce(&Fields<M>) -> Filter<M>) -> DeleteMany<M, Filtered> {
        self.filter = self.filter.and(filter(&M::fields()).condition);
        self.all()
    }

    /// Says that no further filter is meant.
    pub fn all(self) -> DeleteMany<M, Filtered> {
        DeleteMany { call: self.call, filter: self.filter, purge: self.purge, model: PhantomData }
    }

    async fn run(self) -> Result<u64> {
        self.count(true).await
    }
}

awaitable!([M: Model] Delete<M> => bool);
awaitable!([M: Model, State: HasFilter + 'static] DeleteMany<M, State> => u64);
