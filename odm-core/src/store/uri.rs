//! Connecting, without repeating a password.

use std::time::Duration;

use mongodb::{Client, error::ErrorKind, options::ClientOptions};

use super::DriverError;
use crate::{Error, Result, bson::doc};

/// How long the first contact may take unless the URI says otherwise. The driver's 30 seconds look like a hang.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) async fn parse(uri: &str) -> Result<ClientOptions> {
    const ESCAPE: &str = "a user name or password must have `@`, `/`, `?`, `:` and `%` percent-encoded";
    let invalid = |why: &str| Error::Connection(DriverError::plain(format!("invalid connection string: {why}")));
    let Some((scheme @ ("mongodb" | "mongodb+srv"), rest)) = uri.trim().split_once("://") else {
        return Err(invalid("it must begin with `mongodb://` or `mongodb+srv://`"));
    };
    // An unescaped `/` or `?` makes part of a password read as a host, which later errors would show.
    if rest.split_once(['/', '?']).is_some_and(|(_, after_hosts)| after_hosts.contains('@')) {
        return Err(invalid(ESCAPE));
    }
    match ClientOptions::parse(uri.trim()).await {
        Ok(options) => Ok(options),
        Err(error) if matches!(*error.kind, ErrorKind::DnsResolve { .. }) => Err(error.into()),
        // The driver quotes what it rejects, so the faulty part is found by leaving the secret parts out.
        Err(_) => {
            let public = rest.rsplit_once('@').map_or(rest, |(_, public)| public);
            let parses = |part: &str| mongodb::options::ConnectionString::parse(format!("{scheme}://{part}")).is_ok();
            Err(invalid(match public.split('?').next() {
                Some(hosts) if !parses(hosts) => "its hosts must be `host:port`, separated by commas, then `/database`",
                _ if public.len() < rest.len() && parses(public) => ESCAPE,
                _ => "an option after `?` is unknown, or has a value that it does not take",
            }))
        }
    }
}

/// A client whose server has answered.
pub(crate) async fn connect(options: ClientOptions) -> Result<Client> {
    let mut impatient = options.clone();
    impatient.server_selection_timeout.get_or_insert(PATIENCE);
    let probe = Client::with_options(impatient)?;
    let answer = probe.database("admin").run_command(doc! { "ping": 1 }).await;
    probe.shutdown().immediate(true).await;
    answer?;
    Ok(Client::with_options(options)?)
}
