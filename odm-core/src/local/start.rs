//! Takes a `mongod` from launch to ready.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use mongodb::{
    Client, Database,
    bson::{Document, doc, oid::ObjectId},
};
use tokio::runtime::Builder;

use super::{Error, Server, locate, log, process::Process};

pub(super) const SET_NAME: &str = "rs0";
const PORT_ATTEMPTS: u32 = 5;
/// `mongod`'s exit code when it cannot listen.
const EXIT_NETWORK: i32 = 48;
const STEP_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// One process of a server.
pub(super) struct Member {
    pub process: Process,
    pub address: SocketAddr,
}

impl Member {
    /// Sends the commands that make a listening process ready.
    pub fn set_up(&self, commands: impl Future<Output = mongodb::error::Result<()>>) -> Result<(), Error> {
        // On a threaded runtime, the dropped client's cleanup task can panic as the runtime ends.
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(Error::io("start an async runtime"))?;
        match runtime.block_on(async { tokio::time::timeout(STEP_LIMIT, commands).await }) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => Err(self.failure(&format!("it could not be set up ({})", error.kind))),
            Err(_) => Err(self.failure(&format!("it was not ready after {STEP_LIMIT:?}"))),
        }
    }

    pub fn failure(&self, what: &str) -> Error {
        let reason = format!("{what}; {}", log::cause(&self.process.log()));
        Error::Start { program: self.process.program().to_owned(), reason }
    }
}

/// Blocks, so it belongs on a worker thread, as do the other ways to start.
pub(super) fn standalone() -> Result<Server, Error> {
    let program = locate::mongod()?;
    let member = listen(|address| Process::spawn(&program, mongod_arguments(address), true))?;
    Ok(Server::new(format!("mongodb://{}/", member.address), vec![member]))
}

pub(super) fn replica_set() -> Result<Server, Error> {
    single(&[])
}

pub(super) fn with_root(user: &str, password: &str) -> Result<Server, Error> {
    // A replica set takes logins only with a key for its members, which it reads as it starts.
    let mut key = tempfile::NamedTempFile::new().map_err(Error::io("create a key file"))?;
    write!(key, "{}{:x}", ObjectId::new(), fastrand::u128(..)).map_err(Error::io("write a key file"))?;
    let server = single(&[&format!("--keyFile={}", key.path().display())])?;
    let (member, root) = (&server.members[0], doc! { "createUser": user, "pwd": password, "roles": ["root"] });
    member.set_up(async { admin(member.address).await?.run_command(root).await.map(drop) })?;
    Ok(server)
}

fn single(options: &[&str]) -> Result<Server, Error> {
    let member = member(&locate::mongod()?, SET_NAME, options)?;
    member.set_up(initiate(SET_NAME, &[member.address], false))?;
    Ok(Server::new(format!("mongodb://{}/?replicaSet={SET_NAME}", member.address), vec![member]))
}

/// A listening member of a replica set that is yet to be initiated.
pub(super) fn member(program: &Path, set: &str, options: &[&str]) -> Result<Member, Error> {
    listen(|address| {
        let mut arguments = mongod_arguments(address);
        arguments.extend([format!("--replSet={set}"), "--oplogSize=256".into()]);
        arguments.extend(options.iter().map(|option| option.to_string()));
        Process::spawn(program, arguments, true)
    })
}

pub(super) fn listen(spawn: impl Fn(SocketAddr) -> Result<Process, Error>) -> Result<Member, Error> {
    let mut attempt = 1;
    loop {
        let address = free_address()?;
        let mut member = Member { process: spawn(address)?, address };
        let deadline = Instant::now() + STEP_LIMIT;
        let status = loop {
            if let Some(status) = member.process.exit_status()? {
                break status;
            }
            // Only the log shows that the port is ours: a probe might reach another server.
            if log::is_listening(&member.process.log()) {
                return Ok(member);
            }
            if Instant::now() > deadline {
                return Err(member.failure(&format!("it was not listening after {STEP_LIMIT:?}")));
            }
            thread::sleep(POLL_INTERVAL);
        };
        // Another program can take the port between our choosing it and `mongod` binding it.
        if status.code() != Some(EXIT_NETWORK) || attempt == PORT_ATTEMPTS {
            return Err(member.failure(&format!("it ended ({status})")));
        }
        attempt += 1;
    }
}

fn free_address() -> Result<SocketAddr, Error> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .map_err(Error::io("find a free port on loopback"))
}

/// Those that `mongos` takes too.
pub(super) fn common_arguments(address: SocketAddr) -> Vec<String> {
    let mut arguments = vec![
        format!("--bind_ip={}", address.ip()),
        format!("--port={}", address.port()),
        "--setParameter=enableTestCommands=1".into(),
        "--setParameter=diagnosticDataCollectionEnabled=false".into(),
    ];
    arguments.extend(cfg!(unix).then(|| "--nounixsocket".into()));
    arguments
}

fn mongod_arguments(address: SocketAddr) -> Vec<String> {
    let mut arguments = common_arguments(address);
    arguments.extend([
        "--wiredTigerCacheSizeGB=0.5".into(),
        // A dropped collection's files stay open for this long: five minutes by default.
        "--setParameter=minSnapshotHistoryWindowInSeconds=30".into(),
    ]);
    arguments
}

pub(super) async fn admin(address: SocketAddr) -> mongodb::error::Result<Database> {
    Ok(Client::with_uri_str(format!("mongodb://{address}/?directConnection=true")).await?.database("admin"))
}

/// What the process says of itself, if it answers soon.
pub(super) async fn hello(address: SocketAddr) -> Option<Document> {
    let hello = async { admin(address).await?.run_command(doc! { "hello": 1 }).await };
    tokio::time::timeout(Duration::from_secs(2), hello).await.ok()?.ok()
}

pub(super) async fn is_primary(address: SocketAddr) -> bool {
    hello(address).await.is_some_and(|hello| matches!(hello.get_bool("isWritablePrimary"), Ok(true)))
}

/// Tries until there is a result, or gives `None` after the limit for a step.
pub(super) async fn until<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + STEP_LIMIT;
    loop {
        match attempt().await {
            None if Instant::now() < deadline => tokio::time::sleep(5 * POLL_INTERVAL).await,
            result => return result,
        }
    }
}

pub(super) async fn initiate(set: &str, addresses: &[SocketAddr], is_config: bool) -> mongodb::error::Result<()> {
    let members = (0..).zip(addresses).map(|(id, address)| doc! { "_id": id, "host": address.to_string() });
    let mut config = doc! { "_id": set, "members": members.collect::<Vec<_>>(), "configsvr": is_config };
    if addresses.len() > 1 {
        // An election after ten seconds, the default, makes for slow tests.
        config.insert("settings", doc! { "electionTimeoutMillis": 1_500, "heartbeatIntervalMillis": 300 });
    }
    let mut members = Vec::new();
    for address in addresses {
        members.push(admin(*address).await?);
    }
    members[0].run_command(doc! { "replSetInitiate": config }).await?;
    for member in members.iter().cycle() {
        if matches!(member.run_command(doc! { "hello": 1 }).await?.get_bool("isWritablePrimary"), Ok(true)) {
            break;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
