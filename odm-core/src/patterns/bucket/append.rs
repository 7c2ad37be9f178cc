//! Storing events: one upsert for each bucket that they reach, and one command for all of those, or two side by side.
//!
//! An upsert takes the last bucket of its group if that has room, or else opens the bucket with the next number. Of two
//! writers who open the same one, the unique index refuses the second, who then finds room in the first's.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::{StreamExt, TryStreamExt, future, stream};
use mongodb::options::FindOptions;

use super::{Buckets, ELEMENT_OVERHEAD, MAX_BYTES, join, value};
use crate::{
    Error, Result,
    bson::{Bson, DateTime, Document, doc},
    codec::{Raw, Writer, from_bytes, splice},
    query::compile::Match,
    schema::{
        model::BucketShape,
        order::{Key, Number},
    },
    store::{commands, patience::Patience, target::Target},
};

/// How many groups' numbers are remembered.
const REMEMBERED: usize = 100_000;
/// How many groups are looked up at once.
const LOOKUPS: usize = 16;
/// From this many events on, half of the groups go in a second command: the server gives each command one core.
const SPLIT_EVENTS: usize = 500;

/// A namespace, the bytes of a key, and the start of a window.
type GroupId = (String, Vec<u8>, Option<i64>);

/// The number that each group's next bucket is likely to get. A wrong guess costs one more round.
#[derive(Clone, Default)]
pub(super) struct Sequences(Arc<Mutex<HashMap<GroupId, i64>>>);

impl Sequences {
    fn lock(&self) -> MutexGuard<'_, HashMap<GroupId, i64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remember(&self, group: &GroupId, next: i64) {
        let mut known = self.lock();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(group.clone(), next);
    }
}

/// The events, without their key, that share one key and one window.
pub(super) struct Group {
    id: GroupId,
    key: Document,
    pub events: Vec<Vec<u8>>,
    /// The number that the group's next bucket is expected to get.
    pub next: i64,
}

impl Group {
    fn key_values(&self) -> impl Iterator<Item = (&str, Bson)> {
        self.key.iter().map(|(key, value)| (key.as_str(), value.clone()))
    }
}

fn all_equal<'a>(values: impl Iterator<Item = (&'a str, Bson)>) -> Match {
    Match::all(values.map(|(key, value)| Match::op(key, "$eq", value)))
}

/// The events of one statement.
pub(super) struct Chunk {
    group: usize,
    pub events: std::ops::Range<usize>,
    /// The number of the bucket that it opens, if none has room.
    pub sequence: i64,
}

/// What became of the events of some chunks.
#[derive(Default)]
struct Outcome<'a> {
    stored: u64,
    /// The chunks that a unique index refused, because another writer came first.
    raced: Vec<&'a Chunk>,
    failure: Option<Error>,
}

