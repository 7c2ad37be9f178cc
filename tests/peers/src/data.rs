//! Generated documents in the shapes of MongoDB's ODM Performance Benchmark.

use std::ops::RangeInclusive;

use fastrand::Rng;
use mongodb::bson::{Binary, Document, doc, oid::ObjectId, spec::BinarySubtype};

#[derive(Clone, Copy)]
pub enum Shape {
    /// 13 fields.
    Small,
    /// `Small` and a foreign key.
    Linked,
    /// 250 fields and a binary.
    Large,
    /// 13 embedded parts, one of them a list.
    Nested,
}

impl Shape {
    pub fn collection(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Linked => "linked",
            Self::Large => "large",
            Self::Nested => "nested",
        }
    }

    pub fn indexed(self) -> &'static [&'static str] {
        match self {
            Self::Small | Self::Large => &[],
            Self::Linked => &["owner"],
            Self::Nested => &["texts1.key", "list.key"],
        }
    }

    /// A new document. All of one shape have the same size.
    pub fn generate(self, rng: &mut Rng) -> Document {
        let mut document = doc! { "_id": ObjectId::new() };
        match self {
            Self::Small | Self::Linked => {
                if matches!(self, Self::Linked) {
                    document.insert("owner", ObjectId::new());
                }
                document.extend(texts(rng, 0..=6, 9));
                document.extend(numbers(rng, 6));
            }
            Self::Large => {
                document.extend(texts(rng, 1..=125, 24));
                document.extend(numbers(rng, 125));
                let mut bytes = vec![0; 3_193_000];
                rng.fill(&mut bytes);
                document.insert("image", Binary { subtype: BinarySubtype::Generic, bytes });
            }
            Self::Nested => {
                for n in 1..=5 {
                    document.insert(format!("texts{n}"), keyed_texts(rng));
                }
                document.insert("list", (0..5).map(|_| keyed_texts(rng)).collect::<Vec<_>>());
                for n in 1..=7 {
                    document.insert(format!("numbers{n}"), numbers(rng, 15));
                }
            }
        }
        document
    }
}

pub fn text(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

fn texts(rng: &mut Rng, range: RangeInclusive<u32>, length: usize) -> Document {
    range.map(|n| (format!("text{n}"), text(rng, length).into())).collect()
}

fn numbers(rng: &mut Rng, count: u32) -> Document {
    (1..=count).map(|n| (format!("number{n}"), rng.i32(0..).into())).collect()
}

fn keyed_texts(rng: &mut Rng) -> Document {
    let mut part = doc! { "key": text(rng, 24) };
    part.extend(texts(rng, 1..=15, 25));
    part
}
