use std::marker::PhantomData;

use mongodb::results::UpdateResult;
use tracing::Instrument;

use super::{Filtered, HasFilter, NeedsFilterOrAll, awaitable, get::stored_id};
use crate::{
    Error, Identified, IntoId, Model, Odm, Result,
    bson::{Bson, Document},
    codec::{splice, to_bytes, value::with_raw},
    query::{Condition, Fields, Filter, Patch, Sort, Update, update::Action},
    schema::declaration::Role,
    store::{
        options::{Deleted, option_setters},
        read::Query,
        target::{Call, Target},
        write::{Image, InsertMode, Inserted, Outcome, Part, UpdateRequest},
    },
};

/// What an update did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated {
    /// How many documents passed the filter.
    pub matched: u64,
    /// How many of them changed.
    pub modified: u64,
}

/// What an upsert did, and the document as it now is.
#[derive(Clone, Debug, PartialEq)]
pub enum Upserted<M> {
    /// A document matched, and was updated.
    Updated(M),
    /// None matched, and this one was inserted.
    Inserted(M),
}

impl<M> Upserted<M> {
    /// The document.
    pub fn into_inner(self) -> M {
        let (Upserted::Updated(value) | Upserted::Inserted(value)) = self;
        value
    }
}

/// An update that gives its counts.
#[doc(hidden)]
pub struct Counts;
/// An update that gives the document, if one matched.
#[doc(hidden)]
pub struct GivesDocument;

/// An update of one document.
#[must_use = "a write does nothing until it is awaited"]
pub struct UpdateOne<M, Gives = Counts> {
    call: Call,
    id: Option<Result<Bson>>,
    query: Query,
    update: Update<M>,
    image: Image,
    gives: PhantomData<fn(Gives)>,
}

/// An update of every document that matches. It has no sort or limit.
#[must_use = "a write does nothing until it is awaited"]
pub struct UpdateMany<M, State> {
    call: Call,
    query: Query,
    update: Update<M>,
    state: PhantomData<fn(State)>,
}

/// An update of one document that inserts a value if none matches.
#[must_use = "a write does nothing until it is awaited"]
pub struct Upsert<M> {
    update: UpdateOne<M>,
    value: M,
}

impl Odm {
    /// Updates the document with this id, if it passes every `filter`.
    #[inline]
    pub fn update<M: Identified>(&self, id: impl IntoId<M>) -> UpdateOne<M> {
        UpdateOne { id: Some(stored_id(id)), ..self.update_one() }
    }

    /// Updates the first document that passes every `filter`.
    pub fn update_one<M: Identified>(&self) -> UpdateOne<M> {
        let query = Query::new(Condition::ALWAYS);
        UpdateOne {
            call: Call::new::<M>(self),
            id: None,
            query,
            update: Update::all([]),
            image: Image::Neither,
            gives: PhantomData,
        }
    }

    /// Updates every document that passes a `filter`, or `all` of them.
    pub fn update_many<M: Identified>(&self) -> UpdateMany<M, NeedsFilterOrAll> {
        UpdateMany {
            call: Call::new::<M>(self),
            query: Query::new(Condition::ALWAYS),
            update: Update::all([]),
            state: PhantomData,
        }
    }

    /// Undoes the soft delete of the document with this id. Its references must still hold.
    pub fn restore<M: Identified>(&self, id: impl IntoId<M>) -> UpdateOne<M> {
        let mut restore = self.update(id);
        let deleted_at = self.engine().model(M::model()).and_then(|model| {
            model
                .role(Role::DeletedAt)
                .ok_or_else(|| Error::Usage(format!("`{}` has no `#[odm(deleted_at)]` field", model.shape.name)))
        });
        restore.update = Update::new(deleted_at.map(|path| Action::set(path, Bson::Null)));
        restore.call.options().deleted = Deleted::Only;
        restore
    }
}

macro_rules! changes {
    () => {
        option_setters!(timeout write_concern hint collation comment with_deleted defer);

        /// Adds changes. All are applied together.
        #[inline]
        pub fn set(mut self, update: impl FnOnce(&Fields<M>) -> Update<M>) -> Self {
            self.update = self.update.and(update(&M::fields()));
            self
        }

        /// Adds the changes of a patch.
        pub fn patch(self, patch: impl Patch<Of = M>) -> Self {
            self.set(|_| patch.into_update())
        }
    };
}

fn with_id(target: Target<'_>, id: Option<Bson>, query: Query) -> Query {
    Query { filter: Condition::all(id.map(|id| target.model.has_id(id))).and(query.filter), ..query }
}

fn request<M>(target: Target<'_>, query: Query, update: Update<M>) -> Result<UpdateRequest> {
    Ok(UpdateRequest {
        query: Query { filter: target.scoped(query.filter)?, ..query },
        actions: update.actions?,
        expected: Vec::new(),
    })
}

impl Updated {
    #[inline]
    pub(crate) fn of(result: &UpdateResult) -> Self {
        Self { matched: result.matched_count, modified: result.modified_count }
    }
}

impl From<&Outcome> for Updated {
    fn from(outcome: &Outcome) -> Self {
        Self { matched: outcome.matched, modified: outcome.modified }
    }
}

impl<M: Model, Gives> UpdateOne<M, Gives> {
    changes!();

    /// Updates only if the document passes `filter`, atomically.
    pub fn filter(mut self, filter: impl FnOnce(&Fields<M>) -> Filter<M>) -> Self {
        self.query.filter = self.query.filter.and(filter(&M::fields()).condition);
        self
    }

    /// Decides which matching document is the first.
    pub fn sort(mut self, order: impl FnOnce(&Fields<M>) -> Sort<M>) -> Self {
        self.query.sort.extend(order(&M::fields()).keys);
        self
    }

