use super::{Upserted, awaitable};
use crate::{
    Error, Identified, Model, Odm, Result,
    bson::Bson,
    codec::{to_bson, to_bytes},
    query::{
        edit::Expected,
        update::{Action, Operation},
    },
    schema::declaration::Role,
    store::{
        options::option_setters,
        read::Query,
        target::{Call, Target},
        write::{Image, UpdateRequest},
    },
};

/// A write of a whole value over the document with its id, which gives the value as it was stored.
#[must_use = "a write does nothing until it is awaited"]
pub struct Replace<M> {
    call: Call,
    value: M,
    upsert: bool,
}

impl Odm {
    /// Stores every declared field of `value`. Undeclared fields, and those that the library owns, are kept.
    ///
    /// It overwrites concurrent changes unless the model has a revision; [`edit`](Self::edit) never does.
    pub fn replace<M: Identified>(&self, value: M) -> Replace<M> {
        Replace { call: Call::new::<M>(self), value, upsert: false }
    }
}

impl Target<'_> {
    /// A request on the document with this id that holds only at `image`'s revision.
    pub(super) fn request_on(
        self,
        id: Bson,
        image: &Bson,
        actions: Vec<Action>,
        mut expected: Expected,
    ) -> Result<UpdateRequest> {
        expected.extend(self.model.role(Role::Revision).map(|path| (path.clone(), path.natural(image))));
        Ok(UpdateRequest { query: Query::new(self.scoped(self.model.has_id(id))?), actions, expected })
    }
}

impl<M: Model> Replace<M> {
    option_setters!(timeout write_concern comment with_deleted defer);

    /// Inserts the value if no document has its id.
    pub fn upsert(mut self) -> Self {
        self.upsert = true;
        self
    }

    async fn run(self) -> Result<M> {
        let (target, image) = (self.call.target()?, to_bson(&self.value)?);
        let whole = Action { path: target.model.root.clone(), operation: Operation::Set(image.clone()) };
        let id = target.model.id.value(&image).map(|id| id.into_owned());
        let id = id.ok_or_else(|| {
            Error::Usage(format!("this `{}` has no `_id` to find its document by", target.model.shape.name))
        })?;
        let request = target.request_on(id.clone(), &image, vec![whole], Vec::new())?;
        if self.upsert {
            let upserted = self.call.write("replace", target.upsert(request, to_bytes(&image)?)).await?;
            return upserted.decode(target).await.map(Upserted::into_inner);
        }
        let (_, stored) = self.call.write("replace", target.update_first(request, Image::New)).await?;
        target.decode_written(&stored.ok_or_else(|| target.model.not_found(&id))?).await
    }
}

awaitable!([M: Model] Replace<M> => M);
