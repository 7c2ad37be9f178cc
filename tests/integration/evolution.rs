//! A collection of four versions against its migrated twin, and the ways of storing upgrades.

use std::{assert_matches, time::Duration};

use futures_util::StreamExt;
use mongodb::bson::{Document, doc};
use odm_core::{Error, prelude::*, store::Event};

use crate::support::*;

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "people", index(contact.email, unique))]
#[schema_version(4)]
#[upgrade(to = 2, rename("email" => "contact.email", "points" => "score"), remove("legacy"))]
#[upgrade(to = 3, with = split)]
#[upgrade(to = 4, each = "tags", rename("label" => "name"), with = weigh)]
struct Person {
    id: i32,
    given: String,
    family: String,
    contact: Contact,
    score: i64,
    team: i32,
    tags: Vec<Tag>,
    #[computed(count(Pet), by = owner)]
    pets: i64,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
struct Contact {
    email: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
struct Tag {
    name: String,
    weight: i32,
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "pets")]
#[schema_version(2)]
#[upgrade(to = 2, rename("keeper" => "owner"))]
struct Pet {
    id: i32,
    #[reference(on_delete = cascade)]
    #[extended_ref(family, score)]
    owner: Id<Person>,
    family: String,
    score: i64,
}

#[derive(Embedded)]
struct Name {
    name: String,
}

#[derive(Embedded)]
struct Names {
    given: String,
    family: String,
}

fn split(old: Name) -> Result<Names, &'static str> {
    let (given, family) = old.name.split_once(' ').ok_or("a name has two parts")?;
    Ok(Names { given: given.into(), family: family.into() })
}

fn weigh(tag: Name) -> Tag {
    Tag { weight: tag.name.len() as i32, name: tag.name }
}

#[derive(Debug, View)]
#[odm(of = Person)]
#[allow(dead_code, reason = "compared by its `Debug` text")]
struct Card {
    family: String,
    #[odm(from = contact.email)]
    email: Option<String>,
    #[odm(first = 1)]
    tags: Vec<Tag>,
}

#[derive(Debug, Embedded)]
struct Team {
    team: i32,
    score: i64,
}

fn schema() -> Schema {
    schema![Person, Pet]
}

const FAMILIES: [&str; 3] = ["Abe", "Berg", "Costa"];
const LABELS: [&str; 2] = ["a", "bb"];

fn person(id: i32, version: u8) -> Document {
    let (family, label, score) = (FAMILIES[id as usize % 3], LABELS[id as usize % 2], i64::from(id % 5));
    let (name, email) = (format!("N{id} {family}"), format!("e{id}"));
    let mut person =
        doc! { "_id": id, "team": id % 2, "pets": 0i64, "tags": [{ "label": label, "note": 1 }], "own": id };
    person.extend(match version {
        1 => doc! { "name": name, "email": email, "points": score, "legacy": true },
        2 => doc! { "_schema_v": 2, "name": name, "contact": { "email": email }, "score": score },
        _ => doc! { "_schema_v": 3, "given": format!("N{id}"), "family": family, "contact": { "email": email }, "score": score },
    });
    person
}

async fn fill(db: &Odm, count: i32) {
    db.collection::<Person>().insert_many((0..count).map(|id| person(id, 1 + (id / 2 % 3) as u8))).await.unwrap();
}

fn filter(random: &mut fastrand::Rng) -> Filter<Person> {
    let (p, n) = (Person::fields(), random.i32(0..14));
    match random.u8(0..12) {
        0 | 1 => p.contact().email().eq(format!("e{n}")),
        2 => p.contact().email().ne(format!("e{n}")),
        3 => p.contact().email().is_none(),
        4 | 5 => p.score().gte(i64::from(n % 5)),
        6 => p.team().eq(n % 2),
        7 => p.family().eq(FAMILIES[n as usize % 3]) & p.id().lt(n),
        8 => p.tags().any(|tag| tag.weight().eq(n % 3)) & p.id().gt(n),
        9 => !filter(random),
        10 => filter(random) | filter(random),
        _ => filter(random) & filter(random),
    }
}

fn sort(random: &mut fastrand::Rng) -> Sort<Person> {
    let p = Person::fields();
    let first = [p.score().desc(), p.contact().email().asc(), p.team().asc(), p.score().asc(), p.family().desc()];
    random.choice(first).unwrap().then(p.id().asc())
}

fn update(random: &mut fastrand::Rng) -> Update<Person> {
    let p = Person::fields();
    let all = [
        p.score().inc(1),
        p.team().inc(1),
        p.family().set("Diaz"),
        p.tags().each().weight().inc(1),
        p.contact().email().unset(),
    ];
    random.choice(all).unwrap()
}