    fn giving(self, image: Image) -> UpdateOne<M, GivesDocument> {
        UpdateOne { call: self.call, id: self.id, query: self.query, update: self.update, image, gives: PhantomData }
    }

    /// Gives the document as it is after the update.
    pub fn returning_new(self) -> UpdateOne<M, GivesDocument> {
        self.giving(Image::New)
    }

    /// Gives the document as it was before the update.
    pub fn returning_old(self) -> UpdateOne<M, GivesDocument> {
        self.giving(Image::Old)
    }

    fn into_parts(self) -> Result<(Call, UpdateRequest, Option<Bson>)> {
        let (target, id) = (self.call.target()?, self.id.transpose()?);
        let request = request(target, with_id(target, id.clone(), self.query), self.update)?;
        Ok((self.call, request, id))
    }
}

impl<M: Model> UpdateOne<M> {
    /// Inserts `value`, as it is, if no document matches. After `update(id)` it is stored under that id.
    ///
    /// Concurrent upserts insert once only if a unique index covers the filter, as the id's does.
    pub fn upsert(self, value: M) -> Upsert<M> {
        Upsert { update: self, value }
    }

    /// The id and the statement, if the update is a [plain](Target::plain_update) one.
    #[inline]
    fn plain(&self, target: Target<'_>) -> Option<(&Bson, (Document, Document))> {
        match (&self.id, &self.update.actions) {
            (Some(Ok(id)), Ok(actions)) if self.query.filter.is_always() => {
                Some((id, target.plain_update(id, actions)?))
            }
            _ => None,
        }
    }

    pub(super) async fn part(&mut self) -> Option<Part> {
        let target = self.call.target().ok()?;
        if let Some((id, plain)) = self.plain(target) {
            return target.plain_update_part(id, plain);
        }
        let query = with_id(target, self.id.clone().transpose().ok()?, self.query.clone());
        target.update_part(&request(target, query, self.update.clone()).ok()?).await
    }

    async fn run(self) -> Result<Updated> {
        let target = self.call.target()?;
        if let Some((_, plain)) = self.plain(target) {
            match target.update_by_default(plain).instrument(self.call.span("update")).await {
                Err(error) if error.met_unusual_document() => {}
                result => return result.map(|result| Updated::of(&result)),
            }
        }
        Box::pin(self.run_planned()).await
    }

    async fn run_planned(self) -> Result<Updated> {
        let (call, request, _) = self.into_parts()?;
        Ok((&call.write("update", call.target()?.update_first(request, Image::Neither)).await?.0).into())
    }
}

impl<M: Model> UpdateOne<M, GivesDocument> {
    async fn run(self) -> Result<Option<M>> {
        let (image, (call, request, _)) = (self.image, self.into_parts()?);
        let target = call.target()?;
        match call.write("update", target.update_first(request, image)).await?.1 {
            Some(document) => target.decode_written(&document).await.map(Some),
            None => Ok(None),
        }
    }
}

impl<M: Model> Upsert<M> {
    async fn run(self) -> Result<Upserted<M>> {
        let ((call, request, id), mut document) = (self.update.into_parts()?, to_bytes(&self.value)?);
        if let Some(id) = id {
            document = with_raw(&id, |id| splice::with(&document, "_id", Some(id)))??;
        }
        let target = call.target()?;
        call.write("upsert", target.upsert(request, document)).await?.decode(target).await
    }
}

impl Upserted<Vec<u8>> {
    pub(super) async fn decode<M: Model>(self, target: Target<'_>) -> Result<Upserted<M>> {
        match self {
            Upserted::Updated(document) => target.decode_written(&document).await.map(Upserted::Updated),
            Upserted::Inserted(document) => target.decode_written(&document).await.map(Upserted::Inserted),
        }
    }
}

impl Target<'_> {
    pub(super) async fn upsert(self, request: UpdateRequest, document: Vec<u8>) -> Result<Upserted<Vec<u8>>> {
        if let (_, Some(updated)) = self.update_first(request.clone(), Image::New).await? {
            return Ok(Upserted::Updated(updated));
        }
        match self.insert_all(vec![document.clone()], InsertMode::default()).await.map(|mut inserted| inserted.pop()) {
            Ok(Some(Inserted::As(stored))) => Ok(Upserted::Inserted(stored)),
            Ok(_) => Ok(Upserted::Inserted(document)),
            // Another upsert got there first. A transaction learns that as a conflict, and is run again.
            Err(duplicate @ Error::Duplicate { .. }) if !self.in_transaction() => {
                self.update_first(request, Image::New).await?.1.map(Upserted::Updated).ok_or(duplicate)
            }
            Err(error) => Err(error),
        }
    }
}

impl<M: Model, State> UpdateMany<M, State> {
    changes!();

    /// Updates the documents that pass `filter`. Several filters must all hold.
    pub fn filter(mut self, filter: impl FnOnce(&Fields<M>) -> Filter<M>) -> UpdateMany<M, Filtered> {
        self.query.filter = self.query.filter.and(filter(&M::fields()).condition);
        self.all()
    }

    /// Says that no further filter is meant.
    pub fn all(self) -> UpdateMany<M, Filtered> {
        UpdateMany { call: self.call, query: self.query, update: self.update, state: PhantomData }
    }

    async fn run(self) -> Result<Updated> {
        let target = self.call.target()?;
        Ok((&self.call.write("update_many", target.update_all(request(target, self.query, self.update)?)).await?)
            .into())
    }
}

awaitable!([M: Model] UpdateOne<M> => Updated);
awaitable!([M: Model] UpdateOne<M, GivesDocument> => Option<M>);
awaitable!([M: Model] Upsert<M> => Upserted<M>);
awaitable!([M: Model, State: HasFilter + 'static] UpdateMany<M, State> => Updated);
