//! Reads `mongod`'s output: JSON entries, or plain text from before logging began.

use serde_json::Value;

const LINES_SHOWN: usize = 4;

pub(super) fn is_listening(log: &str) -> bool {
    log.contains(r#""msg":"Waiting for connections""#)
}

/// The first errors, since later ones follow from them, or else the last lines.
pub(super) fn cause(log: &str) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).map(Line::parse).collect();
    let mut shown: Vec<_> = lines.iter().filter(|line| line.is_error).collect();
    shown.truncate(LINES_SHOWN);
    if shown.is_empty() {
        shown.extend(&lines[lines.len().saturating_sub(LINES_SHOWN)..]);
    }
    if shown.is_empty() {
        return "its log is empty".into();
    }
    let texts: Vec<_> = shown.iter().map(|line| line.text.as_str()).collect();
    format!("its log says:\n  {}", texts.join("\n  "))
}

struct Line {
    text: String,
    is_error: bool,
}

impl Line {
    fn parse(line: &str) -> Self {
        let entry: Value = serde_json::from_str(line).unwrap_or_default();
        let Some(message) = entry["msg"].as_str().map(str::trim) else {
            // Plain text is a complaint from the loader or the option parser.
            return Self { text: line.to_owned(), is_error: true };
        };
        Self {
            text: match entry.get("attr") {
                Some(details) => format!("{message} {details}"),
                None => message.to_owned(),
            },
            is_error: matches!(entry["s"].as_str(), Some("E" | "F")),
        }
    }
}
