//! `#[bucket]`: many events to a document. Users see events; only this module sees buckets.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use mongodb::options::FindOptions;

use crate::{
    Error, Result,
    bson::{Bson, DateTime, Document, doc},
    codec::{Raw, from_bytes, to_bytes},
    query::{Condition, Path, arithmetic, compile::Match},
    schema::{
        Shape,
        declaration::{Declaration, Statistic},
        link::LinkedModel,
        model::BucketShape,
        order::{self, Key, Number},
        version::overlaps,
    },
    store::{
        rule::{Done, Layout},
        target::Target,
        transaction::Patience,
    },
};

/// The bytes of events that one bucket takes. It leaves room under 16 MB, and keeps an append cheap.
const MAX_BYTES: usize = 8 << 20;
/// What an array spends on an element besides its value.
const ELEMENT_OVERHEAD: usize = 12;

pub(super) struct Buckets {
    shape: &'static BucketShape,
    keys: Vec<Path>,
    time: Path,
    statistics: Vec<(Path, Statistic)>,
}

/// Events that fit one bucket, after their size.
type Chunk = (usize, Vec<Bson>);

/// The fields that a bucket keeps about some events.
struct Summary {
    first: Bson,
    last: Bson,
    bytes: i64,
    /// The path in the bucket, the statistic and its value.
    statistics: Vec<(String, Statistic, Bson)>,
}

fn size(event: &Bson) -> Result<usize> {
    Ok(to_bytes(event)?.len() + ELEMENT_OVERHEAD)
}

impl Buckets {
    pub fn new(model: &LinkedModel, shape: &'static BucketShape) -> Self {
        let statistic = |(path, declared): (&Path, &Declaration)| {
            if let Declaration::Statistic(statistic) = declared { Some((path.clone(), *statistic)) } else { None }
        };
        let statistics = model.declarations().filter_map(statistic).collect();
        Self {
            shape,
            keys: shape.key.iter().map(|field| model.root.member(*field)).collect(),
            time: model.root.member(shape.time),
            statistics,
        }
    }

    /// The window of an event follows from its own time, so a late event lands where queries look for it.
    fn window(&self, event: &Bson) -> Option<(DateTime, DateTime)> {
        let (length, at) = (self.shape.window_millis?, self.time.natural(event).as_datetime()?.timestamp_millis());
        let start = at.saturating_sub(at.rem_euclid(length));
        Some((DateTime::from_millis(start), DateTime::from_millis(start.saturating_add(length))))
    }

    fn summarise(&self, events: &[Bson]) -> Result<Summary> {
        let values = |path: &Path| {
            events.iter().map(|event| path.natural(event)).filter(|value| *value != Bson::Null).collect::<Vec<_>>()
        };
        let mut statistics = Vec::new();
        for (path, statistic) in &self.statistics {
            let wide = match path.shape().required() {
                Shape::Integer { .. } => Shape::Integer { min: i64::MIN, max: i64::MAX, wide: true },
                Shape::Float { .. } => Shape::Float { single: false },
                other => other,
            };
            let value = match statistic {
                Statistic::Min => values(path).into_iter().min_by(order::compare),
                Statistic::Max => values(path).into_iter().max_by(order::compare),
                Statistic::Sum => {
                    let sum =
                        values(path).iter().try_fold(Bson::Int64(0), |sum, value| arithmetic::add(wide, &sum, value));
                    Some(sum.ok_or_else(|| Error::Overflow { path: path.to_string() })?)
                }
            };
            statistics.extend(value.map(|value| {
                (format!("{}.{}.{}", BucketShape::STATISTICS, path.dotted(), statistic.name()), *statistic, value)
            }));
        }
        let (first, last) = match events.first().and_then(|event| self.window(event)) {
            Some((start, end)) => (Some(start.into()), Some(end.into())),
            None => (
                values(&self.time).into_iter().min_by(order::compare),
                values(&self.time).into_iter().max_by(order::compare),
            ),
        };
        let bytes = events.iter().map(size).sum::<Result<usize>>()? as i64;
        Ok(Summary { first: first.unwrap_or_default(), last: last.unwrap_or_default(), bytes, statistics })
    }

    /// Everything in a bucket of exactly these events, but for its key.
    fn contents(&self, events: &[Bson]) -> Result<Document> {
        let Summary { first, last, bytes, statistics } = self.summarise(events)?;
        let shape = self.shape;
        let mut contents = to_bytes(
            &doc! { shape.start_key: first, shape.end_key: last, shape.count_key: events.len() as i64, BucketShape::BYTES: bytes },
        )?;
        for (path, _, value) in &statistics {
            contents = crate::codec::value::with_raw(value, |value| {
                crate::codec::splice::with(&contents, path, Some(value))
            })??;
        }
        let mut contents: Document = from_bytes(&contents)?;
        contents.insert(shape.events_key, events.to_vec());
        Ok(contents)
    }