impl Buckets {
    pub(super) async fn append(&self, target: Target<'_>, values: Vec<Vec<u8>>) -> Result<()> {
        let mut groups = self.groups(target, values)?;
        let (mut done, mut patience) = (0, Patience::new(target.odm, target.options));
        // A refusal would end a transaction, so there the guesses are checked first.
        for round in usize::from(target.in_transaction()).. {
            let mut attempt = async || {
                if round > 1 {
                    patience.wait().await?;
                }
                if round > 0 {
                    let lookups: Vec<_> = groups.iter_mut().map(|group| self.look_up(target, group)).collect();
                    stream::iter(lookups).buffer_unordered(LOOKUPS).try_collect::<()>().await?;
                }
                self.send(target, &mut groups, &mut done).await
            };
            attempt().await.map_err(|error| error.after(if target.in_transaction() { 0 } else { done }))?;
            if groups.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn groups(&self, target: Target<'_>, values: Vec<Vec<u8>>) -> Result<Vec<Group>> {
        let (mut groups, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
        // One buffer serves every event, since most find their group already there.
        let mut place = (Vec::new(), None);
        for whole in values {
            let event = self.split(whole, &mut place.0)?;
            if let Some(id) = &self.id
                && !seen.insert((place.0.clone(), Key::of(&value(id, Raw::document(&event))?)))
            {
                continue;
            }
            place.1 = self.window_start(self.time_of(Raw::document(&event))?);
            match groups.get_mut(&place) {
                Some(events) => events.push(event),
                None => drop(groups.insert(place.clone(), vec![event])),
            }
        }
        let namespace = target.collection().namespace().to_string();
        let group = |((key, window), events): ((Vec<u8>, _), _)| {
            let mut stored = Writer::default();
            join(&key, splice::EMPTY, &[], &mut stored)?;
            let stored: Document = from_bytes(stored.bytes())?;
            let id = (namespace.clone(), key, window);
            let key = self.keys.iter().map(|key| (key.clone(), stored.get(key).cloned().unwrap_or_default())).collect();
            Ok(Group { next: self.sequences.lock().get(&id).copied().unwrap_or(0), id, key, events })
        };
        groups.into_iter().map(group).collect()
    }

    /// The fields that every bucket of the group holds, with their values.
    pub(super) fn shared_values<'a>(&self, group: &'a Group) -> impl Iterator<Item = (&'a str, Bson)> {
        group.key_values().chain(group.id.2.map(|start| (self.shape.start_key, DateTime::from_millis(start).into())))
    }

    /// The path of the events' ids in a bucket, and the ids of these events.
    pub(super) fn ids(&self, events: &[Vec<u8>]) -> Result<Option<(String, Vec<Bson>)>> {
        let Some(id) = &self.id else { return Ok(None) };
        let ids = events.iter().map(|event| value(id, Raw::document(event))).collect::<Result<_>>()?;
        Ok(Some((format!("{}.{}", self.shape.events_key, id.dotted()), ids)))
    }

    /// Reads the group's next number, and drops the events that are stored already.
    async fn look_up(&self, target: Target<'_>, group: &mut Group) -> Result<()> {
        let sequence = BucketShape::SEQUENCE;
        let last = FindOptions::builder().sort(doc! { sequence: -1 }).projection(doc! { sequence: 1 }).limit(-1);
        let last = target.find(all_equal(self.shared_values(group)).render(), last.build()).await?.all().await?.pop();
        let number = |last: Vec<u8>| Number::of(from_bytes::<Document>(&last).ok()?.get(sequence)?)?.whole();
        group.next = last.and_then(number).map_or(0, |last| last.saturating_add(1));
        self.sequences.remember(&group.id, group.next);

        let (Some((path, ids)), Some(id)) = (self.ids(&group.events)?, &self.id) else { return Ok(()) };
        let mut stored = HashSet::new();
        for ids in ids.chunks(10_000) {
            let holders = all_equal(group.key_values()).and(Match::one_of(&path, ids.to_vec())).render();
            let only_ids = FindOptions::builder().projection(doc! { &path: 1 }).build();
            for bucket in target.find(holders, only_ids).await?.all().await? {
                for event in self.parts(&bucket)?.1 {
                    stored.insert(Key::of(&value(id, event?)?));
                }
            }
        }
        let mut ids = ids.iter();
        group.events.retain(|_| ids.next().is_some_and(|id| !stored.contains(&Key::of(id))));
        Ok(())
    }

    fn chunks(&self, groups: &[Group]) -> Vec<Chunk> {
        let mut chunks = Vec::<Chunk>::new();
        for (at, group) in groups.iter().enumerate() {
            let (mut bytes, mut sequence) = (0, group.next);
            for (index, event) in group.events.iter().enumerate() {
                bytes += event.len() + ELEMENT_OVERHEAD;
                let has_room =
                    |open: &&mut Chunk| index > 0 && open.events.len() < self.shape.max && bytes <= MAX_BYTES;
                match chunks.last_mut().filter(has_room) {
                    Some(open) => open.events.end += 1,
                    None => {
                        chunks.push(Chunk { group: at, events: index..index + 1, sequence });
                        (bytes, sequence) = (event.len() + ELEMENT_OVERHEAD, sequence.saturating_add(1));
                    }
                }
            }
        }
        chunks
    }

    /// Leaves in `groups` the events that a unique index refused.
    async fn send(&self, target: Target<'_>, groups: &mut Vec<Group>, done: &mut u64) -> Result<()> {
        let chunks = self.chunks(groups);
        let mut first: Vec<_> =
            chunks.iter().map(|chunk| self.statement(&groups[chunk.group], chunk)).collect::<Result<_>>()?;
        let events: usize = groups.iter().map(|group| group.events.len()).sum();
        let is_split = events >= SPLIT_EVENTS && !target.in_transaction();
        let middle = chunks.partition_point(|chunk| !is_split || chunk.group < groups.len() / 2);
        let second = first.split_off(middle);
        let (first, second) = future::join(
            self.send_in_turn(target, groups, &chunks[..middle], first),
            self.send_in_turn(target, groups, &chunks[middle..], second),
        )
        .await;
        *done += first.stored + second.stored;
        // A failure that may have stored events must not hide behind one that has not.
        let failures = first.failure.into_iter().chain(second.failure);
        failures.min_by_key(|error| !matches!(error, Error::OutcomeUnknown(_))).map_or(Ok(()), Err)?;

        let mut again = vec![Vec::new(); groups.len()];
        for chunk in first.raced.into_iter().chain(second.raced) {
            again[chunk.group].extend_from_slice(&groups[chunk.group].events[chunk.events.clone()]);
        }
        groups.iter_mut().zip(again).for_each(|(group, events)| group.events = events);
        groups.retain(|group| !group.events.is_empty());
        Ok(())
    }

    /// Sends the chunks' statements, up to the end of the first command that fails.
    async fn send_in_turn<'a>(
        &self,
        target: Target<'_>,
        groups: &[Group],
        mut unsent: &'a [Chunk],
        statements: Vec<Vec<u8>>,
    ) -> Outcome<'a> {
        let mut outcome = Outcome::default();
        for command in commands(statements) {
            let reply = match target.update_command(&command, false).await {
                Ok(reply) => reply,
                Err(error) => return Outcome { failure: Some(error), ..outcome },
            };
            let sent;
            (sent, unsent) = unsent.split_at(command.len());
            for opened in reply.upserted.iter().filter_map(|at| sent.get(*at)) {
                self.sequences.remember(&groups[opened.group].id, opened.sequence.saturating_add(1));
            }
            outcome.stored += sent.iter().map(|chunk| chunk.events.len() as u64).sum::<u64>();
            for (chunk, error) in reply.refused.into_iter().filter_map(|(at, error)| Some((sent.get(at)?, error))) {
                outcome.stored -= chunk.events.len() as u64;
                match error {
                    Error::Duplicate { fields, .. } if self.is_own_index(&fields) => outcome.raced.push(chunk),
                    error => outcome.failure = outcome.failure.or(Some(error)),
                }
            }
            if outcome.failure.is_some() {
                break;
            }
        }
        outcome
    }

    /// Whether looking again can get past a refusal by the index on these fields.
    fn is_own_index(&self, fields: &[String]) -> bool {
        let ids = self.id.as_ref().map(|id| format!("{}.{}", self.shape.events_key, id.dotted()));
        fields.last().is_some_and(|last| last == BucketShape::SEQUENCE || Some(last) == ids.as_ref())
    }
}
