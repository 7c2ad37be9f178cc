//! The patterns, against a hand-written transaction or query that gives the same result when nothing races with it.

use std::{collections::BTreeMap, time::Duration};

use futures_util::TryStreamExt;
use mongodb::{
    ClientSession,
    bson::{Document, doc},
    options::{ReadConcern, ReturnDocument, WriteConcern},
};
use odm_core::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Sweep, item::typed};
use crate::Result;

#[derive(Debug, Model)]
#[odm(collection = "teams", id = i64)]
struct Team {
    id: Id<Team>,
    name: String,
    #[computed(sum(Player.goals), by = team)]
    goals: i64,
}

#[derive(Debug, Model)]
#[odm(collection = "players")]
struct Player {
    id: i64,
    #[reference(on_delete = cascade)]
    #[extended_ref(team_name = name)]
    team: Id<Team>,
    team_name: String,
    goals: i64,
}

#[derive(Debug, PartialEq, Model, Deserialize)]
#[odm(collection = "folders", id = i64)]
struct Folder {
    #[serde(rename = "_id")]
    id: Id<Folder>,
    #[tree(ancestors)]
    ancestors: Vec<Id<Folder>>,
}

#[derive(Debug, Model)]
#[odm(collection = "wares")]
struct Ware {
    id: i64,
    #[attributes]
    specs: BTreeMap<String, i64>,
}

#[derive(Deserialize)]
struct PlainWare {
    specs: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    k: String,
    v: i64,
}

#[derive(Debug, Model, Serialize, Deserialize)]
#[odm(collection = "jobs")]
#[queue]
struct Job {
    #[serde(rename = "_id")]
    id: i64,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(org = i64)]
struct Org {
    id: Id<Org>,
}

#[derive(Debug, PartialEq, Model, Deserialize)]
#[odm(collection = "app")]
#[key(user = i64, under = Org)]
struct User {
    #[serde(rename = "_id")]
    id: Id<User>,
    name: String,
}

#[derive(Debug, Model)]
#[odm(collection = "stars")]
struct Star {
    id: i64,
    #[outlier(max = 100)]
    fans: Vec<i64>,
    has_overflow: bool,
}

pub fn schema() -> Schema {
    schema![Team, Player, Folder, Ware, Job, Org, User, Star]
}

pub async fn transaction(db: &Odm) -> Result<ClientSession> {
    let mut session = db.client().start_session().await?;
    session.start_transaction().read_concern(ReadConcern::snapshot()).write_concern(WriteConcern::majority()).await?;
    Ok(session)
}

async fn fill<M: Model>(db: &Odm, documents: impl IntoIterator<Item = Document>) -> Result<()> {
    db.collection::<M>().delete_many(doc! {}).await?;
    let mut documents = documents.into_iter().peekable();
    if documents.peek().is_some() {
        db.collection::<M>().insert_many(documents).await?;
    }
    Ok(())
}

