//! The command line, mounted as a user mounts it: exit codes, text, JSON, consent and errors.

use std::assert_matches;

use mongodb::{
    Client, Database,
    bson::{Document, doc},
};
use odm_core::{
    cli::{self, Exit, Output, Standalone, clap},
    local::Server,
    prelude::*,
};
use serde_json::{Value, json};
use shop_models::*;

use crate::support::*;

#[derive(Debug, clap::Parser)]
struct Arguments {
    #[command(subcommand)]
    command: cli::Command,
}

async fn mounted(schema: Schema, arguments: &[&str]) -> Output {
    match cli::parse_from::<Arguments>([&["app"], arguments].concat()) {
        Ok(arguments) => arguments.command.output(schema).await,
        Err(output) => output,
    }
}

async fn standalone(arguments: &[&str]) -> Output {
    match cli::parse_from::<Standalone>([&["odm"], arguments].concat()) {
        Ok(command) => command.output().await,
        Err(output) => output,
    }
}

/// Runs the words of `line` on a test's database.
async fn on(database: &Database, schema: Schema, line: &str) -> Output {
    let uri = odm_core::local::uri().await.unwrap();
    mounted(schema, &line.split(' ').chain(["--uri", &uri, "--database", database.name()]).collect::<Vec<_>>()).await
}

async fn shop(db: &Odm, line: &str) -> Output {
    on(db.database(), schema(), line).await
}

#[track_caller]
fn text(output: Output, exit: Exit, parts: &[&str]) {
    assert_eq!(output.exit, exit, "{output:#?}");
    assert_eq!(output.stderr.contains("--yes"), exit == Exit::NeedsConsent, "{output:#?}");
    assert!(parts.iter().all(|part| output.stdout.contains(part)), "{}", output.stdout);
}

#[track_caller]
fn value(output: Output, exit: Exit) -> Value {
    assert_eq!(output.exit, exit, "{output:#?}");
    serde_json::from_str(&output.stdout).unwrap()
}

#[track_caller]
fn failure(output: Output, cause: &str) {
    assert_eq!(
        (output.exit, output.stdout.as_str(), output.stderr.lines().count()),
        (Exit::Failed, "", 1),
        "{output:#?}"
    );
    assert!(output.stderr.starts_with("error: ") && output.stderr.contains(cause), "{}", output.stderr);
    assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
}

#[test]
fn the_exit_codes_are_the_documented_numbers() {
    assert_eq!([Exit::Clean, Exit::Found, Exit::Failed, Exit::NeedsConsent].map(|exit| exit as u8), [0, 1, 2, 3]);
    <Arguments as clap::CommandFactory>::command().debug_assert();
    <Standalone as clap::CommandFactory>::command().debug_assert();
}

#[test]
fn the_commands_can_stand_beside_a_programs_own() {
    #[derive(Debug, clap::Parser)]
    enum Own {
        Serve,
        #[command(flatten)]
        Odm(cli::Command),
    }
    assert_matches!(cli::parse_from(["app", "serve"]), Ok(Own::Serve));
    assert_matches!(cli::parse_from(["app", "map"]), Ok(Own::Odm(cli::Command::Map(_))));
}

#[tokio::test]
async fn export_check_and_map_need_no_database() {
    let directory = tempfile::tempdir().unwrap();
    let (files, path) = (directory.path(), directory.path().to_str().unwrap());
    let check = async || mounted(schema(), &["check", "--dir", path]).await;
    text(check().await, Exit::Found, &["orders.json is missing", "13 files out of date"]);
    let written = value(mounted(schema(), &["export", "--dir", path, "--json"]).await, Exit::Clean);
    assert_eq!(written["written"].as_array().unwrap().len(), 13);
    text(check().await, Exit::Clean, &["match the models"]);
    schema().check_validators(files).unwrap();

    let indexes = std::fs::read_to_string(files.join("_indexes.json")).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&indexes).unwrap()["orders"][0]["key"],
        json!({ "customer": 1, "placed_at": -1 })
    );
    std::fs::write(files.join("_indexes.json"), indexes.replace("\"unique\": true", "\"unique\": false")).unwrap();
    text(
        check().await,
        Exit::Found,
        &["+++ models\n", "\n-      \"unique\": false,\n+      \"unique\": true,\n", "1 file out"],
    );
    failure(mounted(schema(), &["check", "--dir", &format!("{path}/nowhere")]).await, "nowhere: ");

    assert_eq!(mounted(schema(), &["map"]).await.stdout, schema().map().unwrap().to_string());
    assert_eq!(value(mounted(schema(), &["map", "--json"]).await, Exit::Clean)["nodes"][0]["collection"], "customers");
    failure(mounted(schema![Order], &["map"]).await, "needs `Customer`");
}

