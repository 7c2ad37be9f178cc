//! Finding and touching the documents that references name.

use std::collections::{BTreeMap, HashMap};

use mongodb::options::ReturnDocument;

use super::{EntryId, Work};
use crate::{
    Result,
    bson::{Bson, doc},
    query::{Condition, Path, compile::Match},
    schema::{BOOKKEEPING, order::Key},
    store::read::Query,
};

/// Names a target: its natural key, within a tenant if both sides of the reference have one.
#[derive(Clone)]
pub(crate) struct Link {
    pub tenant: Bson,
    pub key: Bson,
}

impl Link {
    pub fn to_bson(&self) -> Bson {
        doc! { "tenant": &self.tenant, "key": &self.key }.into()
    }

    pub fn from_bson(stored: &Bson) -> Self {
        let part = |name| stored.as_document().and_then(|link| link.get(name)).cloned().unwrap_or_default();
        Self { tenant: part("tenant"), key: part("key") }
    }

    pub fn identity(&self) -> Key {
        Key::of_pair(&self.tenant, &self.key)
    }
}

/// One side of a reference: where its documents keep the keys and the tenant.
#[derive(Clone)]
pub(crate) struct Links {
    pub model: usize,
    pub keys: Path,
    pub tenant: Option<Path>,
}

impl Links {
    /// The link at a path that `keys` expands to.
    pub fn at(&self, path: &Path, document: &Bson) -> Option<Link> {
        let key = Some(path.natural(document)).filter(|key| *key != Bson::Null)?;
        Some(Link { tenant: self.tenant.as_ref().map_or(Bson::Null, |tenant| tenant.natural(document)), key })
    }

    pub fn of(&self, document: &Bson) -> Vec<Link> {
        self.keys.expand(document).iter().filter_map(|path| self.at(path, document)).collect()
    }

    /// The documents that have one of `links`.
    pub fn having<'a>(&self, links: impl IntoIterator<Item = &'a Link>) -> Condition {
        let mut by_tenant: BTreeMap<Key, (&Bson, Vec<Bson>)> = BTreeMap::new();
        for link in links {
            by_tenant.entry(Key::of(&link.tenant)).or_insert((&link.tenant, Vec::new())).1.push(link.key.clone());
        }
        Condition::any(by_tenant.into_values().map(|(tenant, keys)| {
            let within = self.tenant.as_ref().map(|path| Condition::equals(path, tenant.clone()));
            Condition::through(&self.keys, |key| Condition::one_of(key, keys)).and(Condition::all(within))
        }))
    }
}

impl Work {
    /// The existing documents that `links` name, by identity.
    ///
    /// Snapshot transactions conflict only on documents that both change. So a rule that relies on a
    /// target touches it, with a real increment, and uses what the server then returns.
    pub async fn resolve(&mut self, side: &Links, links: &[Link], touch: bool) -> Result<HashMap<Key, EntryId>> {
        let touch = touch && !self.is_dry_run && self.odm.0.turn.is_some();
        let mut wanted: HashMap<_, _> = links.iter().map(|link| (link.identity(), link)).collect();
        if wanted.is_empty() {
            return Ok(HashMap::new());
        }
        for (_, entry) in self.entries_of(side.model).filter(|(_, entry)| entry.is_touched || !touch) {
            let image = entry.after.as_deref().or(entry.before.as_deref());
            for link in image.into_iter().flat_map(|image| side.of(image)) {
                wanted.remove(&link.identity());
            }
        }
        if !wanted.is_empty() {
            let having = side.having(wanted.values().copied());
            match touch {
                true => self.touch(side.model, &having, wanted.len()).await?,
                false => drop(self.load(side.model, &Query::new(having), usize::MAX >> 1).await?),
            }
        }
        let present = self
            .entries_of(side.model)
            .filter_map(|(id, entry)| Some((side.of(entry.after.as_deref()?).pop()?.identity(), id)));
        Ok(present.collect())
    }

    /// Stands in for a touch where there is no document to touch.
    ///
    /// A write that finds a target missing and a write that creates it both claim its key, and so conflict. A claim is
    /// a document that its own transaction deletes again, so none is ever visible.
    pub async fn claim<'a>(&self, side: &Links, links: impl IntoIterator<Item = &'a Link>) -> Result<()> {
        let model = &self.engine.models[side.model];
        let id = |link: &Link| (link.identity(), doc! { "collection": &model.collection, "link": link.to_bson() });
        let ids: Vec<_> = links.into_iter().map(id).collect::<BTreeMap<_, _>>().into_values().collect();
        let Some(turn) = self.odm.0.turn.as_ref().filter(|_| !ids.is_empty() && !self.is_dry_run) else {
            return Ok(());
        };
        let (claims, mut session) = (self.odm.tasks(), turn.session().await?);
        turn.count_write();
        let claim = async {
            claims.insert_many(ids.iter().map(|id| doc! { "_id": id })).session(&mut *session).await?;
            claims.delete_many(doc! { "_id": { "$in": &ids } }).session(&mut *session).await
        };
        claim.await.map(drop).map_err(|error| turn.fail(error.into()))
    }

    /// Touches documents that the work already has.
    pub async fn touch_entries(&mut self, model: usize, entries: &[EntryId]) -> Result<()> {
        let untouched: Vec<_> = entries
            .iter()
            .filter(|entry| !self.entry(**entry).is_touched)
            .map(|entry| self.id(*entry).clone())
            .collect();
        if !untouched.is_empty() && !self.is_dry_run {
            let route = self.engine.models[model].route(entries.iter().filter_map(|entry| self.before(*entry)));
            self.target(model)
                .update(Match::one_of("_id", untouched).and(route).render(), increment(), Vec::new(), true)
                .await?;
            entries.iter().for_each(|entry| self.entry_mut(*entry).is_touched = true);
        }
        Ok(())
    }

    async fn touch(&mut self, model: usize, filter: &Condition, count: usize) -> Result<()> {
        let target = self.target(model);
        let (filter, _) = target.across_versions(Match::of(filter)?, &[]).await?;
        // MongoDB 7.0 refuses a `findAndModify` that lacks the shard key.
        let touched = if count == 1 && target.model.is_routed(&filter) {
            let found =
                target.update_and_get(filter.render(), increment(), Vec::new(), None, ReturnDocument::After).await?;
            Vec::from_iter(found.map(|document| self.adopt(model, &document)).transpose()?)
        } else {
            target.update(filter.clone().render(), increment(), Vec::new(), true).await?;
            let batches = target
                .find(filter.render(), mongodb::options::FindOptions::builder().batch_size(count as u32 + 1).build())
                .await?;
            self.adopt_all(model, batches, usize::MAX >> 1).await?
        };
        touched.into_iter().for_each(|entry| self.entry_mut(entry).is_touched = true);
        Ok(())
    }
}

fn increment() -> crate::bson::Document {
    doc! { "$inc": { format!("{BOOKKEEPING}.touch"): 1i64 } }
}
