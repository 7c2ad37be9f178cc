//! Takes a `mongod` from launch to ready.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use mongodb::{Client, bson::doc};
use tokio::runtime::Builder;

use super::{Error, Server, locate, log, process::Process};

const SET_NAME: &str = "rs0";
const PORT_ATTEMPTS: u32 = 5;
/// `mongod`'s exit code when it cannot listen.
const EXIT_NETWORK: i32 = 48;
const STEP_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Topology {
    ReplicaSet,
    Standalone,
}

/// Blocks, so it belongs on a worker thread.
pub(super) fn start(topology: Topology) -> Result<Server, Error> {
    let program = locate::mongod()?;
    let (process, address) = listen(&program, topology)?;
    if topology == Topology::Standalone {
        return Ok(Server::new(format!("mongodb://{address}/"), process));
    }

    // On a threaded runtime, the dropped client's cleanup task can panic as the runtime ends.
    let initiated = Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::io("start an async runtime"))?
        .block_on(async { tokio::time::timeout(STEP_LIMIT, initiate(address)).await });
    let what = match initiated {
        Ok(Ok(())) => {
            let uri = format!("mongodb://{address}/?replicaSet={SET_NAME}");
            return Ok(Server::new(uri, process));
        }
        Ok(Err(error)) => format!("its replica set could not be initiated ({})", error.kind),
        Err(_) => format!("it was not primary after {STEP_LIMIT:?}"),
    };
    Err(failure(&program, &process, &what))
}

fn listen(program: &Path, topology: Topology) -> Result<(Process, SocketAddr), Error> {
    let mut attempt = 1;
    loop {
        let address = free_address()?;
        let mut process = Process::spawn(program, &arguments(topology, address))?;
        let deadline = Instant::now() + STEP_LIMIT;
        let status = loop {
            if let Some(status) = process.exit_status()? {
                break status;
            }
            // Only the log shows that the port is ours: a probe might reach another server.
            if log::is_listening(&process.log()) {
                return Ok((process, address));
            }
            if Instant::now() > deadline {
                let what = format!("it was not listening after {STEP_LIMIT:?}");
                return Err(failure(program, &process, &what));
            }
            thread::sleep(POLL_INTERVAL);
        };
        // Another program can take the port between our choosing it and `mongod` binding it.
        if status.code() != Some(EXIT_NETWORK) || attempt == PORT_ATTEMPTS {
            return Err(failure(program, &process, &format!("it ended ({status})")));
        }
        attempt += 1;
    }
}

fn free_address() -> Result<SocketAddr, Error> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .map_err(Error::io("find a free port on loopback"))
}

fn arguments(topology: Topology, address: SocketAddr) -> Vec<String> {
    let mut arguments = vec![
        format!("--bind_ip={}", address.ip()),
        format!("--port={}", address.port()),
        "--wiredTigerCacheSizeGB=0.5".into(),
        "--setParameter=enableTestCommands=1".into(),
        "--setParameter=diagnosticDataCollectionEnabled=false".into(),
        // A dropped collection's files stay open for this long: five minutes by default.
        "--setParameter=minSnapshotHistoryWindowInSeconds=30".into(),
    ];
    if cfg!(unix) {
        arguments.push("--nounixsocket".into());
    }
    if topology == Topology::ReplicaSet {
        arguments.extend([format!("--replSet={SET_NAME}"), "--oplogSize=256".into()]);
    }
    arguments
}

async fn initiate(address: SocketAddr) -> mongodb::error::Result<()> {
    let client = Client::with_uri_str(format!("mongodb://{address}/?directConnection=true")).await?;
    let admin = client.database("admin");
    let config = doc! { "_id": SET_NAME, "members": [{ "_id": 0, "host": address.to_string() }] };
    admin.run_command(doc! { "replSetInitiate": config }).await?;
    loop {
        let hello = admin.run_command(doc! { "hello": 1 }).await?;
        if matches!(hello.get_bool("isWritablePrimary"), Ok(true)) {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn failure(program: &Path, process: &Process, what: &str) -> Error {
    Error::Start { program: program.to_owned(), reason: format!("{what}; {}", log::cause(&process.log())) }
}