#[odm_core::test]
async fn check_shows_the_drift_that_sync_removes(database: Database) {
    let run = async |line| on(&database, schema(), line).await;
    text(run("check").await, Exit::Found, &["`orders`: create the collection", "+    \"placed_at\": -1"]);
    assert_eq!(value(run("sync --dry-run --json").await, Exit::Clean)["applied"], false);
    assert_eq!(database.list_collection_names().await.unwrap(), [""; 0]);
    assert_eq!(value(run("sync --json").await, Exit::Clean)["applied"], true);
    assert_eq!(value(run("check --json").await, Exit::Clean), json!({ "drift": [], "notes": [] }));

    let (_, mut validator) = shop_models::schema().validators().unwrap().remove(2);
    let price = ["$jsonSchema", "properties", "price"]
        .into_iter()
        .fold(&mut validator, |outer, key| outer.get_document_mut(key).unwrap());
    price.insert("minimum", 7);
    database.run_command(doc! { "collMod": "products", "validator": validator }).await.unwrap();
    let drift = value(run("check --json").await, Exit::Found);
    let lines = drift["drift"][0]["diff"].as_str().unwrap().lines().skip(2);
    let changed: Vec<_> =
        lines.filter(|line| line.starts_with(['-', '+'])).map(|line| line.replace([' ', ','], "")).collect();
    assert_eq!(changed, ["-\"minimum\":7", "+\"minimum\":0"]);
    text(run("sync").await, Exit::Clean, &["`products`: replace the validator\nmade 1 change\n"]);
    text(run("sync").await, Exit::Clean, &["nothing to change"]);

    text(run("sync --prefix eu_").await, Exit::Clean, &["made"]);
    assert!(database.list_collection_names().await.unwrap().contains(&"eu_orders".to_owned()));
}

#[odm_core::test(schema = schema())]
async fn dropping_an_index_needs_consent(db: Odm) {
    let index = doc! { "createIndexes": "products", "indexes": [{ "key": { "name": 1 }, "name": "mine" }] };
    db.database().run_command(index).await.unwrap();
    let is_there = async || db.collection::<Product>().list_index_names().await.unwrap().contains(&"mine".to_owned());
    text(shop(&db, "check").await, Exit::Clean, &["undeclared index `mine`"]);
    text(shop(&db, "check --strict").await, Exit::Found, &["undeclared index `mine`"]);
    text(shop(&db, "sync --yes").await, Exit::Clean, &["undeclared index `mine`"]);
    text(shop(&db, "sync --drop-undeclared").await, Exit::NeedsConsent, &["drop the index `mine` (destructive)"]);
    text(shop(&db, "sync --drop-undeclared --dry-run").await, Exit::Clean, &["would make 1 change"]);
    assert!(is_there().await);
    text(shop(&db, "sync --drop-undeclared --yes").await, Exit::Clean, &["made 1 change"]);
    assert!(!is_there().await);
}

#[derive(Debug, Model)]
#[odm(collection = "logins", index(at, ttl = "1d"))]
struct Login {
    id: Id<Login>,
    at: DateTime,
}

#[derive(Debug, Model)]
#[odm(collection = "logins")]
#[schema_version(2)]
#[upgrade(to = 2)]
struct LaterLogin {
    id: Id<LaterLogin>,
}

#[odm_core::test]
async fn an_expiry_on_stored_documents_and_a_forced_sync_need_consent(database: Database) {
    let run = async |line| on(&database, schema![Login], line).await;
    text(run("sync").await, Exit::Clean, &["create the index `at_1`\n"]);
    let logins = database.collection::<Document>("logins");
    logins.drop_index("at_1").await.unwrap();
    text(run("sync").await, Exit::NeedsConsent, &["create the index `at_1` (destructive)"]);
    assert_eq!(logins.list_index_names().await.unwrap(), ["_id_"]);

    text(on(&database, schema![LaterLogin], "sync").await, Exit::Clean, &["replace the validator"]);
    logins.create_index(mongodb::IndexModel::builder().keys(doc! { "x": 1 }).build()).await.unwrap();
    text(run("sync").await, Exit::Clean, &["a later release"]);
    text(run("sync --force").await, Exit::NeedsConsent, &["replace the validator"]);
    text(run("sync --force --yes").await, Exit::Clean, &["made"]);
}

