//! Reads by id. Concurrent ones share a query, but never one that has been sent already.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use smallvec::SmallVec;

use super::Query;
use crate::{
    Result,
    bson::Bson,
    codec::Raw,
    query::{Condition, Path},
    schema::order::Key,
    store::{
        handle::Reply,
        merger::{Batcher, Place},
        target::{Call, Target},
    },
};

/// Keeps a query for many keys far below the 16 MB that a command may take.
const KEYS_PER_QUERY: usize = 20_000;

type Visit<'a> = &'a mut (dyn FnMut(&[u8], &Key, &[usize]) -> Result<()> + Send);

#[derive(Clone)]
struct Gets(Call);

impl Batcher<Bson, Reply> for Gets {
    fn may_overlap(&self) -> bool {
        true
    }

    fn run(&self, ids: Vec<Bson>) -> BoxFuture<'_, Vec<Reply>> {
        Box::pin(async move {
            let found = async {
                let target = self.0.read_target()?;
                match ids.as_slice() {
                    [only] => Ok(vec![target.get_alone(only).await?]),
                    _ => target.get_each(&target.model.id, &ids, Query::new(Condition::ALWAYS)).await,
                }
            };
            match found.await {
                Ok(documents) => documents.into_iter().map(Ok).collect(),
                Err(error) => ids.iter().map(|_| Err(crate::Error::clone(&error))).collect(),
            }
        })
    }
}

impl Target<'_> {
    pub async fn get(self, id: &Bson) -> Result<Option<Vec<u8>>> {
        let lane = self.lane(None).filter(|_| self.is_callers_read);
        let _leader = match lane.map(|lane| self.odm.site().gets.enter(lane, id.clone(), Gets(self.to_call()))) {
            Some(Place::Waiting(result)) => match result.received().await {
                Some(merged) => return merged,
                None => None,
            },
            place => place,
        };
        self.get_alone(id).await
    }

    async fn get_alone(self, id: &Bson) -> Result<Option<Vec<u8>>> {
        let mut batches = match self.plain_filter_by_id(id).filter(|_| self.is_callers_read) {
            Some(filter) => self.find_by_default(filter, self.find_options(0, Some(1))).await?,
            None => {
                let query = Query { limit: Some(1), ..Query::new(self.scoped(self.model.has_id(id.clone()))?) };
                Box::pin(async move { self.open(&query).await }).await?
            }
        };
        batches.first().await
    }

    /// For each of `keys`, the document of `base` that has it at `path`.
    pub async fn get_each(self, path: &Path, keys: &[Bson], base: Query) -> Result<Vec<Option<Vec<u8>>>> {
        let mut documents = vec![None; keys.len()];
        self.visit_each(path, keys, base, &mut |document, _, places| {
            places.iter().for_each(|at| documents[*at] = Some(document.to_vec()));
            Ok(())
        })
        .await?;
        Ok(documents)
    }

    /// Calls `visit` with each document of `base` that has one of `keys` at `path`, and that key's positions.
    pub async fn visit_each(self, path: &Path, keys: &[Bson], base: Query, visit: Visit<'_>) -> Result<()> {
        let (mut places, mut distinct) =
            (HashMap::<Key, SmallVec<usize, 2>>::with_capacity(keys.len()), Vec::with_capacity(keys.len()));
        for (at, key) in keys.iter().enumerate() {
            let places = places.entry(Key::of(&path.shape().natural(key))).or_default();
            distinct.extend(places.is_empty().then_some(key));
            places.push(at);
        }
        let is_id = path.dotted() == "_id";
        let key_of = |document: &[u8]| -> Result<Bson> {
            Ok(match is_id {
                true => path.shape().natural(&Raw::document(document).id()?),
                false => path.natural(&Raw::document(&self.model.shape.current_form(document)?).to_bson()?),
            })
        };
        for keys in distinct.chunks(KEYS_PER_QUERY) {
            let filter = Condition::one_of(path, keys.iter().map(|key| (*key).clone())).and(base.filter.clone());
            let query = Query { filter: self.scoped(filter)?, ..base.clone() };
            let mut sink = |document: &[u8]| {
                places
                    .get_key_value(&Key::of(&key_of(document)?))
                    .map_or(Ok(()), |(key, places)| visit(document, key, places))
            };
            self.drain(self.open(&query).await?, &mut sink).await?;
        }
        Ok(())
    }
}
