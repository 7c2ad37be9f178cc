//! Seeded values of many shapes, and seeded damage to their stored forms.
//!
//! The domains are small, so that two values are often equal.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use fastrand::Rng;
use mongodb::bson::{Binary, Bson, Decimal128, Document, Timestamp, bson, spec::BinarySubtype};
use odm_core::prelude::*;
use serde::{Deserialize, Serialize};

pub trait Random {
    fn random(rng: &mut Rng) -> Self;
}

pub fn any<T: Random>(rng: &mut Rng) -> T {
    T::random(rng)
}

pub fn pick<'a, T>(rng: &mut Rng, options: &'a [T]) -> &'a T {
    &options[rng.usize(..options.len())]
}

/// `[generics] Type: one, another;` makes a type one of these expressions.
macro_rules! choices {
    (|$rng:ident| $([$($generics:tt)*] $type:ty: $($choice:expr),+;)*) => {$(
        impl<$($generics)*> $crate::random::Random for $type {
            fn random(rng: &mut fastrand::Rng) -> Self {
                let choices: &[fn(&mut fastrand::Rng) -> Self] = &[$(|$rng| { let _ = &$rng; $choice }),+];
                $crate::random::pick(rng, choices)(rng)
            }
        }
    )*};
}
pub(crate) use choices;

