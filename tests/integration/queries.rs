//! Random filters, sorts, pages and updates on dirty data, against plain Rust over the decoded values.

use std::{
    assert_matches,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use fastrand::Rng;
use mongodb::bson::{Bson, Document, bson, doc};
use odm_core::{
    codec::{from_bson, to_bson},
    prelude::*,
};
use rust_decimal::Decimal;

use crate::{random::*, support::stored};

records! {
    #[derive(Clone, Debug, PartialEq, Model)]
    #[odm(collection = "rows")]
    struct Row {
        id: i32,
        #[odm(default = "five", alias = "old_rank")]
        rank: i32,
        #[odm(none_as = ["", "n/a"])]
        year: Option<i32>,
        name: String,
        #[odm(none_as = "n/a")]
        nick: Option<String>,
        ratio: Option<f64>,
        single: f32,
        price: Decimal,
        cents: Cents,
        at: Option<DateTime>,
        #[odm(default)]
        flag: bool,
        #[odm(text_or_object_id)]
        owner: Option<ObjectId>,
        #[odm(one_or_many, default)]
        tags: Vec<String>,
        numbers: Option<Vec<i32>>,
        gaps: Vec<Option<i32>>,
        grid: Vec<Vec<i32>>,
        set: BTreeSet<i32>,
        pair: (i32, Option<String>),
        part: Option<Part>,
        parts: Vec<Part>,
        #[odm(default)]
        scores: BTreeMap<String, i32>,
        by_number: BTreeMap<i32, Part>,
        color: Color,
        external: Option<External>,
        externals: Vec<External>,
        internal: Internal,
        internals: Vec<Internal>,
        adjacent: Adjacent,
        untagged: Untagged,
        open: Open,
        json: serde_json::Value,
        flat: Flat<Option<Size>>,
    }
}

const ROWS: i32 = 30;

/// Stores rows as other programs might have: any change that still reads is kept.
async fn fill(db: &Odm, rng: &mut Rng) -> Vec<Row> {
    let others = bson!([null, 2, 4i64, 5.0, 0.1, "", "n/a", "a", [], {}]);
    let row = |id| {
        let Bson::Document(mut row) = to_bson(&Row { id, ..any(rng) }).unwrap() else { unreachable!() };
        row.insert("foreign", id);
        if rng.bool() {
            let rank = row.remove("rank").unwrap();
            row.insert("old_rank", rank);
        }
        for _ in 0..100 {
            let mut changed = row.clone();
            mutate(rng, &mut changed, others.as_array().unwrap());
            if changed.get("foreign") == row.get("foreign") && from_bson::<Row>(&changed.clone().into()).is_ok() {
                row = changed;
            }
        }
        row
    };
    db.collection::<Row>().insert_many((0..ROWS).map(row).collect::<Vec<Document>>()).await.unwrap();
    all(db).await
}

async fn all(db: &Odm) -> Vec<Row> {
    db.find::<Row>().sort(|r| r.id().asc()).await.unwrap()
}

fn ids<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<i32> {
    rows.into_iter().map(|row| row.id).collect()
}

/// A typed filter, sort or update, what it means in Rust, and its source for failure messages.
type Case<Typed, Meaning> = (Typed, Box<Meaning>, String);
type Cases<Typed, Meaning> = &'static [fn(&mut Rng, Row) -> Case<Typed, Meaning>];
type Holds = dyn Fn(&Row) -> bool;
type Changes = dyn Fn(&mut Row) + Send;

/// `typed => meaning;`, where `n` and `text` are random operands and `like` is one of the rows.
macro_rules! cases {
    ($name:ident: $cases:ty, |$r:ident, $row:ident, $n:ident, $text:ident, $like:ident| $($typed:expr => $meaning:expr;)*) => {
        #[allow(unused_variables, reason = "no case uses every operand")]
        const $name: $cases = &[$(|rng, $like| {
            let ($r, $n, $text) = (Row::fields(), any::<i32>(rng), *pick(rng, &TEXTS));
            let source = format!("{} with {}, {:?} and row {}", stringify!($typed), $n, $text, $like.id);
            ($typed, Box::new(move |$row| $meaning), source)
        }),*];
    };
}

cases! { FILTERS: Cases<Filter<Row>, Holds>, |r, row, n, text, like|
    r.rank().eq(n) => row.rank == n;
    r.rank().lt(n) => row.rank < n;
    r.rank().not_in([n, 5]) => ![n, 5].contains(&row.rank);
    r.rank().modulo(2, 1) => row.rank % 2 == 1;
    r.year().is_none() => row.year.is_none();
    r.year().lte(n) => row.year.is_some_and(|year| year <= n);
    r.year().is_in([None, Some(n)]) => row.year.is_none_or(|year| year == n);
    r.name().eq(text) => row.name == text;
    r.name().gte(text) => *row.name >= *text;
    r.name().ends_with(text) => row.name.ends_with(text);
    r.name().eq_ignore_case(text) => row.name.to_lowercase() == text.to_lowercase();
    r.nick().is_in([text, "n/a"]) => row.nick.as_deref() == Some(text);
    r.nick().contains("a") => row.nick.as_ref().is_some_and(|nick| nick.contains('a'));
    r.nick().gt(text) => row.nick.as_deref().is_some_and(|nick| nick > text);
    r.ratio().ne(like.ratio) => row.ratio != like.ratio;
    r.ratio().lt(f64::from(n)) => row.ratio.is_some_and(|ratio| ratio < f64::from(n));
    r.single().eq(like.single) => row.single == like.single;
    r.single().gte(like.single) => row.single >= like.single;
    r.price().eq(like.price) => row.price == like.price;
    r.price().lt(like.price) => row.price < like.price;
    r.cents().gt(Cents(n)) => row.cents > Cents(n);
    r.at().lt(DateTime::from_millis(n.into())) => row.at.is_some_and(|at| at.timestamp_millis() < n.into());
    r.flag().eq(like.flag) => row.flag == like.flag;
    r.owner().eq(like.owner) => row.owner == like.owner;
    r.tags().contains(text) => row.tags.iter().any(|tag| tag == text);
    r.tags().contains_all(&like.tags) => like.tags.iter().all(|tag| row.tags.contains(tag));
    r.tags().len().lt(2) => row.tags.len() < 2;
    r.tags().any(|tag| tag.starts_with(text)) => row.tags.iter().any(|tag| tag.starts_with(text));
    r.tags().at(0).eq(text) => row.tags.first().is_some_and(|tag| tag == text);
    r.tags().at(1).exists() => row.tags.len() > 1;
    r.tags().eq(&like.tags) => row.tags == like.tags;
    r.numbers().eq(&like.numbers) => row.numbers == like.numbers;
    r.numbers().is_empty() => row.numbers.as_ref().is_some_and(Vec::is_empty);
    r.numbers().any(|x| x.gt(n) & x.lt(n + 3)) => row.numbers.iter().flatten().any(|x| *x > n && *x < n + 3);
    r.numbers().all(|x| x.ne(n) | x.lt(0)) => row.numbers.iter().flatten().all(|x| *x != n || *x < 0);
    r.gaps().any(|x| x.is_none()) => row.gaps.contains(&None);
    r.gaps().all(|x| x.gte(n)) => row.gaps.iter().all(|x| x.is_some_and(|x| x >= n));
    r.gaps().eq(&like.gaps) => row.gaps == like.gaps;
    r.grid().any(|line| line.contains(n)) => row.grid.iter().any(|line| line.contains(&n));
    r.grid().contains(Vec::<i32>::new()) => row.grid.contains(&Vec::new());
    r.grid().len().gte(2) => row.grid.len() >= 2;
    r.grid().eq(&like.grid) => row.grid == like.grid;
    r.set().eq(&like.set) => row.set == like.set;
    r.set().contains_any([n, 0]) => row.set.contains(&n) || row.set.contains(&0);
    r.pair().eq(&like.pair) => row.pair == like.pair;
    r.part().size().gte(n) => row.part.as_ref().is_some_and(|part| part.size >= n);
    r.part().note().is_none() => row.part.as_ref().is_none_or(|part| part.note.is_none());
    r.part().eq(&like.part) => row.part == like.part;
    r.parts().eq(&like.parts) => row.parts == like.parts;
    r.parts().contains_any(&like.parts) => row.parts.iter().any(|part| like.parts.contains(part));
    r.parts().any(|p| p.size().gte(n) & p.note().is_none()) => row.parts.iter().any(|p| p.size >= n && p.note.is_none());
    r.parts().all(|p| p.note().ne(text)) => row.parts.iter().all(|p| p.note.as_deref() != Some(text));
    r.parts().at(1).size().lt(n) => row.parts.get(1).is_some_and(|part| part.size < n);
    r.parts().len().gt(1) => row.parts.len() > 1;
    r.scores().get(text).gte(n) => row.scores.get(text).is_some_and(|score| *score >= n);
    r.scores().contains_key(text) => row.scores.contains_key(text);
    r.scores().any_value(|score| score.eq(n)) => row.scores.values().any(|score| *score == n);
    r.scores().len().lte(1) => row.scores.len() <= 1;
    r.scores().eq(&like.scores) => row.scores == like.scores;
    r.by_number().get(n).size().gte(2) => row.by_number.get(&n).is_some_and(|part| part.size >= 2);
    r.by_number().eq(&like.by_number) => row.by_number == like.by_number;
    r.color().eq(like.color) => row.color == like.color;
    r.external().eq(&like.external) => row.external == like.external;
    r.external().is_unit() => row.external == Some(External::Unit);
    r.external().newtype().gte(n) => matches!(row.external, Some(External::Newtype(x)) if x >= n);
    r.external().record().size().lte(n) => matches!(row.external, Some(External::Record { size, .. }) if size <= n);
    r.externals().contains_any(&like.externals) => row.externals.iter().any(|x| like.externals.contains(x));
    r.internal().eq(&like.internal) => row.internal == like.internal;
    r.internal().is_unknown() => row.internal == Internal::Unknown;
    r.internal().newtype().size().gte(n) => matches!(&row.internal, Internal::Newtype(part) if part.size >= n);
    r.internals().contains(&like.internal) => row.internals.contains(&like.internal);
    r.internals().all(|x| !x.is_record()) => !row.internals.iter().any(|x| matches!(x, Internal::Record { .. }));
    r.adjacent().eq(&like.adjacent) => row.adjacent == like.adjacent;
    r.adjacent().list().len().gt(0) => matches!(&row.adjacent, Adjacent::List(list) if !list.is_empty());
    r.untagged().eq(&like.untagged) => row.untagged == like.untagged;
    r.untagged().eq(Untagged::Line { w: 1 }) => row.untagged == Untagged::Line { w: 1 };
    r.open().eq(&like.open) => row.open == like.open;
    r.json().eq(&like.json) => to_bson(&row.json).is_ok_and(|json| same_json(&json, &to_bson(&like.json).unwrap()));
    r.flat().eq(&like.flat) => row.flat == like.flat;
    r.flat().rest().w().gt(n) => row.flat.rest.as_ref().is_some_and(|size| size.w > n);
}

/// Untyped numbers are equal across their types.
fn same_json(left: &Bson, right: &Bson) -> bool {
    match (left, right) {
        (Bson::Array(left), Bson::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same_json(left, right))
        }
        (Bson::Document(left), Bson::Document(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, one)| right.get(key).is_some_and(|other| same_json(one, other)))
        }
        _ => left == right || from_bson::<f64>(left).is_ok_and(|left| from_bson(right) == Ok(left)),
    }
}

