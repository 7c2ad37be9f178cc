//! An install's progress on stderr: bars on a terminal, plain lines elsewhere.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressFinish};
use rattler::install::{IndicatifReporter, Installer};
use rattler_conda_types::RepoDataRecord;

pub(super) fn say(line: impl Display) {
    // The test harness would swallow `eprintln!`, and the first test would seem to hang.
    let _ = writeln!(io::stderr(), "{line}");
}

/// Announces a step of unknown length, which lasts until the result is dropped.
pub(super) fn spinner(step: &'static str) -> ProgressBar {
    if !can_draw() {
        say(step);
        return ProgressBar::hidden();
    }
    let spinner = ProgressBar::new_spinner().with_message(step).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

pub(super) fn follow(installer: &mut Installer, packages: &[RepoDataRecord]) {
    let sizes = packages.iter().filter_map(|p| p.package_record.size);
    say(format_args!("Downloading {} packages ({})", packages.len(), HumanBytes(sizes.sum())));
    if can_draw() {
        installer.set_reporter(IndicatifReporter::builder().clear_when_done(true).finish());
    }
}

fn can_draw() -> bool {
    !ProgressDrawTarget::stderr().is_hidden()
}
