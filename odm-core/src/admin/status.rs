//! How many documents of each version are stored.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{
    Odm, Result,
    bson::{Bson, doc},
    codec::{from_bson, from_bytes},
    query::compile::Match,
    store::target::Target,
};

/// The versions in one collection. Of a `#[bucket]` it counts events.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct CollectionStatus {
    /// The collection.
    pub collection: String,
    /// The version that this program writes.
    pub current: u32,
    /// The versions that this program can read.
    pub known: RangeInclusive<u32>,
    /// How many documents each stored version has.
    pub versions: BTreeMap<u32, u64>,
    /// How many documents have something in their version field that is no version.
    pub malformed: u64,
}

impl CollectionStatus {
    /// How many documents are of a version before the current one.
    pub fn older(&self) -> u64 {
        self.versions.range(..self.current).map(|(_, count)| count).sum()
    }

    /// How many documents this program cannot read because of their version.
    pub fn unknown(&self) -> u64 {
        let unknown = self.versions.iter().filter(|(version, _)| !self.known.contains(version));
        unknown.map(|(_, count)| count).sum::<u64>() + self.malformed
    }
}

impl Odm {
    /// Counts the documents of each version, of every tenant, in each model's collection. It reads them all.
    pub async fn status(&self) -> Result<Vec<CollectionStatus>> {
        self.refuse_in_transaction("status")?;
        let mut all = Vec::new();
        for model in &self.engine().models {
            let (target, versions) = (Target::plain(self, model.index), &model.shape.versions);
            let stored = format!("${}", versions.key);
            // Whatever is no number falls into one group, so that garbage cannot make the answer large.
            let version = doc! { "$let": {
                "vars": { "v": { "$ifNull": [stored, 1] } },
                "in": { "$cond": [{ "$isNumber": "$$v" }, "$$v", Bson::Null] },
            } };
            let mut stages = match &target.plan().layout {
                Some(layout) => layout.unpack(&Match::TRUE),
                None => vec![doc! { "$match": model.of_own_kind(Match::TRUE).render() }],
            };
            stages.push(doc! { "$group": { "_id": version, "count": { "$sum": 1 } } });
            let (collection, current, known) = (model.catalogue_id(), versions.current, versions.known());
            let mut status = CollectionStatus { collection, current, known, versions: BTreeMap::new(), malformed: 0 };
            for group in target.aggregate(stages, 1_000).await?.all().await? {
                let Group { version, count } = from_bytes(&group)?;
                match from_bson(&version).ok().filter(|version| *version > 0) {
                    Some(version) => *status.versions.entry(version).or_default() += count,
                    None => status.malformed += count,
                }
            }
            all.push(status);
        }
        Ok(all)
    }
}

#[derive(crate::Embedded)]
#[odm(no_builder)]
struct Group {
    #[odm(rename = "_id")]
    version: Bson,
    count: u64,
}