/// One random call, and its result as text.
async fn call(db: &Odm, seed: u64) -> String {
    let random = &mut fastrand::Rng::with_seed(seed);
    let (chosen, order, change, n) = (filter(random), sort(random), update(random), random.i32(0..14));
    let find = db.find::<Person>().filter(|_| chosen.clone());
    let fresh = Person::builder().id(100 + n).given("N").family("New").score(0).team(0).tags([]);
    let fresh = fresh.contact(Contact { email: Some(format!("e{n}")) }).build();
    macro_rules! text {
        ($call:expr) => {
            format!("{:?}", $call.await)
        };
    }
    match random.u8(0..16) {
        0 => text!(find.sort(|_| order).skip(1).limit(4)),
        1 => text!(find.count()),
        2 => text!(find.sort(|_| order).select::<Card>()),
        3 => {
            let first = find.clone().sort(|_| order.clone()).page(3, None).await.unwrap();
            format!("{:?} {:?}", first.items, find.sort(|_| order).page(3, first.next.as_deref()).await.unwrap().items)
        }
        4 => text!(find.distinct(|p| p.score())),
        5 => {
            let teams =
                find.aggregate().group::<Team>(|p, t| vec![t.team().group_by(p.team()), t.score().sum_of(p.score())]);
            text!(teams.sort(|t| t.team().asc()))
        }
        6 => text!(db.update_many::<Person>().filter(|_| chosen).set(|_| change)),
        7 => text!(db.update_one::<Person>().filter(|_| chosen).sort(|_| order).set(|_| change).returning_new()),
        8 => text!(db.update::<Person>(n).set(|_| change).returning_old()),
        9 => text!(
            db.update_one()
                .filter(|p: &Fields<Person>| p.contact().email().eq(format!("e{n}")))
                .set(|_| change)
                .upsert(fresh)
        ),
        10 => text!(db.delete_many::<Person>().filter(|p| chosen & p.id().modulo(3, 0))),
        11 => text!(db.insert(fresh)),
        12 => text!(db.insert(Pet::builder().id(random.i32(100..)).owner(Id::new(n)).build())),
        13 => text!(db.modify::<Person, _>(n, |person| person.given.push('!'))),
        14 => text!(db.update::<Person>(n).set(|p| p.contact().email().set(format!("e{}", n / 2)))),
        _ => text!(db.transaction(|tx| async move { tx.find::<Person>().filter(|_| chosen).sort(|_| order).await })),
    }
}

/// Stored documents with their fields in one order, without the library's counters.
async fn contents<M: Model>(db: &Odm) -> Vec<std::collections::BTreeMap<String, String>> {
    let fields = |document: Document| document.into_iter().filter(|(key, _)| key != "_odm");
    let sorted = |document| fields(document).map(|(key, value)| (key, value.to_string())).collect();
    stored::<M>(db).await.into_iter().map(sorted).collect()
}

#[odm_core::test]
async fn random_calls_give_the_same_on_mixed_versions_as_on_a_migrated_twin(database: mongodb::Database) {
    let db = Odm::new(database, schema()).await.unwrap();
    let (mixed, twin) = (db.with_prefix("mixed_"), db.with_prefix("twin_"));
    mixed.sync().await.unwrap();
    twin.sync().indexes_only().await.unwrap();
    // A filter on the last step's result stores every upgrade. `migrate` would also forbid the next round's data.
    let upgrade_all = async |db: &Odm| {
        db.find::<Person>().filter(|p| p.tags().any(|tag| tag.weight().lt(0))).await.unwrap();
        assert_eq!(db.collection::<Person>().count_documents(doc! { "_schema_v": { "$ne": 4 } }).await.unwrap(), 0);
    };
    for round in 0..30 {
        for db in [&mixed, &twin] {
            db.collection::<Person>().delete_many(doc! {}).await.unwrap();
            db.collection::<Pet>().delete_many(doc! {}).await.unwrap();
            fill(db, 12).await;
            db.collection::<Person>().update_one(doc! { "_id": 6 }, doc! { "$set": { "pets": 1i64 } }).await.unwrap();
        }
        mixed
            .collection::<Pet>()
            .insert_one(doc! { "_id": 1, "keeper": 6, "family": "Abe", "score": 1i64 })
            .await
            .unwrap();
        twin.insert(Pet::builder().id(1).owner(Id::new(6)).build()).await.unwrap();
        twin.collection::<Person>().update_one(doc! { "_id": 6 }, doc! { "$set": { "pets": 1i64 } }).await.unwrap();
        upgrade_all(&twin).await;
        for seed in round * 8..(round + 1) * 8 {
            assert_eq!(call(&mixed, seed).await, call(&twin, seed).await, "seed {seed}");
        }
        let pets = async |db: &Odm| db.find::<Pet>().sort(|p| p.id().asc()).await.unwrap();
        assert_eq!(pets(&mixed).await, pets(&twin).await, "round {round}");
        upgrade_all(&mixed).await;
        assert_eq!(contents::<Person>(&mixed).await, contents::<Person>(&twin).await, "round {round}");
    }
}

