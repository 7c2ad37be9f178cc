//! Indexes that cost a write each and serve no read.

use std::time::Duration;

use futures_util::TryStreamExt;
use mongodb::Database;

use super::{Case, Symptom, SymptomKind};
use crate::{
    Result,
    bson::{Bson, DateTime, Document, doc},
    schema::order::{self, Number},
};

pub(super) async fn list(database: &Database, collection: &str) -> Result<Vec<Document>> {
    Ok(database.run_cursor_command(doc! { "listIndexes": collection }).await?.try_collect().await?)
}

pub(super) fn keys(index: &Document) -> Vec<(&String, &Bson)> {
    index.get_document("key").into_iter().flatten().collect()
}

fn name(index: &Document) -> &str {
    index.get_str("name").unwrap_or_default()
}

pub(super) fn is_set(index: &Document, option: &str) -> bool {
    index.get(option).is_some_and(|value| *value != Bson::Boolean(false))
}

/// Whether the index does more than serve reads.
fn has_a_duty(index: &Document) -> bool {
    name(index) == "_id_" || ["unique", "expireAfterSeconds", "clustered"].iter().any(|option| is_set(index, option))
}

/// Whether `longer` serves every query and every sort that `shorter` does.
fn covers(longer: &Document, shorter: &Document) -> bool {
    let (long, short) = (keys(longer), keys(shorter));
    let ascends = |kind: &Bson| Number::of(kind).map(|number| number.float() > 0.0);
    let is_plain = |(key, kind): &(&String, &Bson)| ascends(kind).is_some() && !key.ends_with("$**");
    let agrees = |flipped: bool| {
        long.iter()
            .zip(&short)
            .all(|(long, short)| long.0 == short.0 && (ascends(long.1) != ascends(short.1)) == flipped)
    };
    let is_alike = |option: &&str| {
        let value = |index: &Document| index.get(option).filter(|_| is_set(index, option)).cloned().unwrap_or_default();
        order::same(&value(longer), &value(shorter))
    };
    long.len() >= short.len()
        && long.iter().chain(&short).all(is_plain)
        && (agrees(false) || agrees(true))
        && ["sparse", "partialFilterExpression", "collation"].iter().all(is_alike)
        && !is_set(longer, "hidden")
}

/// The index that makes the one at `at` redundant. Of two that cover each other, the older stays.
fn superior(indexes: &[Document], at: usize) -> Option<&Document> {
    let own = Some(&indexes[at]).filter(|own| !has_a_duty(own))?;
    let outranks = |(position, other): &(usize, &Document)| {
        *position != at && covers(other, own) && (*position < at || has_a_duty(other) || !covers(own, other))
    };
    indexes.iter().enumerate().find(outranks).map(|(_, other)| other)
}

/// Why the models want an index.
#[derive(PartialEq)]
enum Origin {
    Undeclared,
    Declared,
    Pattern,
}

fn origin(case: &Case<'_>, listed: &Document) -> Origin {
    let first = keys(listed).first().map(|(key, _)| key.as_str());
    let serves_a_rule =
        first.is_some_and(|first| super::references::needed(case).iter().any(|(path, _)| path == first));
    let of_model = case.models().find_map(|model| {
        // The server indexes a time-series collection by itself.
        if model.shape.is_time_series() {
            return Some(Origin::Pattern);
        }
        // The declared ones come first, and those that patterns add follow.
        let is_declared = model.indexes.iter().position(|index| index.means(listed))? < model.shape.indexes.len();
        let shards = first.is_some_and(|first| model.shard_pattern().keys().take(1).any(|key| key == first));
        Some(if is_declared && !serves_a_rule && !shards { Origin::Declared } else { Origin::Pattern })
    });
    of_model.unwrap_or(Origin::Undeclared)
}

fn remedy(case: &Case<'_>, listed: &Document) -> String {
    match origin(case, listed) {
        _ if case.declared.is_none() => format!("drop it with `dropIndex({:?})`", name(listed)),
        Origin::Undeclared => "no model declares it, so `sync --drop-undeclared` drops it".to_owned(),
        Origin::Declared => "remove its `#[odm(index)]`, then run `sync --drop-undeclared`".to_owned(),
        Origin::Pattern => {
            "declare only the longer one with `#[odm(index(..))]`, then run `sync --drop-undeclared`".to_owned()
        }
    }
}

pub(super) fn redundant(case: &Case<'_>) -> Vec<Symptom> {
    let indexes = case.indexes.as_deref().unwrap_or_default();
    let symptom = |(at, index): (usize, &Document)| {
        let evidence = format!("the index `{}` begins with the same keys", name(superior(indexes, at)?).escape_debug());
        Some(case.symptom(SymptomKind::RedundantIndex, name(index), evidence, remedy(case, index)))
    };
    indexes.iter().enumerate().filter_map(symptom).collect()
}

pub(super) async fn unused(case: &Case<'_>, database: &Database, after: Duration) -> Result<Vec<Symptom>> {
    let indexes = case.indexes.as_deref().unwrap_or_default();
    let is_optional = |(at, index): &(usize, &Document)| {
        !has_a_duty(index) && superior(indexes, *at).is_none() && origin(case, index) != Origin::Pattern
    };
    let optional: Vec<_> = indexes.iter().enumerate().filter(is_optional).map(|(_, index)| index).collect();
    if optional.is_empty() {
        return Ok(Vec::new());
    }
    // Each shard counts by itself, from when it started or built the index. The server's clock dates both ends.
    let stages = [
        doc! { "$indexStats": {} },
        doc! { "$group": { "_id": "$name", "uses": { "$sum": "$accesses.ops" }, "since": { "$max": "$accesses.since" } } },
        doc! { "$match": { "uses": 0 } },
        doc! { "$set": { "now": "$$NOW" } },
    ];
    let idle: Vec<Document> = database.collection::<Document>(case.name).aggregate(stages).await?.try_collect().await?;
    let symptom = |index: &Document| {
        let counted = idle.iter().find(|counted| counted.get_str("_id").is_ok_and(|own| own == name(index)))?;
        let date = |key| counted.get_datetime(key).ok().copied();
        let (since, now): (DateTime, DateTime) = date("since").zip(date("now"))?;
        let evidence = format!(
            "no use since {} on the member that answered; other members count their own",
            since.try_to_rfc3339_string().ok()?
        );
        let is_long = now.saturating_duration_since(since) >= after;
        is_long.then(|| case.symptom(SymptomKind::UnusedIndex, name(index), evidence, remedy(case, index)))
    };
    Ok(optional.into_iter().filter_map(symptom).collect())
}
