//! Totals, functions, subsets and bounded lists, on unusual values and on data from before their rule.

use std::assert_matches;

use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};
use odm_core::{Error, admin::FindingKind, prelude::*};

use crate::support::stored;

#[derive(Clone, Debug, Model)]
#[odm(collection = "teams", id = i32)]
struct Team {
    id: Id<Team>,
    #[computed(count(Game), by = teams)]
    games: i32,
    #[computed(sum(Game.points), by = teams)]
    points: i64,
    #[computed(min(Game.margin), by = teams)]
    closest: Option<i32>,
    #[computed(avg(Game.margin), by = teams, when(|g| g.points().gt(0)))]
    mean: Option<f64>,
    #[computed(sum(Game.luck), by = teams)]
    luck: f64,
    #[computed(per_game(points, games))]
    rate: i64,
    #[subset(Game, by = teams, sort = (desc(points), margin), max = 2, when(|g| g.points().gt(0)))]
    best: Vec<Shown>,
}

fn per_game(points: i64, games: i32) -> i64 {
    points.checked_div(games.into()).unwrap_or(0)
}

#[derive(Clone, Debug, Embedded)]
struct Shown {
    id: Id<Game>,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "games", id = i32)]
struct Game {
    id: Id<Game>,
    teams: Vec<Id<Team>>,
    points: i64,
    margin: Option<i32>,
    #[odm(default)]
    luck: f64,
}

fn schema() -> Schema {
    schema![Team, Game]
}

fn game(id: i32, teams: &[i32], points: i64, margin: Option<i32>) -> Game {
    Game { id: Id::new(id), teams: teams.iter().copied().map(Id::new).collect(), points, margin, luck: 0.0 }
}

async fn teams(db: &Odm, count: i32) {
    db.insert_many((0..count).map(|id| Team::builder().id(Id::new(id)).build())).await.unwrap();
}

/// Asserts the fields of a stored team that `expected` has.
async fn assert_team(db: &Odm, id: i32, expected: Document) {
    let team = db.collection::<Team>().find_one(doc! { "_id": id }).await.unwrap().unwrap();
    let shown: Document =
        expected.keys().map(|key| (key.clone(), team.get(key).cloned().unwrap_or(Bson::Null))).collect();
    assert_eq!(shown, expected);
}

#[odm_core::test(schema = schema())]
async fn a_child_counts_once_for_each_of_its_parents(db: Odm) {
    teams(&db, 3).await;
    db.insert(game(1, &[0, 1, 0], 10, None)).await.unwrap();
    assert_team(&db, 0, doc! { "games": 1, "points": 10i64, "closest": null, "mean": null }).await;
    db.insert_many([game(2, &[0], 20, Some(5)), game(3, &[0], 0, Some(2)), game(4, &[0], 10, Some(8))]).await.unwrap();
    let best = [doc! { "id": 2 }, doc! { "id": 1 }].to_vec();
    assert_team(&db, 0, doc! { "games": 4, "rate": 10i64, "closest": 2, "mean": 6.5, "best": best }).await;

    for _ in 0..2 {
        db.update::<Game>(5).set(|g| g.points().inc(1)).upsert(game(5, &[2], 6, Some(1))).await.unwrap();
    }
    db.update::<Game>(1).set(|g| g.teams().set(vec![Id::new(1), Id::new(2)])).await.unwrap();
    db.update::<Game>(3).set(|g| g.margin().unset()).await.unwrap();
    db.update::<Game>(2).set(|g| g.teams().pop_last()).await.unwrap();
    assert_team(&db, 0, doc! { "games": 2, "rate": 5i64, "closest": 8, "mean": 8.0, "best": [{ "id": 4 }] }).await;
    assert_team(&db, 1, doc! { "games": 1, "points": 10i64 }).await;
    assert_team(&db, 2, doc! { "games": 2, "points": 17i64 }).await;
    db.delete_many::<Game>().all().await.unwrap();
    assert_team(&db, 0, doc! { "games": 0, "points": 0i64, "closest": null, "mean": null, "best": [] }).await;
}

