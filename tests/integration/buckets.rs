//! Bucketed events against a plain list of them.

use std::{assert_matches, time::Duration};

use futures_util::{TryStreamExt, future::try_join_all};
use mongodb::bson::{Document, doc};
use odm_core::{Error, prelude::*};

use crate::{
    support::*,
    sync::{indexes, options},
};

const MINUTE: i64 = 60_000;

macro_rules! readings {
    ($($name:ident, $test:ident: $bucket:meta;)*) => {$(
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Model)]
        #[odm(collection = "readings")]
        #[$bucket]
        struct $name {
            at: DateTime,
            number: i64,
            site: String,
            sensor: i32,
            #[bucket(min, max, sum)]
            value: i64,
        }

        #[odm_core::test(schema = schema![$name])]
        async fn $test(db: Odm) {
            let random = &mut fastrand::Rng::with_seed(1);
            let mut event = |number| $name {
                at: DateTime::from_millis(random.i64(-90..150) * MINUTE),
                number,
                site: ["$north", "south"][random.usize(0..2)].into(),
                sensor: random.i32(0..2),
                value: random.i64(-50..50),
            };
            let mut model: Vec<_> = (0..360).map(&mut event).collect();
            let write = |share: &[$name]| {
                let (db, share) = (db.clone(), share.to_vec());
                tokio::spawn(async move {
                    for batch in share.chunks(9) {
                        db.insert_many(batch.to_vec()).await.unwrap();
                    }
                })
            };
            try_join_all(model.chunks(45).map(write)).await.unwrap();
            model.sort();
            for round in 0..24 {
                let (from, least) = (DateTime::from_millis(random.i64(-100..100) * MINUTE), [-50, 0][round % 2]);
                let until = DateTime::from_millis(from.timestamp_millis() + random.i64(1..200) * MINUTE);
                let (r, one_key) = ($name::fields(), round % 3 > 0);
                let key = one_key.then(|| r.site().eq("$north") & r.sensor().eq(1));
                let filter = Filter::all(key.into_iter().chain((least == 0).then(|| r.value().gte(0)))) & r.at().gte(from) & r.at().lt(until);
                let holds = |r: &$name| (!one_key || (&*r.site, r.sensor) == ("$north", 1)) && r.value >= least && (from..until).contains(&r.at);
                let expected: Vec<_> = model.iter().filter(|r| holds(r)).cloned().collect();
                let (find, times) = (db.find::<$name>().filter(|_| filter.clone()), |all: &[$name]| Vec::from_iter(all.iter().map(|r| r.at)));
                let sorted = |mut all: Vec<$name>| {
                    all.sort();
                    all
                };
                assert_eq!(sorted(find.clone().stream().try_collect().await.unwrap()), expected);
                assert_eq!(find.clone().count().await.unwrap(), expected.len() as u64);
                let latest = find.clone().sort(|r| r.at().desc()).skip(2).limit(7).await.unwrap();
                assert_eq!(times(&latest), Vec::from_iter(times(&expected).into_iter().rev().skip(2).take(7)));

                let (mut paged, mut token) = (Vec::new(), None::<String>);
                loop {
                    let page = find.clone().sort(|r| r.at().asc()).page(13, token.as_deref()).await.unwrap();
                    paged.extend(page.items);
                    token = page.next;
                    if token.is_none() {
                        break;
                    }
                }
                assert_eq!((times(&paged), sorted(paged)), (times(&expected), expected.clone()));

                let hour = |r: &$name| r.at.timestamp_millis().div_euclid(60 * MINUTE) * 60 * MINUTE;
                let summary = |all: &[$name]| {
                    let values = || all.iter().map(|r| r.value);
                    (hour(&all[0]), all.len() as u64, values().min(), values().max(), values().sum::<i64>())
                };
                let hours = find.roll_up(|r| r.value(), Duration::from_secs(3_600)).await.unwrap();
                assert_eq!(
                    Vec::from_iter(hours.iter().map(|h| (h.start.timestamp_millis(), h.count, h.min, h.max, h.sum))),
                    Vec::from_iter(expected.chunk_by(|left, right| hour(left) == hour(right)).map(summary))
                );
                if round % 8 == 7 {
                    assert_eq!(db.delete_many::<$name>().filter(|_| filter).await.unwrap(), expected.len() as u64);
                    model.retain(|r| !holds(r));
                }
            }
            let events = |stored: &Document| stored.get_array("measurements").map_or(1, Vec::len);
            let sizes: Vec<_> = stored::<$name>(&db).await.iter().map(events).collect();
            assert!(sizes.iter().sum::<usize>() == model.len() && sizes.iter().all(|size| (1..=10).contains(size)));
            assert!(db.sync().await.unwrap().steps.is_empty());
        }
    )*};
}