fn draw<Typed, Meaning: ?Sized>(rng: &mut Rng, cases: Cases<Typed, Meaning>, rows: &[Row]) -> Case<Typed, Meaning> {
    let like = pick(rng, rows).clone();
    pick(rng, cases)(rng, like)
}

fn filter(rng: &mut Rng, rows: &[Row], depth: u8) -> Case<Filter<Row>, Holds> {
    if depth == 0 {
        return draw(rng, FILTERS, rows);
    }
    let ((left, first, one), (right, second, other)) = (filter(rng, rows, depth - 1), filter(rng, rows, depth - 1));
    match rng.u8(..8) {
        0 | 1 => (left & right, Box::new(move |row| first(row) && second(row)), format!("({one}) & ({other})")),
        2..=4 => (left | right, Box::new(move |row| first(row) || second(row)), format!("({one}) | ({other})")),
        5 | 6 => (!left, Box::new(move |row| !first(row)), format!("!({one})")),
        _ => (left | Filter::any([]), first, one),
    }
}

async fn check_filter(db: &Odm, rows: &[Row], (filter, holds, source): Case<Filter<Row>, Holds>) -> usize {
    let (expected, rest): (Vec<_>, Vec<_>) = rows.iter().partition(|row| holds(row));
    for (filter, expected) in [(filter.clone(), &expected), (!filter, &rest)] {
        let shown = filter.to_document().unwrap();
        let found = db.find::<Row>().filter(|_| filter).distinct(|r| r.id()).await;
        assert_eq!(found.map_err(|error| error.to_string()), Ok(ids(expected.iter().copied())), "{source}\n{shown}");
    }
    expected.len()
}

