//! Filters, sorts, pages and updates on dirty data, against plain Rust over the decoded values.

use std::collections::BTreeMap;

use mongodb::bson::{Bson, Document, doc};
use odm_core::prelude::*;

#[derive(Clone, Debug, PartialEq, Embedded)]
struct Part {
    #[odm(default = "five")]
    size: i32,
    note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "rows")]
struct Row {
    id: i32,
    #[odm(default = "five", alias = "old_rank")]
    rank: i32,
    #[odm(none_as = ["", "n/a"])]
    year: Option<i32>,
    #[odm(one_or_many, default)]
    tags: Vec<String>,
    part: Option<Part>,
    parts: Vec<Part>,
    scores: BTreeMap<String, i32>,
}

#[derive(Debug, PartialEq, View)]
#[odm(of = Row)]
struct Brief {
    rank: i32,
    #[odm(from = part.size)]
    size: Option<i32>,
    #[odm(first = 1)]
    parts: Vec<Part>,
}

fn five() -> i32 {
    5
}

const TEXTS: [&str; 5] = ["a", "$rank", "a.b", r"\E.*", "É\n"];

async fn fill(db: &Odm, random: &mut fastrand::Rng) -> Vec<Row> {
    let row = |id: i32| {
        let mut number =
            || [Bson::Int32(random.i32(3..8)), Bson::Int64(5), Bson::Double(6.0)][random.usize(0..3)].clone();
        let (one, two, three) = (number(), number(), number());
        let text = TEXTS[random.usize(..TEXTS.len())];
        let parts = [
            doc! {},
            doc! { "note": text, "size": one.clone() },
            doc! { "size": two.clone(), "note": null, "extra": 1 },
        ];
        let choices = doc! {
            "rank": [one], "old_rank": [two], "year": [null, "", "n/a", three], "tags": [text, [], ["a", text]],
            "part": [null, parts[0].clone(), parts[1].clone(), parts[2].clone()],
        };
        let mut row = doc! { "_id": id, "parts": parts[random.usize(0..3)..random.usize(2..4)].to_vec(), "scores": { text: random.i32(3..8) } };
        for (key, options) in choices {
            let options = options.as_array().unwrap();
            row.extend(options.get(random.usize(..=options.len())).map(|value| (key, value.clone())));
        }
        row
    };
    let rows: Vec<Document> = (0..40).map(row).collect();
    db.collection::<Row>().insert_many(rows).await.unwrap();
    db.find::<Row>().sort(|r| r.id().asc()).await.unwrap()
}

type Predicate = Box<dyn Fn(&Row) -> bool>;

fn filter(random: &mut fastrand::Rng, rows: &[Row], depth: u8) -> (Filter<Row>, Predicate) {
    let (r, n, text) = (Row::fields(), random.i32(3..8), TEXTS[random.usize(..TEXTS.len())]);
    let like = rows[random.usize(..rows.len())].clone();
    match random.u8(0..if depth == 0 { 16 } else { 24 }) {
        0 => (r.rank().eq(n), Box::new(move |row| row.rank == n)),
        1 => (r.rank().lt(n), Box::new(move |row| row.rank < n)),
        2 => (r.year().is_none(), Box::new(|row| row.year.is_none())),
        3 => (r.year().lte(n), Box::new(move |row| row.year.is_some_and(|year| year <= n))),
        4 => (r.tags().contains(text), Box::new(move |row| row.tags.iter().any(|tag| tag == text))),
        5 => (r.tags().len().lt(2), Box::new(|row| row.tags.len() < 2)),
        6 => (
            r.tags().any(|tag| tag.starts_with(text)),
            Box::new(move |row| row.tags.iter().any(|tag| tag.starts_with(text))),
        ),
        7 => (r.part().size().gte(n), Box::new(move |row| row.part.as_ref().is_some_and(|part| part.size >= n))),
        8 => (r.part().eq(&like.part), Box::new(move |row| row.part == like.part)),
        9 => (r.parts().eq(&like.parts), Box::new(move |row| row.parts == like.parts)),
        10 => (
            r.parts().any(|part| part.size().eq(n) & part.note().is_none()),
            Box::new(move |row| row.parts.iter().any(|part| part.size == n && part.note.is_none())),
        ),
        11 => (
            r.parts().all(|part| part.note().ne(text)),
            Box::new(move |row| row.parts.iter().all(|part| part.note.as_deref() != Some(text))),
        ),
        12 => (r.scores().get(text).gt(n), Box::new(move |row| row.scores.get(text).is_some_and(|score| *score > n))),
        13 => (
            r.scores().any_value(|score| score.eq(n)),
            Box::new(move |row| row.scores.values().any(|score| *score == n)),
        ),
        14 => (r.tags().eq(&like.tags), Box::new(move |row| row.tags == like.tags)),
        15 => (Filter::any([]), Box::new(|_| false)),
        kind => {
            let ((left, first), (right, second)) = (filter(random, rows, depth - 1), filter(random, rows, depth - 1));
            match kind % 3 {
                0 => (left & right, Box::new(move |row| first(row) && second(row))),
                1 => (left | right, Box::new(move |row| first(row) || second(row))),
                _ => (!left, Box::new(move |row| !first(row))),
            }
        }
    }
}