readings! {
    Windowed, windows_agree_with_a_list: bucket(key = (site, sensor), time = at, window = "30m", max = 10);
    Counted, counts_agree_with_a_list: bucket(key = site, time = at, max = 10, id = number);
    Native, a_time_series_agrees_with_a_list: bucket(native, key = site, time = at, window = "1h");
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "clicks")]
#[bucket(key = page, time = at, window = "1h", max = 4, id = number, retention = "24000d", measurements = "clicks")]
struct Click {
    page: i32,
    at: DateTime,
    number: i64,
    #[bucket(min, max, sum)]
    #[odm(range(min = 0))]
    millis: i64,
    note: String,
}

fn click(page: i32, number: i64) -> Click {
    Click { page, at: DateTime::from_millis(number * MINUTE), number, millis: 1, note: String::new() }
}

async fn sizes(db: &Odm) -> Vec<usize> {
    stored::<Click>(db).await.iter().map(|bucket| bucket.get_array("clicks").unwrap().len()).collect()
}

#[odm_core::test(schema = schema![Click])]
async fn resent_events_are_stored_once_and_racing_writers_share_a_bucket(db: Odm) {
    let (other, _) = observed(db.database(), schema![Click]).await;
    let send = |writer: i64| {
        let db = if writer % 2 == 0 { db.clone() } else { other.clone() };
        tokio::spawn(async move {
            for number in 0..10 {
                let event = click(1, (number + writer) % 10);
                match writer % 3 {
                    0 => db.transaction(|tx| async move { tx.insert(event).await }).await.map(drop),
                    _ => db.insert_many([event.clone(), event]).await.map(drop),
                }
                .unwrap();
            }
        })
    };
    try_join_all((0..6).map(send)).await.unwrap();
    assert_eq!(sizes(&db).await, [4, 4, 2]);
    let expiry = &indexes(db.database(), "clicks").await["bucket_end_1"];
    assert_eq!(odm_core::codec::from_bson(expiry.get("expireAfterSeconds").unwrap()), Ok(24_000 * 86_400));
    other.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema![Click])]
async fn a_large_insert_goes_in_two_commands_and_says_how_much_it_stored(db: Odm) {
    let (other, commands) = observed(db.database(), schema![Click]).await;
    let clicks = |numbers: std::ops::Range<i64>| numbers.map(|number| click(number as i32 % 10, number));
    other.insert_many(clicks(0..600)).await.unwrap();
    assert_eq!(commands.take(), ["update", "update"]);

    // Half of these are stored already, and the two clients race for the rest.
    try_join_all([&db, &other].map(|db| db.insert_many(clicks(300..900)).into_future())).await.unwrap();
    assert_eq!(sizes(&db).await.iter().sum::<usize>(), 900);

    let refusing = doc! { "collMod": "clicks", "validator": { "page": { "$nin": [0, 9] } } };
    db.database().run_command(refusing).await.unwrap();
    let error = db.insert_many(clicks(900..1_500)).await.unwrap_err();
    assert_matches!(error, Error::Partial { done: 480, .. });
    assert_eq!(sizes(&db).await.iter().sum::<usize>(), 900 + 480);
    other.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema![Click])]
async fn large_events_are_budgeted_by_bytes(db: Odm) {
    let large = |number, megabytes: usize| Click { note: "x".repeat(megabytes << 20), ..click(1, number) };
    for number in 0..4 {
        db.insert(large(number, 3)).await.unwrap();
    }
    assert_matches!(db.insert_many([click(1, 8), large(9, 9)]).await, Err(Error::TooLarge(_)));
    assert_eq!(sizes(&db).await, [2, 2]);
}

