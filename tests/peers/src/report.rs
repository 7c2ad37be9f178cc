//! The Markdown table.

use crate::{measure::Timings, sides::Side, tasks::Task};

pub fn header() -> String {
    let sides = Side::ALL.map(Side::name).join(" | ");
    let rule = "---:|".repeat(Side::ALL.len() + 2);
    format!("| Task | Bytes | Rounds × calls | {sides} | Best peer | Against it (95% interval) |\n|---|{rule}---|---|")
}

/// Each side's median MB/s, then odm-core's speed over the best peer's.
pub fn row(task: &Task, timings: &Timings) -> String {
    let of = |side| timings.seconds.iter().find(|(known, _)| *known == side).map(|(_, seconds)| seconds);
    let megabytes = (timings.bytes * task.calls) as f64 / 1e6;
    let speeds = Side::ALL.map(|side| of(side).map_or("".into(), |seconds| figure(megabytes / median(seconds).0)));

    // A ratio within each round cancels the drift between rounds.
    let ours = of(Side::Odm).expect("odm-core takes part in every task");
    let against = |(side, seconds): &(Side, Vec<f64>)| {
        let ratios: Vec<_> = seconds.iter().zip(ours).map(|(theirs, ours)| theirs / ours).collect();
        (side.name(), median(&ratios))
    };
    let peers = timings.seconds.iter().filter(|(side, _)| *side != Side::Odm).map(against);
    let (best, (ratio, low, high)) = peers.min_by(|a, b| a.1.0.total_cmp(&b.1.0)).expect("every task has peers");
    let (Task { name, rounds, calls, .. }, bytes, speeds) = (task, timings.bytes, speeds.join(" | "));
    format!("| {name} | {bytes} | {rounds} × {calls} | {speeds} | {best} | {ratio:.3} ({low:.3} to {high:.3}) |")
}

/// The median and its 95% confidence interval, from ranks alone.
fn median(values: &[f64]) -> (f64, f64, f64) {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (count, last) = (sorted.len() as f64, sorted.len() - 1);
    let low = ((count - 1.96 * count.sqrt()) / 2.0 - 0.5).max(0.0) as usize;
    (sorted[last / 2].midpoint(sorted[sorted.len() / 2]), sorted[low], sorted[last - low])
}

/// Three significant digits.
fn figure(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).max(0.0) as usize)
}
