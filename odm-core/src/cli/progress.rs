//! Progress on stderr. Nothing is drawn unless that is a terminal, and nothing stays.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::admin::Progress;

/// Announces work of unknown length, which lasts until the result is dropped.
pub(super) fn spinner(work: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(work).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

/// A bar that follows one collection after another.
pub(super) fn bar(work: &'static str) -> impl FnMut(&Progress) + Send + 'static {
    let bar = spinner(work);
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
    let mut style = style.ok();
    move |progress| {
        style.take().into_iter().for_each(|style| bar.set_style(style));
        bar.set_message(format!("{work} `{}`", progress.collection.escape_debug()));
        bar.set_length(progress.total);
        bar.set_position(progress.done);
    }
}