#[odm_core::test(schema = schema())]
async fn status_counts_versions_and_migrate_needs_consent(db: Odm) {
    customer(&db, "Ada").await;
    let old = |id: ObjectId, name: mongodb::bson::Bson| doc! { "_id": id, "name": name, "email": id.to_hex(), "addresses": [] };
    let (customers, broken) = (db.collection::<Customer>(), ObjectId::new());
    customers.insert_many([old(ObjectId::new(), "Bo Berg".into()), old(broken, 5.into())]).await.unwrap();
    text(
        shop(&db, "status").await,
        Exit::Clean,
        &["customers         3        v1: 2, v3: 1\n", "2 documents of older versions"],
    );
    let status = value(shop(&db, "status --strict --json").await, Exit::Found);
    assert_eq!((&status["older"], &status["collections"][0]["versions"]), (&json!(2), &json!({ "1": 2, "3": 1 })));

    let before = stored::<Customer>(&db).await;
    text(shop(&db, "migrate").await, Exit::NeedsConsent, &["would upgrade 1 document; 1 would fail", &broken.to_hex()]);
    text(shop(&db, "migrate --dry-run").await, Exit::Found, &["would upgrade 1 document"]);
    assert_eq!(stored::<Customer>(&db).await, before);

    let report = value(shop(&db, "migrate --yes --max-per-second 1000 --json").await, Exit::Found);
    assert_eq!((&report["upgraded"], &report["failures"][0]["id"]), (&json!(1), &json!({ "$oid": broken.to_hex() })));
    assert_eq!(customers.count_documents(doc! { "family_name": "Berg", "_schema_v": 3 }).await.unwrap(), 1);
    customers.delete_one(doc! { "_id": broken }).await.unwrap();
    text(shop(&db, "migrate --yes").await, Exit::Clean, &["`customers` now refuses older versions"]);
    text(shop(&db, "status --strict").await, Exit::Clean, &["v3: 2\n"]);

    customers.insert_one(doc! { "_schema_v": 9 }).bypass_document_validation(true).await.unwrap();
    text(shop(&db, "status").await, Exit::Found, &["1 document that this release has no step for"]);
}

#[odm_core::test(schema = schema())]
async fn verify_reports_and_repair_needs_consent(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    db.insert(order(ada.id, vec![line(lamp.id, 2)], Status::Placed)).await.unwrap();
    text(shop(&db, "verify").await, Exit::Clean, &["found 0 faults"]);
    text(shop(&db, "repair").await, Exit::Clean, &["found 0 faults"]);

    db.collection::<Customer>().update_one(doc! {}, doc! { "$set": { "order_count": 9 } }).await.unwrap();
    let count = async || stored::<Customer>(&db).await[0].get("order_count").unwrap().to_string();
    let finding = json!({
        "collection": "customers", "id": { "$oid": ada.id.to_string() }, "path": "order_count", "kind": "stale", "mended": false,
        "cause": null,
    });
    assert_eq!(value(shop(&db, "verify --json").await, Exit::Found)["findings"], json!([finding]));
    text(shop(&db, "repair").await, Exit::NeedsConsent, &["`order_count` of document", "would rewrite"]);
    assert_eq!(count().await, "9");
    text(shop(&db, "repair --yes").await, Exit::Clean, &["mended 1; 0 left"]);
    assert_eq!(count().await, "1");

    // Under `restrict` nothing can mend this.
    db.collection::<Customer>().delete_one(doc! {}).await.unwrap();
    text(shop(&db, "repair --yes").await, Exit::Found, &["refers to nothing", "1 left"]);
}

#[odm_core::test(schema = schema())]
async fn only_repair_finishes_a_pending_task(db: Odm) {
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    db.insert_many((0..1001).map(|_| order(ada.id, vec![line(lamp.id, 1)], Status::Placed))).await.unwrap();
    // The validator stops the task, as a crash would.
    let refuse = |name: &str| doc! { "collMod": "orders", "validator": { "customer_name": { "$ne": name } } };
    db.database().run_command(refuse("King")).await.unwrap();
    let renamed = db.update(ada.id).set(|c| c.family_name().set("King")).await;
    assert_matches!(renamed, Err(odm_core::Error::UpkeepPending(_)));
    db.database().run_command(refuse("")).await.unwrap();

    let renamed = async || db.collection::<Order>().count_documents(doc! { "customer_name": "King" }).await.unwrap();
    text(shop(&db, "status --strict").await, Exit::Found, &["1 follow-up task pending"]);
    text(shop(&db, "repair").await, Exit::NeedsConsent, &["and 951 more", "1 follow-up task pending"]);
    assert_eq!(renamed().await, 0);
    assert_eq!(value(shop(&db, "repair --yes --json").await, Exit::Clean)["pending_tasks"], 0);
    assert_eq!(renamed().await, 1001);
}

