//! The everyday calls. The size is the number of documents, or for a call on one document the length of its list.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt};
use mongodb::{
    bson::doc,
    options::{ReturnDocument, UpdateOneModel},
};
use odm_core::prelude::*;
use serde::Deserialize;

use super::{
    Sweep,
    item::{Item, Label, PER_GROUP, item, store, typed, word},
};
use crate::Result;

#[derive(Debug, PartialEq, Embedded, Deserialize)]
struct Total {
    #[serde(rename = "_id")]
    group: i32,
    sum: i64,
}

pub async fn reads(sweep: &mut Sweep) -> Result<()> {
    let (size, groups) = (sweep.size as i64, (sweep.size / PER_GROUP) as i32);
    store(&sweep.plain, (0..size).map(item)).await?;
    store(&sweep.odm, (0..size).map(item)).await?;
    let by_price = || doc! { "price": 1, "_id": 1 };

    let by_hand = async |db: &Odm, _| Ok(typed::<Item>(db).find(doc! {}).await?.try_collect::<Vec<_>>().await?);
    sweep.case("find", by_hand, async |db, _| Ok(db.find::<Item>().await?)).await?;

    let add = async |sum: i64, item: Item| sum + item.price;
    let by_hand = async |db: &Odm, _| {
        Ok(typed::<Item>(db).find(doc! {}).await?.try_fold(0, async |sum, item| Ok(add(sum, item).await)).await?)
    };
    let by_odm = async |db: &Odm, _| {
        Ok(db.find::<Item>().stream().try_fold(0, async |sum, item| Ok(add(sum, item).await)).await?)
    };
    sweep.case("stream", by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, _| {
        let labels = typed::<Item>(db).clone_with_type::<Label>();
        Ok(labels.find(doc! {}).projection(doc! { "name": 1, "price": 1 }).await?.try_collect::<Vec<_>>().await?)
    };
    sweep.case("select", by_hand, async |db, _| Ok(db.find::<Item>().select::<Label>().await?)).await?;

    let by_hand = async |db: &Odm, _| {
        let found = typed::<Item>(db).find(doc! { "_id": { "$in": Vec::from_iter((0..size).rev()) } }).await?;
        let mut found: HashMap<_, _> = found.map_ok(|item| (item.id, item)).try_collect().await?;
        Ok(Vec::from_iter((0..size).rev().map(|id| found.remove(&id))))
    };
    sweep.case("get_many", by_hand, async |db, _| Ok(db.get_many::<Item>((0..size).rev()).await?)).await?;

    let by_hand = async |db: &Odm, _| {
        Ok(typed::<Item>(db).count_documents(doc! { "state.kind": "Reserved", "state.days": { "$gte": 4 } }).await?)
    };
    sweep
        .case("count", by_hand, async |db, _| {
            Ok(db.find::<Item>().filter(|i| i.state().reserved().days().gte(4)).count().await?)
        })
        .await?;

    let by_hand = async |db: &Odm, _| {
        Ok(db
            .collection::<Item>()
            .find_one(doc! { "price": { "$gte": 1_000 } })
            .projection(doc! { "_id": 1 })
            .await?
            .is_some())
    };
    sweep
        .case("exists", by_hand, async |db, _| Ok(db.find::<Item>().filter(|i| i.price().gte(1_000)).exists().await?))
        .await?;

    let by_hand = async |db: &Odm, _| {
        Ok(Vec::from_iter(
            typed::<Item>(db).distinct("group", doc! {}).await?.iter().filter_map(|group| group.as_i32()),
        ))
    };
    sweep.case("distinct", by_hand, async |db, _| Ok(db.find::<Item>().distinct(|i| i.group()).await?)).await?;

    let by_hand = async |db: &Odm, _| {
        let (mut all, mut filter) = (Vec::new(), doc! {});
        loop {
            let page: Vec<Item> =
                typed::<Item>(db).find(filter).sort(by_price()).limit(101).await?.try_collect().await?;
            let last = page.get(99).filter(|_| page.len() > 100).map(|last| (last.price, last.id));
            all.extend(page.into_iter().take(100));
            let Some((price, id)) = last else { return Ok(all) };
            filter = doc! { "$or": [{ "price": { "$gt": price } }, { "price": price, "_id": { "$gt": id } }] };
        }
    };
    let by_odm = async |db: &Odm, _| {
        let (mut all, mut token) = (Vec::new(), None::<String>);
        loop {
            let page = db.find::<Item>().sort(|i| i.price().asc()).page(100, token.as_deref()).await?;
            all.extend(page.items);
            token = page.next;
            if token.is_none() {
                return Ok(all);
            }
        }
    };
    sweep.case("page, all of them", by_hand, by_odm).await?;

    let last = (sweep.size as u64 - 1) / 100;
    let by_hand = async |db: &Odm, _| {
        let (items, total) = (typed::<Item>(db), typed::<Item>(db).count_documents(doc! {}).await?);
        Ok((
            items.find(doc! {}).sort(by_price()).skip(last * 100).limit(100).await?.try_collect::<Vec<_>>().await?,
            total,
        ))
    };
    let by_odm = async |db: &Odm, _| {
        Ok(db
            .find::<Item>()
            .sort(|i| i.price().asc())
            .offset_page(last, 100)
            .await
            .map(|page| (page.items, page.total))?)
    };
    sweep.case("offset_page, the last", by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, _| {
        let items = typed::<Item>(db);
        let cheapest = async |group| {
            items.find(doc! { "group": group }).sort(by_price()).limit(3).await?.try_collect::<Vec<_>>().await
        };
        Ok(futures_util::stream::iter(0..groups).map(cheapest).buffered(10).try_collect::<Vec<_>>().await?)
    };
    let by_odm = async |db: &Odm, _| {
        let cheapest = db.find::<Item>().sort(|i| i.price().asc().then(i.id().asc())).limit(3);
        Ok(cheapest.for_each(0..groups, |i, group| i.group().eq(group)).await?)
    };
    sweep.case("for_each", by_hand, by_odm).await?;

    let by_hand = async |db: &Odm, _| {
        let stages =
            [doc! { "$group": { "_id": "$group", "sum": { "$sum": "$price" } } }, doc! { "$sort": { "_id": 1 } }];
        Ok(typed::<Item>(db).aggregate(stages).with_type::<Total>().await?.try_collect::<Vec<_>>().await?)
    };
    let by_odm = async |db: &Odm, _| {
        let totals = db
            .find::<Item>()
            .aggregate()
            .group::<Total>(|i, t| vec![t.group().group_by(i.group()), t.sum().sum_of(i.price())]);
        Ok(totals.sort(|t| t.group().asc()).await?)
    };
    sweep.case("aggregate", by_hand, by_odm).await
}

pub async fn writes(sweep: &mut Sweep) -> Result<()> {
    let size = sweep.size as i64;
    let by_hand = async |db: &Odm, _| {
        Ok(typed::<Item>(db).update_many(doc! {}, doc! { "$inc": { "part.code": 1 } }).await?.modified_count)
    };
    sweep
        .case("update_many", by_hand, async |db, _| {
            Ok(db.update_many::<Item>().all().set(|i| i.part().code().inc(1)).await?.modified)
        })
        .await?;

    let by_hand = async |db: &Odm, round| {
        let update = |id| {
            let model = UpdateOneModel::builder().namespace(typed::<Item>(db).namespace()).filter(doc! { "_id": id });
            model.update(doc! { "$set": { "buyer": id + round } }).build()
        };
        Ok(db.client().bulk_write((0..size / 10).map(update)).ordered(false).await?.matched_count as usize)
    };
    let by_odm = async |db: &Odm, round| {
        let update = |id| db.update::<Item>(id).set(|i| i.buyer().set(id + round));
        Ok((0..size / 10)
            .map(update)
            .fold(db.bulk().unordered(), |bulk, update| bulk.push(update))
            .await
            .iter()
            .flatten()
            .count())
    };
    sweep.case("bulk, a tenth", by_hand, by_odm).await?;

    let items = Vec::from_iter((0..size).map(item));
    let (empty, full) =
        (async |db: &Odm| store(db, [].into_iter()).await, async |db: &Odm| store(db, items.iter().cloned()).await);
    let by_hand = async |db: &Odm, _| Ok(typed::<Item>(db).insert_many(items.clone()).await?.inserted_ids.len());
    sweep.prepared("insert_many", empty, by_hand, async |db, _| Ok(db.insert_many(items.clone()).await?.len())).await?;

    let by_hand =
        async |db: &Odm, _| Ok(typed::<Item>(db).delete_many(doc! { "price": { "$gte": 0 } }).await?.deleted_count);
    sweep
        .prepared("delete_many", full, by_hand, async |db, _| {
            Ok(db.delete_many::<Item>().filter(|i| i.price().gte(0)).await?)
        })
        .await
}

pub async fn single(sweep: &mut Sweep) -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(1);
    let large = Item { tags: (0..sweep.size).map(|_| word(rng)).collect(), ..item(0) };
    let (absent, present) = (
        async |db: &Odm| store(db, [].into_iter()).await,
        async |db: &Odm| store(db, [large.clone()].into_iter()).await,
    );
    let by_id = || doc! { "_id": 0i64 };

    let by_hand = async |db: &Odm, _| Ok(typed::<Item>(db).delete_one(by_id()).await?.deleted_count == 1);
    sweep.prepared("delete", present, by_hand, async |db, _| Ok(db.delete::<Item>(0i64).await?)).await?;

    let by_hand = async |db: &Odm, _| Ok(typed::<Item>(db).insert_one(large.clone()).await.map(drop)?);
    sweep.prepared("insert", absent, by_hand, async |db, _| Ok(db.insert(large.clone()).await.map(drop)?)).await?;

    sweep
        .case(
            "get",
            async |db, _| Ok(typed::<Item>(db).find_one(by_id()).await?),
            async |db, _| Ok(db.get::<Item>(0i64).await?),
        )
        .await?;

    let push = || doc! { "$push": { "tags": "é" } };
    let by_hand = async |db: &Odm, _| Ok(typed::<Item>(db).update_one(by_id(), push()).await?.modified_count);
    sweep
        .case("update, push", by_hand, async |db, _| {
            Ok(db.update::<Item>(0i64).set(|i| i.tags().push("é")).await?.modified)
        })
        .await?;

    let by_hand = async |db: &Odm, _| {
        let update = doc! { "$inc": { "price": 1i64 } };
        Ok(typed::<Item>(db).find_one_and_update(by_id(), update).return_document(ReturnDocument::After).await?)
    };
    sweep
        .case("update, returning", by_hand, async |db, _| {
            Ok(db.update::<Item>(0i64).set(|i| i.price().inc(1)).returning_new().await?)
        })
        .await?;

    let priced = |price| Item { price, ..large.clone() };
    let by_hand = async |db: &Odm, round| Ok(typed::<Item>(db).replace_one(by_id(), priced(round)).await.map(drop)?);
    sweep.case("replace", by_hand, async |db, round| Ok(db.replace(priced(round)).await.map(drop)?)).await?;

    let by_hand = async |db: &Odm, _| {
        let price = typed::<Item>(db).find_one(by_id()).await?.ok_or("no item")?.price;
        let unchanged = doc! { "_id": 0i64, "price": price };
        typed::<Item>(db).update_one(unchanged, doc! { "$set": { "price": price + 1 } }).await?;
        Ok(price + 1)
    };
    sweep
        .case("modify", by_hand, async |db, _| Ok(db.modify::<Item, _>(0i64, |item| item.price += 1).await?.price))
        .await?;

    let by_hand = async |db: &Odm, _| {
        let mut session = super::patterns::transaction(db).await?;
        let found = typed::<Item>(db).find_one(by_id()).session(&mut session).await?;
        typed::<Item>(db).update_one(by_id(), doc! { "$inc": { "price": 1i64 } }).session(&mut session).await?;
        Ok(session.commit_transaction().await.map(|()| found)?)
    };
    let body = |tx: Odm| async move {
        let found = tx.get::<Item>(0i64).await?;
        tx.update::<Item>(0i64).set(|i| i.price().inc(1)).await.map(|_| found)
    };
    sweep.case("transaction", by_hand, async |db, _| Ok(db.transaction(body).await?)).await?;

    let inserted = Vec::from_iter((1..=sweep.size as i64).map(item));
    let by_hand = async |db: &Odm, _| {
        let changes = typed::<Item>(db).watch().await?;
        store(db, inserted.iter().cloned()).await?;
        let documents = changes.try_filter_map(async |change| Ok(change.full_document));
        Ok(documents.take(inserted.len()).try_collect::<Vec<_>>().await?)
    };
    let by_odm = async |db: &Odm, _| {
        let (mut changes, mut seen) = (db.watch::<Item>().await?, Vec::new());
        store(db, inserted.iter().cloned()).await?;
        while seen.len() < inserted.len() {
            if let Some(odm_core::store::Event::Inserted { document, .. }) = changes.next().await? {
                seen.push(document);
            }
        }
        Ok(seen)
    };
    sweep.prepared("watch, with the inserts", absent, by_hand, by_odm).await
}
