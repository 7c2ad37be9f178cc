//! What must hold for any input. Each check says whether the input was accepted. `cargo test` runs them too.

use std::{collections::BTreeMap, sync::LazyLock};

use odm_core::{
    __private::Pages,
    Error,
    bson::{Bson, Document, RawBsonRef, RawDocument},
    codec::{from_bytes, to_bytes},
    prelude::*,
    schema::decode,
};

#[derive(Debug, Model)]
#[odm(collection = "rows")]
#[schema_version(2)]
#[upgrade(to = 2, rename("m" => "i.s"))]
pub struct Row {
    pub id: i32,
    #[odm(default, alias = "o")]
    pub n: u16,
    pub t: Option<String>,
    pub f: Option<f64>,
    pub d: Option<DateTime>,
    pub i: Option<Inner>,
    #[odm(default)]
    pub e: Vec<Kind>,
    #[odm(default)]
    pub k: BTreeMap<i64, (bool, char)>,
    #[odm(default)]
    pub w: BTreeMap<String, i32>,
}

#[derive(Debug, Embedded)]
pub struct Inner {
    pub s: Option<String>,
    pub i: Option<Box<Inner>>,
    #[odm(flatten)]
    pub rest: BTreeMap<String, Bson>,
}

#[derive(Debug, Embedded)]
#[odm(tag = "t")]
pub enum Kind {
    A,
    B { n: i64 },
}

/// The bson crate's reading of a value. Of a repeated key the first counts, as on the server.
fn by_bson_crate(value: RawBsonRef<'_>, depth: u32) -> Option<Bson> {
    let nested = |value| by_bson_crate(value, depth + 1);
    let fields = |raw: &RawDocument| {
        let mut document = Document::new();
        for field in raw {
            let (key, value) = field.ok()?;
            document.entry(key.to_string()).or_insert(by_bson_crate(value, depth + 1)?);
        }
        Some(document)
    };
    match value {
        _ if depth > odm_core::codec::MAX_DEPTH => None,
        RawBsonRef::Document(raw) => fields(raw).map(Bson::Document),
        RawBsonRef::Array(items) => items.into_iter().map(|item| nested(item.ok()?)).collect(),
        RawBsonRef::JavaScriptCodeWithScope(code) => {
            let (code, scope) = (code.code.to_owned(), fields(code.scope)?);
            Some(odm_core::bson::JavaScriptCodeWithScope { code, scope }.into())
        }
        other => other.try_into().ok(),
    }
}

/// A document with these bytes as its fields, so that few inputs fail on the length alone.
fn framed(fields: &[u8]) -> Vec<u8> {
    [&(fields.len() as u32 + 5).to_le_bytes(), fields, &[0]].concat()
}

/// The decoder reads what the bson crate reads, as the same value, and what it writes reads back.
pub fn bson(input: &[u8]) -> bool {
    let check = |bytes: &[u8]| {
        let read = |bytes: &[u8]| {
            by_bson_crate(RawDocument::from_bytes(bytes).ok()?.into(), 0).map(|value| format!("{value:?}"))
        };
        let (ours, theirs) = (from_bytes::<Document>(bytes), read(bytes));
        if theirs.is_some() {
            assert_eq!(ours.as_ref().ok().map(|document| format!("{:?}", Bson::from(document))), theirs, "{ours:?}");
            assert_eq!(read(&to_bytes(ours.as_ref().unwrap()).unwrap()), theirs);
        }
        if let Ok(row) = decode::<Row>(bytes) {
            let written = to_bytes(&row).unwrap();
            assert_eq!(to_bytes(&decode::<Row>(&written).unwrap()).unwrap(), written);
        }
        theirs.is_some()
    };
    check(input) | check(&framed(input))
}

/// Whether `name` stands anywhere in a filter as an operator, and not inside an operand that is taken literally.
fn has_operator(value: &Bson, name: &str, in_expression: bool) -> bool {
    const COMPARISONS: [&str; 6] = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"];
    match value {
        Bson::Array(items) => items.iter().any(|item| has_operator(item, name, in_expression)),
        Bson::Document(fields) => fields.iter().any(|(key, value)| {
            let is_literal = if in_expression { key == "$literal" } else { COMPARISONS.contains(&key.as_str()) };
            key == name || !is_literal && has_operator(value, name, in_expression || key == "$expr")
        }),
        Bson::String(text) => in_expression && text == name,
        _ => false,
    }
}

