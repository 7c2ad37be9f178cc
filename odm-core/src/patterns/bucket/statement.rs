//! The upsert that adds events to a bucket with room for them. It is written as bytes, since a call has many.

use super::{
    Buckets, MAX_BYTES,
    append::{Chunk, Group},
    summary::{SUMMARISED, Summary},
};
use crate::{
    Result,
    bson::Bson,
    codec::{CodecError, Raw, Stored, Tag, Writer},
    schema::{declaration::Statistic, model::BucketShape},
};

type Written<T = ()> = Result<T, CodecError>;

/// Appends `value` under each of `keys` in turn: `{a: {b: value}}` has the keys `a` and `b`.
fn nested(out: &mut Writer, keys: &[&str], value: &dyn Fn(&mut Writer) -> Written<Tag>) -> Written {
    match keys {
        [] => Ok(()),
        [key] => out.entry(key, value),
        [key, inner @ ..] => out.entry(key, |out| out.document(|out| nested(out, inner, value))),
    }
}

fn put(out: &mut Writer, keys: &[&str], value: &impl Stored) -> Written {
    nested(out, keys, &|out| value.write(out))
}

impl Buckets {
    pub(super) fn statement(&self, group: &Group, chunk: &Chunk) -> Result<Vec<u8>> {
        let events = &group.events[chunk.events.clone()];
        let (summary, ids) = (self.summarise(events)?, self.ids(events)?);
        let mut out = Writer::with_capacity(1_024 + events.iter().map(|event| event.len() + 8).sum::<usize>());
        out.document(|out| {
            out.entry("q", |out| {
                out.document(|out| {
                    self.write_room_test(group, &summary, out)?;
                    // A unique index does not see a repeat within one document.
                    ids.iter().try_for_each(|(path, ids)| put(out, &[path, "$nin"], ids))
                })
            })?;
            out.entry("u", |out| {
                out.document(|out| {
                    self.write_summary(&summary, out)?;
                    put(out, &["$setOnInsert", BucketShape::SEQUENCE], &chunk.sequence)?;
                    let list = |out: &mut Writer| out.raw_array(events.iter().map(|event| Raw::document(event)));
                    nested(out, &["$push", self.shape.events_key, "$each"], &list)
                })
            })?;
            put(out, &["upsert"], &true)
        })?;
        Ok(out.into_bytes())
    }

    /// The bucket is one of the group's last, and none of its counts or sums would pass its limit.
    fn write_room_test(&self, group: &Group, summary: &Summary, out: &mut Writer) -> Written {
        self.shared_values(group).try_for_each(|(key, value)| put(out, &[key, "$eq"], &value))?;
        // Without this bound, a group with many full buckets would be searched for room on each append.
        put(out, &[BucketShape::SEQUENCE, "$gte"], &group.next.saturating_sub(1))?;
        for (path, statistic, value) in summary {
            let (Statistic::Sum, Bson::Int64(added)) = (statistic, value) else { continue };
            match () {
                _ if path == self.shape.count_key => put(out, &[path, "$lte"], &(self.shape.max as i64 - added))?,
                _ if path == BucketShape::BYTES => put(out, &[path, "$lte"], &(MAX_BYTES as i64 - added))?,
                // It never exceeds the count.
                _ if path.rsplit('.').next() == Some(SUMMARISED) => {}
                _ if *added < 0 => put(out, &[path, "$not", "$lt"], &(i64::MIN - added))?,
                _ => put(out, &[path, "$not", "$gt"], &(i64::MAX - added))?,
            }
        }
        Ok(())
    }

    fn write_summary(&self, summary: &Summary, out: &mut Writer) -> Written {
        // The filter fixes the start of a window.
        let is_fixed = |path: &str| self.shape.window_millis.is_some() && path == self.shape.start_key;
        for (operator, wanted) in [("$inc", Statistic::Sum), ("$min", Statistic::Min), ("$max", Statistic::Max)] {
            let mut operands = summary.iter().filter(|(path, statistic, _)| *statistic == wanted && !is_fixed(path));
            out.entry(operator, |out| {
                out.document(|out| operands.try_for_each(|(path, _, value)| put(out, &[path], value)))
            })?;
        }
        Ok(())
    }
}