pub async fn relations(sweep: &mut Sweep) -> Result<()> {
    let size = sweep.size as i64;
    let players = |count: i64, name: &str| {
        Vec::from_iter((0..count).map(|id| doc! { "_id": id, "team": 1i64, "team_name": name, "goals": 1i64 }))
    };
    let team_of = async |db: &Odm, count: i64| {
        fill::<Team>(db, [doc! { "_id": 1i64, "name": "Ünion", "goals": count }]).await?;
        fill::<Player>(db, players(count, "Ünion")).await
    };
    let by_id = || doc! { "_id": 1i64 };

    let by_hand = async |db: &Odm, _| {
        let (mut session, teams) = (transaction(db).await?, db.collection::<Team>());
        let team = teams
            .find_one_and_update(by_id(), doc! { "$inc": { "goals": size } })
            .session(&mut session)
            .await?
            .ok_or("no team")?;
        let inserted =
            db.collection::<Player>().insert_many(players(size, team.get_str("name")?)).session(&mut session).await?;
        Ok(session.commit_transaction().await.map(|()| inserted.inserted_ids.len())?)
    };
    let by_odm = async |db: &Odm, _| {
        Ok(db.insert_many((0..size).map(|id| Player::builder().id(id).team(Id::new(1)).goals(1).build())).await?.len())
    };
    sweep.prepared("insert children", async |db| team_of(db, 0).await, by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, round: i64| {
        let (mut session, name) = (transaction(db).await?, round.to_string());
        let renamed = db
            .collection::<Team>()
            .update_one(by_id(), doc! { "$set": { "name": &name } })
            .session(&mut session)
            .await?;
        db.collection::<Player>()
            .update_many(doc! { "team": 1i64 }, doc! { "$set": { "team_name": name } })
            .session(&mut session)
            .await?;
        Ok(session.commit_transaction().await.map(|()| renamed.modified_count)?)
    };
    let by_odm = async |db: &Odm, round: i64| {
        Ok(db.update::<Team>(1i64).set(|t| t.name().set(round.to_string())).await?.modified)
    };
    sweep.case("rename a copied field", by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, _| {
        let (mut session, players) = (transaction(db).await?, db.collection::<Player>());
        let raised = players
            .update_many(doc! { "team": 1i64 }, doc! { "$inc": { "goals": 1i64 } })
            .session(&mut session)
            .await?
            .modified_count;
        db.collection::<Team>()
            .update_one(by_id(), doc! { "$inc": { "goals": raised as i64 } })
            .session(&mut session)
            .await?;
        Ok(session.commit_transaction().await.map(|()| raised)?)
    };
    let by_odm = async |db: &Odm, _| {
        Ok(db.update_many::<Player>().filter(|p| p.team().eq(Id::new(1))).set(|p| p.goals().inc(1)).await?.modified)
    };
    sweep.case("update summed children", by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, _| {
        let mut session = transaction(db).await?;
        let deleted = db.collection::<Team>().delete_one(by_id()).session(&mut session).await?;
        db.collection::<Player>().delete_many(doc! { "team": 1i64 }).session(&mut session).await?;
        Ok(session.commit_transaction().await.map(|()| deleted.deleted_count == 1)?)
    };
    sweep
        .prepared(
            "cascade",
            async |db| team_of(db, size).await,
            by_hand,
            async |db, _| Ok(db.delete::<Team>(1i64).await?),
        )
        .await
}

pub async fn others(sweep: &mut Sweep) -> Result<()> {
    let size = sweep.size as i64;
    for db in [&sweep.plain, &sweep.odm] {
        let above = |id: i64| {
            let parent = |id: &i64| (*id > 0).then(|| (id - 1) / 10);
            Vec::from_iter(std::iter::successors(parent(&id), parent)).into_iter().rev().collect::<Vec<_>>()
        };
        fill::<Folder>(db, (0..=size).map(|id| doc! { "_id": id, "ancestors": above(id) })).await?;
        let specs = |id: i64| Vec::from_iter((0..5).map(|key| doc! { "k": format!("é{key}"), "v": id % 10 }));
        fill::<Ware>(db, (0..size).map(|id| doc! { "_id": id, "specs": specs(id) })).await?;
        db.insert_many((0..size + super::ROUNDS.1 as i64).map(|id| Job { id })).await?;
        let org = db.insert(Org { id: Org::key(1) }).await?.id;
        db.insert_many((0..size).map(|id| User { id: User::key(&org, id), name: "Åsa".into() })).await?;
        db.insert(Star { id: 1, fans: (0..size).collect(), has_overflow: false }).await?;
    }

    let by_hand = async |db: &Odm, _| {
        Ok(typed::<Folder>(db).find(doc! { "ancestors": 0i64 }).await?.try_collect::<Vec<_>>().await?)
    };
    sweep
        .case("tree, descendants", by_hand, async |db, _| Ok(db.tree::<Folder>().descendants(0i64, None).await?))
        .await?;

    let by_hand = async |db: &Odm, _| {
        let wares = db.collection::<Ware>().clone_with_type::<PlainWare>();
        let found = wares.find(doc! { "specs": { "$elemMatch": { "k": "é3", "v": 7 } } }).await?;
        Ok(found
            .map_ok(|ware| BTreeMap::from_iter(ware.specs.into_iter().map(|pair| (pair.k, pair.v))))
            .try_collect::<Vec<_>>()
            .await?)
    };
    let by_odm = async |db: &Odm, _| {
        Ok(Vec::from_iter(
            db.find::<Ware>().filter(|w| w.specs().get("é3").eq(7)).await?.into_iter().map(|ware| ware.specs),
        ))
    };
    sweep.case("attribute filter", by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, _| {
        let (jobs, now, visible) = (typed::<Job>(db), DateTime::now(), "_odm.queue.visible_at");
        let lease = doc! { "$set": { visible: now.saturating_add_millis(30_000) } };
        let claim = jobs
            .find_one_and_update(doc! { visible: { "$not": { "$gt": now } } }, lease)
            .sort(doc! { visible: 1, "_id": 1 });
        let job = claim.return_document(ReturnDocument::After).await?.ok_or("no job")?;
        Ok(jobs.delete_one(doc! { "_id": job.id }).await.map(|_| job.id)?)
    };
    let by_odm = async |db: &Odm, _| {
        let claim = db.queue::<Job>().claim(Duration::from_secs(30)).await?.ok_or("no job")?;
        Ok(db.queue::<Job>().acknowledge(&claim).await.map(|()| claim.id)?)
    };
    sweep.case("queue, claim and acknowledge", by_hand, by_odm).await?;

    let org = Org::key(1);
    let by_hand = async |db: &Odm, _| {
        let below = doc! { "_id": { "$gt": format!("{org}#"), "$lt": format!("{org}$") } };
        Ok(typed::<User>(db).find(below).await?.try_collect::<Vec<_>>().await?)
    };
    sweep.case("family", by_hand, async |db, _| Ok(db.family(&org).await?.of::<User>().await?)).await?;

    let by_hand = async |db: &Odm, _| {
        let (star, fan) = (db.collection::<Star>().find_one(doc! { "_id": 1i64 }).await?.ok_or("no star")?, size - 1);
        let overflow = db.database().collection::<Document>(&format!("{}.fans", db.collection::<Star>().name()));
        Ok(star.get_array("fans")?.contains(&fan.into())
            || overflow.find_one(doc! { "owner": 1i64, "member": fan }).await?.is_some())
    };
    let by_odm = async |db: &Odm, _| Ok(db.members(Id::<Star>::new(1), |star| star.fans()).contains(size - 1).await?);
    sweep.case("outlier, contains", by_hand, by_odm).await
}
