//! At the server's limits a call works, or is refused with `TooLarge` or `Encode` and changes nothing.

use std::{assert_matches, env, process::Command};

use mongodb::bson::doc;
use odm_core::{Error, prelude::*};

use crate::support::stored;

const MB: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "files", id = i32)]
struct File {
    id: Id<File>,
    text: String,
    #[odm(default)]
    parts: Vec<String>,
    #[odm(default)]
    pages: i32,
    #[computed(double(pages))]
    sides: i32,
    #[reference(on_delete = cascade)]
    folder: Option<Id<Folder>>,
}

fn double(pages: i32) -> i32 {
    2 * pages
}

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "folders", id = i32)]
struct Folder {
    id: Id<Folder>,
    #[odm(default)]
    text: String,
    tree: Option<Nest>,
    #[computed(sum(File.sides), by = folder)]
    sides: i32,
}

#[derive(Clone, Debug, PartialEq, Embedded)]
struct Nest {
    inner: Option<Box<Nest>>,
}

fn schema() -> Schema {
    schema![File, Folder]
}

fn file(id: i32, bytes: usize) -> File {
    File::builder().id(Id::new(id)).text("x".repeat(bytes)).folder(Id::new(0)).build()
}

fn folder(id: i32) -> Folder {
    Folder::builder().id(Id::new(id)).build()
}

#[track_caller]
fn assert_too_large<T>(result: odm_core::Result<T>) {
    let error = result.err();
    assert_matches!(error, Some(Error::TooLarge(_)));
}

async fn sides(db: &Odm) -> i32 {
    stored::<Folder>(db).await[0].get_i32("sides").unwrap()
}

async fn a_document_of_16_mb(db: &Odm) {
    db.insert(file(1, 16 * MB - 200)).await.unwrap();
    db.update::<File>(1).set(|f| f.pages().inc(2)).await.unwrap();
    assert_eq!((db.get::<File>(1).required().await.unwrap().text.len(), sides(db).await), (16 * MB - 200, 4));
    assert_too_large(db.insert(file(2, 16 * MB)).await);
    assert_too_large(db.update::<File>(1).set(|f| f.parts().push("x".repeat(300))).await);
    assert_too_large(db.update::<File>(1).set(|f| f.parts().push("x".repeat(300)) & f.pages().inc(1)).await);
    assert_too_large(db.update::<Folder>(0).set(|f| f.text().set("x".repeat(17 * MB))).await);
    assert_too_large(db.update_many::<Folder>().all().set(|f| f.text().set("x".repeat(17 * MB))).await);
    assert_eq!(sides(db).await, 4);
    db.delete::<File>(1).await.unwrap();
}

async fn a_batch_larger_than_a_command_or_a_transaction(db: &Odm) {
    db.insert_many((0..60).map(|id| file(id, MB))).await.unwrap();
    assert_eq!(db.update_many::<File>().all().set(|f| f.pages().inc(1)).await.unwrap().modified, 60);
    assert_eq!((sides(db).await, db.verify().await.unwrap().faults), (120, 0));
    db.delete::<Folder>(0).await.unwrap();
    assert_eq!(db.collection::<File>().count_documents(doc! {}).await.unwrap(), 0);
}

async fn nesting_of_100_levels(db: &Odm) {
    let nested = |id, levels| Folder {
        tree: (0..levels).fold(None, |inner: Option<Nest>, _| Some(Nest { inner: inner.map(Box::new) })),
        ..folder(id)
    };
    db.insert(nested(1, 100)).await.unwrap();
    db.insert(File { folder: Some(Id::new(1)), pages: 1, ..file(1, 0) }).await.unwrap();
    db.modify::<Folder, _>(1, move |folder| folder.tree = nested(1, 99).tree).await.unwrap();
    assert_eq!(db.get::<Folder>(1).await.unwrap(), Some(Folder { sides: 2, ..nested(1, 99) }));
    // The statement of a write of many documents takes two of the levels.
    db.insert(folder(3)).await.unwrap();
    let all = db.update_many::<Folder>().all().set(|f| f.tree().set(nested(1, 98).tree.unwrap())).await;
    assert_eq!((all.unwrap().modified, db.delete::<Folder>(3).await.unwrap()), (2, true));
    let refused = db.insert(nested(2, 101)).await.err();
    assert_matches!(&refused, Some(error @ Error::Encode(_)) if error.to_string().contains("100"));
    db.delete::<Folder>(1).await.unwrap();
}

async fn a_filter_of_100_000_ids(db: &Odm) {
    db.insert_many([7, 99_999, 100_000].map(folder)).await.unwrap();
    let ids = || (0..100_000).map(Id::<Folder>::new);
    assert_eq!(db.find::<Folder>().filter(|f| f.id().is_in(ids())).count().await.unwrap(), 2);
    assert_eq!(db.get_many(ids()).await.unwrap().iter().flatten().count(), 2);
    let rename = db.update_many::<Folder>().filter(|f| f.id().is_in(ids())).set(|f| f.text().set("x"));
    assert_eq!(rename.await.unwrap().modified, 2);
    assert_eq!(db.delete_many::<Folder>().filter(|f| f.id().is_in(ids())).await.unwrap(), 2);
    let by_texts =
        |len: usize| db.find::<Folder>().filter(|f| f.text().is_in((0..100_000).map(|n| format!("{n:0len$}"))));
    // MongoDB 8.3 answers a filter of 20 MB, and earlier versions refuse it.
    match by_texts(200).await {
        Ok(found) => assert_eq!(found, []),
        refused => assert_too_large(refused),
    }
    assert_too_large(by_texts(500).await);
    assert_eq!(stored::<Folder>(db).await.len(), 1);
}

/// Runs again in a process that the system stops at 768 MB of data, stacks included.
#[odm_core::test(schema = schema())]
async fn each_limit_works_or_is_refused_in_bounded_memory(db: Odm) {
    const CAPPED: &str = "ODM_TEST_CAPPED";
    if cfg!(target_os = "linux") && env::var_os(CAPPED).is_none() {
        let (_, module) = module_path!().split_once("::").unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"ulimit -d 786432 && exec "$@""#, "sh"]).arg(env::current_exe().unwrap());
        command.args([&format!("{module}::each_limit_works_or_is_refused_in_bounded_memory"), "--exact"]);
        let output =
            command.env(CAPPED, "1").env("MONGODB_URI", odm_core::local::uri().await.unwrap()).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    db.insert(folder(0)).await.unwrap();
    a_document_of_16_mb(&db).await;
    a_batch_larger_than_a_command_or_a_transaction(&db).await;
    nesting_of_100_levels(&db).await;
    a_filter_of_100_000_ids(&db).await;
}
