//! Single writes take turns on one session.

use std::{
    collections::HashSet,
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use futures_util::future::join_all;
use mongodb::{
    Client,
    bson::{Document, doc},
    event::{EventHandler, command::CommandEvent},
    options::ClientOptions,
};
use odm_core::{local::Server, prelude::*};

#[derive(Debug, Model)]
#[odm(collection = "tickets")]
struct Ticket {
    id: i32,
    is_used: bool,
}

/// A handle on a client of its own, and the writes that it sends.
async fn open(server: &Server) -> (Odm, Receiver<Document>) {
    let (mut options, (sender, writes)) = (ClientOptions::parse(server.uri()).await.unwrap(), channel());
    options.command_event_handler = Some(EventHandler::callback(move |event| match event {
        CommandEvent::Started(sent) if ["insert", "update"].contains(&&*sent.command_name) => {
            drop(sender.send(sent.command))
        }
        _ => {}
    }));
    (Odm::new(Client::with_options(options).unwrap().database("sessions"), schema![Ticket]).await.unwrap(), writes)
}

#[tokio::test]
async fn each_write_has_its_own_number_and_a_retry_repeats_it() {
    let server = Server::replica_set().await.unwrap();
    let (db, writes) = open(&server).await;
    let writer = async |first| {
        for id in first..first + 10 {
            db.insert(Ticket { id, is_used: false }).await.unwrap();
            db.insert(Ticket { id, is_used: false }).await.unwrap_err();
            assert_eq!(db.update::<Ticket>(id).set(|t| t.is_used().set(true)).await.unwrap().modified, 1);
        }
    };
    join_all([0, 10, 20].map(writer)).await;

    // The cut comes at each point of a session's life.
    let cut = doc! { "failCommands": ["insert"], "closeConnection": true };
    for before in 0..5 {
        let failpoint = doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": &cut };
        db.client().database("admin").run_command(failpoint).await.unwrap();
        for _ in 0..before {
            db.update::<Ticket>(0).set(|t| t.is_used().set(true)).await.unwrap();
        }
        db.insert(Ticket { id: 30 + before, is_used: true }).await.unwrap();
    }

    let number = |write: Document| {
        assert!(!write.contains_key("readConcern"));
        (write.get("lsid").unwrap().to_string(), write.get_i64("txnNumber").unwrap())
    };
    let numbers: Vec<_> = writes.try_iter().map(number).collect();
    assert_eq!((numbers.len(), HashSet::<_>::from_iter(numbers).len()), (110, 105));
    assert_eq!(db.collection::<Ticket>().count_documents(doc! { "is_used": true }).await.unwrap(), 35);
}

#[tokio::test]
async fn a_shutdown_ends_after_a_writer_and_beside_one() {
    let server = Server::replica_set().await.unwrap();
    for goes_on in [false, true] {
        let (db, _) = open(&server).await;
        let write = async || db.update::<Ticket>(0).set(|t| t.is_used().set(true)).await;
        for _ in 0..10 {
            write().await.unwrap();
        }
        let shutdown = tokio::time::timeout(Duration::from_secs(60), db.client().clone().shutdown());
        let writer = async {
            while goes_on && write().await.is_ok() {}
            std::future::pending().await
        };
        tokio::select! {
            ended = shutdown => ended.unwrap(),
            () = writer => {}
        }
    }
}