#[odm_core::test(schema = schema())]
async fn a_migration_rehearses_reports_and_resumes(db: Odm) {
    fill(&db, 60).await;
    let broken = doc! { "_id": 99, "name": "Cher", "email": "c", "points": 0, "team": 0, "tags": [] };
    let invalid = doc! { "_id": 98, "name": "A B", "email": "d", "points": "none", "team": 0, "tags": [] };
    db.collection::<Person>().insert_many([&broken, &invalid]).await.unwrap();
    let (before, versions) = (stored::<Person>(&db).await, async || db.status().await.unwrap().remove(0).versions);
    assert_eq!(versions().await, [(1, 22), (2, 20), (3, 20)].into());

    let rehearsed = db.migrate().dry_run().await.unwrap();
    assert_matches!(&rehearsed.failures[..], [(_, Error::Invalid { .. }), (_, Error::Upgrade { from: 2, to: 3, .. })]);
    assert_eq!((rehearsed.upgraded, stored::<Person>(&db).await), (60, before));

    // Under this limit a batch has ten documents. The migration is dropped after its second.
    let (stop, mut stopped) = tokio::sync::mpsc::unbounded_channel();
    let slow = db
        .migrate()
        .max_per_second(100)
        .on_progress(move |progress| stop.send((progress.done, progress.total)).unwrap_or_default());
    let running = tokio::spawn(slow.into_future());
    assert_eq!(
        [stopped.recv().await, stopped.recv().await, stopped.recv().await],
        [0, 10, 20].map(|done| Some((done, 62)))
    );
    running.abort();
    assert!((20..60).contains(&versions().await[&4]));

    let resumed = db.migrate().await.unwrap();
    assert_eq!((resumed.failed, &resumed.finished[..]), (2, &["pets".to_owned()][..]));
    assert_eq!(versions().await, [(1, 2), (4, 60)].into());
    assert_eq!(stored::<Person>(&db).await[60..], [invalid, broken]);
}

#[odm_core::test(schema = schema())]
async fn a_migration_beside_writers_loses_no_write_and_hides_no_row(db: Odm) {
    fill(&db, 300).await;
    let migration = tokio::spawn(db.migrate().max_per_second(600).into_future());
    let (mut random, mut added) = (fastrand::Rng::with_seed(1), 0);
    while !migration.is_finished() {
        let (people, id) = (db.collection::<Person>(), random.i32(0..300));
        let by_email = db.update_one::<Person>().filter(|p| p.contact().email().eq(format!("e{id}")));
        let (ours, theirs, count) = tokio::join!(
            by_email.set(|p| p.score().inc(1)).into_future(),
            people.update_one(doc! { "_id": random.i32(0..300) }, doc! { "$inc": { "own": 1 } }).into_future(),
            db.find::<Person>().filter(|p| p.score().gte(0)).count(),
        );
        assert_eq!((ours.unwrap().matched, theirs.unwrap().matched_count, count.unwrap()), (1, 1, 300));
        added += 1;
    }
    assert_eq!(migration.await.unwrap().unwrap().finished, ["people", "pets"]);
    let people = stored::<Person>(&db).await;
    assert_eq!(people.iter().map(|person| person.get_i64("score").unwrap()).sum::<i64>(), 600 + i64::from(added));
    assert_eq!(people.iter().map(|person| person.get_i32("own").unwrap()).sum::<i32>(), (0..300).sum::<i32>() + added);
}

#[derive(Debug, Model)]
#[odm(collection = "people", index(contact.email, unique))]
#[schema_version(4)]
struct WithoutSteps {
    id: i32,
    contact: Contact,
}

