//! What a command prints, and how it ends.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use serde_json::Value;

pub(super) type Outcome = Result<Output, Box<dyn std::error::Error + Send + Sync>>;

/// How a command ended. The numbers are the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It ran, and nothing is wrong.
    Clean = 0,
    /// It ran, and found drift, faults or documents that it could not deal with.
    Found = 1,
    /// It could not run, or was stopped by an error.
    Failed = 2,
    /// It showed a plan that needs `--yes`, and changed nothing.
    NeedsConsent = 3,
}

impl Exit {
    pub(super) fn found_if(is_wrong: bool) -> Self {
        if is_wrong { Exit::Found } else { Exit::Clean }
    }
}

/// The result of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// The report, as text or as one JSON value. It is empty after a failure.
    pub stdout: String,
    /// One line that names the cause of a failure or the flag that is needed, or else nothing.
    pub stderr: String,
}

impl Output {
    /// Prints it, and gives the code to exit with.
    pub fn print(&self) -> ExitCode {
        ExitCode::from(self.write() as u8)
    }

    pub(super) fn write(&self) -> Exit {
        let mut stdout = io::stdout();
        let written = stdout.write_all(self.stdout.as_bytes()).and_then(|()| stdout.flush());
        // A reader such as `head` may leave early.
        let failure = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
        let failure = failure.map(|error| Output::failure(format!("cannot write the output: {error}")));
        let Output { exit, stderr, .. } = failure.as_ref().unwrap_or(self);
        let _ = io::stderr().write_all(stderr.as_bytes());
        *exit
    }

    pub(super) fn failure(cause: impl Display) -> Self {
        let line = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        Self { exit: Exit::Failed, stdout: String::new(), stderr: format!("error: {}\n", printable(&line)) }
    }
}

/// Stored text must not be able to steer a terminal.
fn printable(text: &str) -> String {
    let write = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(write).collect()
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Format {
    /// Print one JSON value in place of text
    #[arg(long)]
    json: bool,
}

impl Format {
    pub fn output(&self, exit: Exit, lines: impl IntoIterator<Item = impl Display>, json: Value) -> Output {
        let stdout = match self.json {
            true => format!("{json:#}\n"),
            false => lines.into_iter().map(|line| printable(line.to_string().trim_end_matches('\n')) + "\n").collect(),
        };
        let hint = if exit == Exit::NeedsConsent { "nothing was changed; add `--yes` to carry this out\n" } else { "" };
        Output { exit, stdout, stderr: hint.to_owned() }
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Consent {
    /// Carry out changes that cannot be undone
    #[arg(long)]
    pub yes: bool,
    /// Show the plan and change nothing
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
}

impl Consent {
    /// Whether work of this kind was asked for and has to wait for `--yes`.
    pub fn is_lacking(&self, is_destructive: bool) -> bool {
        is_destructive && !self.yes && !self.dry_run
    }
}

/// A unified diff, which is empty for texts with the same lines.
pub(super) fn diff((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    similar::TextDiff::from_lines(&old, &new).unified_diff().header(old_name, new_name).to_string()
}