    /// Appends events that fit one bucket: to any bucket of their group that has room, or else to a new one.
    async fn append(&self, target: Target<'_>, group: &Document, events: &[Bson]) -> Result<()> {
        let (shape, summary) = (self.shape, self.summarise(events)?);
        let in_group = Match::all(group.iter().map(|(key, value)| Match::op(key, "$eq", value.clone())));
        let mut has_room = Match::op(shape.count_key, "$lte", (shape.max - events.len()) as i64).and(Match::op(
            BucketShape::BYTES,
            "$lte",
            MAX_BYTES as i64 - summary.bytes,
        ));
        let (mut min, mut max) = (doc! { shape.start_key: summary.first }, doc! { shape.end_key: summary.last });
        let mut inc = doc! { shape.count_key: events.len() as i64, BucketShape::BYTES: summary.bytes };
        for (path, statistic, value) in summary.statistics {
            if let (Statistic::Sum, Some(Number::Whole(added))) = (statistic, Number::of(&value)) {
                has_room = has_room.and(if added < 0 {
                    Match::op(&path, "$gte", i64::MIN - added)
                } else {
                    Match::op(&path, "$lte", i64::MAX - added)
                });
            }
            match statistic {
                Statistic::Min => min.insert(path, value),
                Statistic::Max => max.insert(path, value),
                Statistic::Sum => inc.insert(path, value),
            };
        }
        let update =
            doc! { "$push": { shape.events_key: { "$each": events.to_vec() } }, "$inc": inc, "$min": min, "$max": max };
        let (with_room, mut patience) =
            (in_group.clone().and(has_room).render(), Patience::new(target.odm, target.options));
        let last = FindOptions::builder()
            .sort(doc! { BucketShape::SEQUENCE: -1 })
            .projection(doc! { BucketShape::SEQUENCE: 1 })
            .limit(-1)
            .build();
        let mut sequence = None;
        loop {
            if events.len() < shape.max
                && target.update(with_room.clone(), update.clone(), Vec::new(), false).await?.matched_count > 0
            {
                return Ok(());
            }
            // The number is read before the last look for room, so that of two writers who find none, one meets the unique index.
            let Some(next) = sequence.take() else {
                let last = target.find(in_group.clone().render(), last.clone()).await?.all().await?.pop();
                let number = |last: Vec<u8>| {
                    from_bytes::<Document>(&last).ok()?.get(BucketShape::SEQUENCE).and_then(Number::of)?.whole()
                };
                sequence = Some(last.and_then(number).map_or(0, |last| last.saturating_add(1)));
                continue;
            };
            let mut bucket = group.clone();
            bucket.insert(BucketShape::SEQUENCE, next);
            bucket.extend(self.contents(events)?);
            match target.insert(vec![crate::store::raw(to_bytes(&bucket)?)?], true).await?.pop() {
                None => return Ok(()),
                Some((_, Error::Duplicate { .. })) => patience.wait().await?,
                Some((_, error)) => return Err(error),
            }
        }
    }

    /// The buckets that can hold an event that passes `filter`.
    fn candidates(&self, filter: &Match) -> Match {
        match filter {
            Match::And(parts) => Match::all(parts.iter().map(|part| self.candidates(part))),
            Match::Or(parts) => Match::any(parts.iter().map(|part| self.candidates(part))),
            Match::Op { key, .. } if self.keys.iter().flat_map(Path::top_keys).any(|own| overlaps(&own, key)) => {
                filter.clone()
            }
            Match::Op { key, operator, operand: Bson::DateTime(at), negated: false } if *key == self.time.dotted() => {
                let earliest = self
                    .shape
                    .window_millis
                    .map(|length| DateTime::from_millis(at.timestamp_millis().saturating_sub(length)));
                let from = Match::op(self.shape.end_key, "$gte", *at)
                    .and(Match::all(earliest.map(|start| Match::op(self.shape.start_key, "$gte", start))));
                let until = Match::op(self.shape.start_key, "$lte", *at);
                match *operator {
                    "$gt" | "$gte" => from,
                    "$lt" | "$lte" => until,
                    "$eq" => from.and(until),
                    _ => Match::TRUE,
                }
            }
            _ => Match::TRUE,
        }
    }