#[odm_core::test(schema = schema())]
async fn after_a_migration_versions_cost_nothing_and_steps_can_go(db: Odm) {
    fill(&db, 6).await;
    // Until the validator forbids old versions, an old program may still add one.
    db.find::<Person>().sort(|p| p.family().asc()).await.unwrap();
    db.collection::<Person>().insert_one(person(6, 1)).await.unwrap();
    assert_eq!(db.find::<Person>().filter(|p| p.family().eq("Abe")).count().await.unwrap(), 3);
    db.migrate().await.unwrap();

    let (fresh, commands) = observed(db.database(), schema()).await;
    fresh.find::<Person>().filter(|p| p.family().eq("Abe")).sort(|p| p.score().asc()).await.unwrap();
    fresh.update::<Person>(1).set(|p| p.contact().email().set("new") & p.given().set("N")).await.unwrap();
    assert_eq!(commands.take(), ["find", "update"]);
    fresh.client().clone().shutdown().await;

    let later = Odm::new(db.database().clone(), schema![WithoutSteps]).await.unwrap();
    later.sync().await.unwrap();
    assert_eq!(later.find::<WithoutSteps>().await.unwrap().len(), 7);
}

#[odm_core::test(schema = schema())]
async fn write_back_stores_upgrades_after_the_cursor_and_keeps_other_writes(plain: Odm) {
    fill(&plain, 1_200).await;
    let old = async || plain.collection::<Person>().count_documents(doc! { "_schema_v": { "$ne": 4 } }).await.unwrap();
    plain.find::<Person>().await.unwrap();
    assert_eq!(old().await, 1_200);

    let db = Odm::builder(schema()).write_back_on_read(true).open(plain.database().clone()).await.unwrap();
    // The version's index is the one that an upgrade moves a document in.
    let mut seen = Vec::new();
    let mut rows = db.find::<Person>().hint("_schema_v_1").stream();
    while let Some(row) = rows.next().await {
        seen.push(row.unwrap().id);
    }
    drop(rows);
    plain
        .collection::<Person>()
        .update_many(doc! {}, doc! { "$inc": { "own": 1 } })
        .hint(mongodb::options::Hint::Name("_id_".into()))
        .await
        .unwrap();

    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..1_200));
    let stored_all = async {
        while old().await > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), stored_all).await.unwrap();
    assert!(
        stored::<Person>(&db)
            .await
            .iter()
            .all(|person| person.get_i32("own").unwrap() == person.get_i32("_id").unwrap() + 1)
    );
}

#[odm_core::test]
async fn a_bad_version_or_step_is_named_and_changes_nothing(database: mongodb::Database) {
    let db = Odm::new(database, schema()).await.unwrap();
    let with = |id, more: Document| person(id, 2).into_iter().chain(more).collect::<Document>();
    let bad =
        [with(1, doc! { "_schema_v": 9 }), with(2, doc! { "_schema_v": "two" }), with(3, doc! { "name": "Cher" })];
    db.collection::<Person>().insert_many(&bad).await.unwrap();
    for (id, cause) in [
        (1, "has schema version 9, and this program knows versions 1 to 4"),
        (2, "`_schema_v`"),
        (3, "from version 2 to 3"),
    ] {
        let write = db.update::<Person>(id).set(|p| p.given().set("N")).await;
        for error in [db.get::<Person>(id).await.unwrap_err().to_string(), write.unwrap_err().to_string()] {
            assert!(error.contains(&format!("document {id} of `people`")) && error.contains(cause), "{error}");
        }
    }
    let status = db.status().await.unwrap().remove(0);
    assert_eq!((status.unknown(), status.older(), stored::<Person>(&db).await), (2, 1, bad.to_vec()));
}

#[odm_core::test(schema = schema())]
async fn old_versions_are_validated_and_streamed_as_current(db: Odm) {
    let mut changes = db.watch::<Person>().await.unwrap();
    db.collection::<Person>().insert_one(person(1, 1)).await.unwrap();
    let Some(Event::Inserted { document, .. }) = changes.next().await.unwrap() else { panic!("no insert") };
    assert_eq!((document.family, document.tags), ("Berg".into(), vec![Tag { name: "bb".into(), weight: 2 }]));
    assert!(db.collection::<Person>().update_one(doc! {}, doc! { "$set": { "team": "x" } }).await.is_err());
    assert!(db.collection::<Person>().update_one(doc! {}, doc! { "$set": { "_schema_v": 4 } }).await.is_err());
}

#[odm_core::test(schema = schema())]
async fn a_query_that_would_convert_too_much_asks_for_a_migration(db: Odm) {
    fill(&db, 16_000).await;
    let refused = db.find::<Person>().filter(|p| p.family().eq("Abe")).count().await;
    assert_matches!(refused, Err(Error::NeedsMigration { limit: 10_000, .. }));
    assert_eq!(db.collection::<Person>().count_documents(doc! { "_schema_v": 4 }).await.unwrap(), 0);
}