#[odm_core::test(schema = schema())]
async fn a_float_sum_forgets_what_is_taken_out(db: Odm) {
    teams(&db, 1).await;
    for (id, luck) in (0..).zip([1e16, 1.0, -1e16]) {
        db.insert(Game { luck, ..game(id, &[0], 0, None) }).await.unwrap();
    }
    assert_team(&db, 0, doc! { "luck": 1.0 }).await;
    for extreme in [f64::INFINITY, f64::NAN, f64::MAX] {
        db.insert_many([8, 9].map(|id| Game { luck: extreme, ..game(id, &[0], 0, None) })).await.unwrap();
        assert!(!stored::<Team>(&db).await[0].get_f64("luck").unwrap().is_finite());
        db.delete_many::<Game>().filter(|g| g.id().gte(Id::new(8))).await.unwrap();
        assert_team(&db, 0, doc! { "luck": 1.0 }).await;
    }
}

#[odm_core::test]
async fn a_total_that_is_missing_or_null_is_rebuilt_and_never_incremented(database: Database) {
    let db = Odm::new(database, schema()).await.unwrap();
    db.collection::<Team>()
        .insert_many([doc! { "_id": 0 }, doc! { "_id": 1, "games": null, "points": null }])
        .await
        .unwrap();
    db.collection::<Game>().insert_one(doc! { "_id": 1, "teams": [0, 1, 9], "points": 4, "margin": 3 }).await.unwrap();
    db.insert(game(2, &[0, 1], 2, Some(7))).await.unwrap();
    for id in [0, 1] {
        assert_team(&db, id, doc! { "games": 2, "points": 6i64, "closest": 3, "mean": 5.0, "rate": 3i64 }).await;
    }
    // Team 9 is missing, and takes its children over when it comes.
    db.update::<Game>(1).set(|g| g.points().inc(1)).await.unwrap();
    db.insert(Team::builder().id(Id::new(9)).build()).await.unwrap();
    assert_team(&db, 9, doc! { "games": 1, "points": 5i64, "rate": 5i64 }).await;
}

#[odm_core::test]
async fn sync_backfills_a_new_rule_once(database: Database) {
    let db = Odm::new(database, schema()).await.unwrap();
    db.collection::<Team>().insert_many((0..600).map(|id| doc! { "_id": id })).await.unwrap();
    db.collection::<Game>()
        .insert_many((0..3).map(|id| doc! { "_id": id, "teams": [599], "points": id }))
        .await
        .unwrap();
    assert_eq!(db.get::<Team>(599).required().await.unwrap().games, 3);
    assert_eq!(stored::<Team>(&db).await[599], doc! { "_id": 599 });

    db.sync().await.unwrap();
    assert_team(&db, 599, doc! { "games": 3, "points": 3i64, "rate": 1i64, "best": [{ "id": 2 }, { "id": 1 }] }).await;
    assert_team(&db, 0, doc! { "games": 0, "rate": 0i64, "best": [] }).await;
    assert_eq!(db.find::<Team>().filter(|t| t.games().eq(0)).count().await.unwrap(), 599);
    assert!(db.sync().await.unwrap().steps.iter().all(|step| !step.summary.contains("backfill")));
}

#[odm_core::test(schema = schema())]
async fn a_large_write_stops_between_batches_and_says_where(db: Odm) {
    teams(&db, 2).await;
    db.insert_many((0..700).map(|id| game(id, &[id / 600], 0, None))).await.unwrap();
    db.update::<Game>(699).set(|g| g.points().set(i64::MAX - 50)).await.unwrap();
    let stopped = db.update_many::<Game>().all().set(|g| g.points().inc(1)).await.unwrap_err();
    assert_matches!(&stopped, Error::Partial { done: 500, cause } if matches!(**cause, Error::Overflow { .. }));
    assert_eq!(db.collection::<Game>().count_documents(doc! { "points": 1 }).await.unwrap(), 500);
    assert_team(&db, 0, doc! { "points": 500i64 }).await;
    assert_team(&db, 1, doc! { "points": i64::MAX - 50 }).await;
}

#[odm_core::test(schema = schema())]
async fn a_total_that_cannot_be_built_holds_up_no_other(db: Odm) {
    teams(&db, 3).await;
    let games = [(1, 0, i64::MAX), (2, 0, 1), (3, 2, 4)];
    let games = games.map(|(id, team, points)| doc! { "_id": id, "teams": [team], "points": points });
    db.collection::<Game>().insert_many(games).await.unwrap();
    for report in [db.verify().await.unwrap(), db.repair().await.unwrap()] {
        let failed: Vec<_> = report.findings.iter().filter(|found| found.kind == FindingKind::Failed).collect();
        assert_eq!(
            (failed.len(), failed[0].to_string()),
            (1, "document 0 of `teams` failed: `points` would overflow".into())
        );
        assert!(report.findings.iter().any(|found| found.id == 2.into() && found.path == "points"));
    }
    assert_team(&db, 2, doc! { "games": 1, "points": 4i64 }).await;
}

