//! Parsing arguments without repeating a password, which clap's own errors would.

use std::ffi::OsString;

use clap::{Parser, error::ErrorKind};

use super::{Exit, Output};

/// Parses the program's arguments, or prints help or an error and exits.
///
/// Unlike [`Parser::parse`], it gives errors of one line that never quote a connection string.
pub fn parse<P: Parser>() -> P {
    parse_from(std::env::args_os()).unwrap_or_else(|output| std::process::exit(output.write() as i32))
}

/// Like [`parse`], for these arguments, of which the first is the program's name.
///
/// # Errors
///
/// With what to print in place of running a command: the help, the version or an error.
pub fn parse_from<P: Parser>(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Result<P, Output> {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    P::try_parse_from(&arguments).map_err(|error| {
        let mut text = error.render().to_string();
        match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
                return Output { exit: Exit::Clean, stdout: text, stderr: String::new() };
            }
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                return Output { exit: Exit::Failed, stdout: String::new(), stderr: text };
            }
            _ => {}
        }
        // Clap quotes `--name=value` as a whole or by either half.
        for argument in arguments.iter().skip(1).map(|argument| argument.to_string_lossy()) {
            let halves = argument.split_once('=').filter(|_| argument.starts_with('-')).into_iter();
            let parts = [&*argument].into_iter().chain(halves.flat_map(|(name, value)| [name, value]));
            parts.filter(|part| may_be_secret(part)).for_each(|part| text = text.replace(part, "<connection string>"));
        }
        let is_cause = |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more information");
        let cause: Vec<_> = text.trim_start_matches("error: ").lines().take_while(is_cause).collect();
        Output::failure(format!("{}; see `--help`", cause.join(" ").trim_end()))
    })
}

fn may_be_secret(argument: &str) -> bool {
    argument.contains("://") || argument.split_once(':').is_some_and(|(_, rest)| rest.contains('@'))
}

/// The name of a database, a collection or a directory. Errors quote those, so it must be no connection string.
pub(super) fn name(argument: &str) -> Result<String, &'static str> {
    if may_be_secret(argument) { Err("a connection string belongs after `--uri`") } else { Ok(argument.to_owned()) }
}
