use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use futures_util::future::BoxFuture;

use super::{Get, awaitable};
use crate::{
    Error, Identified, IntoId, Model, Odm, Result,
    bson::Bson,
    codec::to_bytes,
    query::edit::{changes, differing},
    store::{options::option_setters, patience::Patience, target::Call, write::Image},
};

/// A document that was read in order to be changed. It derefs to the model.
pub struct Edit<M> {
    call: Call,
    value: M,
    /// The stored form of the value when it was read or last saved.
    read: Vec<u8>,
    id: Bson,
}

/// The read that starts an [`Edit`].
#[must_use = "a read does nothing until it is awaited"]
pub struct StartEdit<M>(Get<M>);

/// The write of an [`Edit`]'s changes.
#[must_use = "a write does nothing until it is awaited"]
pub struct Save<'a, M> {
    call: Call,
    edit: &'a mut Edit<M>,
}

/// An edit that is repeated until it meets no conflict, which gives the value as it was stored.
#[must_use = "a write does nothing until it is awaited"]
pub struct Modify<M, F> {
    call: Call,
    id: Result<Bson>,
    change: F,
    model: std::marker::PhantomData<fn(M)>,
}

impl Odm {
    /// Reads a document to change it and [`save`](Edit::save) it, or fails with `NotFound`.
    pub fn edit<M: Identified>(&self, id: impl IntoId<M>) -> StartEdit<M> {
        StartEdit(self.get(id))
    }

    /// Reads a document, calls `change` on it and saves it, starting over whenever another writer conflicts.
    ///
    /// Only changes to the paths that `change` writes are conflicts, unless the model has a revision.
    pub fn modify<M: Identified, F: FnMut(&mut M) + Send>(&self, id: impl IntoId<M>, change: F) -> Modify<M, F> {
        let Get { call, id, .. } = self.get(id);
        Modify { call, id, change, model: std::marker::PhantomData }
    }
}

impl<M: Model> StartEdit<M> {
    async fn run(self) -> Result<Edit<M>> {
        Edit::start(self.0.call, self.0.id?).await
    }
}

impl<M: Model> Edit<M> {
    async fn start(call: Call, id: Bson) -> Result<Self> {
        let target = call.target()?;
        let document = call.read("edit", target.get(&id)).await?.ok_or_else(|| target.model.not_found(&id))?;
        let value: M = target.decode(&document).await?;
        Ok(Self { read: to_bytes(&value)?, value, call, id })
    }

    /// Writes the paths that differ from what was read, and nothing if none does. The value then is as stored.
    ///
    /// It fails with [`Error::Conflict`] if another writer has changed one of those paths, or the revision.
    pub fn save(&mut self) -> Save<'_, M> {
        Save { call: self.call.clone(), edit: self }
    }

    /// The value, with any changes that were not saved.
    pub fn into_inner(self) -> M {
        self.value
    }
}

impl<M: Model> Save<'_, M> {
    option_setters!(timeout write_concern comment defer);

    async fn run(self) -> Result<()> {
        let (target, edit) = (self.call.target()?, self.edit);
        let [read, edited] = differing(&target.model.root, &edit.read, &to_bytes(&edit.value)?)?;
        let (actions, expected) = changes(&target.model.root, &read, &edited)?;
        if actions.is_empty() {
            return Ok(());
        }

        let request = target.request_on(edit.id.clone(), &read, actions, expected)?;
        let (_, stored) = self.call.write("save", target.update_first(request, Image::New)).await?;
        edit.value = target.decode_written(&stored.ok_or_else(|| target.model.not_found(&edit.id))?).await?;
        edit.read = to_bytes(&edit.value)?;
        Ok(())
    }
}

impl<'a, M: Model> IntoFuture for Save<'a, M> {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'a, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl<M: Model, F: FnMut(&mut M) + Send> Modify<M, F> {
    option_setters!(timeout write_concern comment with_deleted defer);

    async fn run(mut self) -> Result<M> {
        let (id, mut patience) = (self.id?, Patience::new(&self.call.odm, self.call.target()?.options));
        loop {
            let mut edit = Edit::start(self.call.clone(), id.clone()).await?;
            (self.change)(&mut edit.value);
            match edit.save().run().await {
                Err(conflict @ Error::Conflict { .. }) => patience.wait().await.map_err(|_| conflict)?,
                saved => return saved.map(|()| edit.value),
            }
        }
    }
}

awaitable!([M: Model] StartEdit<M> => Edit<M>);
awaitable!([M: Model, F: FnMut(&mut M) + Send + 'static] Modify<M, F> => M);

impl<M> Deref for Edit<M> {
    type Target = M;
    fn deref(&self) -> &M {
        &self.value
    }
}

impl<M> DerefMut for Edit<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.value
    }
}

impl<M: fmt::Debug> fmt::Debug for Edit<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
