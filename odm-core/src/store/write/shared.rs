//! Updates and deletes that contend for one parent, run in one transaction instead of retrying against each other.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Job, Outcome};
use crate::{
    Error, Odm, Result,
    store::{
        merger::Batcher,
        target::{Call, Target},
        transaction,
    },
};

#[derive(Clone)]
pub(super) struct Changes(pub Call);

impl Changes {
    /// One after the other, so that each sees what the earlier ones did.
    async fn together(call: Call, jobs: Arc<[Job]>) -> Result<Vec<Outcome>> {
        let (jobs, target) = (&jobs, call.target()?);
        let body = |tx: Odm| async move {
            let mut outcomes = Vec::new();
            for job in jobs.iter() {
                outcomes.push(job.attempt_alone(Target { odm: &tx, ..target }, &[], None).await?);
            }
            Ok(outcomes)
        };
        transaction::run(target.odm, target.options, body).await
    }
}

impl Batcher<Job, Result<Outcome>> for Changes {
    const COMMITS: bool = true;

    fn run(&self, jobs: Vec<Job>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        Box::pin(async move {
            match transaction::detached(Self::together(self.0.clone(), jobs.clone().into())).await {
                Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
                Err(error) if jobs.len() > 1 && error.may_be_one_callers() => {
                    let mut results = Vec::new();
                    for half in jobs.chunks(jobs.len().div_ceil(2)) {
                        results.extend(self.run(half.to_vec()).await);
                    }
                    results
                }
                Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
            }
        })
    }
}

impl Error {
    /// Whether a shared transaction surely changed nothing, and may have failed through one caller's fault alone.
    pub(super) fn may_be_one_callers(&self) -> bool {
        !matches!(self, Error::OutcomeUnknown(_) | Error::UpkeepPending(_) | Error::Timeout | Error::Connection(_))
    }
}
