//! `sweep`: each kind of call at three sizes against hand-written driver code, on a shape that nothing was tuned to.

mod calls;
mod item;
mod link;
mod patterns;

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use mongodb::{Client, bson::doc, options::ClientOptions};
use odm_core::{local, prelude::*};

use crate::{
    Result,
    measure::{ensure, median},
};

const SIZES: [usize; 3] = [10, 1_000, 10_000];

/// A case goes on for this long, within the bounds on its rounds.
const BUDGET: Duration = Duration::from_millis(400);
const ROUNDS: (usize, usize) = (4, 200);

/// The two sides at one size. Each has collections of its own, with the same indexes and no validators.
struct Sweep {
    size: usize,
    plain: Odm,
    odm: Odm,
    cells: Vec<(&'static str, String)>,
}

#[derive(Default)]
struct Side {
    millis: Vec<f64>,
    requests: i64,
    #[cfg(feature = "memory")]
    peak: usize,
}

impl Side {
    async fn run<T>(&mut self, client: &Client, work: impl Future<Output = Result<T>>) -> Result<T> {
        let requests = async || {
            let status =
                client.database("admin").run_command(doc! { "serverStatus": 1, "metrics": 0, "wiredTiger": 0 }).await?;
            Result::Ok(status.get_document("network")?.get_i64("numRequests")?)
        };
        // Only the first rounds count requests, since asking disturbs the next call. The least leaves out heartbeats.
        let before = if self.millis.len() < 2 { Some(requests().await?) } else { None };
        #[cfg(feature = "memory")]
        let work = async {
            let output;
            (output, self.peak) = crate::memory::peak(work).await;
            output
        };
        let start = Instant::now();
        let output = work.await?;
        self.millis.push(start.elapsed().as_secs_f64() * 1e3);
        if let Some(before) = before {
            let sent = requests().await? - before - 1;
            self.requests = if self.millis.len() == 1 { sent } else { sent.min(self.requests) };
        }
        Ok(output)
    }
}

impl Sweep {
    async fn open(odm: &Odm, size: usize) -> Result<Self> {
        let odm = Odm::new(odm.database().clone(), patterns::schema().with::<item::Item>()).await?;
        let [plain, odm] = ["plain", "odm"].map(|side| odm.with_prefix(&format!("{side}{size}_")));
        plain.sync().indexes_only().await?;
        odm.sync().indexes_only().await?;
        Ok(Self { size, plain, odm, cells: Vec::new() })
    }

    /// Calls `prepare` on each side's collections before each round, outside the timing.
    async fn prepared<T: PartialEq>(
        &mut self,
        name: &'static str,
        prepare: impl AsyncFn(&Odm) -> Result<()>,
        by_hand: impl AsyncFn(&Odm, i64) -> Result<T>,
        by_odm: impl AsyncFn(&Odm, i64) -> Result<T>,
    ) -> Result<()> {
        let (mut theirs, mut ours, client, start) =
            (Side::default(), Side::default(), self.odm.client(), Instant::now());
        for round in (0..ROUNDS.1).take_while(|round| *round < ROUNDS.0 || round % 2 == 1 || start.elapsed() < BUDGET) {
            let mut results = Vec::new();
            for is_ours in [round % 2 == 0, round % 2 == 1] {
                prepare(if is_ours { &self.odm } else { &self.plain }).await?;
                let result = match is_ours {
                    true => ours.run(client, Box::pin(by_odm(&self.odm, round as i64))).await,
                    false => theirs.run(client, Box::pin(by_hand(&self.plain, round as i64))).await,
                };
                results.push(result.map_err(|error| format!("{name}: {error}"))?);
            }
            ensure(results[0] == results[1], &format!("{name}: the two sides returned different results"))?;
        }
        let millis = median(&mut ours.millis);
        let cell = format!(
            "{:.2}x, {millis:.2} ms, {}/{}",
            median(&mut theirs.millis) / millis,
            ours.requests,
            theirs.requests
        );
        #[cfg(feature = "memory")]
        let cell = format!("{cell}, {}/{} kB", ours.peak / 1_000, theirs.peak / 1_000);
        self.cells.push((name, cell));
        Ok(())
    }

    async fn case<T: PartialEq>(
        &mut self,
        name: &'static str,
        by_hand: impl AsyncFn(&Odm, i64) -> Result<T>,
        by_odm: impl AsyncFn(&Odm, i64) -> Result<T>,
    ) -> Result<()> {
        self.prepared(name, async |_| Ok(()), by_hand, by_odm).await
    }
}

async fn table(odm: &Odm, title: &str, sizes: &[usize]) -> Result<String> {
    let mut columns = Vec::new();
    for size in sizes {
        let mut sweep = Sweep::open(odm, *size).await?;
        Box::pin(calls::reads(&mut sweep)).await?;
        Box::pin(calls::writes(&mut sweep)).await?;
        Box::pin(calls::single(&mut sweep)).await?;
        Box::pin(patterns::relations(&mut sweep)).await?;
        Box::pin(patterns::others(&mut sweep)).await?;
        columns.push(sweep.cells);
    }
    let mut table = format!("{title} (ratio, our time, our round trips/theirs)\n| Call |");
    sizes.iter().try_for_each(|size| write!(table, " {size} |"))?;
    for (at, (name, _)) in columns[0].iter().enumerate() {
        write!(table, "\n| {name} |")?;
        columns.iter().try_for_each(|column| write!(table, " {} |", column[at].1))?;
    }
    Ok(table)
}

pub async fn sweep(odm: &Odm) -> Result<String> {
    table(odm, "sweep", &SIZES).await
}

async fn reopened(database: &str, options: ClientOptions) -> Result<Odm> {
    Ok(Odm::new(Client::with_options(options)?.database(database), Schema::new()).await?)
}

/// The usual size on Tokio's current-thread runtime.
pub async fn one_thread(odm: &Odm) -> Result<String> {
    let (database, options) = (odm.database().name().to_owned(), ClientOptions::parse(local::uri().await?).await?);
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { table(&reopened(&database, options).await?, "sweep_one_thread", &SIZES[1..2]).await })
    };
    tokio::task::spawn_blocking(run).await?
}

/// The usual size through a link that adds a millisecond to each round trip.
pub async fn delayed(odm: &Odm) -> Result<String> {
    let mut options = ClientOptions::parse(local::uri().await?).await?;
    options.hosts = vec![link::delaying(options.hosts[0].to_string())?.parse()?];
    options.direct_connection = Some(true);
    table(&reopened(odm.database().name(), options).await?, "sweep_delayed", &SIZES[1..2]).await
}
