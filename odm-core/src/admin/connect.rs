use std::{marker::PhantomData, sync::Arc, time::Duration};

use mongodb::Database;

use crate::{
    Error, Model, Odm, Result, Schema,
    bson::{DateTime, doc},
    patterns,
    schema::link::Linked,
    store::{Engine, Hooks, Settings, hooks::HookRule, rule::Rule, uri},
};

/// The wire version of MongoDB 7.0.
const OLDEST_WIRE_VERSION: i32 = 21;

type MakeHook = Box<dyn FnOnce(&Linked) -> Result<Box<dyn Rule>> + Send>;

/// The settings of an [`Odm`], before it connects.
#[must_use]
pub struct OdmBuilder {
    schema: Schema,
    settings: Settings,
    hooks: Vec<MakeHook>,
}

impl Odm {
    /// Connects to the database that `uri` names, and finishes any upkeep that a crash left.
    pub async fn connect(uri: &str, schema: Schema) -> Result<Self> {
        Self::builder(schema).connect(uri).await
    }

    /// Like [`connect`](Self::connect), on a database of a client that exists already.
    pub async fn new(database: Database, schema: Schema) -> Result<Self> {
        Self::builder(schema).open(database).await
    }

    /// Starts a handle with hooks or other settings.
    pub fn builder(schema: Schema) -> OdmBuilder {
        let settings = Settings {
            clock: Arc::new(DateTime::now),
            deadline: Duration::from_secs(60),
            merge_inserts: false,
            write_back_on_read: false,
        };
        OdmBuilder { schema, settings, hooks: Vec::new() }
    }
}

impl OdmBuilder {
    /// Takes timestamps from `clock` instead of the system's, for tests.
    pub fn clock(mut self, clock: impl Fn() -> DateTime + Send + Sync + 'static) -> Self {
        self.settings.clock = Arc::new(clock);
        self
    }

    /// How long a transaction is retried when its call has no timeout. The default is 60 seconds.
    pub fn transaction_deadline(mut self, deadline: Duration) -> Self {
        self.settings.deadline = deadline;
        self
    }

    /// Lets concurrent inserts of one model share a command. One that is blocked then holds up the others.
    pub fn merge_inserts(mut self, merge: bool) -> Self {
        self.settings.merge_inserts = merge;
        self
    }

    /// Stores the upgrades that reads make, in the background. It is off by default, so that a read only reads.
    pub fn write_back_on_read(mut self, write_back: bool) -> Self {
        self.settings.write_back_on_read = write_back;
        self
    }

    /// Runs `hooks` on every write of `M`, after any hooks that were added earlier.
    pub fn hooks<M: Model>(mut self, hooks: impl Hooks<M>) -> Self {
        self.hooks.push(Box::new(|linked| {
            let model = linked
                .models
                .iter()
                .find(|model| model.shape.type_id == M::model().type_id && model.shape.bucket.is_none());
            let model = model.ok_or_else(|| {
                Error::Schema(format!("hooks need `{}` in the schema, and not as a bucket", M::model().name))
            })?;
            Ok(Box::new(HookRule { model: model.index, hooks, marker: PhantomData }))
        }));
        self
    }

    /// See [`Odm::connect`].
    pub async fn connect(self, uri: &str) -> Result<Odm> {
        self.schema.check()?;
        let options = uri::parse(uri).await?;
        let name = options.default_database.clone().ok_or_else(|| {
            Error::Connection(crate::store::DriverError::plain(
                "invalid connection string: it names no database; write `mongodb://host/name`",
            ))
        })?;
        self.open(uri::connect(options).await?.database(&name)).await
    }

    /// See [`Odm::new`].
    pub async fn open(self, database: Database) -> Result<Odm> {
        let odm = self.open_under(database, "").await?;
        // A reader without write access, or a task that keeps failing, must not keep a program from starting.
        if odm.engine().has_transactions
            && !odm.engine().rules.is_empty()
            && let Err(error) = odm.finish_tasks().await
        {
            tracing::warn!(%error, "a follow-up task is still pending");
        }
        Ok(odm)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Opens the collections whose names begin with `prefix`, and writes nothing.
    pub(crate) async fn open_under(self, database: Database, prefix: &str) -> Result<Odm> {
        let linked = self.schema.link()?;
        let hello = database.run_command(doc! { "hello": 1 }).await?;
        if hello.get_i32("maxWireVersion").is_ok_and(|version| version < OLDEST_WIRE_VERSION) {
            return Err(Error::Connection(crate::store::DriverError::plain("the server is older than MongoDB 7.0")));
        }
        let has_transactions =
            hello.contains_key("setName") || hello.get_str("msg").is_ok_and(|message| message == "isdbgrid");
        let mut rules = self.hooks.into_iter().map(|make| make(&linked)).collect::<Result<Vec<_>>>()?;
        rules.extend(patterns::rules(&linked));
        let odm =
            Odm::start(Engine::new(linked.models, rules, patterns::layout, self.settings, has_transactions)?, database)
                .with_prefix(prefix);
        if odm.engine().models.iter().any(|model| model.shape.versions.known().count() > 1) {
            odm.note_retired_versions().await?;
        }
        Ok(odm)
    }
}

impl From<Schema> for OdmBuilder {
    fn from(schema: Schema) -> Self {
        Odm::builder(schema)
    }
}