type Change = Box<dyn Fn(&mut Row)>;

fn update(random: &mut fastrand::Rng) -> (Update<Row>, Change) {
    let (r, n, text) = (Row::fields(), random.i32(3..8), TEXTS[random.usize(..TEXTS.len())]);
    match random.u8(0..9) {
        0 => (r.rank().inc(1), Box::new(|row| row.rank += 1)),
        1 => (r.year().min(n), Box::new(move |row| row.year = Some(row.year.map_or(n, |year| year.min(n))))),
        2 => (r.year().set(None), Box::new(|row| row.year = None)),
        3 => (r.tags().push(text), Box::new(move |row| row.tags.push(text.into()))),
        4 => (r.tags().pull(text), Box::new(move |row| row.tags.retain(|tag| tag != text))),
        5 => (r.part().size().inc(-1), Box::new(|row| row.part.iter_mut().for_each(|part| part.size -= 1))),
        6 => (
            r.parts().matching(|part| part.size().gte(n)).size().inc(1),
            Box::new(move |row| row.parts.iter_mut().filter(|part| part.size >= n).for_each(|part| part.size += 1)),
        ),
        7 => (r.scores().get(text).inc(1), Box::new(move |row| *row.scores.entry(text.into()).or_default() += 1)),
        _ => (
            r.parts().pull_where(|part| part.size().eq(n)),
            Box::new(move |row| row.parts.retain(|part| part.size != n)),
        ),
    }
}

#[odm_core::test(schema = schema![Row])]
async fn filters_agree_with_rust(db: Odm) {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = fill(&db, &mut random).await;
    for _ in 0..400 {
        let (filter, holds) = filter(&mut random, &rows, 2);
        let (shown, expected) =
            (filter.to_document().unwrap(), rows.iter().filter(|row| holds(row)).map(|row| row.id).collect::<Vec<_>>());
        let found = db.find::<Row>().filter(|_| filter).sort(|r| r.id().asc()).await.unwrap();
        assert_eq!(found.iter().map(|row| row.id).collect::<Vec<_>>(), expected, "{shown}");
    }
}

#[odm_core::test(schema = schema![Row])]
async fn updates_agree_with_rust(db: Odm) {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..8 {
        db.delete_many::<Row>().all().await.unwrap();
        let mut rows = fill(&db, &mut random).await;
        for _ in 0..15 {
            let ((filter, holds), (update, change), id) =
                (filter(&mut random, &rows, 1), update(&mut random), random.bool().then(|| random.i32(0..40)));
            let chosen: Vec<_> = rows.iter_mut().filter(|row| holds(row) && id.is_none_or(|id| id == row.id)).collect();
            let updated = match id {
                Some(id) => db.update::<Row>(id).filter(|_| filter).set(|_| update).await,
                None => db.update_many::<Row>().filter(|_| filter).set(|_| update).await,
            };
            assert_eq!(updated.unwrap().matched, chosen.len() as u64);
            chosen.into_iter().for_each(change);
            assert_eq!(db.find::<Row>().sort(|r| r.id().asc()).await.unwrap(), rows);
        }
    }
}

#[odm_core::test(schema = schema![Row])]
async fn pages_visit_every_row_once_in_both_directions(db: Odm) {
    let mut rows = fill(&db, &mut fastrand::Rng::with_seed(3)).await;
    rows.sort_by_key(|row| (std::cmp::Reverse(row.year), row.rank, row.id));
    let query = db.find::<Row>().sort(|r| r.year().desc().then(r.rank().asc()));
    let mut pages = vec![query.clone().page(7, None).await.unwrap()];
    while let Some(next) = pages.last().unwrap().next.clone() {
        pages.push(query.clone().page(7, Some(&next)).await.unwrap());
    }
    assert_eq!(pages.iter().flat_map(|page| page.items.clone()).collect::<Vec<_>>(), rows);
    for pair in pages.windows(2) {
        assert_eq!(query.clone().page(7, pair[1].previous.as_deref()).await.unwrap().items, pair[0].items);
    }
    assert!(matches!(query.clone().page(7, Some("AAAA")).await, Err(odm_core::Error::PageToken)));

    let brief = |row: &Row| Brief {
        rank: row.rank,
        size: row.part.as_ref().map(|part| part.size),
        parts: row.parts.iter().take(1).cloned().collect(),
    };
    assert_eq!(
        query.sort(|r| r.id().asc()).select::<Brief>().await.unwrap(),
        rows.iter().map(brief).collect::<Vec<_>>()
    );
    let ranks: std::collections::BTreeSet<_> = rows.iter().map(|row| row.rank).collect();
    assert_eq!(db.find::<Row>().distinct(|r| r.rank()).await.unwrap(), Vec::from_iter(ranks));
}
