//! Times the two sides against each other.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use mongodb::{action::Find, bson::Document, raw_batch_cursor::RawBatch};

use crate::Result;

/// The name and ratio of each case in a row.
pub type Cases = Vec<(&'static str, f64)>;

#[derive(Clone, Copy)]
pub struct Rounds {
    pub warm_up: usize,
    /// Even, so that each side goes first equally often.
    pub timed: usize,
}

impl Rounds {
    pub const fn total(self) -> usize {
        self.warm_up + self.timed
    }
}

/// The baseline's median time divided by the ODM's.
///
/// Each round runs both sides, which get its number and take turns to go first. What they return
/// must be equal, and is compared and dropped outside the timing.
pub async fn ratio<T: PartialEq>(
    rounds: Rounds,
    baseline: impl AsyncFnMut(usize) -> Result<T>,
    odm: impl AsyncFnMut(usize) -> Result<T>,
) -> Result<f64> {
    let start = Instant::now();
    ratio_by(&|| start.elapsed(), rounds, baseline, odm).await
}

/// [`ratio`], on another clock than the wall's.
pub async fn ratio_by<T: PartialEq>(
    clock: &dyn Fn() -> Duration,
    rounds: Rounds,
    baseline: impl AsyncFnMut(usize) -> Result<T>,
    odm: impl AsyncFnMut(usize) -> Result<T>,
) -> Result<f64> {
    interleaved(clock, rounds, baseline, odm, |theirs, ours| {
        ensure(theirs == ours, "the two sides returned different results")
    })
    .await
}

/// The ratio of a side that only fetches the replies to `find`, and decodes nothing. No library can beat it.
pub async fn floor<'a, T>(
    rounds: Rounds,
    baseline: impl AsyncFnMut(usize) -> Result<T>,
    find: impl Fn(usize) -> Find<'a, Document>,
) -> Result<(&'static str, f64)> {
    floor_of(rounds, baseline, async |round| replies(find(round)).await, |_, replies| has_documents(replies)).await
}

pub async fn replies<T: Send + Sync>(find: Find<'_, T>) -> Result<Vec<RawBatch>> {
    Ok(find.batch_size(5_000).batch().await?.try_collect().await?)
}

pub fn has_documents(replies: Vec<RawBatch>) -> Result<()> {
    ensure(!replies[0].doc_slices()?.is_empty(), "the floor fetched nothing")
}

/// The ratio of a side that does less than any library must.
pub async fn floor_of<T, U>(
    rounds: Rounds,
    baseline: impl AsyncFnMut(usize) -> Result<T>,
    least: impl AsyncFnMut(usize) -> Result<U>,
    check: impl Fn(T, U) -> Result<()>,
) -> Result<(&'static str, f64)> {
    let start = Instant::now();
    Ok(("floor", interleaved(&|| start.elapsed(), rounds, baseline, least, check).await?))
}

async fn interleaved<T, U>(
    clock: &dyn Fn() -> Duration,
    rounds: Rounds,
    mut baseline: impl AsyncFnMut(usize) -> Result<T>,
    mut odm: impl AsyncFnMut(usize) -> Result<U>,
    check: impl Fn(T, U) -> Result<()>,
) -> Result<f64> {
    let (mut baseline_times, mut odm_times) = (Vec::new(), Vec::new());
    for round in 0..rounds.total() {
        let (first, second) = if round & 1 == 0 {
            (timed(clock, baseline(round), &mut baseline_times).await?, timed(clock, odm(round), &mut odm_times).await?)
        } else {
            let second = timed(clock, odm(round), &mut odm_times).await?;
            (timed(clock, baseline(round), &mut baseline_times).await?, second)
        };
        check(first, second)?;
    }
    Ok(median(&mut baseline_times[rounds.warm_up..]) / median(&mut odm_times[rounds.warm_up..]))
}

pub fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

async fn timed<T>(clock: &dyn Fn() -> Duration, work: impl Future<Output = T>, seconds: &mut Vec<f64>) -> T {
    let start = clock();
    let output = black_box(work.await);
    seconds.push((clock() - start).as_secs_f64());
    output
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
