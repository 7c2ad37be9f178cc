//! The checks of the fuzz targets, on seeded mutations of valid input.

#[path = "../fuzz/src/lib.rs"]
mod checks;

use mongodb::bson::{Binary, Bson, DateTime, Document, Timestamp, doc, oid::ObjectId, spec::BinarySubtype};

/// The fields of a document, without its length and its end.
fn fields(document: Document) -> Vec<u8> {
    let bytes = odm_core::codec::to_bytes(&document).unwrap();
    bytes[4..bytes.len() - 1].to_vec()
}

fn mutate(check: fn(&[u8]) -> bool, seeds: &[Vec<u8>]) {
    let (mut random, mut accepted, rounds) = (fastrand::Rng::with_seed(1), 0, 5_000);
    assert!(seeds.iter().all(|seed| check(seed)));
    for _ in 0..rounds {
        let mut input = random.choice(seeds).unwrap().clone();
        for _ in 0..random.u8(1..3) {
            let (at, byte) = (random.usize(..input.len()), if random.bool() { random.u8(..20) } else { random.u8(..) });
            match random.u8(..6) {
                0 => input.insert(at, byte),
                1 if input.len() > 1 => drop(input.remove(at)),
                _ => input[at] = byte,
            }
        }
        accepted += usize::from(check(&input));
    }
    assert!((1..rounds).contains(&accepted), "{accepted} of {rounds} were accepted, so one path is untested");
}

#[test]
fn bson_is_read_as_the_bson_crate_reads_it() {
    let row = doc! {
        "_id": 1, "o": 2.0, "t": "é", "f": 0.5, "d": DateTime::from_millis(1), "m": "old", "i": { "i": { "x": [null] } },
        "e": [{ "t": "A" }, { "n": 1i64, "t": "B" }], "k": { "-1": [true, "c"] }, "w": { "a.b": 1 },
    };
    let old = Binary { subtype: BinarySubtype::BinaryOld, bytes: vec![1, 2] };
    let rare = doc! {
        "a": old, "b": ObjectId::from_bytes([7; 12]), "c": Timestamp { time: 1, increment: 2 }, "d": Bson::MinKey,
        "e": Bson::Symbol("s".into()), "f": mongodb::bson::JavaScriptCodeWithScope { code: "x".into(), scope: doc! { "y": 1 } },
    };
    mutate(checks::bson, &[fields(row), fields(rare)]);
}

#[test]
fn of_a_key_that_a_scope_repeats_the_first_counts() {
    let code = mongodb::bson::JavaScriptCodeWithScope { code: "x".into(), scope: doc! { "y": 1, "z": 2 } };
    let repeated = fields(doc! { "f": code }).into_iter().map(|byte| if byte == b'z' { b'y' } else { byte });
    assert!(checks::bson(&Vec::from_iter(repeated)));
}

#[test]
fn a_forged_page_token_only_chooses_a_place() {
    let token = |values: Bson| fields(doc! { "v": values, "b": false });
    let hostile = vec![Bson::from(doc! { "$x": 1 }), "$x".into(), vec![doc! { "$x": 1 }].into()];
    mutate(checks::page_token, &[token(vec![Bson::from("a"), 1.5.into(), 3.into()].into()), token(hostile.into())]);
}

#[test]
fn a_key_has_one_spelling() {
    mutate(checks::key, &[b"o#a%23b|%25#n#00000000000000000009".to_vec(), b"o##n#-18446744073709551615".to_vec()]);
}

#[test]
fn text_in_a_path_stays_text() {
    mutate(checks::path, &[b"-t, +f".to_vec(), b"a.$[].b".to_vec(), b"$x".to_vec()]);
}
