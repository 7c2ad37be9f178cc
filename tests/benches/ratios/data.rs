//! Generated documents, the same in every run but for their `_id`s.

use fastrand::Rng;
use odm_core::prelude::{DateTime, Model, ObjectId};
use serde::{Serialize, de::DeserializeOwned};

use crate::models::{Account, Address, Article, Comment, Line, Order, Status};

const WORDS: [&str; 16] = [
    "amber", "bridge", "café", "delivery", "early", "for", "garden", "harbour", "in", "journey", "kettle", "linen",
    "morning", "north", "the", "window",
];

/// A document that both sides can read and write.
pub trait Sample: Model + Serialize + DeserializeOwned + PartialEq + Unpin {
    fn random(rng: &mut Rng) -> Self;
}

pub fn samples<M: Sample>(count: usize) -> Vec<M> {
    let mut rng = Rng::with_seed(1);
    (0..count).map(|_| M::random(&mut rng)).collect()
}

impl Sample for Account {
    fn random(rng: &mut Rng) -> Self {
        Self {
            id: ObjectId::new(),
            name: words(rng, 3),
            email: email(rng),
            city: words(rng, 1),
            country: (0..2).map(|_| rng.uppercase()).collect(),
            age: rng.i32(18..90),
            visits: rng.i64(0..5_000),
            balance: rng.i64(-50_000..5_000_000),
            score: rng.f64(),
            active: rng.bool(),
            team: reference(rng),
            created_at: date(rng),
            last_seen: date(rng),
        }
    }
}

impl Sample for Order {
    fn random(rng: &mut Rng) -> Self {
        let lines: Vec<_> = (0..rng.usize(9..=14)).map(|_| line(rng)).collect();
        Self {
            id: ObjectId::new(),
            customer: reference(rng),
            email: email(rng),
            ship_to: Address { street: words(rng, 3), city: words(rng, 1), postcode: code(rng, 6) },
            total: lines.iter().map(|line| line.price * i64::from(line.quantity)).sum(),
            lines,
            status: [Status::Placed, Status::Shipped, Status::Delivered][rng.usize(..3)],
            note: rng.bool().then(|| words(rng, 8)),
            placed_at: date(rng),
        }
    }
}

impl Sample for Article {
    fn random(rng: &mut Rng) -> Self {
        Self {
            id: ObjectId::new(),
            author: reference(rng),
            title: words(rng, 8),
            body: words(rng, 450),
            tags: (0..8).map(|_| words(rng, 1)).collect(),
            views: rng.i64(0..1_000_000),
            rating: rng.f64() * 5.0,
            comments: (0..rng.usize(60..=76)).map(|_| comment(rng)).collect(),
            published_at: date(rng),
        }
    }
}

fn line(rng: &mut Rng) -> Line {
    Line {
        product: reference(rng),
        sku: code(rng, 8),
        name: words(rng, 3),
        price: rng.i64(99..50_000),
        quantity: rng.i32(1..6),
    }
}

fn comment(rng: &mut Rng) -> Comment {
    let length = rng.usize(4..=24);
    Comment {
        author: reference(rng),
        name: words(rng, 2),
        text: words(rng, length),
        votes: rng.i32(0..200),
        at: date(rng),
    }
}

fn words(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

fn code(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

fn email(rng: &mut Rng) -> String {
    format!("{}.{}@example.com", words(rng, 1), code(rng, 10))
}

fn reference(rng: &mut Rng) -> ObjectId {
    ObjectId::from_bytes(std::array::from_fn(|_| rng.u8(..)))
}

fn date(rng: &mut Rng) -> DateTime {
    DateTime::from_millis(rng.i64(1_600_000_000_000..1_800_000_000_000))
}
