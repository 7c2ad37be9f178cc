use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicUsize},
    },
    time::Instant,
};

use mongodb::{Client, Collection, Database};

use super::{Engine, merger::Merger, transaction::Turn};
use crate::{
    Model, Result,
    bson::{Bson, Document, RawDocumentBuf},
    codec::{CodecError, Stored, to_bson},
    schema::{Shape, order::Key},
};

/// A database with its schema, or a transaction on one. It is cheap to clone.
#[derive(Clone)]
pub struct Odm(pub(crate) Arc<Handle>);

#[derive(Clone)]
pub(crate) struct Handle {
    pub engine: Arc<Engine>,
    pub site: Arc<Site>,
    pub tenant: Tenant,
    pub turn: Option<Turn>,
}

#[derive(Clone)]
pub(crate) enum Tenant {
    /// Models with a tenant field refuse every call.
    Unchosen,
    All,
    /// The natural form of the tenant's key.
    One(Shape, Result<Bson, CodecError>),
}

/// Which calls may share a command: the model, the tenant, and the parent that they write under.
pub(crate) type Lane = (usize, Option<Key>, Option<Key>);

/// What one of the merged callers gets: its stored document, if there is one to give.
pub(crate) type Reply = Result<Option<Vec<u8>>>;

/// A database's name, unless it is the same one, and a prefix.
type Place = (Option<String>, String);

/// Where the collections are.
pub(crate) struct Site {
    pub database: Database,
    pub prefix: String,
    pub models: Vec<ModelSite>,
    /// When the catalogue was last asked which versions are retired.
    pub retirements_read: Mutex<Instant>,
    /// The sites made from this one, so that a handle made for each request still shares commands and what they learn.
    derived: Mutex<HashMap<Place, Arc<Site>>>,
    pub gets: Arc<Merger<Lane, Bson, Reply>>,
    pub inserts: Arc<Merger<Lane, Vec<u8>, Reply>>,
    pub changes: Arc<Merger<Lane, super::write::Job, Result<super::write::Outcome>>>,
}

#[derive(Default)]
pub(crate) struct ModelSite {
    collection: OnceLock<Collection<RawDocumentBuf>>,
    /// The size of the documents last read, from which the next batch size follows.
    pub typical_size: AtomicUsize,
    /// Set once the validator forbids older versions, after which none can appear.
    pub has_no_older: AtomicBool,
    pub write_back: super::read::write_back::Backlog,
}

impl Site {
    pub fn new(database: Database, prefix: String, engine: &Engine) -> Arc<Self> {
        let models = engine.models.iter().map(|_| ModelSite::default()).collect();
        let retirements_read = Mutex::new(Instant::now());
        Arc::new(Self {
            database,
            prefix,
            models,
            retirements_read,
            derived: Mutex::default(),
            gets: Arc::default(),
            inserts: Arc::default(),
            changes: Arc::default(),
        })
    }

    /// The site with this prefix, in the database of this name or else in the same one.
    fn derive(&self, database: Option<&str>, prefix: &str, engine: &Engine) -> Arc<Self> {
        const REMEMBERED: usize = 10_000;
        let mut derived = self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        if derived.len() >= REMEMBERED {
            derived.clear();
        }
        let new = || {
            let database = database.map_or_else(|| self.database.clone(), |name| self.database.client().database(name));
            Site::new(database, prefix.to_owned(), engine)
        };
        derived.entry((database.map(str::to_owned), prefix.to_owned())).or_insert_with(new).clone()
    }

    #[inline(always)]
    pub fn collection(&self, model: &crate::schema::link::LinkedModel) -> &Collection<RawDocumentBuf> {
        self.models[model.index].collection.get_or_init(|| self.named(&model.collection))
    }

    pub fn named<T: Send + Sync>(&self, name: &str) -> Collection<T> {
        self.database.collection(&format!("{}{name}", self.prefix))
    }
}

/// What names a tenant: a value of the type of the models' `#[odm(tenant)]` fields.
pub trait TenantKey {
    #[doc(hidden)]
    fn stored(self) -> (Shape, Result<Bson, CodecError>);
}

impl<T: Stored> TenantKey for T {
    fn stored(self) -> (Shape, Result<Bson, CodecError>) {
        (T::shape(), to_bson(&self).map(|key| T::shape().natural(&key)))
    }
}

impl TenantKey for &str {
    fn stored(self) -> (Shape, Result<Bson, CodecError>) {
        self.to_owned().stored()
    }
}

impl Odm {
    pub(crate) fn start(engine: Engine, database: Database) -> Self {
        let site = Site::new(database, String::new(), &engine);
        Self(Arc::new(Handle { engine: Arc::new(engine), site, tenant: Tenant::Unchosen, turn: None }))
    }

    pub(crate) fn changed(&self, change: impl FnOnce(&mut Handle)) -> Self {
        let mut handle = Handle::clone(&self.0);
        change(&mut handle);
        Self(Arc::new(handle))
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    pub(crate) fn site(&self) -> &Site {
        &self.0.site
    }

    /// A handle that sees and writes the documents of one tenant only.
    #[must_use]
    pub fn tenant(&self, tenant: impl TenantKey) -> Self {
        let (shape, key) = tenant.stored();
        self.changed(|handle| handle.tenant = Tenant::One(shape, key))
    }

    /// A handle that sees the documents of every tenant.
    #[must_use]
    pub fn all_tenants(&self) -> Self {
        self.changed(|handle| handle.tenant = Tenant::All)
    }

    /// A handle on the same schema in another database of the same cluster. It does no I/O.
    #[must_use]
    pub fn with_database(&self, name: &str) -> Self {
        self.changed(|handle| handle.site = self.site().derive(Some(name), &self.site().prefix, self.engine()))
    }

    /// A handle on collections whose names begin with `prefix`. It does no I/O.
    #[must_use]
    pub fn with_prefix(&self, prefix: &str) -> Self {
        self.changed(|handle| handle.site = self.site().derive(None, prefix, self.engine()))
    }

    /// The driver's client.
    pub fn client(&self) -> &Client {
        self.database().client()
    }

    /// The driver's database.
    pub fn database(&self) -> &Database {
        &self.site().database
    }

    /// The driver's collection of `M`. What is written through it bypasses every rule and tenant.
    pub fn collection<M: Model>(&self) -> Collection<Document> {
        self.site().named(&M::collection_name())
    }
}

impl fmt::Debug for Odm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let in_transaction = self.0.turn.is_some();
        f.debug_struct("Odm")
            .field("database", &self.database().name())
            .field("in_transaction", &in_transaction)
            .finish()
    }
}