#[derive(Model)]
#[odm(collection = "sites")]
struct Site {
    id: Id<Site>,
    #[computed(count(Visit), by = site)]
    visits: i64,
}

#[derive(Model)]
#[odm(collection = "visits", index(at, ttl = "1h"))]
struct Visit {
    id: Id<Visit>,
    site: Id<Site>,
    at: DateTime,
}

#[test]
fn a_counted_child_cannot_expire() {
    assert!(schema![Site, Visit].check().unwrap_err().to_string().contains("`Visit.at`: a TTL index"));
}

#[derive(Clone, Debug, Embedded)]
struct Lists {
    #[embed(max = 2)]
    few: Vec<i32>,
    #[embed(keep_last = 2)]
    last: Vec<i32>,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "boards", id = i32, patch)]
struct Board {
    id: Id<Board>,
    #[embed(max = 2)]
    few: Vec<i32>,
    #[embed(keep_last = 2)]
    last: Vec<i32>,
    #[odm(no_patch)]
    rows: Vec<Lists>,
}

/// Without `sync`, so that no validator stands in for the library.
#[odm_core::test]
async fn bounded_lists_hold_on_every_write(database: Database) {
    let db = Odm::new(database, schema![Board]).await.unwrap();
    let lists = |few: &[i32], last: &[i32]| Lists { few: few.into(), last: last.into() };
    let board = |few: &[i32], last: &[i32]| Board {
        id: Id::new(1),
        few: few.into(),
        last: last.into(),
        rows: vec![lists(few, last)],
    };
    let (update, patch) = (|| db.update::<Board>(1), |json| serde_json::from_str::<BoardPatch>(json).unwrap());
    let kept = async |written: odm_core::Result<()>, last: [i32; 2], in_row: [i32; 2]| {
        written.unwrap();
        let expected = doc! { "_id": 1, "few": [1, 2], "last": last.to_vec(), "rows": [{ "few": [1, 2], "last": in_row.to_vec() }] };
        assert_eq!(stored::<Board>(&db).await, [expected]);
    };

    assert_matches!(db.insert(board(&[1, 2, 3], &[])).await, Err(Error::Invalid { .. }));
    kept(db.insert(board(&[1, 2], &[1, 2, 3])).await.map(drop), [2, 3], [2, 3]).await;
    kept(update().set(|b| b.last().push(4) & b.rows().each().last().push(5)).await.map(drop), [3, 4], [3, 5]).await;
    kept(update().set(|b| b.last().add_to_set(6) & b.few().add_to_set(2)).await.map(drop), [4, 6], [3, 5]).await;
    kept(update().set(|b| b.rows().at(0).set(lists(&[1, 2], &[7, 8, 9]))).await.map(drop), [4, 6], [8, 9]).await;
    kept(update().patch(patch(r#"{"last": [1, 2, 3]}"#)).await.map(drop), [2, 3], [8, 9]).await;
    kept(db.update_many::<Board>().all().set(|b| b.last().push_all([4, 5, 6])).await.map(drop), [5, 6], [8, 9]).await;
    kept(db.modify::<Board, _>(1, |b| b.last.push(7)).await.map(drop), [6, 7], [8, 9]).await;
    kept(db.replace(board(&[1, 2], &[3, 2, 1])).await.map(drop), [2, 1], [2, 1]).await;

    let refused = [
        update().set(|b| b.few().push(3)).await.map(drop),
        update().set(|b| b.few().add_to_set(3)).await.map(drop),
        update().set(|b| b.rows().each().few().push(3)).await.map(drop),
        update().set(|b| b.rows().push(lists(&[1, 2, 3], &[]))).await.map(drop),
        update().patch(patch(r#"{"few": [1, 2, 3]}"#)).await.map(drop),
        update().set(|b| b.few().push(3)).upsert(board(&[], &[])).await.map(drop),
        db.update_many::<Board>().all().set(|b| b.few().push(3)).await.map(drop),
        db.modify::<Board, _>(1, |b| b.few.push(3)).await.map(drop),
        db.replace(board(&[1, 2, 3], &[])).await.map(drop),
    ];
    assert!(refused.iter().all(|result| matches!(result, Err(Error::Invalid { .. }))), "{refused:?}");
    kept(Ok(()), [2, 1], [2, 1]).await;
}