#[odm_core::test(schema = schema())]
async fn doctor_and_infer_work_with_and_without_models(db: Odm) {
    let uri = odm_core::local::uri().await.unwrap();
    let odm = async |line: &str| {
        standalone(&line.split(' ').chain(["--uri", &uri, "--database", db.database().name()]).collect::<Vec<_>>())
            .await
    };
    text(shop(&db, "doctor").await, Exit::Clean, &["of 12 collections, and found 0 faults"]);
    db.database()
        .collection("notes")
        .insert_many([doc! { "n\u{1b}[2J": 1 }, doc! { "n\u{1b}[2J": true }])
        .await
        .unwrap();
    text(
        odm("doctor").await,
        Exit::Found,
        &["mixed-types: `n\\u{1b}[2J` of `notes`\n  seen: ", "\n  fix:  ", "found 1 fault\n"],
    );
    text(odm("doctor --allow huge-array,mixed-types").await, Exit::Clean, &["found 0 faults"]);
    assert_eq!(value(odm("doctor --prefix no --all --json").await, Exit::Found)["symptoms"][0]["kind"], "mixed-types");
    text(odm("doctor orders --unused-days 0").await, Exit::Found, &["unused-index: `items.product_1`"]);

    let code = odm_core::admin::infer(db.database()).collections(["notes"]).await.unwrap().code;
    assert_eq!(odm("infer notes").await.stdout, code);
    let models = json!([{ "name": "Note", "collection": "notes", "documents": 2 }]);
    assert_eq!(value(odm("infer --json").await, Exit::Clean), json!({ "code": code, "models": models }));
    failure(odm("infer nowhere").await, "no collection `nowhere`");
    failure(shop(&db, "doctor nowhere").await, "no collection `nowhere`");
}

#[odm_core::test]
async fn a_database_without_the_collections_is_not_called_clean(database: Database) {
    for line in ["status", "migrate --yes", "verify --json", "repair --yes", "doctor"] {
        failure(on(&database, schema(), line).await, "has none of the models' collections");
    }
    assert_eq!(database.list_collection_names().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_bad_connection_is_one_line_without_the_password() {
    // It accepts connections, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap();
    let uri = format!("mongodb://ada:hunter2@{host}/shop?serverSelectionTimeoutMS=200");
    let cases = [
        (uri.clone(), "cannot reach the server"),
        (String::new(), "`MONGODB_URI`"),
        (format!("http://ada:hunter2@{host}/shop"), "must begin with `mongodb://`"),
        (format!("mongodb://ada:hunter2/x@{host}/shop"), "percent-encoded"),
        (format!("mongodb://ada:hunter2@{host}/shop?nonsense=hunter2"), "an option"),
        (format!("mongodb://ada:hunter2@{host}"), "names no database"),
    ];
    for (uri, cause) in &cases {
        failure(mounted(schema(), &["status", "--uri", uri]).await, cause);
        failure(standalone(&["infer", "--uri", uri, "orders"]).await, cause);
    }
    failure(mounted(schema(), &["status", &uri]).await, "unexpected argument");
    failure(mounted(schema(), &[&uri]).await, "unrecognized subcommand");
    failure(mounted(schema(), &["status", &format!("--url={uri}")]).await, "--uri");
    failure(mounted(schema(), &["status", &format!("--json={uri}")]).await, "--json");
    failure(mounted(schema(), &["migrate", "--max-per-second", &uri]).await, "invalid value");
    failure(mounted(schema(), &["migrate", "--yes", "--dry-run"]).await, "cannot be used with");
    failure(standalone(&["infer", &uri]).await, "belongs after `--uri`");
    let parsed = cli::parse_from::<Arguments>(["app", "status", "--uri", &uri]).unwrap();
    assert!(!format!("{parsed:?}").contains("hunter2"));
    text(mounted(schema(), &["status", "--help"]).await, Exit::Clean, &["[env: MONGODB_URI]"]);
}

#[tokio::test]
async fn a_refused_login_and_a_missing_privilege_are_named() {
    let server = Server::replica_set().await.unwrap();
    let client = Client::with_uri_str(server.uri()).await.unwrap();
    let run = async |uri: &str, command: &str| mounted(schema(), &[command, "--uri", uri, "--database", "app"]).await;
    let refuse = async |commands: &[&str], more: Document| {
        let mut data = doc! { "failCommands": commands, "errorCode": 13 };
        data.extend(more);
        let failpoint = doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": data };
        client.database("admin").run_command(failpoint).await.unwrap();
    };
    failure(run(&server.uri().replace("://", "://ada:hunter2@"), "status").await, "refused the login");
    refuse(&["create"], doc! {}).await;
    failure(run(server.uri(), "sync").await, "role may not create the collection");
    refuse(&["aggregate"], doc! {}).await;
    text(run(server.uri(), "sync").await, Exit::Clean, &["made"]);
    failure(run(server.uri(), "status").await, "lacks the privilege");
}
