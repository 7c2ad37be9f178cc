//! `#[key]`: a document and everything below it, from one range of ids.

use crate::{
    Id, Identified, Odm, Result,
    bson::Bson,
    codec::Raw,
    key::{Key, Keyed},
    query::{Condition, compile::Match},
    store::target::{Call, Target},
};

/// The documents under one key, of whatever kinds. [`Odm::family`] reads them.
pub struct Family {
    odm: Odm,
    collection: String,
    documents: Vec<(Bson, Vec<u8>)>,
}

impl Odm {
    /// The document with this id and all whose keys begin with it, in one query.
    pub async fn family<M: Keyed + Identified<Key = Key<M>>>(&self, id: &Id<M>) -> Result<Family> {
        let call = Call::new::<M>(self);
        let target = call.read_target()?;
        let in_order = mongodb::options::FindOptions::builder()
            .sort(crate::bson::doc! { "_id": 1 })
            .batch_size(target.batch_size());
        let range = Match::of(&id.key().range(&target.model.id))?.render();
        let documents = call.read("family", async { target.find(range, in_order.build()).await?.all().await }).await?;
        let with_id = |document: Vec<u8>| Ok((Raw::document(&document).id()?, document));
        let documents = documents.into_iter().map(with_id).collect::<Result<_>>()?;
        Ok(Family { odm: self.clone(), collection: target.model.collection.clone(), documents })
    }
}

impl Family {
    /// Those of kind `M` that the handle may see, in the order of their keys.
    pub async fn of<M: Keyed + Identified>(&self) -> Result<Vec<M>> {
        let target = Target::plain(&self.odm, self.odm.engine().model(M::model())?.index);
        let (scope, mut values) = (target.scoped(Condition::ALWAYS)?, Vec::new());
        let is_own = |(id, _): &&(Bson, _)| target.model.collection == self.collection && target.model.owns(id);
        for (_, document) in self.documents.iter().filter(is_own) {
            if scope.paths().is_empty() || scope.holds(&Raw::document(&M::model().current_form(document)?).to_bson()?) {
                values.push(target.decode(document).await?);
            }
        }
        Ok(values)
    }
}