#[odm_core::test(schema = schema![Click])]
async fn a_range_uses_the_index_and_a_roll_up_reads_no_events(db: Odm) {
    db.insert_many((0..20).flat_map(|page| (0..3).map(move |hour| click(page, hour * 60)))).await.unwrap();
    let range = db.find::<Click>().filter(|c| c.page().eq(3) & c.at().gte(DateTime::from_millis(61 * MINUTE)));
    assert_eq!(examined(&range.explain().await.unwrap()), 2);
    db.collection::<Click>().update_many(doc! {}, doc! { "$set": { "clicks.0.millis": 1_000i64 } }).await.unwrap();
    let days = db.find::<Click>().roll_up(|c| c.millis(), Duration::from_secs(86_400)).await.unwrap();
    assert_eq!((days.len(), days[0].count, days[0].sum), (1, 60, 60));

    let report = db.verify().await.unwrap();
    assert_eq!((report.faults, report.findings[0].path.as_str()), (60, "stats.millis.min"));
    assert!(db.repair().await.unwrap().is_clean() && db.verify().await.unwrap().is_clean());
    assert_eq!(db.find::<Click>().roll_up(|c| c.millis(), Duration::from_secs(86_400)).await.unwrap()[0].sum, 60_000);
}

#[odm_core::test(schema = schema![Click])]
async fn a_writer_batches_and_its_flush_reports_failures(db: Odm) {
    let (watched, commands) = observed(db.database(), schema![Click]).await;
    let writer = watched.writer::<Click>(8, Duration::from_secs(3_600)).unwrap();
    for number in 0..20 {
        writer.send(click(number as i32 / 4, number)).await.unwrap();
    }
    assert_matches!(writer.send(Click { millis: -1, ..click(1, 1) }).await, Err(Error::Invalid { .. }));
    writer.flush().await.unwrap();
    assert_eq!((commands.take().len(), sizes(&db).await), (3, vec![4; 5]));

    db.database().run_command(doc! { "collMod": "clicks", "validator": { "page": { "$ne": 9 } } }).await.unwrap();
    writer.send(click(8, 1)).await.unwrap();
    writer.send(click(9, 1)).await.unwrap();
    assert_matches!(writer.flush().await, Err(Error::Partial { done: 21, cause }) if matches!(*cause, Error::Invalid { .. }));
    // Another clone's flush must not confirm what was lost.
    assert!(writer.clone().flush().await.is_err() && writer.send(click(8, 2)).await.is_err());
    drop(writer);
    watched.client().clone().shutdown().await;
}

#[derive(Embedded)]
struct Text {
    note: String,
}

#[derive(Embedded)]
struct Length {
    length: i32,
}

fn measure(old: Text) -> Length {
    Length { length: old.note.len() as i32 }
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "clicks")]
#[bucket(key = page, time = at, window = "1h", max = 4, measurements = "clicks")]
#[schema_version(2)]
#[upgrade(to = 2, rename("number" => "serial"), with = measure)]
struct LaterClick {
    page: i32,
    at: DateTime,
    serial: i64,
    length: i32,
}

#[odm_core::test(schema = schema![Click])]
async fn events_of_two_versions_share_buckets(old: Odm) {
    old.insert_many(
        (1..=6).map(|number| Click { note: "x".repeat(number as usize), ..click(number as i32 % 2, number) }),
    )
    .await
    .unwrap();
    let db = Odm::new(old.database().clone(), schema![LaterClick]).await.unwrap();
    db.sync().drop_undeclared().await.unwrap();
    db.insert(LaterClick { page: 0, at: DateTime::from_millis(7), serial: 7, length: 7 }).await.unwrap();
    let serials = async |filter| {
        let found = db.find::<LaterClick>().filter(|_| filter).sort(|c| c.serial().desc()).await.unwrap();
        Vec::from_iter(found.iter().map(|click| click.serial))
    };
    let (c, versions) = (LaterClick::fields(), async || db.status().await.unwrap().remove(0).versions);
    assert_eq!((serials(c.serial().gt(4)).await, versions().await), (vec![7, 6, 5], [(1, 6), (2, 1)].into()));
    assert_eq!(serials(c.page().eq(1) & c.length().gte(3)).await, [5, 3]);
    assert_eq!((db.migrate().await.unwrap().upgraded, versions().await), (3, [(2, 7)].into()));
    assert_eq!(sizes(&old).await.iter().sum::<usize>(), 7);
}

