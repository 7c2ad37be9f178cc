//! A database with every stored form that the library invents, as each release wrote it.
//!
//! A file in `fixtures` is never edited once its release is out: every later release must open it.

use std::{assert_matches, collections::BTreeMap, fs, path::Path, time::Duration};

use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};
use odm_core::{
    Error,
    prelude::*,
    store::{Change, Hooks},
};

use crate::world::{self, oracle::all, others::*};

#[derive(Debug, Model)]
#[odm(collection = "owners", id = i32)]
struct Owner {
    id: Id<Owner>,
    name: String,
    #[computed(sum(Pet.weight), by = owner)]
    weight: f64,
    #[computed(avg(Pet.weight), by = owner)]
    mean: Option<f64>,
    #[subset(Pet, by = owner, sort = desc(weight), max = 1)]
    heaviest: Vec<Weighed>,
}

#[derive(Debug, Embedded)]
struct Weighed {
    weight: f64,
}

#[derive(Debug, Model)]
#[odm(collection = "pets")]
struct Pet {
    id: i32,
    #[reference(dbref, on_delete = cascade)]
    #[extended_ref(name)]
    owner: Id<Owner>,
    name: String,
    weight: f64,
}

#[derive(Debug, Model)]
#[odm(collection = "vets", index(name, unique))]
#[schema_version(2)]
#[upgrade(to = 2, rename("login" => "name"))]
struct Vet {
    id: i32,
    name: String,
}

fn pet(id: i32, owner: i32, weight: f64) -> Pet {
    Pet::builder().id(id).owner(Id::new(owner)).weight(weight).build()
}

fn full_schema() -> Schema {
    schema().with::<Owner>().with::<Pet>().with::<Vet>()
}

/// Keeps a rename's task from ending.
struct NoChange;

impl Hooks<Pet> for NoChange {
    async fn after_write(&self, _: &Odm, change: &Change<Pet>) -> odm_core::Result<()> {
        change.before.as_ref().map_or(Ok(()), |_| Err(Error::hook("held back")))
    }
}

/// The documents of each collection, and a page token.
type Dump = BTreeMap<String, Vec<Document>>;
const TOKENS: &str = "page tokens";

async fn write(database: Database) -> Dump {
    let db = Odm::builder(full_schema()).hooks(NoChange).open(database.clone()).await.unwrap();
    db.sync().await.unwrap();
    db.insert_many((0..7).map(|number| Event { source: 1, at: DateTime::from_millis(number), number })).await.unwrap();
    db.insert(node(1)).await.unwrap();
    for id in [2, 3] {
        db.tree().insert_under(id - 1, node(id)).await.unwrap();
    }
    db.insert(Star::builder().id(1).marks(BTreeMap::from([(7, 8)])).build()).await.unwrap();
    db.members(Id::<Star>::new(1), |star| star.fans()).add_all([1i64, 2, 3, 4]).await.unwrap();
    let queue = db.queue::<Job>();
    for id in 1..=3 {
        queue.enqueue(Job { id }).await.unwrap();
    }
    queue.give_up(&queue.claim(Duration::from_secs(60)).await.unwrap().unwrap(), "broken").await.unwrap();
    queue.claim(Duration::ZERO).await.unwrap().unwrap();
    db.insert(Entry { id: Entry::key(&Org::key("a#b c%"), -5), numbers: vec![1] }).await.unwrap();

    // A unique key that is written among mixed versions leaves a lock, and a migration the catalogue's `oldest`.
    db.collection::<Vet>().insert_one(doc! { "_id": 1, "login": "Ada" }).await.unwrap();
    db.insert(Vet { id: 2, name: "Mary".into() }).await.unwrap();
    db.migrate().await.unwrap();

    db.insert_many([1, 2].map(|id| Owner::builder().id(Id::new(id)).name("Ada").build())).await.unwrap();
    db.insert_many([pet(1, 1, 1e16), pet(2, 1, 1.0)].into_iter().chain((3..1_004).map(|id| pet(id, 2, 0.0))))
        .await
        .unwrap();
    let renamed = db.update::<Owner>(2).set(|owner| owner.name().set("Mary")).await;
    assert_matches!(renamed, Err(Error::UpkeepPending(_)));
    let token = db.find::<Pet>().sort(|pet| pet.weight().desc()).page(1, None).await.unwrap().next;
    // Two of the task's documents are enough to keep.
    db.collection::<Pet>().delete_many(doc! { "_id": { "$gt": 4 } }).await.unwrap();

    let mut dump = Dump::from([(TOKENS.to_owned(), vec![doc! { "token": token }])]);
    for name in database.list_collection_names().await.unwrap() {
        let mut documents = all(&database, &name).await;
        documents.sort_by_key(|document| steady(&document.into()).to_string());
        dump.extend((!documents.is_empty()).then_some((name, documents)));
    }
    dump
}

