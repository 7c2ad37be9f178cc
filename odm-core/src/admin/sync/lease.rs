//! Lets one process at a time change the schema, so that an older release cannot overtake a newer one.

use std::{pin::pin, time::Duration};

use futures_util::future::select;

use super::lacking_privilege;
use crate::{
    Error, Odm, Result,
    bson::{Document, doc, oid::ObjectId},
    store::LOCKS,
};

/// How long the others wait for a process that has died, by the server's clock.
const LEASE_MILLIS: i64 = 10_000;
const RENEWAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(25);

pub(super) async fn holding<T>(odm: &Odm, work: impl Future<Output = Result<T>>) -> Result<T> {
    let (locks, owner) = (odm.site().named::<Document>(LOCKS), ObjectId::new());
    let take = async || {
        let is_free = doc! { "$or": [{ "$eq": ["$owner", owner] }, { "$lt": ["$until", "$$NOW"] }] };
        let taken = doc! { "_id": "sync", "owner": owner, "until": { "$add": ["$$NOW", LEASE_MILLIS] } };
        let update = vec![doc! { "$replaceWith": { "$cond": [is_free, taken, "$$ROOT"] } }];
        let result = locks.update_one(doc! { "_id": "sync" }, update).upsert(true).await.map_err(Error::from);
        result.map(|result| result.modified_count > 0 || result.upserted_id.is_some())
    };
    while !take().await.map_err(|error| lacking_privilege(error, "change the schema"))? {
        tokio::time::sleep(POLL).await;
    }
    let renew = async {
        loop {
            tokio::time::sleep(RENEWAL).await;
            // A renewal that fails is tried again, and the work meets the same failure if it lasts.
            let _ = take().await;
        }
    };
    let result = select(pin!(work), pin!(renew)).await.factor_first().0;
    // The lease runs out by itself if this is lost.
    let _ = locks.delete_one(doc! { "_id": "sync", "owner": owner }).await;
    result
}
