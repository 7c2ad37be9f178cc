//! One call's view of one model: its handle, its options and its scope.

use tracing::Instrument;

use super::{
    DriverError, Odm,
    engine::ModelPlan,
    handle::{Lane, Tenant},
    options::{Deleted, Options},
    transaction,
};
use crate::{
    Error, Result,
    bson::{Bson, Document},
    query::{Condition, compile::Match, condition::Test},
    schema::{declaration::Role, link::LinkedModel, model::ModelShape, order::Key},
};

static DEFAULT_OPTIONS: Options = Options::NONE;

/// What every action holds.
#[derive(Clone)]
pub(crate) struct Call {
    pub odm: Odm,
    pub shape: &'static ModelShape,
    /// Most calls set none, and then may share a command with others.
    options: Option<Box<Options>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub odm: &'a Odm,
    pub model: &'a LinkedModel,
    pub options: &'a Options,
    /// Only a caller's own read follows the read preference. What a write relies on comes from the primary.
    pub is_callers_read: bool,
}

impl Call {
    #[inline]
    pub fn new<M: crate::Model>(odm: &Odm) -> Self {
        Self { odm: odm.clone(), shape: M::model(), options: None }
    }

    pub fn options(&mut self) -> &mut Options {
        self.options.get_or_insert_default()
    }

    #[inline(always)]
    pub fn target(&self) -> Result<Target<'_>> {
        transaction::refuse_outer_handle(&self.odm)?;
        let options = self.options.as_deref().unwrap_or(&DEFAULT_OPTIONS);
        Ok(Target { odm: &self.odm, model: self.odm.engine().model(self.shape)?, options, is_callers_read: false })
    }

    #[inline]
    pub fn read_target(&self) -> Result<Target<'_>> {
        Ok(Target { is_callers_read: true, ..self.target()? })
    }

    #[inline]
    pub fn span(&self, operation: &'static str) -> tracing::Span {
        tracing::debug_span!("odm", operation, model = self.shape.name, database = self.odm.database().name())
    }

    /// Runs a read in its span and within its timeout.
    ///
    /// The work is boxed at once: each future around it would hold a copy, and in a debug build so would the stack.
    pub fn read<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let work = Box::pin(work).instrument(self.span(operation));
        async {
            match self.options.as_ref().and_then(|options| options.timeout) {
                Some(limit) => tokio::time::timeout(limit, work).await.unwrap_or(Err(Error::Timeout)),
                None => work.await,
            }
        }
    }

    /// Runs a write in its span. Inside a transaction, writes take turns.
    pub fn write<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let work = Box::pin(work).instrument(self.span(operation));
        async {
            match &self.odm.0.turn {
                Some(turn) => turn.take(work).await,
                None => work.await,
            }
        }
    }
}

impl<'a> Target<'a> {
    /// A model as rules and tasks address it: with no options.
    pub fn plain(odm: &'a Odm, model: usize) -> Self {
        Self { odm, model: &odm.engine().models[model], options: &DEFAULT_OPTIONS, is_callers_read: false }
    }

    /// The call that has this target, for work that outlives the caller.
    pub fn to_call(self) -> Call {
        let options = (!std::ptr::eq(self.options, &DEFAULT_OPTIONS)).then(|| Box::new(self.options.clone()));
        Call { odm: self.odm.clone(), shape: self.model.shape, options }
    }

    /// The same target on a snapshot's handle, if there is one.
    pub fn through(self, snapshot: &'a Option<Odm>) -> Self {
        Self { odm: snapshot.as_ref().unwrap_or(self.odm), ..self }
    }

    /// Whether the call is a default one, on a collection of nothing but this model's values in the current version.
    #[inline(always)]
    pub fn needs_no_plan(self) -> bool {
        self.is_default()
            && self.model.kind.is_none()
            && self.model.shape.bucket.is_none()
            && !self.has_other_versions()
    }

    /// The filter for the document with this id within the call's scope, if it needs no compiling.
    #[inline(always)]
    pub fn plain_filter_by_id(self, id: &Bson) -> Option<Document> {
        let mut filter = Document::new();
        if !self.needs_no_plan() || self.model.role(Role::DeletedAt).is_some() {
            return None;
        }
        self.model.id.add_equality(id, &mut filter)?;
        if let Some(path) = self.model.role(Role::Tenant) {
            path.add_equality(self.tenant().ok()??, &mut filter)?;
        }
        Some(filter)
    }