/// A value without what differs from run to run, or is free to change: the releases' digests, and how often a write touches.
fn steady(value: &Bson) -> Bson {
    match value {
        Bson::DateTime(at) if at.timestamp_millis() > 1 << 40 => "a time".into(),
        Bson::ObjectId(_) => "an id".into(),
        Bson::Array(items) => items.iter().map(steady).collect(),
        Bson::Document(fields) => {
            let kept = fields.iter().filter(|(key, _)| !["releases", "touch"].contains(&key.as_str()));
            let sorted: BTreeMap<_, _> = kept.map(|(key, value)| (key.clone(), steady(value))).collect();
            sorted.into_iter().collect::<Document>().into()
        }
        other => other.clone(),
    }
}

/// Canonical Extended JSON, a document to a line.
fn print(dump: &Dump) -> String {
    // Through bson 2, since the driver's bson 3 has no Extended JSON.
    let line = |document: &Document| {
        let document = bson2::Document::from_reader(&odm_core::codec::to_bytes(document).unwrap()[..]).unwrap();
        format!("    {}", bson2::Bson::from(document).into_canonical_extjson())
    };
    let collection = |(name, all): (&String, &Vec<Document>)| {
        format!("  {name:?}: [\n{}\n  ]", Vec::from_iter(all.iter().map(line)).join(",\n"))
    };
    format!("{{\n{}\n}}\n", Vec::from_iter(dump.iter().map(collection)).join(",\n"))
}

fn fixtures() -> Vec<Dump> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")).unwrap();
    files.map(|file| serde_json::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap()).collect()
}

#[odm_core::test]
async fn what_this_release_writes_is_among_the_fixtures(database: Database) {
    let (written, path) = (write(database).await, Path::new(env!("CARGO_TARGET_TMPDIR")).join("stored-forms.json"));
    fs::write(&path, print(&written)).unwrap();
    let steady =
        |dump: &Dump| Vec::from_iter(dump.iter().map(|(name, all)| (name.clone(), steady(&all.clone().into()))));
    let is_known = fixtures().iter().any(|fixture| steady(fixture) == steady(&written));
    assert!(
        is_known,
        "a stored form has changed; if that is meant, add {} to `fixtures` under a new name",
        path.display()
    );
}

#[odm_core::test]
async fn what_any_release_wrote_is_read_finished_and_continued(database: Database) {
    let fixtures = fixtures();
    assert!(!fixtures.is_empty());
    for mut fixture in fixtures {
        database.drop().await.unwrap();
        let token = fixture.remove(TOKENS).unwrap()[0].get_str("token").unwrap().to_owned();
        for (name, documents) in fixture {
            database.collection::<Document>(&name).insert_many(documents).await.unwrap();
        }
        let db = world::connect(&odm_core::local::uri().await.unwrap(), database.name(), full_schema()).await;
        assert_eq!(db.collection::<Pet>().count_documents(doc! { "name": "Mary" }).await.unwrap(), 2);
        assert_eq!((db.backlog().await.unwrap().tasks, db.verify().await.unwrap().findings), (0, vec![]));
        let plan = db.sync().await.unwrap();
        assert!(!plan.to_string().contains("backfill"), "{plan}");

        let page = db.find::<Pet>().sort(|pet| pet.weight().desc()).page(1, Some(&token)).await.unwrap();
        assert_eq!((page.items[0].id, page.items[0].owner), (2, Id::new(1)));
        db.delete::<Pet>(1).await.unwrap();
        let owner = db.get::<Owner>(1).required().await.unwrap();
        assert_eq!((owner.weight, owner.mean, owner.heaviest[0].weight), (1.0, Some(1.0), 1.0));

        db.insert(Event { source: 1, at: DateTime::from_millis(7), number: 7 }).await.unwrap();
        let events = db.find::<Event>().sort(|event| event.at().asc()).await.unwrap();
        assert!(events.iter().map(|event| event.number).eq(0..8) && all(&database, "events").await.len() == 2);
        assert_eq!(db.tree::<Node>().descendants(1, None).await.unwrap().len(), 2);
        let fans = db.members(Id::<Star>::new(1), |star| star.fans());
        assert_eq!((fans.add(4i64).await.unwrap(), fans.count().await.unwrap()), (false, 4));
        assert_eq!(db.get::<Star>(1).required().await.unwrap().marks, [(7, 8)].into());
        assert_eq!(db.get(Entry::key(&Org::key("a#b c%"), -5)).required().await.unwrap().numbers, [1]);

        let twin = db.insert(Vet { id: 3, name: "Ada".into() }).await;
        assert_matches!(twin, Err(Error::Duplicate { .. }));
        let old = db.collection::<Vet>().insert_one(doc! { "_id": 4, "login": "Zoe" }).await;
        assert!(old.is_err(), "the validator takes a version that the catalogue has retired");

        let (queue, mut claimed) = (db.queue::<Job>(), Vec::new());
        while let Some(claim) = queue.claim(Duration::from_secs(60)).await.unwrap() {
            claimed.push((claim.job.id, claim.attempt));
        }
        claimed.sort_unstable();
        assert_eq!((claimed, &*queue.dead_letters().await.unwrap()[0].reason), (vec![(2, 2), (3, 1)], "broken"));
        db.client().clone().shutdown().immediate(true).await;
    }
}
