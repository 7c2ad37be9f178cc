//! The server's plans for whatever queries a call sends.

use std::sync::{Arc, Mutex};

use mongodb::{
    Client,
    bson::{Document, doc},
    event::{EventHandler, command::CommandEvent},
    options::ClientOptions,
};
use odm_core::prelude::*;

/// How many documents each query of `calls` examines. It fails if one scans a collection.
pub async fn examined_by(db: &Odm, schema: Schema, calls: impl AsyncFnOnce(Odm)) -> Vec<u64> {
    let mut options = ClientOptions::parse(odm_core::local::uri().await.unwrap()).await.unwrap();
    let sent = Arc::new(Mutex::new(Vec::new()));
    let record = sent.clone();
    options.command_event_handler = Some(EventHandler::callback(move |event| match event {
        CommandEvent::Started(started) if ["find", "aggregate", "findAndModify"].contains(&&*started.command_name) => {
            record.lock().unwrap().push(started.command)
        }
        _ => {}
    }));
    let client = Client::with_options(options).unwrap();
    let watched = Odm::new(client.database(db.database().name()), schema).await.unwrap();
    sent.lock().unwrap().clear();
    calls(watched).await;
    client.shutdown().await;

    let (commands, mut examined) = (std::mem::take(&mut *sent.lock().unwrap()), Vec::new());
    for command in commands {
        let of_session = ["lsid", "txnNumber", "autocommit", "startTransaction", "readConcern", "writeConcern"];
        let is_query = |(key, _): &(String, _)| !key.starts_with('$') && !of_session.contains(&key.as_str());
        let query: Document = command.into_iter().filter(is_query).collect();
        let plan = db.database().run_command(doc! { "explain": &query, "verbosity": "executionStats" }).await.unwrap();
        assert!(!plan.to_string().contains("COLLSCAN"), "{query}");
        examined.push(crate::support::examined(&plan));
    }
    examined
}
