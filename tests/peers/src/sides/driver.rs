//! The official driver's `Collection<T>`, with serde's derives.

use futures_util::TryStreamExt;
use mongodb::{
    Collection, Database,
    bson::{Document, doc},
    error,
};
use serde::de::DeserializeOwned;

use super::{Change, Outcome, Turn};
use crate::{Result, tasks::Call};

crate::models::models! { Small, Linked, Large, Nested, parts, image, }

pub struct Collections {
    small: Collection<Small>,
    linked: Collection<Linked>,
    large: Collection<Large>,
    nested: Collection<Nested>,
}

impl Collections {
    pub fn new(db: &Database) -> Self {
        Self {
            small: db.collection("small"),
            linked: db.collection("linked"),
            large: db.collection("large"),
            nested: db.collection("nested"),
        }
    }
}

#[rustfmt::skip]
pub async fn run(Collections { small, linked, large, nested }: &'static Collections, turn: &Turn) -> Result<Outcome> {
    match turn.call {
        Call::CreateSmall | Call::CreateMerged => turn.time(move |new: Small| create(small, new)).await,
        Call::CreateLarge => turn.time(move |new: Large| create(large, new)).await,
        Call::CreateNested => turn.time(move |new: Nested| create(nested, new)).await,
        Call::UpdateSmall => turn.time(move |change| update(small, "text1", change)).await,
        Call::UpdateLarge => turn.time(move |change| update(large, "text1", change)).await,
        Call::UpdateNested => turn.time(move |change| update(nested, "texts1.text1", change)).await,
        Call::Get => turn.time(move |id: ObjectId| small.find_one(doc! { "_id": id }).into_future()).await,
        Call::FindByOwner => turn.time(move |owner: ObjectId| find(linked, doc! { "owner": owner })).await,
        Call::FindByPart => turn.time(move |key: String| find(nested, doc! { "texts1.key": key })).await,
        Call::FindByElement => turn.time(move |key: String| find(nested, doc! { "list.key": key })).await,
        Call::ReadAll => turn.time(move |(): ()| find(small, doc! {})).await,
    }
}

async fn create<T: Serialize + Send + Sync>(collection: &Collection<T>, new: T) -> error::Result<()> {
    collection.insert_one(new).await.map(drop)
}

async fn update<T: Send + Sync>(collection: &Collection<T>, path: &str, (id, text): Change) -> error::Result<()> {
    collection.update_one(doc! { "_id": id }, doc! { "$set": { path: text } }).await.map(drop)
}

async fn find<T: DeserializeOwned + Send + Sync>(
    collection: &Collection<T>,
    filter: Document,
) -> error::Result<Vec<T>> {
    collection.find(filter).await?.try_collect().await
}
