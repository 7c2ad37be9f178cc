//! The parts of a key as text that sorts as they do.

use std::fmt::Write;

use crate::bson::{DateTime, Uuid, oid::ObjectId};

/// What a `#[key]` can end in: text, an integer, an ObjectId, a UUID or a date.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a key",
    note = "use `String`, an integer, `ObjectId`, `Uuid` or `DateTime`"
)]
pub trait Segment: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn print(&self) -> String;
    #[doc(hidden)]
    fn parse(text: &str) -> Option<Self>;
}

/// Writes `%` and the ASCII characters that `is_special` picks as `%XX`.
pub(crate) fn escape(text: &str, is_special: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let _ = if c == '%' || is_special(c) { write!(escaped, "%{:02X}", c as u8) } else { escaped.write_char(c) };
    }
    escaped
}

pub(crate) fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut plain = parts.next()?.to_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        plain.push(u8::from_str_radix(code, 16).ok()?.into());
        plain.push_str(rest);
    }
    Some(plain)
}

// With everything below `%` escaped, the separator sorts before any text, so a key and all below it are one range.
impl Segment for String {
    fn print(&self) -> String {
        escape(self, |c| c < '%')
    }

    fn parse(text: &str) -> Option<Self> {
        unescape(text)
    }
}

macro_rules! segments {
    ($($type:ty: |$value:ident| $print:expr, |$text:ident| $parse:expr;)*) => {$(
        impl Segment for $type {
            fn print(&self) -> String {
                let $value = *self;
                $print
            }

            fn parse($text: &str) -> Option<Self> {
                $parse
            }
        }
    )*};
}

// A negative number is a minus sign and its two's complement, which grows as the number does.
segments! {
    u64: |value| format!("{value:020}"), |text| text.parse().ok();
    u32: |value| format!("{value:010}"), |text| text.parse().ok();
    i64: |value| format!("{}{}", if value < 0 { "-" } else { "" }, value.cast_unsigned().print()),
        |text| u64::parse(text.trim_start_matches('-')).map(u64::cast_signed);
    i32: |value| format!("{}{}", if value < 0 { "-" } else { "" }, value.cast_unsigned().print()),
        |text| u32::parse(text.trim_start_matches('-')).map(u32::cast_signed);
    DateTime: |value| value.timestamp_millis().print(), |text| i64::parse(text).map(DateTime::from_millis);
    ObjectId: |value| value.to_hex(), |text| text.parse().ok();
    Uuid: |value| value.to_string(), |text| Uuid::parse_str(text).ok();
}

#[cfg(feature = "uuid")]
segments! {
    uuid::Uuid: |value| value.to_string(), |text| text.parse().ok();
}
