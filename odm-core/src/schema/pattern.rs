//! Regular expressions that mean the same in Rust and on the server.
//!
//! The server's `\d`, `\w` and `\b` are ASCII and its `$` accepts a trailing newline. So a pattern is
//! parsed as Rust's, and printed again with only the constructs on which the two agree.

use std::{
    fmt::Write,
    sync::{Arc, OnceLock},
};

use regex::Regex;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look};

use crate::{Error, Result};

/// The server refuses longer patterns.
const MAX_LEN: usize = 16_000;
/// A class with more ranges than this is written once and called by name.
const LARGE_CLASS: usize = 32;

#[derive(Clone)]
pub(crate) struct Pattern(Arc<Compiled>);

struct Compiled {
    source: String,
    server: String,
    local: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| Error::Usage(format!("invalid regular expression: {why}"));
        let too_long = || Error::TooLarge(format!("a text pattern may take {MAX_LEN} bytes on the server"));
        if source.len() > 4 * MAX_LEN {
            return Err(too_long());
        }
        // The errors' own text quotes the pattern, which may hold user input.
        let hir = regex_syntax::parse(source).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => refuse(error.kind()),
            regex_syntax::Error::Translate(error) => refuse(error.kind()),
            _ => refuse(&"unsupported syntax"),
        })?;
        let mut printer = Printer::default();
        printer.print(&hir).map_err(|construct| refuse(&format!("the server has no {construct}")))?;
        let server = printer.finish();
        if server.len() > MAX_LEN {
            return Err(too_long());
        }
        Ok(Self(Arc::new(Compiled { source: source.to_owned(), server, local: OnceLock::new() })))
    }

    pub fn for_server(&self) -> &str {
        &self.0.server
    }

    pub fn is_match(&self, text: &str) -> bool {
        let regex =
            self.0.local.get_or_init(|| regex::RegexBuilder::new(&self.0.source).size_limit(1 << 28).build().ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

#[derive(Default)]
struct Printer {
    text: String,
    large_classes: Vec<String>,
}

impl Printer {
    fn finish(mut self) -> String {
        for (index, class) in self.large_classes.iter().enumerate() {
            let _ = write!(self.text, "(?(DEFINE)(?<c{index}>{class}))");
        }
        self.text
    }

    fn print(&mut self, hir: &Hir) -> Result<(), &'static str> {
        match hir.kind() {
            HirKind::Empty => {}
            HirKind::Literal(literal) => {
                String::from_utf8_lossy(&literal.0).chars().for_each(|c| escape(c, &mut self.text))
            }
            HirKind::Class(Class::Unicode(class)) => self.class(class),
            HirKind::Class(Class::Bytes(class)) => self.class(&class.to_unicode_class().ok_or("byte classes")?),
            HirKind::Look(look) => self.look(*look)?,
            HirKind::Capture(capture) => self.print(&capture.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.print(part))?,
            HirKind::Alternation(options) => {
                for (index, option) in options.iter().enumerate() {
                    self.text.push_str(if index == 0 { "(?:" } else { "|" });
                    self.print(option)?;
                }
                self.text.push(')');
            }
            HirKind::Repetition(repetition) => {
                let group = !matches!(repetition.sub.kind(), HirKind::Class(_) | HirKind::Alternation(_));
                self.text.push_str(if group { "(?:" } else { "" });
                self.print(&repetition.sub)?;
                self.text.push_str(if group { ")" } else { "" });
                self.text.push_str(&match (repetition.min, repetition.max) {
                    (0, Some(1)) => "?".to_owned(),
                    (0, None) => "*".to_owned(),
                    (1, None) => "+".to_owned(),
                    (min, None) => format!("{{{min},}}"),
                    (min, Some(max)) => format!("{{{min},{max}}}"),
                });
            }
        }
        Ok(())
    }

    fn class(&mut self, class: &ClassUnicode) {
        let mut complement = class.clone();
        complement.negate();
        let negated =
            class.ranges().last().is_none_or(|range| range.end() == char::MAX) && !complement.ranges().is_empty();
        let ranges = if negated { complement.ranges() } else { class.ranges() };
        let mut text = String::from(if negated { "[^" } else { "[" });
        for range in ranges {
            escape(range.start(), &mut text);
            if range.end() != range.start() {
                text.push('-');
                escape(range.end(), &mut text);
            }
        }
        text.push(']');
        if ranges.len() > LARGE_CLASS {
            let index = self.large_classes.iter().position(|known| *known == text).unwrap_or_else(|| {
                self.large_classes.push(text);
                self.large_classes.len() - 1
            });
            text = format!("(?&c{index})");
        }
        self.text.push_str(&text);
    }

    fn look(&mut self, look: Look) -> Result<(), &'static str> {
        let template = match look {
            Look::Start => "^",
            Look::End => r"\z",
            Look::StartLF => r"(?<![^\n])",
            Look::EndLF => r"(?![^\n])",
            Look::WordAscii => r"\b",
            Look::WordAsciiNegate => r"\B",
            Look::WordUnicode => "(?:(?<=W)(?!W)|(?<!W)(?=W))",
            Look::WordUnicodeNegate => "(?:(?<=W)(?=W)|(?<!W)(?!W))",
            _ => return Err("such assertion; use `^`, `$`, `\\b` or `\\B`"),
        };
        for (index, part) in template.split('W').enumerate() {
            if index > 0 {
                self.print(&regex_syntax::parse(r"\w").map_err(|_| "word class")?)?;
            }
            self.text.push_str(part);
        }
        Ok(())
    }
}

fn escape(c: char, text: &mut String) {
    if c.is_control() {
        let _ = write!(text, r"\x{{{:x}}}", u32::from(c));
    } else {
        text.extend(r"\.+*?()|[]{}^$-#".contains(c).then_some('\\'));
        text.push(c);
    }
}
