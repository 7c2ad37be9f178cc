//! The driver's errors as typed ones. The server's messages quote documents, so they are never printed.

use std::{fmt, sync::Arc};

use mongodb::error::{ErrorKind, TRANSIENT_TRANSACTION_ERROR, WriteError, WriteFailure};

use crate::{
    Error, Violation,
    bson::{Bson, Document},
    codec::from_bytes,
    query::compile::join,
    schema::link::LinkedModel,
};

pub(crate) const DUPLICATE_KEY: i32 = 11000;
pub(crate) const UNAUTHORIZED: i32 = 13;
/// The codes of a failover, a shutdown or a broken link inside the cluster. They can also answer the driver's retry of a
/// write whose first try was applied.
const CUT_OFF: [i32; 13] = [6, 7, 89, 91, 133, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436];

/// A failure of the driver or the server. It prints the cause without any value.
#[derive(Clone)]
pub struct DriverError {
    message: String,
    code: Option<i32>,
    transient: bool,
    /// Whether the first statement of a batch was refused, so that none has been applied.
    first_statement: bool,
    original: Option<Arc<mongodb::error::Error>>,
}

const NEEDS_TRANSACTION: &str = "the write needs a transaction";

impl DriverError {
    pub(crate) fn plain(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None, transient: false, first_statement: false, original: None }
    }

    /// The server's error code, if the server refused the command.
    pub fn code(&self) -> Option<i32> {
        self.code
    }

    /// The driver's own error. Its text may quote stored or rejected values; do not log it as it is.
    pub fn original(&self) -> Option<&mongodb::error::Error> {
        self.original.as_deref()
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl std::error::Error for DriverError {}

/// What the server said about one statement.
pub(crate) struct Refusal {
    pub code: i32,
    pub name: String,
    pub message: String,
    pub details: Option<Document>,
}

impl From<&WriteError> for Refusal {
    fn from(refused: &WriteError) -> Self {
        let (name, message) = (refused.code_name.clone().unwrap_or_default(), refused.message.clone());
        Self { code: refused.code, name, message, details: refused.details.clone() }
    }
}

impl Refusal {
    fn of(error: &mongodb::error::Error) -> Option<Self> {
        let (code, name, message, details) = match &*error.kind {
            ErrorKind::Command(refused) => {
                let reply = error.server_response().and_then(|reply| from_bytes::<Document>(reply.as_bytes()).ok());
                let details = reply.and_then(|reply| reply.get_document("errInfo").ok().cloned());
                (refused.code, Some(refused.code_name.clone()), &refused.message, details)
            }
            ErrorKind::Write(WriteFailure::WriteError(refused)) => return Some(refused.into()),
            ErrorKind::InsertMany(failure) => {
                let refused = failure.write_errors.as_ref()?.first()?;
                (refused.code, refused.code_name.clone(), &refused.message, refused.details.clone())
            }
            _ => return None,
        };
        Some(Self { code, name: name.unwrap_or_default(), message: message.clone(), details })
    }

    pub fn into_error(self, model: Option<&LinkedModel>, original: Option<mongodb::error::Error>) -> Error {
        let after = |marker: &str| self.message.split_once(marker).map(|(_, rest)| rest);
        let collection = || match model {
            Some(model) => model.collection.clone(),
            None => after("collection: ")
                .and_then(|rest| rest.split(' ').next()?.split_once('.'))
                .map_or("", |(_, name)| name)
                .to_owned(),
        };
        let hint = match self.code {
            DUPLICATE_KEY => {
                let index = after(" index: ")
                    .and_then(|rest| rest.split(" dup key").next()?.split(" collation: ").next())
                    .unwrap_or("_id_");
                let fields = match model.and_then(|model| model.indexes.iter().find(|own| own.name == index)) {
                    Some(own) => own.keys.keys().cloned().collect(),
                    None if index == "_id_" => vec!["_id".to_owned()],
                    None => format!("{index}_")
                        .replace("_-1_", "_1_")
                        .split_terminator("_1_")
                        .map(|key| key.trim_end_matches('_').to_owned())
                        .collect(),
                };
                return Error::Duplicate { collection: collection(), index: index.to_owned(), fields };
            }
            121 => {
                let mut violations = Vec::new();
                self.details
                    .iter()
                    .filter_map(|details| details.get("details"))
                    .for_each(|details| refusals(details, "", &mut violations));
                violations.dedup_by(|later, earlier| later.path == earlier.path);
                violations
                    .extend(violations.is_empty().then(|| violation("", "is refused by the collection's validator")));
                return Error::Invalid { collection: collection(), violations };
            }
            50 => return Error::Timeout,
            388 => return Error::TooLarge("the transaction does not fit the server's cache; write less in one".into()),
            10334 | 17419 | 17420 => return Error::TooLarge("a document or a command may take 16 MB".into()),
            15 => return Error::TooLarge("the document or the query nests deeper than the server allows".into()),
            UNAUTHORIZED if self.message.contains("requires authentication") => ": the server requires a login",
            UNAUTHORIZED => ": the user's role lacks the privilege",
            27 | 291 => ": the query needs an index that is not there; declare it and run `sync`",
            239 => ": the read outlasted the server's snapshot; read in pages, or `migrate` if older versions remain",
            286 => ": the server no longer has the history that the change stream would resume from",
            263 => ": a transaction cannot write a capped or time-series collection",
            40573 => ": a change stream needs a replica set, and the server is a standalone",
            16755 => ": a GeoJSON value is not a valid geometry",
            _ => "",
        };
        let on = model.map(|model| format!(" on `{}`", model.collection)).unwrap_or_default();
        let name = if self.name.is_empty() { "an error" } else { &self.name };
        let variant = match (CUT_OFF.contains(&self.code), &original) {
            (false, _) => Error::Driver,
            (true, Some(_)) => Error::Connection,
            // Only a write reports errors statement by statement.
            (true, None) => Error::OutcomeUnknown,
        };
        variant(DriverError {
            message: format!("the server refused a command{on} with {name} (code {}){hint}", self.code),
            code: Some(self.code),
            transient: original.as_ref().is_some_and(|error| error.contains_label(TRANSIENT_TRANSACTION_ERROR)),
            first_statement: false,
            original: original.map(Arc::new),
        })
    }
}

fn violation(path: &str, message: &str) -> Violation {
    Violation { path: path.to_owned(), message: message.to_owned() }
}

/// Takes the paths and rule names out of the validator's report, and leaves the values in it.
fn refusals(report: &Bson, path: &str, found: &mut Vec<Violation>) {
    let rule = match report {
        Bson::Array(reports) => return reports.iter().for_each(|report| refusals(report, path, found)),
        Bson::Document(rule) => rule,
        _ => return,
    };
    let step = rule.get_str("propertyName").map(str::to_owned).ok().or(rule.get("itemIndex").map(Bson::to_string));
    let (path, before) = (step.map_or(path.to_owned(), |step| join(path, &step)), found.len());
    for (list, message) in [("missingProperties", "is required"), ("additionalProperties", "is not declared")] {
        let keys = rule.get_array(list).into_iter().flatten().filter_map(Bson::as_str);
        found.extend(keys.map(|key| violation(&join(&path, key), message)));
    }
    for nested in
        ["schemaRulesNotSatisfied", "propertiesNotSatisfied", "details"].iter().filter_map(|key| rule.get(key))
    {
        refusals(nested, &path, found);
    }
    // Of several alternatives the first is the usual one: the current version, or the value that is not `None`.
    if let Some(first) = rule.get_array("schemasNotSatisfied").ok().and_then(|options| options.first()) {
        refusals(first, &path, found);
    }
    if let (true, Ok(keyword)) = (found.len() == before, rule.get_str("operatorName")) {
        found.push(violation(&path, &format!("breaks the validator's `{keyword}` rule")));
    }
}

impl Error {
    /// `unsure` says that a command that was cut off may still have changed something.
    pub(crate) fn from_driver(error: mongodb::error::Error, model: Option<&LinkedModel>, unsure: bool) -> Self {
        if let Some(refusal) = Refusal::of(&error) {
            return match refusal.into_error(model, Some(error)) {
                Error::Connection(cause) if unsure => Error::OutcomeUnknown(cause),
                error => error,
            };
        }
        let (variant, message): (fn(_) -> _, _) = match &*error.kind {
            ErrorKind::Write(_) | ErrorKind::InsertMany(_) => {
                (Error::OutcomeUnknown, "the write concern was not met".to_owned())
            }
            ErrorKind::Io(cause) => (
                if unsure { Error::OutcomeUnknown } else { Error::Connection },
                format!("the connection failed: {cause}"),
            ),
            ErrorKind::ConnectionPoolCleared { .. } if unsure => {
                (Error::OutcomeUnknown, format!("the connection failed: {}", error.kind))
            }
            ErrorKind::Authentication { .. } => (
                Error::Connection,
                "the server refused the login; check the user, the password and `authSource`".to_owned(),
            ),
            ErrorKind::ServerSelection { .. }
            | ErrorKind::DnsResolve { .. }
            | ErrorKind::ConnectionPoolCleared { .. } => {
                (Error::Connection, format!("cannot reach the server: {}", error.kind))
            }
            ErrorKind::InvalidArgument { message, .. }
                if ["must be within", "over maximum"].iter().any(|words| message.contains(words)) =>
            {
                return Error::TooLarge(message.clone());
            }
            other => (Error::Driver, other.to_string()),
        };
        let transient = error.contains_label(TRANSIENT_TRANSACTION_ERROR);
        variant(DriverError { message, code: None, transient, first_statement: false, original: Some(Arc::new(error)) })
    }

    /// The error of a whole command of writes. Unless it was never sent, it may have stopped halfway.
    pub(crate) fn of_many_writes(self) -> Self {
        match self {
            Error::Connection(_) | Error::OutcomeUnknown(_) => self,
            Error::Driver(cause) => Error::OutcomeUnknown(cause),
            other => Error::OutcomeUnknown(DriverError::plain(other.to_string())),
        }
    }

    pub(crate) fn shutting_down() -> Self {
        Error::OutcomeUnknown(DriverError::plain("the runtime is shutting down"))
    }

    /// Stands for "another writer got there first"; the attempt is made again.
    pub(crate) fn raced() -> Self {
        Error::Driver(DriverError { transient: true, ..DriverError::plain("another writer changed the document") })
    }

    /// Stands for "a rule cannot do this by compare-and-swap"; the attempt is made again in a transaction.
    pub(crate) fn ask_for_transaction() -> Self {
        Error::Driver(DriverError::plain(NEEDS_TRANSACTION))
    }

    pub(crate) fn is_asking_for_transaction(&self) -> bool {
        matches!(self, Error::Driver(error) if error.message == NEEDS_TRANSACTION)
    }

    /// Whether the transaction that this ended can be run again.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Error::Driver(error) | Error::Connection(error) if error.transient)
    }

    pub(crate) fn at_statement(mut self, index: i32) -> Self {
        if let Error::Driver(error) = &mut self {
            error.first_statement = index == 0;
        }
        self
    }

    pub(crate) fn is_first_statement(&self) -> bool {
        matches!(self, Error::Driver(error) if error.first_statement)
    }

    pub(crate) fn server_code(&self) -> Option<i32> {
        if let Error::Driver(error) = self { error.code } else { None }
    }
}

impl From<mongodb::error::Error> for Error {
    fn from(error: mongodb::error::Error) -> Self {
        Self::from_driver(error, None, false)
    }
}
