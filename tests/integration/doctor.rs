//! `doctor` finds each planted fault, and nothing where there is none.

use std::{collections::BTreeMap, time::Duration};

use mongodb::{
    Database,
    bson::{Bson, Document, bson, doc},
};
use odm_core::{
    admin::{Diagnosis, Symptom, SymptomKind, SymptomKind::*, doctor},
    prelude::*,
};

use crate::support::*;

fn found(diagnosis: &Diagnosis) -> Vec<(&str, SymptomKind, &str)> {
    diagnosis.symptoms.iter().map(|own| (own.collection.as_str(), own.kind, own.subject.as_str())).collect()
}

#[track_caller]
fn assert_says(diagnosis: &Diagnosis, subject: &str, evidence: &str, fix: &str) {
    let says = |own: &Symptom| own.subject == subject && own.evidence.contains(evidence) && own.fix.contains(fix);
    assert!(diagnosis.symptoms.iter().any(says), "{:#?}", diagnosis.symptoms);
}

async fn put(database: &Database, collection: &str, documents: impl IntoIterator<Item = Document>) {
    database.collection(collection).insert_many(documents).await.unwrap();
}

async fn index(database: &Database, collection: &str, indexes: Bson) {
    database.run_command(doc! { "createIndexes": collection, "indexes": indexes }).await.unwrap();
}

