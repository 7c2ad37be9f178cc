//! The documents that `models.rs` is inferred from: tidy ones, dirty ones, and ones with hostile keys.

use mongodb::{
    Database,
    bson::{Binary, Bson, DateTime, Decimal128, Document, Regex, Timestamp, Uuid, bson, doc, oid::ObjectId},
};

fn oid(n: usize) -> ObjectId {
    ObjectId::parse_str(format!("5ca4bbcea2dd94ee{n:08x}")).unwrap()
}

fn cycle(n: usize, values: Bson) -> Bson {
    let values = values.as_array().unwrap();
    values[n % values.len()].clone()
}

fn binary(subtype: u8, len: usize) -> Bson {
    Binary { subtype: subtype.into(), bytes: vec![7; len] }.into()
}

/// As Mongoose writes them.
fn order(n: usize) -> Document {
    let mut order = doc! {
        "_id": oid(n),
        "orderNumber": n as i32,
        "placedAt": DateTime::from_millis(n as i64),
        "status": cycle(n, bson!(["placed", "in_transit", "delivered"])),
        "note": format!("note {n}"),
        "lineItems": [{ "_id": oid(1000 + n), "sku": format!("s{n}"), "unitPrice": cycle(n, bson!([2, 2.5])) }],
        "dropOff": { "type": "Point", "coordinates": [n as f64 / 2.0, 50] },
        "couponCode": cycle(n, bson!([format!("c{n}"), null])),
        "visitsByDay": { format!("2026-01-{:02}", n % 28 + 1): n as i64 },
        "titles": { "en": format!("t{n}"), format!("lang{n}"): format!("t{n}") },
        "__v": 0,
    };
    order.extend(n.is_multiple_of(2).then(|| ("giftWrap".to_owned(), true.into())));
    order
}

fn reading(n: usize) -> Document {
    let (decimal, uuid) = ("1.5".parse::<Decimal128>().unwrap(), Uuid::from_bytes([n as u8; 16]));
    let mut reading = doc! {
        "_id": format!("r{n}"),
        "weight": cycle(n, bson!([1.5, "", "n/a", 2, ""])),
        "tags": cycle(n, bson!([format!("a{n}"), [format!("b{n}"), "c"], []])),
        "owner": cycle(n, bson!([oid(n), oid(n).to_hex(), ""])),
        "parents": cycle(n, bson!([oid(n).to_hex(), [oid(n), null]])),
        "slug": cycle(n, bson!([oid(n), format!("slug-{n}")])),
        "session": uuid.to_string(),
        "device": uuid,
        "avatar": binary(0, n),
        "thumbnails": [binary(0, 2)],
        "legacy_id": binary(3, 16),
        "address": cycle(n, bson!([false, { "city": format!("c{n}") }])),
        "phones": cycle(n, bson!([{ "home": n as i32 }, [{ "work": n as i32 }]])),
        "zip": cycle(n, bson!([n as i32, format!("0{n}")])),
        "shape": cycle(n, bson!([true, [1], { "side": 1 }])),
        "anything": cycle(n, bson!([1, "a", true, [1], null, Bson::MinKey])),
        "serial": cycle(n, bson!([i64::MAX, 2.0])),
        "measure": cycle(n, bson!([i64::MAX, 2.5])),
        "price": cycle(n, bson!([decimal, 2])),
        "ratio": cycle(n, bson!([decimal, f64::NAN])),
        "matrix": [[1, null], []],
        "links": { n.to_string(): oid(n).to_hex() },
        "track": { "type": "Point", "coordinates": [1.0, 2.0, 3.0] },
        "nothing": null,
        "empty": { "list": [], "document": {} },
        "rare": { "at": Timestamp { time: 1, increment: 1 }, "like": regex(), "gone": Bson::Undefined },
        "_odm": { "touch": 1 },
    };
    reading.extend((n > 0).then(|| ("_schema_v".to_owned(), cycle(n, bson!([2, 3])))));
    reading
}

fn regex() -> Regex {
    let Bson::RegularExpression(regex) =
        odm_core::codec::from_bytes::<Document>(b"\x0b\0\0\0\x0bv\0a\0\0\0").unwrap().remove("v").unwrap()
    else {
        panic!("no regular expression")
    };
    regex
}

fn hostile(n: usize) -> Document {
    let mut document = doc! { "_id": cycle(n, bson!([n as i32, format!("{n}"), { "part": n as i32 }])) };
    let keys = [
        "ID",
        "id",
        "type",
        "self",
        "Self",
        "crate",
        "build",
        "with_build",
        "builder",
        "eq",
        "others",
        "_",
        "first name",
        "firstName",
        "first_name",
        "\u{feff}name",
        "2fa",
        "名前",
        "größe",
        "a\"]\n// \\",
        "\u{202e}txt",
        "",
        "a.b",
        "$price",
    ];
    document.extend(keys.map(|key| (key.to_owned(), Bson::Int32(1))));
    document.extend(doc! {
        "_schema_v": "beta",
        "string": { "option": { "vec": { "result": 1 } } },
        "level": cycle(n, bson!(["self", "Self", "a b", "A-B"])),
        "link": { "$ref": "orders", "$id": oid(n) },
        "deep": (0..20).fold(Bson::Int32(1), |inner, _| bson!([inner])),
        "wide": (0..450).map(|key| (format!("word{key}"), Bson::Boolean(true))).collect::<Document>(),
    });
    document
}

/// The server stores this, and no Rust type reads all of it.
fn abyss(n: usize) -> Document {
    let mut id = doc! { "day": n as i32, "site": "a" };
    id.extend((n == 0).then(|| ("first".to_owned(), true.into())));
    doc! { "_id": id, "name": "a", "7": 1, "pit": (0..105).fold(Bson::Null, |inner, _| bson!([inner])) }
}

pub const COLLECTIONS: [&str; 5] = ["orders", "readings", "2 \"odd\" keys", "abysses", "order_numbers"];

pub async fn fill(database: &Database) {
    for (name, document, count) in [
        ("orders", order as fn(_) -> _, 40),
        ("readings", reading, 30),
        (COLLECTIONS[2], hostile, 40),
        ("abysses", abyss, 2),
    ] {
        database.collection(name).insert_many((0..count).map(document)).await.unwrap();
    }
    let without_id = [doc! { "$project": { "_id": 0, "orderNumber": 1 } }];
    database
        .run_command(doc! { "create": "order_numbers", "viewOn": "orders", "pipeline": without_id.to_vec() })
        .await
        .unwrap();
}