/// Declares structs whose every field is random.
macro_rules! records {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident $(<$generic:ident>)? {
        $($(#[$attribute:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$meta])*
        $visibility struct $name $(<$generic>)? { $($(#[$attribute])* pub $field: $type,)* }

        impl$(<$generic: $crate::random::Random>)? $crate::random::Random for $name $(<$generic>)? {
            fn random(rng: &mut fastrand::Rng) -> Self {
                Self { $($field: $crate::random::any(rng),)* }
            }
        }
    )*};
}
pub(crate) use records;

fn some<T: Random, C: FromIterator<T>>(rng: &mut Rng) -> C {
    (0..rng.usize(..4)).map(|_| any(rng)).collect()
}

/// Each of these is an operator, a path or a pattern to a careless query.
pub const TEXTS: [&str; 8] = ["a", "A", "ab", "$rank", "a.b", r"\E.*", "É\n", "0"];

records! {
    #[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
    pub struct Part {
        #[serde(default = "five")]
        size: i32,
        note: Option<String>,
    }

    #[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
    pub struct Size {
        w: i32,
        h: i32,
    }

    #[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
    pub struct Flat<T> {
        own: bool,
        #[serde(flatten)]
        rest: T,
    }
}

pub fn five() -> i32 {
    5
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Embedded, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Color {
    Red,
    #[serde(alias = "azure")]
    Blue,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
pub enum External {
    Unit,
    Newtype(i32),
    Tuple(i32, String),
    Record { size: i32, note: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Internal {
    Unit,
    Newtype(Part),
    Record {
        size: i32,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
pub enum Adjacent {
    Unit,
    Text(String),
    List(Vec<i32>),
    Record { size: i32 },
}

/// The server would mistake each of these for its neighbour.
#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Untagged {
    Whole(i32),
    Real(f64),
    One(String),
    Many(Vec<String>),
    Area { w: i32, h: i32 },
    Line { w: i32 },
}

#[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
pub enum Open {
    Known,
    #[serde(untagged)]
    Custom(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Embedded, Serialize, Deserialize)]
pub struct Cents(pub i32);

choices! { |rng|
    [] bool: true, false;
    [] i8: i8::MIN, i8::MAX, rng.i8(..);
    [] i16: i16::MIN, i16::MAX, rng.i16(..);
    [] i32: rng.i32(-1..6);
    [] i64: i64::MIN, i64::MAX, rng.i64(..), 0;
    [] u8: 0, u8::MAX, rng.u8(..);
    [] u16: 0, u16::MAX, rng.u16(..);
    [] u32: 0, u32::MAX, rng.u32(..);
    [] u64: 0, u64::MAX >> 1, rng.u64(..) >> 1;
    [] f32: 0.1, 2.0, -1.5;
    [] f64: 0.5, 2.0, -1.5, 3.0;
    [] char: '$', 'é', '\u{1F980}';
    [] (): ();
    [] String: (*pick(rng, &TEXTS)).to_owned();
    [] ObjectId: ObjectId::from_bytes([*pick(rng, &[1, 0xab]); 12]);
    [] uuid::Uuid: uuid::Uuid::from_bytes([*pick(rng, &[1, 0xab]); 16]);
    [] DateTime: DateTime::from_millis(rng.i64(-2..3));
    [] chrono::DateTime<chrono::Utc>: chrono::DateTime::from_timestamp_millis(rng.i64(-2..3)).unwrap();
    [] Timestamp: Timestamp { time: rng.u32(1..), increment: any(rng) };
    [] Decimal128: "1.50".parse().unwrap(), "-1E+400".parse().unwrap();
    [] rust_decimal::Decimal: rust_decimal::Decimal::new(rng.i64(-2..3) * 5, rng.u32(..2));
    [] Binary: Binary { subtype: BinarySubtype::from(*pick(rng, &[0, 5, 0x80])), bytes: vec![any(rng); 16] };
    [] Bson: Bson::Null, any::<i32>(rng).into(), any::<String>(rng).into(), bson!([any::<String>(rng)]),
        bson!({ "a": 1, "b": { "$c": any::<bool>(rng), "d": null } }), bson!([{ "a": 1, "b": any::<bool>(rng) }]);
    [] serde_json::Value: odm_core::codec::from_bson(&any(rng)).unwrap();
    [] Document: some::<(String, Bson), _>(rng);
    [T: Random] Option<T>: None, Some(any(rng)), Some(any(rng));
    [T: Random] Box<T>: Box::new(any(rng));
    [T: Random] Arc<T>: Arc::new(any(rng));
    [T: Random] Vec<T>: some::<T, _>(rng);
    [T: Random] VecDeque<T>: some::<T, _>(rng);
    [T: Random + Ord] BTreeSet<T>: some::<T, _>(rng);
    [K: Random + Ord, V: Random] BTreeMap<K, V>: some::<(K, V), _>(rng);
    [T: Random] [T; 2]: [any(rng), any(rng)];
    [A: Random, B: Random] (A, B): (any(rng), any(rng));
    [] Cents: Self(any(rng));
    [] Color: Self::Red, Self::Blue;
    [] External: Self::Unit, Self::Newtype(any(rng)), Self::Tuple(any(rng), any(rng)),
        Self::Record { size: any(rng), note: any(rng) };
    [] Internal: Self::Unit, Self::Newtype(any(rng)), Self::Record { size: any(rng) }, Self::Unknown;
    [] Adjacent: Self::Unit, Self::Text(any(rng)), Self::List(any(rng)), Self::Record { size: any(rng) };
    [] Untagged: Self::Whole(rng.i32(2..4)), Self::Real(any(rng)), Self::One("a".into()), Self::Many(vec!["a".into()]),
        Self::Area { w: 1, h: any(rng) }, Self::Line { w: 1 };
    [] Open: Self::Known, Self::Custom(vec!["Known".into()]);
}

/// Changes one value somewhere inside a document, and gives its path. New values come from `others`.
pub fn mutate(rng: &mut Rng, document: &mut Document, others: &[Bson]) -> String {
    let keys: Vec<_> = document.keys().filter(|key| *key != "_id").cloned().collect();
    match rng.u8(..if keys.len() > 8 { 40 } else { 10 }) {
        choice if choice == 0 || keys.is_empty() => {
            let key = *pick(rng, &["extra", "7", "w", "h", "c", "size", "Newtype"]);
            document.insert(key, pick(rng, others));
            key.to_owned()
        }
        1 => {
            let mut fields: Vec<_> = std::mem::take(document).into_iter().collect();
            rng.shuffle(&mut fields);
            document.extend(fields);
            String::new()
        }
        choice => {
            let key = pick(rng, &keys);
            let inner = match choice % 8 {
                2 => document.remove(key).map(|_| String::new()),
                _ => document.get_mut(key).map(|value| mutate_value(rng, value, others)),
            };
            format!("{key}.{}", inner.unwrap())
        }
    }
}

fn mutate_value(rng: &mut Rng, value: &mut Bson, others: &[Bson]) -> String {
    *value = match (rng.u8(..6), &mut *value) {
        (0..=4, Bson::Document(fields)) => return mutate(rng, fields, others),
        (0..=2, Bson::Array(items)) if !items.is_empty() => {
            let at = rng.usize(..items.len());
            return format!("{at}.{}", mutate_value(rng, &mut items[at], others));
        }
        (3, Bson::Array(items)) => items.pop().unwrap_or_default(),
        (4, Bson::Array(items)) => items.iter().rev().chain(items.first()).collect(),
        (0, Bson::Int32(number)) => i64::from(*number).into(),
        (1 | 2, Bson::Int32(number)) => f64::from(*number).into(),
        (0 | 1, Bson::Int64(number)) => (*number as f64).into(),
        (0 | 1, Bson::Double(number)) => (*number as i32).into(),
        (0..=2, Bson::ObjectId(id)) => id.to_hex().into(),
        (0, Bson::String(text)) => text.to_uppercase().into(),
        (1..=3, Bson::String(text)) if text == "blue" => "azure".into(),
        _ => pick(rng, others).clone(),
    };
    String::new()
}
