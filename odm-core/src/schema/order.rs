//! The server's order and equality of values.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::{
    bson::Bson,
    codec::{decimal::Parts, value::with_raw},
};

/// A number of any BSON type.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Whole(i64),
    Float(f64),
    Decimal(Parts),
}

impl Number {
    #[inline]
    pub fn of(value: &Bson) -> Option<Self> {
        Some(match value {
            Bson::Int32(number) => Number::Whole((*number).into()),
            Bson::Int64(number) => Number::Whole(*number),
            Bson::Double(number) => Number::Float(*number),
            Bson::Decimal128(number) => match Parts::of(number) {
                Some(parts) => Number::Decimal(parts),
                None => Number::Float(number.to_string().parse().unwrap_or(f64::NAN)),
            },
            _ => return None,
        })
    }

    pub fn float(self) -> f64 {
        match self {
            Number::Whole(number) => number as f64,
            Number::Float(number) => number,
            Number::Decimal(parts) => format!("{}e{}", parts.coefficient, parts.exponent).parse().unwrap_or(f64::NAN),
        }
    }

    /// The number as a decimal, unless it is a double with a fraction.
    pub fn exact(self) -> Option<Parts> {
        match self {
            Number::Whole(number) => Some(Parts::whole(number)),
            Number::Float(number) => {
                (number.fract() == 0.0 && number.abs() < 1e30).then(|| Parts::whole(number as i128))
            }
            Number::Decimal(parts) => Some(parts),
        }
    }

    #[inline]
    pub fn whole(self) -> Option<i64> {
        match self {
            Number::Whole(number) => Some(number),
            other => other.exact()?.trimmed().scaled_to(0)?.try_into().ok(),
        }
    }

    fn compare(self, other: Self) -> Ordering {
        if let (Number::Whole(left), Number::Whole(right)) = (self, other) {
            return left.cmp(&right);
        }
        let are_floats = matches!((self, other), (Number::Float(_), Number::Float(_)));
        if !are_floats && let (Some(left), Some(right)) = (self.exact(), other.exact()) {
            return left.compare(right);
        }
        let (left, right) = (self.float(), other.float());
        left.partial_cmp(&right).unwrap_or_else(|| right.is_nan().cmp(&left.is_nan()))
    }
}

/// Values of different ranks never compare equal, and a range filter stays inside one rank.
pub(crate) fn rank(value: &Bson) -> u8 {
    match value {
        Bson::MinKey => 0,
        Bson::Null | Bson::Undefined => 1,
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Decimal128(_) => 2,
        Bson::String(_) | Bson::Symbol(_) => 3,
        Bson::Document(_) => 4,
        Bson::Array(_) => 5,
        Bson::Binary(_) => 6,
        Bson::ObjectId(_) => 7,
        Bson::Boolean(_) => 8,
        Bson::DateTime(_) => 9,
        Bson::Timestamp(_) => 10,
        Bson::RegularExpression(_) => 11,
        Bson::DbPointer(_) | Bson::JavaScriptCode(_) | Bson::JavaScriptCodeWithScope(_) => 12,
        Bson::MaxKey => 13,
    }
}

#[inline]
pub(crate) fn compare(left: &Bson, right: &Bson) -> Ordering {
    match (left, right) {
        (Bson::Int32(left), Bson::Int32(right)) => left.cmp(right),
        (Bson::Int64(left), Bson::Int64(right)) => left.cmp(right),
        (Bson::Double(left), Bson::Double(right)) if let Some(order) = left.partial_cmp(right) => order,
        _ => compare_any(left, right),
    }
}

fn compare_any(left: &Bson, right: &Bson) -> Ordering {
    let first_difference =
        |mut pairs: &mut dyn Iterator<Item = Ordering>| Iterator::find(&mut pairs, |order| order.is_ne());
    rank(left).cmp(&rank(right)).then_with(|| match (left, right) {
        (Bson::String(left), Bson::String(right)) => left.cmp(right),
        (Bson::ObjectId(left), Bson::ObjectId(right)) => left.cmp(right),
        (Bson::Boolean(left), Bson::Boolean(right)) => left.cmp(right),
        (Bson::DateTime(left), Bson::DateTime(right)) => left.cmp(right),
        (Bson::Timestamp(left), Bson::Timestamp(right)) => left.cmp(right),
        (Bson::Null, Bson::Null) => Ordering::Equal,
        (Bson::Binary(left), Bson::Binary(right)) => (left.bytes.len(), u8::from(left.subtype), &left.bytes).cmp(&(
            right.bytes.len(),
            u8::from(right.subtype),
            &right.bytes,
        )),
        (Bson::Array(left), Bson::Array(right)) => {
            first_difference(&mut left.iter().zip(right).map(|(left, right)| compare(left, right)))
                .unwrap_or(left.len().cmp(&right.len()))
        }
        (Bson::Document(left), Bson::Document(right)) => {
            first_difference(&mut left.iter().zip(right).map(|((left_key, left), (right_key, right))| {
                (rank(left), left_key).cmp(&(rank(right), right_key)).then_with(|| compare(left, right))
            }))
            .unwrap_or(left.len().cmp(&right.len()))
        }
        _ => match (Number::of(left), Number::of(right)) {
            (Some(left), Some(right)) => left.compare(right),
            _ => Key::of(left).0.cmp(&Key::of(right).0),
        },
    })
}

pub(crate) fn same(left: &Bson, right: &Bson) -> bool {
    compare(left, right).is_eq()
}

/// A value as a key of a hash map: equal exactly when the server takes the values for equal.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(SmallVec<u8, 32>);

impl Key {
    pub fn of(value: &Bson) -> Self {
        let mut key = Key(SmallVec::new());
        key.push(value);
        key
    }

    pub fn of_pair(first: &Bson, second: &Bson) -> Self {
        let mut key = Self::of(first);
        key.push(second);
        key
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn push(&mut self, value: &Bson) {
        self.0.push(rank(value));
        match (value, Number::of(value)) {
            (_, Some(number)) => match number.exact().map(Parts::trimmed) {
                Some(parts) => {
                    self.0.extend(parts.exponent.to_le_bytes());
                    self.0.extend(parts.coefficient.to_le_bytes());
                }
                None => {
                    self.0.extend(i32::MAX.to_le_bytes());
                    self.0.extend(number.float().to_le_bytes());
                }
            },
            (Bson::Null, _) => {}
            (Bson::ObjectId(id), _) => self.0.extend_from_slice_copy(&id.bytes()),
            (Bson::Array(items), _) => {
                self.0.extend(items.len().to_le_bytes());
                items.iter().for_each(|item| self.push(item));
            }
            (Bson::Document(fields), _) => {
                self.0.extend(fields.len().to_le_bytes());
                for (key, value) in fields {
                    self.0.extend(key.bytes().chain([0]));
                    self.push(value);
                }
            }
            // A value that cannot be encoded cannot be stored either, so it equals nothing stored.
            _ => drop(with_raw(value, |raw| self.0.extend_from_slice_copy(raw.bytes))),
        }
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every release.
pub(crate) fn fnv(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}
