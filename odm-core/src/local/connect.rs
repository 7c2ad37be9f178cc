//! Connects to the shared server, failing soon and without repeating a password.

use std::time::Duration;

use mongodb::{Client, bson::doc, error::ErrorKind, options::ClientOptions};

use super::{Error, shared};

/// The driver's own 30 seconds look like a hang.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn connect(uri: &str, app_name: &str) -> Result<Client, Error> {
    let mut options = parse(uri).await?;
    options.server_selection_timeout.get_or_insert(PATIENCE);
    options.app_name = Some(app_name.to_owned());
    let client = Client::with_options(options).map_err(|_| Error::InvalidUri)?;
    match client.database("admin").run_command(doc! { "ping": 1 }).await {
        Ok(_) => Ok(client),
        Err(error) => Err(unreachable(error.kind)),
    }
}

async fn parse(uri: &str) -> Result<ClientOptions, Error> {
    if has_stray_at_sign(uri) {
        return Err(Error::InvalidUri);
    }
    // Parsing a `mongodb+srv` string makes DNS queries.
    match tokio::time::timeout(PATIENCE, ClientOptions::parse(uri)).await {
        Ok(Ok(options)) => Ok(options),
        Ok(Err(error)) => match *error.kind {
            ErrorKind::DnsResolve { .. } => Err(unreachable(error.kind)),
            // The driver quotes the part that it rejects, which may be the password.
            _ => Err(Error::InvalidUri),
        },
        Err(_) => Err(unreachable("the DNS lookup timed out")),
    }
}

/// An unescaped `/` or `?` can make part of a password read as a host, which errors would show.
fn has_stray_at_sign(uri: &str) -> bool {
    uri.split_once("://")
        .and_then(|(_, rest)| rest.split_once(['/', '?']))
        .is_some_and(|(_, after_hosts)| after_hosts.contains('@'))
}

fn unreachable(reason: impl ToString) -> Error {
    Error::Unreachable { reason: reason.to_string(), from_environment: shared::is_from_environment() }
}
