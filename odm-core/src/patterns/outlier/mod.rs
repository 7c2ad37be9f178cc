//! `#[outlier]`: a list whose first members are inline, and the rest a document each in a side collection.
//!
//! Every change of the overflow also changes its owner's count, so two writers of one list always conflict.

mod members;

use std::collections::{HashMap, HashSet};

pub use members::Members;

use crate::{
    Model, Result,
    bson::{Bson, doc, oid::ObjectId},
    codec::{from_bson, from_bytes, splice, to_bytes, value::with_raw},
    query::{Condition, compile::Match, sort::SortKey},
    schema::{
        BOOKKEEPING,
        link::LinkedModel,
        order::Key,
        outlier::{Outlier, Overflow},
    },
    store::{
        read::Query,
        rule::{Done, Need, Rebuild, Rule, Watch},
        write::{Delta, EntryId, Link, Links, Origin, Work},
    },
};

/// Keeps a query for members far below the 16 MB that a command may take.
const MEMBERS_PER_QUERY: usize = 10_000;

pub(super) struct Spilling {
    name: String,
    outlier: Outlier,
    owners: Links,
}

/// The overflow of one owner, or those of `members` in it.
fn rows(owner: &Bson, members: Option<&[Bson]>) -> Condition {
    let fields = Overflow::fields();
    let among = members.map(|members| Condition::one_of(&fields.member().path, members.to_vec()));
    Condition::equals(&fields.owner().path, owner.clone()).and(Condition::all(among))
}

fn in_order(filter: Condition, limit: usize) -> Query {
    let sort = vec![SortKey::Field { path: Overflow::fields().member().path, descending: false }];
    Query { sort, limit: Some(limit as u64), ..Query::new(filter) }
}

impl Outlier {
    fn inline(&self, owner: &Bson) -> Vec<Bson> {
        if let Bson::Array(members) = self.list.natural(owner) { members } else { Vec::new() }
    }

    fn count_path(&self) -> String {
        format!("{BOOKKEEPING}.overflow.{}", self.list.dotted())
    }

    fn overflow_count(&self, owner: &Bson) -> i64 {
        let stored = self.count_path().split('.').try_fold(owner, |parent, key| parent.as_document()?.get(key));
        stored.and_then(|count| from_bson(count).ok()).unwrap_or(0)
    }
}

impl Spilling {
    pub fn of(model: &LinkedModel) -> impl Iterator<Item = Self> {
        model.outliers.iter().map(|outlier| Self {
            name: super::name("outlier", model, &outlier.list),
            outlier: outlier.clone(),
            owners: Links { model: model.index, keys: model.id.clone(), tenant: None },
        })
    }

    /// Stores the size of the overflow and the flag, and says whether either held something else.
    fn set_count(&self, work: &mut Work, owner: EntryId, count: i64) -> Result<bool> {
        let is_wrong = work.after(owner).is_some_and(|image| self.outlier.overflow_count(image) != count);
        if is_wrong && let Some(image) = work.edit(owner) {
            let bytes = to_bytes(image)?;
            *image = from_bytes(&with_raw(&count.into(), |count| {
                splice::with(&bytes, &self.outlier.count_path(), Some(count))
            })??)?;
        }
        Ok(work.set(owner, &self.outlier.flag, &(count > 0).into())? || is_wrong)
    }

    /// Drops repeats, moves what is over the cap out, and refills from the overflow. Says whether the list changed.
    /// The members in `trusted` are known not to be in the overflow.
    async fn settle(&self, work: &mut Work, entry: EntryId, trusted: &[Bson]) -> Result<bool> {
        let (Some(image), Outlier { list, max, overflow, .. }) = (work.delta(entry).after, &self.outlier) else {
            return Ok(false);
        };
        let (owner, count) = (self.owners.keys.natural(&image), self.outlier.overflow_count(&image));
        let (mut members, mut seen) = (self.outlier.inline(&image), HashSet::new());
        drop(image);
        let trusted: HashSet<_> = trusted.iter().map(Key::of).collect();
        let unsure: Vec<_> =
            members.iter().filter(|member| count > 0 && !trusted.contains(&Key::of(member))).cloned().collect();
        for unsure in unsure.chunks(MEMBERS_PER_QUERY) {
            for row in work.target(*overflow).open(&Query::new(rows(&owner, Some(unsure)))).await?.all().await? {
                seen.insert(Key::of(&from_bytes::<Overflow>(&row)?.member));
            }
        }
        members.retain(|member| seen.insert(Key::of(member)));
        for member in members.split_off(members.len().min(*max)) {
            work.stage(
                *overflow,
                &to_bytes(&Overflow { id: ObjectId::new(), owner: owner.clone(), member })?,
                Origin::Rule,
            )?;
        }
        if members.len() < *max && count > 0 {
            for row in work.load(*overflow, &in_order(rows(&owner, None), max - members.len()), *max).await? {
                members.extend(work.after(row).map(|row| Overflow::fields().member().path.natural(row)));
                work.delete(row);
            }
        }
        self.set_count(work, entry, count)?;
        work.set(entry, list, &list.shape().natural(&members.into()))
    }