#[odm_core::test(schema = schema![Row])]
async fn every_filter_and_its_negation_agree_with_rust(db: Odm) {
    let mut rng = Rng::with_seed(1);
    let rows = fill(&db, &mut rng).await;
    for (at, case) in FILTERS.iter().enumerate() {
        let mut has_split = false;
        for like in rows.iter().skip(at % 3).step_by(3) {
            has_split |= (1..rows.len()).contains(&check_filter(&db, &rows, case(&mut rng, like.clone())).await);
        }
        assert!(has_split, "{} never told two rows apart", case(&mut rng, rows[0].clone()).2);
    }
}

#[odm_core::test(schema = schema![Row])]
async fn combined_filters_agree_with_rust(db: Odm) {
    let mut rng = Rng::with_seed(2);
    let rows = fill(&db, &mut rng).await;
    for round in 0..200 {
        check_filter(&db, &rows, filter(&mut rng, &rows, 1 + round % 3)).await;
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

cases! { UPDATES: Cases<Update<Row>, Changes>, |r, row, n, text, like|
    r.rank().inc(n) => row.rank += n;
    r.rank().mul(n % 3) => row.rank *= n % 3;
    r.rank().max(n) => row.rank = row.rank.max(n);
    r.year().min(n) => row.year = Some(row.year.map_or(n, |year| year.min(n)));
    r.year().dec(n) => row.year = Some(row.year.unwrap_or(0) - n);
    r.year().mul(-1) => row.year = row.year.map(|year| -year);
    r.year().set(like.year) => row.year = like.year;
    r.name().set(text) => row.name = text.into();
    r.nick().max(text) => row.nick = row.nick.take().max(Some(text.into()));
    r.nick().unset() => row.nick = None;
    r.ratio().inc(0.5) => row.ratio = Some(row.ratio.unwrap_or(0.0) + 0.5);
    r.ratio().mul(1.5) => row.ratio = row.ratio.map(|ratio| ratio * 1.5);
    r.single().inc(-0.1) => row.single -= 0.1;
    r.price().inc(Decimal::new(n.into(), 1)) => row.price += Decimal::new(n.into(), 1);
    r.price().mul(Decimal::from(n % 3)) => row.price *= Decimal::from(n % 3);
    r.cents().inc(Cents(n)) => row.cents.0 += n;
    r.flag().max(like.flag) => row.flag |= like.flag;
    r.owner().set(like.owner) => row.owner = like.owner;
    r.tags().push(text) => row.tags.push(text.into());
    r.tags().add_to_set(text) => add_new(&mut row.tags, text.into());
    r.tags().pull(text) => row.tags.retain(|tag| tag != text);
    r.tags().pop_last() => row.tags.truncate(row.tags.len().saturating_sub(1));
    r.tags().at(0).set(text) => row.tags.iter_mut().take(1).for_each(|tag| *tag = text.into());
    r.numbers().push_all([n, n]) => row.numbers.get_or_insert_default().extend([n, n]);
    r.numbers().pull_where(|x| x.lt(n) | x.eq(5)) => row.numbers.iter_mut().for_each(|list| list.retain(|x| *x >= n && *x != 5));
    r.numbers().each().inc(n) => row.numbers.iter_mut().flatten().for_each(|x| *x += n);
    r.numbers().unset() => row.numbers = None;
    r.gaps().add_to_set(like.year) => add_new(&mut row.gaps, like.year);
    r.gaps().pull(None::<i32>) => row.gaps.retain(Option::is_some);
    r.gaps().each().max(n) => row.gaps.iter_mut().for_each(|x| *x = Some(n).max(*x));
    r.gaps().each().unset() => row.gaps.fill(None);
    r.grid().push(vec![n]) => row.grid.push(vec![n]);
    r.grid().pull(vec![n]) => row.grid.retain(|line| *line != [n]);
    r.grid().each().push(n) => row.grid.iter_mut().for_each(|line| line.push(n));
    r.grid().pop_first() => row.grid = row.grid.iter().skip(1).cloned().collect();
    r.set().push(n) => row.set.extend([n]);
    r.set().pull_all([n, 0]) => row.set.retain(|x| ![n, 0].contains(x));
    r.pair().set(&like.pair) => row.pair = like.pair.clone();
    r.part().size().inc(-1) => row.part.iter_mut().for_each(|part| part.size -= 1);
    r.part().note().set(text) => row.part.iter_mut().for_each(|part| part.note = Some(text.into()));
    r.part().set(&like.part) => row.part = like.part.clone();
    r.parts().set(&like.parts) => row.parts = like.parts.clone();
    r.parts().push_all(&like.part) => row.parts.extend(like.part.clone());
    r.parts().add_to_set(Part { size: 5, note: None }) => add_new(&mut row.parts, Part { size: 5, note: None });
    r.parts().pull_all(&like.parts) => row.parts.retain(|part| !like.parts.contains(part));
    r.parts().pull_where(|part| part.size().eq(n)) => row.parts.retain(|part| part.size != n);
    r.parts().each().note().unset() => row.parts.iter_mut().for_each(|part| part.note = None);
    r.scores().get(text).inc(1) => *row.scores.entry(text.into()).or_default() += 1;
    r.scores().insert(text, n) => row.scores.extend([(text.to_owned(), n)]);
    r.scores().remove(text) => row.scores.retain(|key, _| key != text);
    r.by_number().get(n).size().inc(1) => row.by_number.get_mut(&n).into_iter().for_each(|part| part.size += 1);
    r.by_number().set(&like.by_number) => row.by_number = like.by_number.clone();
    r.color().set(like.color) => row.color = like.color;
    r.external().set(&like.external) => row.external = like.external.clone();
    r.external().newtype().inc(n) => if let Some(External::Newtype(x)) = &mut row.external { *x += n };
    r.externals().pull_all(&like.externals) => row.externals.retain(|x| !like.externals.contains(x));
    r.externals().push_all(&like.external) => row.externals.extend(like.external.clone());
    r.internal().set(&like.internal) => row.internal = like.internal.clone();
    r.internal().record().size().set(n) => if let Internal::Record { size } = &mut row.internal { *size = n };
    r.internals().pull(&like.internal) => row.internals.retain(|x| *x != like.internal);
    r.internals().each().record().size().inc(1) => for x in &mut row.internals { if let Internal::Record { size } = x { *size += 1 } };
    r.adjacent().set(&like.adjacent) => row.adjacent = like.adjacent.clone();
    r.adjacent().list().push(n) => if let Adjacent::List(list) = &mut row.adjacent { list.push(n) };
    r.untagged().set(&like.untagged) => row.untagged = like.untagged.clone();
    r.open().set(&like.open) => row.open = like.open.clone();
    r.flat().rest().set(&like.flat.rest) => row.flat.rest = like.flat.rest.clone();
    r.flat().rest().w().inc(n) => row.flat.rest.iter_mut().for_each(|size| size.w += n);
}

// Elements are chosen by what they held before the whole update, so in a sequence these come first.
cases! { CHOOSING_UPDATES: Cases<Update<Row>, Changes>, |r, row, n, text, like|
    r.parts().matching(|p| p.size().gte(n)).size().inc(1) => row.parts.iter_mut().filter(|p| p.size >= n).for_each(|p| p.size += 1);
    r.parts().matching(|p| p.note().is_none()).note().set(text) => for p in &mut row.parts { p.note.get_or_insert(text.into()); };
    r.tags().matching(|tag| tag.ne(text)).set("a") => row.tags.iter_mut().filter(|tag| *tag != text).for_each(|tag| *tag = "a".into());
    r.gaps().matching(|x| x.is_none() | x.eq(n)).set(0) => row.gaps.iter_mut().filter(|x| x.is_none_or(|x| x == n)).for_each(|x| *x = Some(0));
    r.internals().matching(|x| x.is_unit()).set(&like.internal) => row.internals.iter_mut().filter(|x| **x == Internal::Unit).for_each(|x| *x = like.internal.clone());
}

#[track_caller]
fn assert_rows(found: &[Row], expected: &[Row], source: &str) {
    assert_eq!(ids(found), ids(expected), "{source}");
    for (found, expected) in found.iter().zip(expected).filter(|(found, expected)| found != expected) {
        let [found, expected] = [found, expected].map(|row| to_bson(row).unwrap().as_document().unwrap().clone());
        let differences = found.iter().zip(&expected).filter(|(found, expected)| found != expected);
        assert_eq!(differences.collect::<Vec<_>>(), [], "{source}");
    }
}

#[odm_core::test(schema = schema![Row])]
async fn every_update_agrees_with_rust(db: Odm) {
    let mut rng = Rng::with_seed(3);
    let (rows, dirty) = (fill(&db, &mut rng).await, stored::<Row>(&db).await);
    for case in UPDATES.iter().chain(CHOOSING_UPDATES) {
        let (like, mut expected) = (pick(&mut rng, &rows).clone(), rows.clone());
        let (update, change, source) = case(&mut rng, like);
        db.update_many::<Row>().all().set(|_| update).await.unwrap_or_else(|error| panic!("{source}: {error}"));
        expected.iter_mut().for_each(change);
        assert_rows(&all(&db).await, &expected, &source);
        db.collection::<Row>().delete_many(doc! {}).await.unwrap();
        db.collection::<Row>().insert_many(&dirty).await.unwrap();
    }
    assert_matches!(db.update::<Row>(0).set(|r| r.set().pop_first()).await, Err(odm_core::Error::Usage(_)));
}

#[odm_core::test(schema = schema![Row])]
async fn combined_updates_agree_with_rust_through_every_call(db: Odm) {
    let mut rng = Rng::with_seed(4);
    for _ in 0..6 {
        db.delete_many::<Row>().all().await.unwrap();
        let mut rows = fill(&db, &mut rng).await;
        for _ in 0..40 {
            let first = if rng.u8(..8) == 0 { CHOOSING_UPDATES } else { UPDATES };
            let (mut update, mut changes, mut source) = (Update::all([]), Vec::new(), String::new());
            for cases in [first, UPDATES, UPDATES].into_iter().take(rng.usize(1..4)) {
                let (next, change, next_source) = draw(&mut rng, cases, &rows);
                (update, source) = (update & next, format!("{source}{next_source}; "));
                changes.push(change);
            }
            let ((filter, holds, condition), call, id) = (filter(&mut rng, &rows, 1), rng.u8(..5), rng.i32(0..ROWS));
            let source = format!("call {call} on {id}: {source}where {condition}");
            let last = rows.iter().rev().find(|row| holds(row)).map(|row| row.id);
            let is_chosen = |row: &&mut Row| match call {
                0 => holds(row),
                1 => holds(row) && row.id == id,
                2 => Some(row.id) == last,
                _ => row.id == id,
            };
            let (mut matched, mut changed) = (0, 0);
            for row in rows.iter_mut().filter(is_chosen) {
                let before = row.clone();
                changes.iter().for_each(|change| change(row));
                (matched, changed) = (matched + 1, changed + u64::from(*row != before));
            }
            let edited = rows[id as usize].clone();
            let counts = match call {
                0 => db.update_many::<Row>().filter(|_| filter).set(|_| update).await.map(Some),
                1 => db.update::<Row>(id).filter(|_| filter).set(|_| update).await.map(Some),
                2 => db.update_one::<Row>().filter(|_| filter).sort(|r| r.id().desc()).set(|_| update).await.map(Some),
                3 => db.modify(id, move |row: &mut Row| *row = edited.clone()).await.map(|_| None),
                _ => db.replace(edited).await.map(|_| None),
            };
            if let Some(counts) = counts.unwrap_or_else(|error| panic!("{source}: {error}")) {
                // Storing a value in its usual spelling counts as a change too.
                assert!(counts.matched == matched && (changed..=matched).contains(&counts.modified), "{source}");
            }
            assert_rows(&all(&db).await, &rows, &source);
        }
        let kept = db.collection::<Row>().count_documents(doc! { "$expr": { "$eq": ["$foreign", "$_id"] } }).await;
        assert_eq!(kept.unwrap(), ROWS as u64);
    }
}

type Order = (Sort<Row>, Sort<Row>, fn(&Row, &Row) -> Ordering);

fn orders() -> Vec<Order> {
    macro_rules! orders {
        (|$r:ident, $row:ident| $($field:expr => $key:expr;)*) => {{
            let $r = Row::fields();
            vec![$(($field.asc(), $field.desc(), |left, right| {
                let [left, right] = [left, right].map(|$row| $key);
                PartialOrd::partial_cmp(&left, &right).unwrap()
            })),*]
        }};
    }
    orders! { |r, row|
        r.rank() => row.rank;
        r.year() => row.year;
        r.name() => &row.name;
        r.nick() => &row.nick;
        r.ratio() => row.ratio;
        r.price() => row.price;
        r.cents() => row.cents;
        r.at() => row.at;
        r.flag() => row.flag;
        r.tags().at(0) => row.tags.first();
        r.gaps().at(1) => row.gaps.get(1).copied().flatten();
        r.part().size() => row.part.as_ref().map(|part| part.size);
        r.part().note() => row.part.as_ref().and_then(|part| part.note.as_ref());
        r.scores().get("a.b") => row.scores.get("a.b");
        r.by_number().get(0).size() => row.by_number.get(&0).map(|part| part.size);
        r.external().newtype() => if let Some(External::Newtype(x)) = row.external { Some(x) } else { None };
        r.internal().record().size() => if let Internal::Record { size } = row.internal { Some(size) } else { None };
        r.flat().rest().w() => row.flat.rest.as_ref().map(|size| size.w);
    }
}

#[odm_core::test(schema = schema![Row])]
async fn sorts_agree_with_rust_and_pages_visit_every_row_once_both_ways(db: Odm) {
    let mut rng = Rng::with_seed(5);
    let (rows, orders) = (fill(&db, &mut rng).await, orders());
    for first in (0..orders.len()).chain(0..orders.len()) {
        let (filter, holds, source) = filter(&mut rng, &rows, 0);
        let (mut query, mut expected) = (db.find::<Row>(), rows.clone());
        if rng.bool() {
            query = query.filter(|_| !filter);
            expected.retain(|row| !holds(row));
        }
        let mut keys = vec![(first, rng.bool())];
        keys.extend((0..rng.usize(..3)).map(|_| (rng.usize(..orders.len()), rng.bool())));
        for (at, falls) in &keys {
            query = query.sort(|_| if *falls { &orders[*at].1 } else { &orders[*at].0 }.clone());
        }
        for (at, falls) in keys.iter().rev() {
            expected
                .sort_by(|left, right| if *falls { orders[*at].2(right, left) } else { orders[*at].2(left, right) });
        }
        let (query, size, source) = (query.sort(|r| r.id().asc()), rng.u64(3..9), format!("{keys:?}, {source}"));
        assert_eq!(ids(&query.clone().await.unwrap()), ids(&expected), "{source}");

        let mut pages = vec![query.clone().page(size, None).await.unwrap()];
        while let Some(next) = pages.last().unwrap().next.clone() {
            assert!(pages.len() < rows.len(), "{source}");
            pages.push(query.clone().page(size, Some(&next)).await.unwrap());
        }
        assert_eq!(ids(pages.iter().flat_map(|page| &page.items)), ids(&expected), "{source}");
        for pair in pages.windows(2) {
            let back = query.clone().page(size, pair[1].previous.as_deref()).await.unwrap();
            assert_eq!(
                (ids(&back.items), back.previous.is_some()),
                (ids(&pair[0].items), pair[0].previous.is_some()),
                "{source}"
            );
        }
        let last = query.offset_page(pages.len() as u64 - 1, size).await.unwrap();
        assert_eq!(
            (ids(&last.items), last.total),
            (ids(&pages.pop().unwrap().items), expected.len() as u64),
            "{source}"
        );
    }
}

#[derive(Debug, PartialEq, View)]
#[odm(of = Row)]
struct Brief {
    rank: i32,
    year: Option<i32>,
    #[odm(from = part.size)]
    size: Option<i32>,
    #[odm(first = 1)]
    parts: Vec<Part>,
    #[odm(last = 2)]
    tags: Vec<String>,
    #[odm(from = flat.rest)]
    area: Option<Size>,
}

#[odm_core::test(schema = schema![Row])]
async fn views_and_distinct_values_agree_with_rust(db: Odm) {
    let rows = fill(&db, &mut Rng::with_seed(6)).await;
    let brief = |row: &Row| Brief {
        rank: row.rank,
        year: row.year,
        size: row.part.as_ref().map(|part| part.size),
        parts: row.parts.iter().take(1).cloned().collect(),
        tags: row.tags[row.tags.len().saturating_sub(2)..].to_vec(),
        area: row.flat.rest.clone(),
    };
    let mut sorted = rows.clone();
    let by_id = db.find::<Row>().sort(|r| r.id().asc());
    assert_eq!(by_id.select::<Brief>().await.unwrap(), Vec::from_iter(sorted.iter().map(brief)));
    // A computed sort key makes the query a pipeline, which projects in its own way.
    sorted.sort_by_key(|row| row.rank);
    let by_rank = db.find::<Row>().sort(|r| r.rank().asc().then(r.id().asc()));
    assert_eq!(by_rank.select::<Brief>().await.unwrap(), Vec::from_iter(sorted.iter().map(brief)));

    fn different<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
        Vec::from_iter(BTreeSet::from_iter(values))
    }
    let find = || db.find::<Row>();
    assert_eq!(find().distinct(|r| r.rank()).await.unwrap(), different(rows.iter().map(|row| row.rank)));
    assert_eq!(find().distinct(|r| r.year()).await.unwrap(), different(rows.iter().filter_map(|row| row.year)));
    assert_eq!(
        find().distinct(|r| r.tags().each()).await.unwrap(),
        different(rows.iter().flat_map(|row| row.tags.clone()))
    );
    let sizes = different(rows.iter().flat_map(|row| &row.parts).map(|part| part.size));
    assert_eq!(find().distinct(|r| r.parts().each().size()).await.unwrap(), sizes);
    assert_eq!(find().distinct(|r| r.color()).await.unwrap().len(), 2);
    assert_eq!(find().distinct(|r| r.owner()).await.unwrap().len(), 2);
}