/// No token, even one with a right checksum, panics or brings an operator of its own into the filter.
pub fn page_token(input: &[u8]) -> bool {
    static PAGES: LazyLock<Pages> =
        LazyLock::new(|| Pages::new(Row::fields().t().desc().then(Row::fields().n().asc())).unwrap());
    let text = PAGES.filter(&String::from_utf8_lossy(input));
    assert!(matches!(text, Ok(_) | Err(Error::PageToken)), "{text:?}");
    let Ok(filter) = PAGES.filter(&PAGES.forge(&framed(input))) else { return false };
    let filter = Bson::from(filter);
    // Whatever the token spells, but for what these pages' filters say by themselves.
    const OWN: [&str; 19] = [
        "$or", "$and", "$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin", "$not", "$exists", "$expr",
        "$ifNull", "$literal", "$type", "$t", "$n", "$_id",
    ];
    let words = input.split(|byte| *byte < b' ').filter_map(|word| std::str::from_utf8(word).ok());
    for word in words.filter(|word| word.starts_with('$') && !OWN.contains(word)) {
        assert!(!has_operator(&filter, word, false), "{word} in {filter}");
    }
    true
}

#[derive(Model)]
#[odm(collection = "app")]
#[key(o = String)]
pub struct Org {
    pub id: Id<Org>,
}

#[derive(Model)]
#[odm(collection = "app")]
#[key(n = i64, under = Org)]
pub struct Note {
    pub id: Id<Note>,
}

/// A key has one spelling, gives its segments back, and sorts as they do.
pub fn key(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (left, right) = text.split_once('|').unwrap_or((&text, ""));
    let number = |bytes: Option<&[u8; 8]>| bytes.map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let segments = [(left, number(input.first_chunk())), (right, number(input.last_chunk()))];
    let keys = segments.map(|(name, number)| {
        let key: Id<Note> = Note::key(&Org::key(name), number).to_string().parse().unwrap();
        assert_eq!((key.key().parent().key().segment().as_str(), *key.key().segment()), (name, number));
        key
    });
    assert_eq!(keys[0].to_string().cmp(&keys[1].to_string()), segments[0].cmp(&segments[1]));
    let Ok(parsed) = text.parse::<Id<Note>>() else { return false };
    assert_eq!(
        Note::key(&Org::key(parsed.key().parent().key().segment().as_str()), *parsed.key().segment()).to_string(),
        text
    );
    true
}

/// `value`, with each `$literal` of `text` blanked. Anywhere else the text stays.
fn with_literal(value: Bson, text: &str) -> Bson {
    match value {
        Bson::Document(fields) if fields.get_str("$literal").is_ok_and(|own| own == text) => Bson::Null,
        Bson::Document(fields) => {
            Bson::Document(fields.into_iter().map(|(key, value)| (key, with_literal(value, text))).collect())
        }
        Bson::Array(items) => items.into_iter().map(|item| with_literal(item, text)).collect(),
        other => other,
    }
}

/// Text from a caller names one map entry or some allowed sort keys, and nothing else.
pub fn path(input: &[u8]) -> bool {
    let (text, row) = (String::from_utf8_lossy(input), Row::fields());
    let is_sort = SortOptions::new().allow("t", row.t()).allow("f", row.f()).parse(&text).is_ok();
    assert!(!is_sort || text.chars().all(|c| "tf+-,".contains(c) || c.is_whitespace()));
    let filter = row.w().get(&*text).eq(1).to_document().unwrap();
    if text.contains('\0') {
        assert_eq!(filter, odm_core::bson::doc! { "_id": { "$in": [] } }, "no document can have this key");
        return false;
    }
    let is_by_path = filter.contains_key(format!("w.{text}"));
    assert!(!is_by_path || !text.is_empty() && !text.contains('.') && !text.starts_with('$'), "{filter}");
    assert!(is_by_path || filter.keys().all(|key| key.starts_with('$')), "{filter}");
    if !is_by_path {
        let other = Bson::from(row.w().get("$other.key").eq(1).to_document().unwrap());
        assert_eq!(with_literal(filter.into(), &text), with_literal(other, "$other.key"));
    }
    true
}
