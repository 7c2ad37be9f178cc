//! The local server. A test that needs its own environment runs itself again as a child process.

use std::{
    assert_matches,
    collections::HashSet,
    env,
    error::Error,
    net::TcpListener,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    process::{Command, Output},
    thread,
    time::{Duration, Instant},
};

use mongodb::{
    Client, Database,
    bson::{Document, doc},
};
use odm_core::local::{self, Scratch, Server};
use tokio::runtime::Runtime;

type TestResult<T = ()> = Result<T, Box<dyn Error>>;

const CHILD: &str = "ODM_LOCAL_TEST_CHILD";

fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// This binary, set to run one test of this module.
fn child(test: &str) -> Command {
    let (_, module) = module_path!().split_once("::").unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([&format!("{module}::{test}"), "--exact", "--nocapture"]).env(CHILD, "1").env_remove("MONGODB_URI");
    command
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

#[track_caller]
fn assert_passes(command: &mut Command) {
    let text = printed(&command.output().unwrap());
    assert!(text.contains("ok. 1 passed"), "{text}");
}

async fn admin(uri: &str, command: Document) -> TestResult<Document> {
    let client = Client::with_uri_str(uri).await?;
    Ok(client.database("admin").run_command(command).await?)
}

async fn options(uri: &str) -> TestResult<Document> {
    let reply = admin(uri, doc! { "getCmdLineOpts": 1 }).await?;
    Ok(reply.get_document("parsed")?.clone())
}

async fn data_directory(uri: &str) -> TestResult<PathBuf> {
    let options = options(uri).await?;
    Ok(options.get_document("storage")?.get_str("dbPath")?.into())
}

async fn exists(database: &Database) -> TestResult<bool> {
    let names = database.client().list_database_names().await?;
    Ok(names.iter().any(|name| name == database.name()))
}

#[tokio::test]
async fn a_replica_set_is_ready_for_transactions() -> TestResult {
    let server = Server::replica_set().await?;
    let client = Client::with_uri_str(server.uri()).await?;
    let items = client.database("shop").collection("items");

    let mut session = client.start_session().await?;
    session.start_transaction().await?;
    items.insert_one(doc! {}).session(&mut session).await?;
    assert_eq!(items.count_documents(doc! {}).await?, 0);
    session.commit_transaction().await?;
    assert_eq!(items.count_documents(doc! {}).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_standalone_server_has_failpoints_and_no_replica_set() -> TestResult {
    let server = Server::standalone().await?;
    let hello = admin(server.uri(), doc! { "hello": 1 }).await?;
    assert!(hello.get_bool("isWritablePrimary")?);
    assert!(!hello.contains_key("setName"));

    let failpoint = doc! { "configureFailPoint": "failCommand", "mode": "off" };
    assert_eq!(admin(server.uri(), failpoint).await?.get_f64("ok")?, 1.0);
    Ok(())
}

#[tokio::test]
async fn a_server_listens_on_loopback_only() -> TestResult {
    let server = Server::replica_set().await?;
    let log = admin(server.uri(), doc! { "getLog": "global" }).await?;
    let listeners: Vec<_> = log
        .get_array("log")?
        .iter()
        .filter_map(|line| line.as_str())
        .filter(|line| line.contains(r#""msg":"Listening on""#))
        .collect();
    assert_eq!(listeners.len(), 1, "{listeners:?}");
    assert!(listeners[0].contains(r#""address":"127.0.0.1"#));
    Ok(())
}

#[test]
fn runtimes_share_a_server_that_outlives_them() -> TestResult {
    if !is_child() {
        assert_passes(&mut child("runtimes_share_a_server_that_outlives_them"));
        return Ok(());
    }
    let ask = || Runtime::new().unwrap().block_on(local::uri()).unwrap();
    let threads: Vec<_> = (0..4).map(|_| thread::spawn(ask)).collect();
    let uris: HashSet<_> = threads.into_iter().map(|t| t.join().unwrap()).collect();
    assert_eq!(uris, HashSet::from([ask()]));

    let hello = Runtime::new()?.block_on(admin(&ask(), doc! { "hello": 1 }))?;
    assert!(hello.get_bool("isWritablePrimary")?);
    Ok(())
}

#[tokio::test]
async fn any_label_gives_a_fresh_database() -> TestResult {
    let mut names = HashSet::new();
    for label in ["", "", "a/b\\c. \"$*<>:|?\0", &"é".repeat(99), &"x".repeat(99)] {
        let scratch = Scratch::new(label).await?;
        let database = scratch.database().clone();
        assert!(database.name().len() < 63);
        assert!(names.insert(database.name().to_owned()));

        database.create_collection("items").await?;
        assert!(exists(&database).await?);
        scratch.drop_database().await?;
        assert!(!exists(&database).await?);
    }
    Ok(())
}

#[test]
fn a_database_is_dropped_on_success_and_kept_on_failure() -> TestResult {
    if is_child() {
        let run = |name, end: fn() -> TestResult| {
            panic::catch_unwind(AssertUnwindSafe(|| {
                local::run_test(name, |database| async move {
                    database.create_collection("items").await?;
                    end()
                })
            }))
        };
        assert_matches!(run("passes", || Ok(())), Ok(Ok(())));
        assert_matches!(run("errs", || Err("no".into())), Ok(Err(_)));
        assert!(run("panics", || panic!("no")).is_err());
        return Ok(());
    }

    Runtime::new()?.block_on(async {
        let server = Server::standalone().await?;
        let output =
            child("a_database_is_dropped_on_success_and_kept_on_failure").env("MONGODB_URI", server.uri()).output()?;
        let text = printed(&output);
        assert!(output.status.success(), "{text}");

        let client = Client::with_uri_str(server.uri()).await?;
        let mut kept = client.list_database_names().await?;
        kept.retain(|name| name.starts_with("test_"));
        kept.sort();
        assert_eq!(kept.len(), 2, "{kept:?}");
        assert!(kept[0].starts_with("test_errs_") && kept[1].starts_with("test_panics_"));
        assert!(kept.iter().all(|name| text.contains(name)), "{text}");
        assert!(!text.contains("test_passes_"), "{text}");
        Ok(())
    })
}

#[test]
fn a_bad_uri_fails_the_test_soon_and_hides_the_password() -> TestResult {
    if is_child() {
        local::run_test("unreached", |_| async {});
        return Ok(());
    }
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let host = silent.local_addr()?;
    for (password, expected) in [
        ("hunter2", "could not connect"),
        ("hunter2/x", "not a valid connection string"),
        ("hunter2?x", "not a valid connection string"),
        ("hunter2%", "not a valid connection string"),
        ("x@hunter2", "not a valid connection string"),
    ] {
        let started = Instant::now();
        let output = child("a_bad_uri_fails_the_test_soon_and_hides_the_password")
            .env("MONGODB_URI", format!("mongodb://ada:{password}@{host}/"))
            .output()?;
        let text = printed(&output);
        assert!(!output.status.success(), "{text}");
        assert!(text.contains(expected), "{text}");
        assert!(text.contains("MONGODB_URI"), "{text}");
        assert!(!text.contains("hunter2"), "{text}");
        assert!(started.elapsed() < Duration::from_secs(20));
    }
    Ok(())
}

#[cfg(unix)]
mod unix {
    use std::{
        fs,
        io::{self, BufRead, BufReader},
        os::unix::{fs::PermissionsExt, process::CommandExt},
        process::Stdio,
    };

    use tempfile::TempDir;

    use super::*;

    async fn process_id(uri: &str) -> TestResult<i64> {
        let status = admin(uri, doc! { "serverStatus": 1 }).await?;
        Ok(status.get_i64("pid")?)
    }

    /// A zombie has ended: in a container there may be no one to reap it.
    fn is_running(id: &str) -> bool {
        let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output();
        !matches!(state.unwrap().stdout.trim_ascii(), [] | [b'Z', ..])
    }

    /// A directory for `PATH` whose `mongod` is this script.
    fn fake_mongod(script: &str) -> TestResult<TempDir> {
        let directory = TempDir::new()?;
        let program = directory.path().join("mongod");
        fs::write(&program, format!("#!/bin/sh\n{script}\n"))?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
        Ok(directory)
    }

    #[tokio::test]
    async fn dropping_a_server_stops_it_and_removes_its_data() -> TestResult {
        let server = Server::standalone().await?;
        let id = process_id(server.uri()).await?.to_string();
        let directory = data_directory(server.uri()).await?;
        assert!(is_running(&id) && directory.exists());
        drop(server);
        assert!(!is_running(&id) && !directory.exists());
        Ok(())
    }

    #[tokio::test]
    async fn no_server_outlives_its_process() -> TestResult {
        if is_child() {
            let uri = local::uri().await?;
            println!("\nmongod {}", process_id(&uri).await?);
            io::stdin().read_line(&mut String::new())?;
            return Ok(());
        }

        for signal in [Some("KILL"), Some("TERM"), None] {
            // A shell would act on this name if it were spliced into a script.
            let temporary = TempDir::with_prefix("a b'\"$(false);")?;
            let is_empty = || fs::read_dir(&temporary).unwrap().next().is_none();
            let mut parent = child("unix::no_server_outlives_its_process")
                .env("TMPDIR", temporary.path())
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines();
            let id = lines
                .find_map(|line| Some(line.ok()?.strip_prefix("mongod ")?.to_owned()))
                .ok_or("the child started no server")?;
            assert!(is_running(&id) && !is_empty());

            if let Some(signal) = signal {
                // To the whole group, as a terminal or a test runner sends it.
                let kill = format!("kill -s {signal} -- -{}", parent.id());
                assert!(Command::new("sh").args(["-c", &kill]).status()?.success());
            }
            assert_eq!(parent.wait()?.success(), signal.is_none());

            let deadline = Instant::now() + Duration::from_secs(20);
            while is_running(&id) || !is_empty() {
                assert!(Instant::now() < deadline, "left behind after {signal:?}");
                thread::sleep(Duration::from_millis(20));
            }
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_failed_start_reports_the_cause_from_the_log() -> TestResult {
        if is_child() {
            let error = Server::replica_set().await.unwrap_err();
            assert_matches!(error, local::Error::Start { .. });
            let text = error.to_string();
            assert!(text.contains("No space left"), "{text}");
            assert!(!text.contains("Now exiting"), "{text}");
            return Ok(());
        }
        let path = fake_mongod(
            r#"echo '{"s":"E","msg":"DBException","attr":{"error":"No space left"}}'
               echo '{"s":"I","msg":"Now exiting"}'
               exit 100"#,
        )?;
        let test = "unix::a_failed_start_reports_the_cause_from_the_log";
        assert_passes(child(test).env("PATH", path.path()));
        Ok(())
    }

    #[tokio::test]
    async fn a_lost_port_is_retried() -> TestResult {
        let server = Server::standalone().await?;
        let reply = admin(server.uri(), doc! { "getCmdLineOpts": 1 }).await?;
        if is_child() {
            return Ok(());
        }
        let real = reply.get_array("argv")?[0].as_str().unwrap();
        let path = fake_mongod(
            r#"[ -e "$0.failed" ] && exec "$REAL_MONGOD" "$@"
               : > "$0.failed"
               exit 48"#,
        )?;
        assert_passes(child("unix::a_lost_port_is_retried").env("PATH", path.path()).env("REAL_MONGOD", real));
        assert!(path.path().join("mongod.failed").exists());
        Ok(())
    }
}