    #[inline(always)]
    pub fn plan(self) -> &'a ModelPlan {
        let engine = self.odm.engine();
        let plans = if self.has_other_versions() { &engine.plans } else { &engine.plans_of_one_version };
        &plans[self.model.index]
    }

    /// Whether the server lets a transaction write this collection.
    pub fn can_transact(self) -> bool {
        self.odm.engine().has_transactions && self.model.shape.capped.is_none()
    }

    /// Whether a write with this filter reaches one shard. Under a collation, equal keys can lie on several.
    pub fn is_routed(self, filter: &Match) -> bool {
        self.model.is_routed(filter) && (self.model.shard_key.is_empty() || self.options.collation.is_none())
    }

    #[inline]
    pub fn in_transaction(self) -> bool {
        self.odm.0.turn.is_some()
    }

    /// The lane in which this call may be merged with others, if it may.
    #[inline]
    pub fn lane(self, parent: Option<Key>) -> Option<Lane> {
        let tenant = match &self.odm.0.tenant {
            Tenant::Unchosen => None,
            Tenant::All => Some(Key::of(&Bson::MaxKey)),
            Tenant::One(_, key) => Some(Key::of(key.as_ref().ok()?)),
        };
        self.is_default().then_some((self.model.index, tenant, parent))
    }

    /// Whether the call sets no option and is in no transaction.
    #[inline]
    pub fn is_default(self) -> bool {
        std::ptr::eq(self.options, &DEFAULT_OPTIONS) && !self.in_transaction()
    }

    /// The natural form of the one tenant that the call may see, if the model has tenants.
    pub fn tenant(self) -> Result<Option<&'a Bson>> {
        let Some(path) = self.model.role(Role::Tenant) else { return Ok(None) };
        let name = self.model.shape.name;
        match &self.odm.0.tenant {
            Tenant::All => Ok(None),
            Tenant::One(shape, key) if shape.is_like(path.shape()) => Ok(Some(key.as_ref().map_err(Clone::clone)?)),
            Tenant::One(..) => {
                Err(Error::Usage(format!("the handle's tenant does not have the type of `{name}.{path}`")))
            }
            Tenant::Unchosen => {
                Err(Error::Usage(format!("`{name}` belongs to tenants; use `db.tenant(..)`, or `db.all_tenants()`")))
            }
        }
    }

    /// `filter`, within the handle's tenant and without the documents that soft deletion hides.
    #[inline]
    pub fn scoped(self, filter: Condition) -> Result<Condition> {
        let has_scope = self.model.role(Role::Tenant).or(self.model.role(Role::DeletedAt)).is_some();
        if has_scope || self.options.deleted == Deleted::Only { self.narrowed(filter) } else { Ok(filter) }
    }

    fn narrowed(self, mut filter: Condition) -> Result<Condition> {
        if let (Some(tenant), Some(path)) = (self.tenant()?, self.model.role(Role::Tenant)) {
            filter = filter.and(Condition::equals(path, tenant.clone()));
            if self.options.collation.is_some() {
                filter = filter.and(Condition::has_same_text(path, tenant)?);
            }
        }
        Ok(match (self.model.role(Role::DeletedAt), self.options.deleted) {
            (Some(_), Deleted::Hidden) => filter.and(self.model.is_live()),
            (Some(_), Deleted::Only) => filter.and(self.model.is_live().negated()),
            (None, Deleted::Only) => Condition::any([]),
            _ => filter,
        })
    }

    /// Bounds a write that is one command. Giving up on it leaves its outcome open.
    pub async fn within_timeout<T>(self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.options.timeout else { return write.await };
        let gave_up = || Err(Error::OutcomeUnknown(DriverError::plain("the time allowed for the call ran out")));
        tokio::time::timeout(limit, write).await.unwrap_or_else(|_| gave_up())
    }
}

impl LinkedModel {
    /// The document is not soft-deleted.
    pub(crate) fn is_live(&self) -> Condition {
        self.role(Role::DeletedAt).map_or(Condition::ALWAYS, |path| Condition::test(path, Test::IsSome).negated())
    }

    pub(crate) fn is_deleted(&self, document: &Bson) -> bool {
        self.role(Role::DeletedAt).is_some_and(|path| path.value(document).is_some())
    }

    pub(crate) fn has_id(&self, id: Bson) -> Condition {
        Condition::equals(&self.id, id)
    }

    pub(crate) fn not_found(&self, id: &Bson) -> Error {
        Error::NotFound { collection: self.collection.clone(), id: crate::error::show_id(Some(id)) }
    }
}
