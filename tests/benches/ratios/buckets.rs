//! `bucket_read` and `bucket_write`, against a document an event under an index on the key and the time.

use std::collections::BTreeMap;

use futures_util::{TryStreamExt, future};
use mongodb::{
    Collection, IndexModel,
    bson::{Document, RawDocumentBuf, doc},
};
use odm_core::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    measure::{Cases, Rounds, ensure, floor, floor_of, ratio},
};

const SENSORS: i32 = 20;
const PER_BUCKET: i64 = 100;
const SECOND: i64 = 1_000;
const READ_ROUNDS: Rounds = Rounds { warm_up: 40, timed: 400 };

#[derive(Debug, Clone, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "readings")]
#[bucket(key = sensor, time = at, window = "1h", max = 1000)]
struct Reading {
    sensor: i32,
    at: DateTime,
    #[bucket(min, max, sum)]
    celsius: f64,
}

async fn open(odm: &Odm) -> Result<(Odm, Collection<Reading>)> {
    let db = Odm::new(odm.database().clone(), schema![Reading]).await?;
    db.sync().indexes_only().await?;
    let plain = db.database().collection("plain_readings");
    plain.create_index(IndexModel::builder().keys(doc! { "sensor": 1, "at": 1 }).build()).await?;
    Ok((db, plain))
}

/// The next hundred readings of every sensor, ten seconds apart, in the order in which they arrive.
fn batch(round: usize) -> Vec<Reading> {
    let reading = |tick: i64, sensor| Reading {
        sensor,
        at: DateTime::from_millis(tick * 10 * SECOND),
        celsius: (tick % 400) as f64 / 10.0,
    };
    let first = round as i64 * PER_BUCKET;
    (first..first + PER_BUCKET).flat_map(|tick| (0..SENSORS).map(move |sensor| reading(tick, sensor))).collect()
}

pub async fn write(odm: &Odm) -> Result<Cases> {
    const ROUNDS: Rounds = Rounds { warm_up: 4, timed: 60 };
    let ((db, plain), batches) = (open(odm).await?, Vec::from_iter((0..ROUNDS.total()).map(batch)));
    let by_hand = async |round: usize| Ok(plain.insert_many(batches[round].clone()).await?.inserted_ids.len());
    let measured =
        ratio(ROUNDS, &by_hand, async |round: usize| Ok(db.insert_many(batches[round].clone()).await?.len())).await?;
    let stored: Vec<_> = plain.find(doc! {}).sort(doc! { "sensor": 1, "at": 1 }).await?.try_collect().await?;
    ensure(
        db.find::<Reading>().sort(|r| r.sensor().asc().then(r.at().asc())).await? == stored,
        "the two sides stored different events",
    )?;
    plain.drop().await?;
    open(odm).await?;
    let index = IndexModel::builder().keys(doc! { "sensor": 1, "start": 1 }).build();
    db.database().collection::<Document>("least").create_index(index).await?;
    let commands = batches.iter().map(|batch| least_commands(batch)).collect::<Result<Vec<_>>>()?;
    let send = async |round: usize| {
        let send = |command: &RawDocumentBuf| db.database().run_raw_command(command.clone()).into_future();
        Ok(future::try_join_all(commands[round].iter().map(send)).await?)
    };
    let is_stored = |_, replies: Vec<Document>| {
        ensure(replies.iter().all(|reply| !reply.contains_key("writeErrors")), "the floor stored nothing")
    };
    Ok(vec![("20 sensors", measured), floor_of(ROUNDS, &by_hand, send, is_stored).await?])
}

/// Two commands, to be sent side by side, that append a batch to buckets and keep what `Reading` declares about them.
fn least_commands(batch: &[Reading]) -> Result<Vec<RawDocumentBuf>> {
    let mut buckets = BTreeMap::<_, Vec<_>>::new();
    for reading in batch {
        let hour = reading.at.timestamp_millis() / (3_600 * SECOND);
        buckets.entry((reading.sensor, hour)).or_default().push(reading);
    }
    let upsert = |((sensor, start), readings): ((i32, i64), Vec<&Reading>)| {
        let (count, values) = (readings.len() as i64, || readings.iter().map(|reading| reading.celsius));
        let events =
            Vec::from_iter(readings.iter().map(|reading| doc! { "at": reading.at, "celsius": reading.celsius }));
        let update = doc! {
            "$push": { "measurements": { "$each": events } },
            "$inc": { "count": count, "sum": values().sum::<f64>() },
            "$min": { "min": values().reduce(f64::min) },
            "$max": { "max": values().reduce(f64::max) },
        };
        doc! { "q": { "sensor": sensor, "start": start, "count": { "$lte": 1_000 - count } }, "u": update, "upsert": true }
    };
    let upserts = Vec::from_iter(buckets.into_iter().map(upsert));
    let command = |upserts: &[Document]| {
        Ok(RawDocumentBuf::try_from(&doc! { "update": "least", "ordered": false, "updates": upserts })?)
    };
    upserts.chunks(upserts.len() / 2).map(command).collect()
}

pub async fn read(odm: &Odm) -> Result<Cases> {
    let (db, plain) = open(odm).await?;
    for readings in (0..50).map(batch) {
        plain.insert_many(&readings).await?;
        db.insert_many(readings).await?;
    }
    let range = |round: usize| {
        let from = (round as i64 * 137 % 4_000) * 10 * SECOND;
        (round as i32 % SENSORS, DateTime::from_millis(from), DateTime::from_millis(from + 10_000 * SECOND))
    };
    let by_hand = async |round: usize| {
        let (sensor, from, until) = range(round);
        let find = plain.find(doc! { "sensor": sensor, "at": { "$gte": from, "$lt": until } }).sort(doc! { "at": 1 });
        let found: Vec<_> = find.await?.try_collect().await?;
        ensure(found.len() == 1_000, "a range has the wrong number of events").map(|()| found)
    };
    let measured = ratio(READ_ROUNDS, &by_hand, async |round| {
        let (sensor, from, until) = range(round);
        let find = db.find::<Reading>().filter(|r| r.sensor().eq(sensor) & r.at().gte(from) & r.at().lt(until));
        Ok(find.sort(|r| r.at().asc()).await?)
    })
    .await?;
    let buckets = db.collection::<Reading>();
    let find = |round| {
        let (sensor, from, until) = range(round);
        buckets.find(doc! { "sensor": sensor, "bucket_start": { "$gt": from.saturating_add_millis(-3_600 * SECOND), "$lt": until } })
    };
    Ok(vec![("1,000 events", measured), floor(READ_ROUNDS, &by_hand, find).await?])
}
