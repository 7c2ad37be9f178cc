//! Sharding the collections whose models declare a key.

use super::{SyncAction, SyncNote, SyncPlan, Work, lacking_privilege};
use crate::{
    Result,
    bson::{Bson, Document, doc},
    schema::{link::LinkedModel, order},
};

impl SyncAction {
    /// Anywhere but behind `mongos`, a shard key is only an index.
    pub(super) async fn plan_sharding(&self, model: &LinkedModel, plan: &mut SyncPlan) -> Result<()> {
        let key = model.shard_pattern();
        if key.is_empty()
            || self.odm.database().run_command(doc! { "hello": 1 }).await?.get("msg") != Some(&"isdbgrid".into())
        {
            return Ok(());
        }
        let (name, config) =
            (self.odm.site().collection(model).namespace().to_string(), self.odm.client().database("config"));
        let sharded = doc! { "_id": &name, "unsplittable": { "$ne": true } };
        let entry = config.collection::<Document>("collections").find_one(sharded).await;
        let entry = entry.map_err(|error| lacking_privilege(error.into(), "read the shard keys in `config`"))?;
        match entry.as_ref().and_then(|entry| entry.get("key")) {
            Some(stored) if order::same(stored, &Bson::from(&key)) => {}
            Some(stored) => plan
                .notes
                .push(SyncNote::OtherShardKey { collection: model.collection.clone(), key: stored.to_string() }),
            None => {
                let summary = format!("shard the collection by {key}");
                plan.push(
                    &model.collection,
                    &summary,
                    Work::Admin(doc! { "shardCollection": name, "key": key }),
                    Vec::new(),
                );
            }
        }
        Ok(())
    }
}
