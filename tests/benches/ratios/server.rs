//! A scratch database that the two sides share, along with its client and connection pool.

use mongodb::Collection;
use odm_core::{local::Scratch, prelude::*};

use crate::{
    Result,
    data::Sample,
    models::{Account, Article, Order},
};

/// Runs a row in a fresh database, and drops that even if the row fails.
pub async fn with_server<T>(row: impl AsyncFnOnce(&Odm) -> Result<T>) -> Result<T> {
    let scratch = Scratch::new("bench").await?;
    // Without `sync` there are no validators, for either side.
    let cases = match Odm::new(scratch.database().clone(), schema![Account, Order, Article]).await {
        Ok(odm) => row(&odm).await,
        Err(error) => Err(error.into()),
    };
    let dropped = scratch.drop_database().await;
    let cases = cases?;
    dropped?;
    Ok(cases)
}

/// Stores the documents, and gives the baseline's handle on their collection.
pub async fn seed<M: Sample>(odm: &Odm, documents: &[M]) -> Result<Collection<M>> {
    let collection = odm.database().collection::<M>(&M::collection_name());
    for chunk in documents.chunks(2_000) {
        collection.insert_many(chunk).await?;
    }
    Ok(collection)
}