    /// How many members each of these owners has in the side collection.
    async fn counts(&self, work: &Work, owners: Vec<Bson>) -> Result<HashMap<Key, i64>> {
        let pipeline = vec![
            doc! { "$match": Match::one_of("owner", owners).render() },
            doc! { "$group": { "_id": "$owner", "count": { "$sum": 1i64 } } },
        ];
        let groups = work.target(self.outlier.overflow).aggregate(pipeline, 1_000).await?.all().await?;
        let count = |group: &Vec<u8>| {
            let group: crate::bson::Document = from_bytes(group)?;
            Ok((Key::of(group.get("_id").unwrap_or(&Bson::Null)), group.get_i64("count").unwrap_or(0)))
        };
        groups.iter().map(count).collect()
    }
}

impl Rule for Spilling {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        let (all, paths) = (Need::Transaction, super::prefixes([&self.outlier.list]));
        vec![
            Watch { model: self.owners.model, insert: all, update: all, paths, ..Watch::default() },
            Watch { model: self.outlier.overflow, insert: all, delete: all, ..Watch::default() },
        ]
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, model: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(async move {
            for entry in batch.iter().copied().filter(|_| model == self.owners.model) {
                if work.origin(entry) != Origin::Rule && work.delta(entry).changes(&self.outlier.list) {
                    let trusted = work.before(entry).map(|before| self.outlier.inline(before));
                    self.settle(work, entry, &trusted.unwrap_or_default()).await?;
                }
            }
            Ok(())
        })
    }

    fn propagate<'a>(&'a self, work: &'a mut Work, model: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            let (owner, mut shifts) = (Overflow::fields().owner().path, HashMap::<Key, (Link, i64)>::new());
            for delta in deltas.iter().filter(|_| model == self.outlier.overflow) {
                for (row, shift) in [(&delta.before, -1), (&delta.after, 1)] {
                    if let Some(link) = row.as_deref().map(|row| Link { tenant: Bson::Null, key: owner.natural(row) }) {
                        shifts.entry(link.identity()).or_insert((link, 0)).1 += shift;
                    }
                }
            }
            let links: Vec<_> = shifts.values().map(|(link, _)| link.clone()).collect();
            for (key, owner) in work.resolve(&self.owners, &links, true).await? {
                if let (Some((_, shift)), Some(image)) = (shifts.get(&key), work.after(owner)) {
                    self.set_count(work, owner, (self.outlier.overflow_count(image) + shift).max(0))?;
                }
            }
            Ok(())
        })
    }

    fn derives(&self) -> Option<(usize, String)> {
        Some((self.owners.model, format!("{} inline, {}", self.outlier.max, self.outlier.flag.dotted())))
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], _: Rebuild<'a>) -> Done<'a> {
        Box::pin(async move {
            work.touch_entries(self.owners.model, entries).await?;
            let owners: Vec<_> =
                entries.iter().map(|entry| self.owners.keys.shape().natural(work.id(*entry))).collect();
            let counts = self.counts(work, owners.clone()).await?;
            for (entry, owner) in entries.iter().copied().zip(&owners) {
                if self.set_count(work, entry, counts.get(&Key::of(owner)).copied().unwrap_or(0))? {
                    work.report(entry, &self.outlier.flag, false, true);
                }
                if self.settle(work, entry, &[]).await? {
                    work.report(entry, &self.outlier.list, false, true);
                }
            }
            Ok(())
        })
    }
}
