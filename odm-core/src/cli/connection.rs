//! The options that name a database.

use std::fmt;

use mongodb::Database;

use super::parse::name;
use crate::{
    Error, Odm, Result,
    admin::{OdmBuilder, list_collections},
    store::uri,
};

#[derive(clap::Args)]
pub(super) struct Connection {
    /// The connection string, such as `mongodb://host/database`
    #[arg(long, env = "MONGODB_URI", hide_env_values = true)]
    uri: Option<String>,
    /// The database, in place of the one that the connection string names
    #[arg(long, value_name = "NAME", value_parser = name)]
    database: Option<String>,
    /// Only the collections whose names begin with this, as under `with_prefix`
    #[arg(long, value_name = "TEXT", value_parser = name)]
    prefix: Option<String>,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("database", &self.database).finish_non_exhaustive()
    }
}

impl Connection {
    pub async fn database(&self) -> Result<Database> {
        let usage = |message: &str| Error::Usage(message.to_owned());
        let given = self.uri.as_deref().filter(|uri| !uri.is_empty());
        let options =
            uri::parse(given.ok_or_else(|| usage("name the server with `--uri`, or in `MONGODB_URI`"))?).await?;
        let name = self.database.clone().or_else(|| options.default_database.clone()).ok_or_else(|| {
            usage("the connection string names no database; write `mongodb://host/name`, or add `--database`")
        })?;
        Ok(uri::connect(options).await?.database(&name))
    }

    /// The collections that a command without models is to read. None stands for all.
    pub async fn collections(&self, database: &Database, named: Vec<String>) -> Result<Vec<String>> {
        let Some(prefix) = self.prefix.as_ref().filter(|_| named.is_empty()) else { return Ok(named) };
        let listed = list_collections(database).await?.into_iter().filter(|listed| listed.holds_data());
        let names: Vec<_> = listed.map(|listed| listed.name).filter(|name| name.starts_with(prefix)).collect();
        if names.is_empty() {
            return Err(Error::Usage(format!("no collection of `{}` begins with `{prefix}`", database.name())));
        }
        Ok(names)
    }

    /// A handle that has written nothing: follow-up tasks are left to `repair`.
    pub async fn open(&self, builder: OdmBuilder) -> Result<Odm> {
        builder.schema().check()?;
        builder.open_under(self.database().await?, self.prefix.as_deref().unwrap_or_default()).await
    }

    /// Like `open`, but a mistyped name must not pass for a database in which nothing is wrong.
    pub async fn open_existing(&self, builder: OdmBuilder) -> Result<Odm> {
        let odm = self.open(builder).await?;
        let listed = list_collections(odm.database()).await?;
        let exists = |model| listed.iter().any(|listed| listed.name == odm.site().collection(model).name());
        if !odm.engine().models.iter().any(exists) {
            return Err(Error::Usage(format!(
                "the database `{}` has none of the models' collections that the user may see; check its name, or run `sync`",
                odm.database().name()
            )));
        }
        Ok(odm)
    }
}