#[odm_core::test(schema = schema![Native])]
async fn a_time_series_refuses_a_transaction(db: Odm) {
    assert_eq!(
        options(db.database(), "readings").await.get_document("timeseries").unwrap().get_str("metaField").unwrap(),
        "site"
    );
    let event = Native { at: DateTime::now(), number: 1, site: "north".into(), sensor: 1, value: 1 };
    let refused = db.transaction(|tx| async move { tx.insert(event).await }).await;
    assert_matches!(refused, Err(Error::Usage(why)) if why.contains("time-series"));
}

#[odm_core::test(schema = schema![Counted])]
async fn a_stream_sees_each_event_once_while_its_buckets_grow(db: Odm) {
    let event =
        |number: i64| Counted { at: DateTime::from_millis(number), number, site: "0".into(), sensor: 0, value: 1 };
    db.insert_many((0..11_995).map(event)).await.unwrap();
    let latest_first = db.find::<Counted>().filter(|c| c.site().eq("0")).sort(|c| c.at().desc());
    let one = latest_first.clone().filter(|c| c.at().gte(DateTime::from_millis(11_990)));
    assert_eq!(examined(&one.explain().await.unwrap()), 1);

    // The last bucket is still unread when it moves to the front.
    let mut events = db.find::<Counted>().filter(|c| c.site().eq("0")).sort(|c| c.at().asc()).limit(12_000).stream();
    let mut seen = vec![events.try_next().await.unwrap().unwrap().number];
    db.insert(event(-1)).await.unwrap();
    seen.extend(events.map_ok(|event| event.number).try_collect::<Vec<_>>().await.unwrap());
    assert_eq!(seen, Vec::from_iter(0..11_995));
}

#[odm_core::test(schema = schema![Click])]
async fn a_full_writer_makes_its_senders_wait(db: Odm) {
    let mut holder = db.client().start_session().await.unwrap();
    db.insert(click(1, 0)).await.unwrap();
    holder.start_transaction().await.unwrap();
    db.collection::<Click>().update_one(doc! {}, doc! { "$set": { "held": true } }).session(&mut holder).await.unwrap();

    // One batch of two waits for the bucket, and the buffer takes two more.
    let writer = db.writer::<Click>(2, Duration::from_secs(3_600)).unwrap();
    for number in 1..=4 {
        writer.send(click(1, number)).await.unwrap();
    }
    let mut fifth = Box::pin(writer.send(click(1, 5)));
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut fifth).await.is_err());
    holder.abort_transaction().await.unwrap();
    fifth.await.unwrap();
    writer.flush().await.unwrap();
    assert_eq!(sizes(&db).await.iter().sum::<usize>(), 6);
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "balances")]
#[bucket(key = (bank, account), time = at, window = "1h")]
struct Movement {
    bank: String,
    #[bucket(min, max, sum)]
    amount: Option<i64>,
    at: DateTime,
    account: Option<i32>,
}

#[odm_core::test(schema = schema![Movement])]
async fn a_sum_that_would_overflow_opens_another_bucket(db: Odm) {
    let at = DateTime::from_millis(MINUTE);
    for (account, sign) in [(None, 1), (Some(1), -1)] {
        for amounts in [[None, None], [Some(i64::MAX - 3), Some(1)], [None, Some(2)], [Some(3), Some(2)]] {
            let movement =
                |amount: Option<i64>| Movement { bank: "a".into(), amount: amount.map(|n| n * sign), at, account };
            db.insert_many(amounts.map(movement)).await.unwrap();
        }
    }
    let summary = |bucket: &Document| {
        assert_eq!(bucket.get_datetime("bucket_start").unwrap().timestamp_millis(), 0);
        assert_eq!(bucket.get_array("measurements").unwrap()[1].as_document().unwrap().keys().last().unwrap(), "at");
        let amount = bucket.get_document("stats").unwrap().get_document("amount").unwrap();
        (bucket.get_i32("account").ok(), ["events", "min", "max", "sum"].map(|key| amount.get_i64(key).unwrap()))
    };
    let expected = [
        (None, [6, 1, i64::MAX - 3, i64::MAX]),
        (None, [2, 2, 3, 5]),
        (Some(1), [6, 3 - i64::MAX, -1, -i64::MAX]),
        (Some(1), [2, -3, -2, -5]),
    ];
    assert_eq!(Vec::from_iter(stored::<Movement>(&db).await.iter().map(summary)), expected);
    assert!(db.verify().await.unwrap().is_clean());
}
