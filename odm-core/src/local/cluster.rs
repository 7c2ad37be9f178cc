//! Servers of several processes: a replica set that can fail over, and a sharded cluster.

use std::{env, net::SocketAddr, path::Path, time::Duration};

use mongodb::bson::doc;

use super::{
    Error, Server, locate,
    process::Process,
    start::{self, Member, admin, is_primary, until},
};

const MEMBERS: usize = 3;
const SHARDS: [&str; 2] = ["shard0", "shard1"];

/// Blocks, so it belongs on a worker thread.
pub(super) fn failover() -> Result<Server, Error> {
    let program = locate::mongod()?;
    let members = (0..MEMBERS).map(|_| start::member(&program, start::SET_NAME, &[])).collect::<Result<Vec<_>, _>>()?;
    let addresses: Vec<_> = members.iter().map(|member| member.address).collect();
    members[0].set_up(start::initiate(start::SET_NAME, &addresses, false))?;
    let hosts: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
    Ok(Server::new(format!("mongodb://{}/?replicaSet={}", hosts.join(","), start::SET_NAME), members))
}

/// Blocks, so it belongs on a worker thread.
pub(super) fn sharded() -> Result<Server, Error> {
    let program = locate::mongod()?;
    let set = |name: &str, options: &[&str]| {
        let member = start::member(&program, name, options)?;
        member.set_up(start::initiate(name, &[member.address], options.contains(&"--configsvr")))?;
        Ok::<_, Error>((format!("{name}/{}", member.address), member))
    };
    let (config, config_server) = set("config", &["--configsvr"])?;
    // A chunk cannot return to a shard until its old copy there is gone, which by default takes a quarter of an hour.
    let shards = SHARDS.map(|name| set(name, &["--shardsvr", "--setParameter=orphanCleanupDelaySecs=0"]));
    let (hosts, shards): (Vec<_>, Vec<_>) = shards.into_iter().collect::<Result<_, _>>()?;
    let router = router(&program, &config)?;
    router.set_up(async {
        let admin = admin(router.address).await?;
        for host in hosts {
            admin.run_command(doc! { "addShard": host }).await?;
        }
        Ok(())
    })?;
    let uri = format!("mongodb://{}/", router.address);
    Ok(Server::new(uri, [router, config_server].into_iter().chain(shards).collect()))
}

fn router(mongod: &Path, config: &str) -> Result<Member, Error> {
    let program = mongod.with_file_name(format!("mongos{}", env::consts::EXE_SUFFIX));
    start::listen(|address| {
        let arguments = [start::common_arguments(address), vec![format!("--configdb={config}")]].concat();
        Process::spawn(&program, arguments, false)
    })
}

impl Server {
    /// Has the primary of a [`failover`](Self::failover) set step down, and waits for another member to take over.
    ///
    /// # Errors
    ///
    /// If that does not happen within a minute, or the server is of another kind.
    pub async fn step_down(&self) -> Result<(), Error> {
        let old = self.primary(None).await?;
        let address = self.members[old].address;
        // It is refused while no secondary has caught up.
        let steps_down = until(async move || {
            let command = doc! { "replSetStepDown": 3, "secondaryCatchUpPeriodSecs": 2 };
            let stepped = async { admin(address).await?.run_command(command).await };
            (stepped.await.is_ok() || !is_primary(address).await).then_some(())
        });
        steps_down.await.ok_or_else(|| self.members[old].failure("it did not step down"))?;
        self.primary(None).await.map(drop)
    }

    /// Kills the primary of a [`failover`](Self::failover) set with `SIGKILL`, waits for another member to take over,
    /// and starts the killed one again on its data.
    ///
    /// # Errors
    ///
    /// If a step takes over a minute, or the server is of another kind.
    pub async fn kill_primary(&mut self) -> Result<(), Error> {
        let old = self.primary(None).await?;
        self.members[old].process.kill();
        self.primary(Some(old)).await?;
        let member = &mut self.members[old];
        let rejoins = until(async || {
            // It also ends at once while some connection has borrowed its port.
            if member.process.exit_status().ok()?.is_some() {
                member.process.restart().ok()?;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            let hello = start::hello(member.address).await?;
            ["secondary", "isWritablePrimary"].iter().any(|role| hello.get_bool(role).is_ok_and(|is| is)).then_some(())
        });
        rejoins.await.ok_or_else(|| self.members[old].failure("it did not rejoin its replica set"))
    }

    async fn primary(&self, except: Option<usize>) -> Result<usize, Error> {
        if self.members.len() != MEMBERS {
            return Err(Error::NoFailover);
        }
        let find = until(async || {
            for at in (0..MEMBERS).filter(|at| Some(*at) != except) {
                if is_primary(self.members[at].address).await {
                    return Some(at);
                }
            }
            None
        });
        find.await.ok_or_else(|| self.members[0].failure("its replica set elected no primary"))
    }
}
