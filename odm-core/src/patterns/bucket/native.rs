//! `#[bucket(native)]`: the server keeps the buckets, and shows one document an event.

use futures_util::future::BoxFuture;

use crate::{
    Error, Result,
    bson::{Bson, Document},
    query::{Condition, compile::Match},
    store::{
        raw,
        rule::{Done, Layout},
        target::Target,
    },
};

pub(super) struct TimeSeries;

fn refuse_in_transaction(target: Target<'_>) -> Result<()> {
    match target.in_transaction() {
        true => Err(Error::Usage(format!(
            "a transaction cannot write `{}`, a time-series collection; remove `native` from its `#[bucket]`",
            target.model.collection
        ))),
        false => Ok(()),
    }
}

impl Layout for TimeSeries {
    fn insert<'a>(&'a self, target: Target<'a>, values: Vec<Vec<u8>>) -> Done<'a> {
        Box::pin(async move {
            refuse_in_transaction(target)?;
            if values.is_empty() {
                return Ok(());
            }
            // The server commits an unordered insert bucket by bucket, and an ordered one event by event.
            let count = values.len();
            let refused = target.insert(values.into_iter().map(raw).collect::<Result<_>>()?, false).await?;
            let stored = (count - refused.len()) as u64;
            refused.into_iter().next().map_or(Ok(()), |(_, error)| Err(error.after(stored)))
        })
    }

    /// Linking allows only steps that a query can be rewritten for, so nothing is ever converted.
    fn holders(&self, _: &Match) -> Match {
        Match::FALSE
    }

    fn unpack(&self, _: &Match) -> Vec<Document> {
        Vec::new()
    }

    fn delete<'a>(&'a self, target: Target<'a>, filter: &'a Condition) -> BoxFuture<'a, Result<u64>> {
        Box::pin(async move {
            refuse_in_transaction(target)?;
            let versions = &target.model.shape.versions;
            let (filter, _) = target.across_versions(Match::of(filter)?, &[]).await?;
            target.delete(filter.and(versions.is_one_of(versions.known())).render(), true).await
        })
    }

    fn convert<'a>(&'a self, target: Target<'a>, _: &'a [Bson], _: bool) -> BoxFuture<'a, Result<u64>> {
        let why = format!("`{}` is a time-series collection, which cannot store upgrades", target.model.collection);
        Box::pin(std::future::ready(Err(Error::Usage(why))))
    }
}
