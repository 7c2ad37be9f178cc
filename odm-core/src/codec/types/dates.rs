//! Instants are BSON dates: UTC, rounded down to the millisecond.

use std::time::{Duration, SystemTime};

use crate::{
    bson::DateTime,
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::kind,
    schema::Shape,
};

macro_rules! instant {
    ($type:ty, |$millis:ident| $from_millis:expr, |$value:ident| $to_nanos:expr) => {
        impl Stored for $type {
            type Kind = kind::Ordered;
            fn shape() -> Shape {
                Shape::Instant
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                let $millis = DateTime::read(tag, input)?.timestamp_millis();
                $from_millis.ok_or_else(|| CodecError::invalid(concat!("a date in the range of ", stringify!($type))))
            }
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                let $value = self;
                let millis = i64::try_from(i128::div_euclid($to_nanos, NANOS_PER_MILLI));
                DateTime::from_millis(millis.map_err(|_| CodecError::invalid("a date in BSON's range"))?).write(out)
            }
        }
    };
}

const NANOS_PER_MILLI: i128 = 1_000_000;

instant!(
    SystemTime,
    |millis| match Duration::from_millis(millis.unsigned_abs()) {
        before if millis < 0 => SystemTime::UNIX_EPOCH.checked_sub(before),
        after => SystemTime::UNIX_EPOCH.checked_add(after),
    },
    |value| match value.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    }
);

#[cfg(feature = "chrono")]
mod with_chrono {
    use super::*;

    instant!(
        chrono::DateTime<chrono::Utc>,
        |millis| chrono::DateTime::from_timestamp_millis(millis),
        |value| i128::from(value.timestamp_millis()) * NANOS_PER_MILLI
    );
    instant!(
        chrono::NaiveDateTime,
        |millis| chrono::DateTime::from_timestamp_millis(millis).map(|date| date.naive_utc()),
        |value| i128::from(value.and_utc().timestamp_millis()) * NANOS_PER_MILLI
    );
}

#[cfg(feature = "time")]
mod with_time {
    use super::*;

    instant!(
        time::OffsetDateTime,
        |millis| Self::from_unix_timestamp_nanos(i128::from(millis) * NANOS_PER_MILLI).ok(),
        |value| value.unix_timestamp_nanos()
    );
    instant!(
        time::UtcDateTime,
        |millis| Self::from_unix_timestamp_nanos(i128::from(millis) * NANOS_PER_MILLI).ok(),
        |value| value.unix_timestamp_nanos()
    );
}

#[cfg(feature = "jiff")]
instant!(jiff::Timestamp, |millis| Self::from_millisecond(millis).ok(), |value| value.as_nanosecond());

/// A calendar day is stored as `YYYY-MM-DD`, as serde writes it, which sorts as the days do.
#[cfg(any(feature = "chrono", feature = "jiff"))]
macro_rules! day {
    ($type:ty) => {
        impl Stored for $type {
            type Kind = kind::Ordered;
            fn shape() -> Shape {
                Shape::Scalar(Tag::STRING)
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                let text = input.text(tag)?;
                let day = text.parse().ok().filter(|day: &Self| text.len() == 10 && day.to_string() == text);
                day.ok_or_else(|| CodecError::invalid("a day as YYYY-MM-DD"))
            }
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                match self.to_string() {
                    text if text.len() == 10 => out.text(&text),
                    _ => Err(CodecError::invalid("a day in the years 0 to 9999")),
                }
            }
            fn placeholder() -> Option<Self> {
                Some(Self::default())
            }
        }
    };
}

#[cfg(feature = "chrono")]
day!(chrono::NaiveDate);
#[cfg(feature = "jiff")]
day!(jiff::civil::Date);