#[odm_core::test]
async fn each_fault_is_found_in_data_alone(database: Database) {
    let author = ObjectId::new();
    put(&database, "authors", [doc! { "_id": author, "scan": "x".repeat(9 << 20) }]).await;
    let post = |n: i32| {
        let pick = |even: Bson, odd: Bson| if n % 2 == 0 { even } else { odd };
        doc! {
            "_id": n, "author": author, "editors": [{ "_id": ObjectId::new(), "user": author.to_hex() }],
            "trace": ObjectId::new(),
            "likes": vec![1; if n == 7 { 1001 } else { 1 }],
            "views": vec![doc! { "at": DateTime::now() }; if n == 8 { 1001 } else { 0 }],
            "votes": { format!("user{n}@example.com"): { "weight": pick(1.into(), true.into()) } },
            "words": pick(5.into(), "n/a".into()), "tags": pick("a".into(), bson!(["b"])),
            "score": pick(1.into(), 1.5.into()), "note": pick(Bson::Null, "a".into()),
            "specs": [{ "k": "a", "v": 1 }, { "k": "b", "v": "c" }],
            "schemaVersion": if n < 3 { 1 } else { 2 }, "__v": n,
        }
    };
    put(&database, "posts", (0..30).map(post)).await;

    let diagnosis = doctor(&database).await.unwrap();
    let expected = [
        ("authors", LargeDocument, "scan"),
        ("posts", HugeArray, "likes"),
        ("posts", HugeArray, "views"),
        ("posts", UnindexedReference, "author"),
        ("posts", UnindexedReference, "editors.user"),
        ("posts", DataAsKeys, "votes"),
        ("posts", MixedTypes, "tags"),
        ("posts", MixedTypes, "votes.*.weight"),
        ("posts", MixedTypes, "words"),
        ("posts", OldVersions, "schemaVersion"),
    ];
    assert_eq!((found(&diagnosis), diagnosis.documents), (expected.to_vec(), 31));
    assert_says(&diagnosis, "scan", &format!("document {author} takes 9.0 MB"), "#[reference]");
    assert_says(&diagnosis, "likes", "1001 elements in document 7; the mean over 30 arrays is 34", "#[outlier(");
    assert_says(&diagnosis, "views", "1001 elements in document 8", "#[bucket(");
    assert_says(&diagnosis, "author", "1 of 1 values tried are ids in `authors`", "#[reference]");
    assert_says(&diagnosis, "votes", "at least 30 different keys", "#[attributes]");
    assert_says(&diagnosis, "tags", "15 string, 15 array", "one_or_many");
    assert_says(&diagnosis, "words", "15 number, 15 string", r#"none_as = ["n/a"]"#);
    assert_says(&diagnosis, "schemaVersion", "3 of 30 documents read are older than version 2", "#[upgrade(");
    assert!(!format!("{diagnosis:?}").contains("example.com"));

    index(&database, "posts", bson!([{ "key": { "author": 1, "score": 1 }, "name": "by_author" }])).await;
    let narrowed = doctor(&database).collections(["posts"]).allow(MixedTypes).allow(HugeArray).await.unwrap();
    assert_eq!(found(&narrowed), [expected[4], expected[5], expected[9]]);
    assert_eq!(doctor(&database).sample(10).await.unwrap().documents, 11);
    assert_eq!(doctor(&database).sample(10).all_documents().await.unwrap().documents, 31);
}

#[odm_core::test]
async fn unused_and_redundant_indexes_are_told_from_those_with_a_purpose(database: Database) {
    let indexes = bson!([
        { "name": "a", "key": { "a": -1 } },
        { "name": "a_b", "key": { "a": 1, "b": 1 } },
        { "name": "a_down_b", "key": { "a": 1, "b": -1 } },
        { "name": "a_b_reversed", "key": { "a": -1, "b": -1 } },
        { "name": "a_hashed", "key": { "a": "hashed" } },
        { "name": "c_unique", "key": { "c": 1 }, "unique": true },
        { "name": "c_d", "key": { "c": 1, "d": 1 } },
        { "name": "e", "key": { "e": 1 } },
        { "name": "e_f_partial", "key": { "e": 1, "f": 1 }, "partialFilterExpression": { "f": 1 } },
        { "name": "expiry", "key": { "at": 1 }, "expireAfterSeconds": 60 },
    ]);
    index(&database, "rows", indexes).await;
    let redundant = [("rows", RedundantIndex, "a"), ("rows", RedundantIndex, "a_b_reversed")];
    let diagnosis = doctor(&database).await.unwrap();
    assert_eq!(found(&diagnosis), redundant);
    assert_says(&diagnosis, "a", "`a_b` begins with the same keys", "dropIndex(\"a\")");

    for used in ["a_b", "a_down_b", "c_d", "e"] {
        database.run_command(doc! { "find": "rows", "hint": used }).await.unwrap();
    }
    let diagnosis = doctor(&database).unused_after(Duration::ZERO).await.unwrap();
    assert_eq!(
        found(&diagnosis),
        [[("rows", UnusedIndex, "a_hashed"), ("rows", UnusedIndex, "e_f_partial")], redundant].concat()
    );
}

#[derive(Debug, Model)]
#[odm(collection = "teams")]
struct Team {
    id: Id<Team>,
}

#[derive(Debug, Embedded)]
struct Skill {
    levels: Vec<i32>,
}

#[derive(Debug, Model)]
#[odm(collection = "players", index(age))]
#[schema_version(3)]
#[upgrade(to = 3, rename("years" => "age"))]
struct Player {
    id: Id<Player>,
    #[reference]
    team: Id<Team>,
    former_team: Option<Id<Team>>,
    #[reference(on_delete = keep)]
    first_team: Option<Id<Team>>,
    age: i32,
    nicknames: Vec<String>,
    #[embed(max = 2000)]
    scores: Vec<i32>,
    #[embed(keep_last = 3)]
    skills: Vec<Skill>,
    home: Option<odm_core::geo::Polygon>,
    #[odm(none_as = "")]
    height: Option<i32>,
    #[odm(none_as = "")]
    weight: Option<i32>,
    #[odm(length(max = 3))]
    medals: BTreeMap<String, i32>,
    extra: Bson,
}

#[odm_core::test(schema = schema![Team, Player])]
async fn declarations_add_findings_and_excuse_others(db: Odm) {
    let team = db.insert(Team::builder().build()).await.unwrap().id;
    let player = |n: i32| {
        let pick = |even: Bson, odd: Bson| if n % 2 == 0 { even } else { odd };
        doc! {
            "_schema_v": (n + 1).min(3), "team": team, "former_team": team, "first_team": team, "age": 1,
            "nicknames": ["a", "b"], "scores": vec![1; 1500], "skills": [], "medals": { format!("{}", 2000 + n): 1 },
            "height": pick(1.into(), "".into()), "weight": pick(1.into(), "heavy".into()),
            "extra": { "any": pick(1.into(), "a".into()) },
        }
    };
    db.collection::<Player>().insert_many((1..30).map(player)).bypass_document_validation(true).await.unwrap();
    db.collection::<Player>().drop_index("team_1").await.unwrap();

    let diagnosis = db.doctor().unused_after(Duration::ZERO).await.unwrap();
    let expected = [
        (UnboundedArray, "nicknames"),
        (UnboundedArray, "skills.levels"),
        (UnindexedReference, "former_team"),
        (UnindexedReference, "team"),
        (UnusedIndex, "age_1"),
        (MixedTypes, "weight"),
        (OldVersions, "_schema_v"),
    ];
    assert_eq!(found(&diagnosis), expected.map(|(kind, subject)| ("players", kind, subject)));
    assert_says(&diagnosis, "nicknames", "has 2 elements", "#[embed(max = n)]");
    assert_says(&diagnosis, "team", "declared to refer to `teams`", "sync");
    assert_says(&diagnosis, "age_1", "no use since", "#[odm(index)]");
    assert_says(&diagnosis, "_schema_v", "1 document older than version 3", "migrate");

    db.collection::<Player>().insert_one(player(0)).bypass_document_validation(true).await.unwrap();
    assert_says(&db.doctor().await.unwrap(), "_schema_v", "older than version 2, and no step reads them", "#[upgrade(");

    // Declarations are judged before there is any data.
    let unsynced = db.with_prefix("new_").doctor().await.unwrap();
    assert_eq!(
        found(&unsynced),
        expected[..2].iter().map(|(kind, path)| ("new_players", *kind, *path)).collect::<Vec<_>>()
    );
}

#[odm_core::test(schema = shop_models::schema())]
async fn the_shop_has_no_fault(db: Odm) {
    use shop_models::{PageView, Status};
    let lamp = product(&db, 300).await;
    for n in 0..30 {
        let buyer = customer(&db, &format!("Ada{n}")).await;
        db.insert(order(buyer.id, vec![line(lamp.id, 2)], Status::Delivered)).await.unwrap();
    }
    db.insert_many((0..1500).map(|n| PageView { product: lamp.id, at: DateTime::from_millis(n), millis: n }))
        .await
        .unwrap();
    for examination in [db.doctor().unused_after(Duration::ZERO), doctor(db.database())] {
        let diagnosis = examination.await.unwrap();
        assert_eq!((diagnosis.symptoms, diagnosis.skipped), (vec![], vec![]));
        assert_eq!(diagnosis.collections.len(), 12);
        assert_eq!(diagnosis.documents, 30 + 30 + 8 + 1);
    }
}

#[derive(Debug, Model)]
#[odm(collection = "samples")]
#[bucket(native, key = sensor, time = at)]
struct Sample {
    sensor: String,
    at: DateTime,
}

#[odm_core::test(schema = schema![Sample])]
async fn time_series_and_views_are_examined_too(db: Odm) {
    db.insert_many((0..5).map(|n| Sample { sensor: "roof".to_owned(), at: DateTime::from_millis(n) })).await.unwrap();
    let diagnosis = db.doctor().unused_after(Duration::ZERO).sample(3).await.unwrap();
    assert_eq!((found(&diagnosis), diagnosis.documents), (vec![], 3));

    let mixed = doc! { "$set": { "late": { "$cond": [{ "$gt": ["$at", DateTime::from_millis(2)] }, 1, "no"] } } };
    db.database().run_command(doc! { "create": "shown", "viewOn": "samples", "pipeline": [mixed] }).await.unwrap();
    assert_eq!(doctor(db.database()).await.unwrap().collections, ["samples"]);
    assert_eq!(found(&doctor(db.database()).collections(["shown"]).await.unwrap()), [("shown", MixedTypes, "late")]);
}

#[derive(Debug, Model)]
#[odm(collection = "folders")]
struct Folder {
    id: Id<Folder>,
    #[tree(parent)]
    parent: Option<Id<Folder>>,
    #[tree(ancestors)]
    #[odm(default)]
    ancestors: Vec<Id<Folder>>,
    #[attributes]
    labels: BTreeMap<String, Bson>,
    #[outlier(max = 1)]
    readers: Vec<Id<Team>>,
    has_overflow: bool,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(org = String)]
#[schema_version(2)]
struct Org {
    id: Id<Org>,
    code: String,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(desk = i64, under = Org)]
struct Desk {
    id: Id<Desk>,
    code: i32,
}

#[odm_core::test(schema = schema![Team, Folder, Org, Desk])]
async fn what_a_pattern_stores_is_no_fault(db: Odm) {
    let (team, root, child) = (db.insert(Team::builder().build()).await.unwrap().id, ObjectId::new(), ObjectId::new());
    let labels: Vec<_> = (0..30)
        .map(|n| doc! { "k": n.to_string(), "v": if n % 2 == 0 { Bson::from(n) } else { "a".into() } })
        .collect();
    let folder = |id, above: Option<ObjectId>| {
        doc! { "_id": id, "parent": above, "ancestors": Vec::from_iter(above), "labels": &labels, "readers": [team], "has_overflow": true }
    };
    put(db.database(), "folders", [folder(root, None), folder(child, Some(root))]).await;
    put(db.database(), "folders.readers", [doc! { "owner": root, "member": team }]).await;
    put(db.database(), "app", [doc! { "_id": "org#a", "_schema_v": 2, "code": "a" }]).await;
    let desk = doc! { "_id": "org#a#desk#1", "code": 1 };
    db.collection::<Desk>().insert_one(desk).bypass_document_validation(true).await.unwrap();
    let diagnosis = db.doctor().unused_after(Duration::ZERO).await.unwrap();
    assert_eq!((found(&diagnosis), diagnosis.documents), (vec![], 6));

    db.collection::<Folder>().drop_index("parent_1").await.unwrap();
    assert_says(&db.doctor().await.unwrap(), "parent", "declared to refer to `folders`", "sync");
}
