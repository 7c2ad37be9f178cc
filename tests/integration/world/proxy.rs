//! Stands between a client and a private server, and makes one chosen command go wrong.

use std::sync::{Arc, Mutex};

use mongodb::{Client, Database, bson::doc};
use odm_core::local::Server;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection closes before the server gets the command.
    LostCommand,
    /// The server carries the command out, and the connection closes before the reply.
    LostReply,
    /// The server's failpoint refuses the command with this code.
    Refused(i32),
    /// The server carries the command out, and its failpoint reports a failover during the wait for a majority.
    Unconfirmed,
}

#[derive(Default)]
struct Plan {
    /// How many commands pass before the fault.
    armed: Option<(usize, Fault)>,
    struck: Option<String>,
}

pub struct Proxy {
    pub uri: String,
    plan: Arc<Mutex<Plan>>,
    listening: JoinHandle<()>,
}

impl Proxy {
    /// A failpoint belongs to the whole server, so only one proxy at a time may use one. `app` names the client.
    pub async fn start(server: &Server, app: &str) -> Self {
        let admin = Client::with_uri_str(server.uri()).await.unwrap().database("admin");
        let host = server.uri().split('/').nth(2).unwrap().to_owned();
        let (listener, plan) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Plan>>::default());
        // Polling keeps every connection to one reply for each request.
        let uri =
            format!("mongodb://{}/?directConnection=true&serverMonitoringMode=poll", listener.local_addr().unwrap());
        let relay = Relay { plan: plan.clone(), admin, app: app.to_owned() };
        let listening = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay.clone().run(client, TcpStream::connect(&host).await.unwrap()));
            }
        });
        Self { uri, plan, listening }
    }

    pub fn arm(&self, after: usize, fault: Fault) {
        *self.plan.lock().unwrap() = Plan { armed: Some((after, fault)), struck: None };
    }

    /// The name of the command that went wrong, unless too few were sent.
    pub fn disarm(&self) -> Option<String> {
        std::mem::take(&mut *self.plan.lock().unwrap()).struck
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

#[derive(Clone)]
struct Relay {
    plan: Arc<Mutex<Plan>>,
    admin: Database,
    app: String,
}

impl Relay {
    async fn run(self, mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        loop {
            let request = message(&mut client).await?;
            // After the header, the flags, the section's kind, the document's length and its first type.
            let name = String::from_utf8_lossy(request[26..].split(|byte| *byte == 0).next().unwrap()).into_owned();
            // A statement in a transaction has no write concern that could go unconfirmed.
            let has_concern = name == "commitTransaction" || !request.windows(11).any(|key| key == b"autocommit\0");
            let fault = self.fault_for(&name, has_concern);
            let mut failure = match fault {
                Some(Fault::LostCommand) => return Ok(()),
                Some(Fault::Refused(code)) => doc! { "errorCode": code },
                Some(Fault::Unconfirmed) => doc! { "writeConcernError": { "code": 11602, "errmsg": "stepped down" } },
                _ => doc! {},
            };
            if !failure.is_empty() {
                failure.extend(doc! { "failCommands": [name], "appName": &self.app });
                let failpoint = doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": failure };
                self.admin.run_command(failpoint).await.unwrap();
            }
            server.write_all(&request).await?;
            let reply = message(&mut server).await?;
            if fault == Some(Fault::LostReply) {
                return Ok(());
            }
            client.write_all(&reply).await?;
        }
    }

    fn fault_for(&self, name: &str, has_concern: bool) -> Option<Fault> {
        const WRITES: [&str; 6] = ["insert", "update", "delete", "findAndModify", "bulkWrite", "commitTransaction"];
        let mut plan = self.plan.lock().unwrap();
        let (after, fault) = plan.armed?;
        let is_step = WRITES.contains(&name) && (has_concern || fault != Fault::Unconfirmed)
            || fault != Fault::Unconfirmed && ["find", "getMore", "aggregate", "collMod"].contains(&name);
        if is_step {
            plan.armed = after.checked_sub(1).map(|after| (after, fault));
            plan.struck = (after == 0).then(|| name.to_owned());
        }
        (is_step && after == 0).then_some(fault)
    }
}

async fn message(stream: &mut TcpStream) -> std::io::Result<Vec<u8>> {
    let len = stream.read_u32_le().await?;
    let mut message = len.to_le_bytes().to_vec();
    message.resize(len as usize, 0);
    stream.read_exact(&mut message[4..]).await?;
    Ok(message)
}
