//! `#[bucket]`: many events to a document. Users see events; only this module sees buckets.

mod append;
mod native;
mod read;
mod rewrite;
mod select;
mod statement;
mod summary;

use futures_util::future::BoxFuture;

use crate::{
    Error, Result,
    bson::{Bson, Document, bson, doc},
    codec::{Element, Raw, Tag, Writer, splice},
    query::{Condition, Path, compile::Match},
    schema::{
        declaration::{Declaration, Statistic},
        link::LinkedModel,
        model::BucketShape,
    },
    store::{
        read::{Batches, Plan, Query},
        rule::{Done, Layout},
        target::Target,
    },
};

/// The bytes of events that one bucket takes. It leaves room under 16 MB, and keeps an append cheap.
const MAX_BYTES: usize = 8 << 20;
/// What an array spends on an element besides its value.
const ELEMENT_OVERHEAD: usize = 12;

pub(super) fn layout(model: &LinkedModel, shape: &'static BucketShape) -> Box<dyn Layout> {
    if shape.native { Box::new(native::TimeSeries) } else { Box::new(Buckets::new(model, shape)) }
}

#[derive(Clone)]
struct Buckets {
    shape: &'static BucketShape,
    version_key: &'static str,
    keys: Vec<String>,
    time: Path,
    time_key: String,
    id: Option<Path>,
    statistics: Vec<(Path, Vec<Statistic>)>,
    /// Whether an event declares a field `_id`, which then is not free to hold its place.
    has_own_id: bool,
    sequences: append::Sequences,
}

impl Buckets {
    fn new(model: &LinkedModel, shape: &'static BucketShape) -> Self {
        let statistics = |path: &Path| {
            let statistic = |declared: &Declaration| match declared {
                Declaration::Statistic(statistic) => Some(*statistic),
                _ => None,
            };
            let all: Vec<_> = path.field()?.declared.iter().filter_map(statistic).collect();
            (!all.is_empty()).then(|| (path.clone(), all))
        };
        Self {
            shape,
            version_key: model.shape.versions.key,
            keys: shape.key.iter().map(|field| model.root.member(*field).dotted()).collect(),
            time: model.root.member(shape.time),
            time_key: model.root.member(shape.time).dotted(),
            id: shape.id.map(|field| model.root.member(field)),
            statistics: model.declared.iter().filter_map(statistics).collect(),
            has_own_id: crate::schema::link::fields_of(model.root.shape()).iter().any(|field| field.key == "_id"),
            sequences: append::Sequences::default(),
        }
    }

    fn is_key(&self, element: &Element<'_>) -> bool {
        self.keys.iter().any(|key| key.as_bytes() == element.key)
    }

    /// An event without its key, whose elements replace what `key` holds.
    #[inline]
    fn split(&self, mut event: Vec<u8>, key: &mut Vec<u8>) -> Result<Vec<u8>> {
        key.clear();
        splice::move_out(&mut event, |element| self.is_key(element), key)?;
        Ok(event)
    }

    /// A stored bucket's key, as elements to put before each event's own, and its events.
    fn parts<'a>(&self, bucket: &'a [u8]) -> Result<(Vec<u8>, impl Iterator<Item = Result<Raw<'a>>> + use<'a>)> {
        let (mut key, mut events) = (Vec::new(), None);
        for element in Raw::document(bucket).elements()? {
            match element? {
                element if self.is_key(&element) => key.extend(element.whole),
                element if element.key == self.shape.events_key.as_bytes() => events = Some(element.value.elements()?),
                _ => {}
            }
        }
        Ok((key, events.into_iter().flatten().map(|event| Ok(event?.value))))
    }
}

/// Appends the document that has the elements `key`, those of `event`, and then `more`.
#[inline]
fn join(key: &[u8], event: Raw<'_>, more: &[u8], out: &mut Writer) -> Result<Tag, crate::codec::CodecError> {
    let start = out.open()?;
    out.put(key);
    // What is no document has no fields, and is reported when it is decoded.
    let fields = event.bytes.get(4..event.bytes.len().saturating_sub(1)).filter(|_| event.tag == Tag::DOCUMENT);
    out.put(fields.unwrap_or_default());
    out.put(more);
    out.close(start, Tag::DOCUMENT)
}

/// What a read gives for a field of the event itself, with null for `None`.
#[inline]
fn value(path: &Path, event: Raw<'_>) -> Result<Bson> {
    let Some(field) = path.field() else { return Ok(Bson::Null) };
    let value = match field.keys().find_map(|key| event.get(key).transpose()).transpose()? {
        Some(stored) => stored.to_bson()?,
        None => field.default_value().unwrap_or_default(),
    };
    Ok(if path.shape().is_none(&value) { Bson::Null } else { value })
}

impl Layout for Buckets {
    fn check(&self, target: Target<'_>, value: &[u8]) -> Result<()> {
        match value.len() + ELEMENT_OVERHEAD > MAX_BYTES {
            true => Err(Error::TooLarge(format!(
                "an event of `{}` may take {} MB",
                target.model.collection,
                MAX_BYTES >> 20
            ))),
            false => Ok(()),
        }
    }

    fn insert<'a>(&'a self, target: Target<'a>, values: Vec<Vec<u8>>) -> Done<'a> {
        Box::pin(self.append(target, values))
    }

    fn holders(&self, filter: &Match) -> Match {
        self.candidates(filter)
    }

    fn unpack(&self, filter: &Match) -> Vec<Document> {
        let mut key: Document = self.keys.iter().map(|key| (key.clone(), format!("${key}").into())).collect();
        if !self.has_own_id {
            key.insert("_id", bson!({ "bucket": "$_id", "at": "$_odm_at" }));
        }
        let events = format!("${}", self.shape.events_key);
        vec![
            doc! { "$match": self.candidates(filter).render() },
            doc! { "$unwind": { "path": &events, "includeArrayIndex": "_odm_at" } },
            doc! { "$replaceWith": { "$mergeObjects": [key, events] } },
        ]
    }

    fn open<'a>(&'a self, target: Target<'a>, query: &Query, plan: &Plan) -> Option<BoxFuture<'a, Result<Batches>>> {
        read::open(self, target, query, plan)
    }

    fn summaries(&self, filter: &Match, field: &Path, period: i64) -> Option<(Match, Document)> {
        self.whole_summaries(filter, field, period)
    }

    fn delete<'a>(&'a self, target: Target<'a>, filter: &'a Condition) -> BoxFuture<'a, Result<u64>> {
        Box::pin(self.delete_events(target, filter))
    }

    fn rebuild<'a>(
        &'a self,
        target: Target<'a>,
        ids: &'a [Bson],
        dry_run: bool,
    ) -> BoxFuture<'a, Result<Vec<(Bson, String)>>> {
        Box::pin(self.rebuild_summaries(target, ids, dry_run))
    }

    fn convert<'a>(&'a self, target: Target<'a>, ids: &'a [Bson], dry_run: bool) -> BoxFuture<'a, Result<u64>> {
        Box::pin(self.convert_events(target, ids, dry_run))
    }
}