    /// Takes the matching events out of one bucket by compare-and-swap. `None` if another writer was faster.
    async fn delete_from(&self, target: Target<'_>, bucket: &Document, filter: &Condition) -> Result<Option<u64>> {
        let stored = bucket.get_array(self.shape.events_key).map_or(&[][..], Vec::as_slice);
        let key: Document = self
            .keys
            .iter()
            .flat_map(Path::top_keys)
            .filter_map(|key| Some((key.clone(), bucket.get(key)?.clone())))
            .collect();
        let whole = |event: &Bson| {
            key.clone().into_iter().chain(event.as_document().cloned().unwrap_or_default()).collect::<Document>().into()
        };
        let kept: Vec<_> = stored.iter().filter(|event| !filter.holds(&whole(event))).cloned().collect();
        let read = |key: &str| Match::op(key, "$eq", bucket.get(key).cloned().unwrap_or_default());
        let unchanged = Match::all(["_id", self.shape.count_key, "_odm.touch"].map(|key| match key.split_once('.') {
            Some((books, counter)) => Match::op(
                key,
                "$eq",
                bucket.get_document(books).ok().and_then(|books| books.get(counter)).cloned().unwrap_or_default(),
            ),
            None => read(key),
        }));
        let done = match kept.len() {
            len if len == stored.len() => 1,
            0 => target.delete(unchanged.render(), false).await?,
            _ => {
                // The counter tells "one deleted and one appended" from "unchanged".
                let update = doc! { "$set": self.contents(&kept)?, "$inc": { "_odm.touch": 1i64 } };
                target.update(unchanged.render(), update, Vec::new(), false).await?.matched_count
            }
        };
        Ok((done > 0).then_some((stored.len() - kept.len()) as u64))
    }
}

impl Layout for Buckets {
    fn insert<'a>(&'a self, target: Target<'a>, values: &'a [Vec<u8>]) -> Done<'a> {
        Box::pin(async move {
            let mut groups: BTreeMap<Key, (Document, Vec<Chunk>)> = BTreeMap::new();
            for value in values {
                let mut event = Raw::document(value).to_bson()?;
                let window = self.window(&event).map(|(start, _)| (self.shape.start_key.to_owned(), start.into()));
                let mut take = |path: &Path| {
                    (
                        path.dotted(),
                        event.as_document_mut().and_then(|fields| fields.remove(path.dotted())).unwrap_or_default(),
                    )
                };
                let group: Document = self.keys.iter().map(&mut take).chain(window).collect();
                let bytes = size(&event)?;
                if bytes > MAX_BYTES {
                    return Err(Error::TooLarge(format!(
                        "an event of `{}` may take {} MB",
                        target.model.collection,
                        MAX_BYTES >> 20
                    )));
                }
                let (_, chunks) = groups.entry(Key::of(&group.clone().into())).or_insert((group, Vec::new()));
                match chunks
                    .last_mut()
                    .filter(|(total, events)| events.len() < self.shape.max && total + bytes <= MAX_BYTES)
                {
                    Some((total, events)) => {
                        *total += bytes;
                        events.push(event);
                    }
                    None => chunks.push((bytes, vec![event])),
                }
            }
            let mut done = 0;
            for (group, (_, events)) in groups
                .values()
                .flat_map(|(group, chunks)| chunks.iter().map(move |chunk| (group, chunk)))
                .collect::<Vec<_>>()
            {
                self.append(target, group, events).await.map_err(|error| error.after(done))?;
                done += if target.in_transaction() { 0 } else { events.len() as u64 };
            }
            Ok(())
        })
    }

    fn unpack(&self, filter: &Match) -> Vec<Document> {
        let key: Document =
            self.keys.iter().flat_map(Path::top_keys).map(|key| (key.clone(), format!("${key}").into())).collect();
        let events = format!("${}", self.shape.events_key);
        vec![
            doc! { "$match": self.candidates(filter).render() },
            doc! { "$unwind": &events },
            doc! { "$replaceWith": { "$mergeObjects": [key, events] } },
        ]
    }

    fn delete<'a>(&'a self, target: Target<'a>, filter: &'a Condition) -> BoxFuture<'a, Result<u64>> {
        Box::pin(async move {
            filter.check_local()?;
            let mut batches =
                target.find(self.candidates(&Match::of(filter)?).render(), FindOptions::default()).await?;
            let mut deleted = 0;
            while let Some(batch) = batches.next().await? {
                for bucket in batch.documents()? {
                    let (mut bucket, mut patience) =
                        (Some(from_bytes::<Document>(bucket?)?), Patience::new(target.odm, target.options));
                    while let Some(current) = bucket.take() {
                        match self.delete_from(target, &current, filter).await.map_err(|error| error.after(deleted))? {
                            Some(count) => deleted += count,
                            None => {
                                patience.wait().await?;
                                let again = target
                                    .find(doc! { "_id": { "$eq": current.get("_id") } }, FindOptions::default())
                                    .await?
                                    .all()
                                    .await?;
                                bucket = again.first().map(|again| from_bytes(again)).transpose()?;
                            }
                        }
                    }
                }
            }
            Ok(deleted)
        })
    }
}
