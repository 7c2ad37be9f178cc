use std::fmt;

use mongodb::{Database, bson::oid::ObjectId};

use super::{Error, connect::connect, uri};

/// Keeps the whole name under MongoDB's limit of 63 bytes.
const LABEL_LIMIT: usize = 32;

/// A fresh, uniquely named database on the server that [`uri`] names.
///
/// It has a client of its own, whose application name is the database's name, so a `failCommand`
/// failpoint can single it out with `appName`. Dropping a `Scratch` keeps the database;
/// [`drop_database`](Self::drop_database) removes it.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let scratch = odm_core::local::Scratch::new("orders").await?;
/// scratch.database().create_collection("orders").await?;
/// scratch.drop_database().await?;
/// # Ok(()) }
/// ```
pub struct Scratch {
    database: Database,
}

impl Scratch {
    /// Connects, and names a database `test_<label>_<unique id>`.
    ///
    /// Any label will do: the name takes its last 32 characters, with `_` for all but ASCII
    /// letters and digits.
    ///
    /// # Errors
    ///
    /// If [`uri`] fails, or the server does not answer within five seconds. The connection
    /// string's `serverSelectionTimeoutMS` changes that limit.
    pub async fn new(label: &str) -> Result<Self, Error> {
        let name = unique_name(label);
        let client = connect(&uri().await?, &name).await?;
        Ok(Self { database: client.database(&name) })
    }

    /// The database.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Removes the database and everything in it.
    ///
    /// # Errors
    ///
    /// If the server refuses or cannot be reached.
    pub async fn drop_database(self) -> Result<(), Error> {
        let dropped = self.database.drop().await;
        dropped.map_err(|error| Error::DropDatabase {
            name: self.database.name().to_owned(),
            reason: error.kind.to_string(),
        })
    }
}

// The driver's own form lists the client's options.
impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scratch").field(&self.database.name()).finish()
    }
}

fn unique_name(label: &str) -> String {
    // The end of a test's path says the most about it.
    let excess = label.chars().count().saturating_sub(LABEL_LIMIT);
    let label: String = label.chars().skip(excess).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    format!("test_{label}_{}", ObjectId::new().to_hex())
}
