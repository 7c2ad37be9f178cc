//! `#[bucket]` on a model.

use quote::ToTokens;
use syn::{Attribute, Expr, Ident};

use super::checks::sibling;
use crate::{
    args::{self, Arg, Errors},
    ast::{Bucket, Declared, Model, Record},
};

const OPTIONS: &[&str] = &["key", "time", "window", "max", "id", "retention", "native"];
const NAMES: [&str; 4] = ["bucket_start", "bucket_end", "count", "measurements"];
/// What the library stores in a bucket under names that are fixed.
const FIXED: [&str; 4] = ["_id", "seq", "bytes", "stats"];
const DEFAULT_MAX: usize = 1000;

pub fn parse(attribute: &Attribute, record: &mut Record, model: &Model, errors: &Errors) -> Bucket {
    let mut bucket = Bucket {
        key: Vec::new(),
        time: 0,
        id: None,
        window_millis: None,
        retention_millis: None,
        native: false,
        max: DEFAULT_MAX,
        names: NAMES.map(str::to_owned),
    };
    let (args, before) = (Arg::of(attribute, errors), errors.count());
    args::refuse_repeats(&args, &[], errors);
    for arg in &args {
        match arg.key().as_str() {
            "key" => bucket.key = key(arg, record, errors).unwrap_or_default(),
            "time" => {
                let Some((name, at)) = arg
                    .value(errors, "time = field")
                    .and_then(|name| sibling(record, &name, errors).map(|at| (name, at)))
                else {
                    continue;
                };
                bucket.time = at;
                let field = record.fields.iter_mut().filter(|field| !field.skip).nth(at);
                field.into_iter().for_each(|field| field.declared.push(Declared::Needs(Ident::clone(&name), "IsTime")));
            }
            "window" => {
                bucket.window_millis = arg.duration(errors).and_then(|millis| {
                    (millis > 0).then_some(millis).or_else(|| errors.fail(arg, "a window is longer than zero"))
                })
            }
            "id" => bucket.id = arg.value(errors, "id = field").and_then(|name| sibling(record, &name, errors)),
            "retention" => bucket.retention_millis = arg.duration(errors),
            "native" => bucket.native = arg.flag(errors),
            "max" => bucket.max = arg.number(errors, 1).unwrap_or(DEFAULT_MAX),
            key if let Some(at) = NAMES.iter().position(|name| *name == key) => {
                arg.text(errors, &format!("{key} = \"name\""))
                    .into_iter()
                    .for_each(|name| bucket.names[at] = name.value());
            }
            _ => errors.unknown(arg, "`#[bucket]`", &[OPTIONS, &NAMES].concat()),
        }
    }
    if errors.count() == before && ["key", "time"].iter().any(|needed| args.iter().all(|arg| arg.key() != *needed)) {
        errors.at(attribute, "write `#[bucket(key = field, time = field, window = \"1h\", max = 200)]`");
    }
    if model.capped.is_some() {
        errors.at(attribute, "buckets cannot be `capped`; write `retention = \"30d\"`");
    }
    if bucket.native {
        refuse_for_native(&args, &bucket, errors);
    }
    for (at, field) in record.stored().enumerate() {
        let collides =
            bucket.key.contains(&at) && (FIXED.contains(&field.key.as_str()) || bucket.names.contains(&field.key));
        if collides || field.flatten || field.declared.iter().any(|declared| matches!(declared, Declared::Role(_))) {
            errors.at(&field.member, "a bucket has no room for this: its key needs a name of its own, and an event has no flattened fields or roles");
        }
    }
    bucket
}

fn refuse_for_native(args: &[Arg], bucket: &Bucket, errors: &Errors) {
    for arg in args {
        let why = match arg.key().as_str() {
            "key" if bucket.key.len() > 1 => "has one key field; put the parts in a struct",
            "id" => "has no unique index to keep out a resent event; remove `id` or `native`",
            key if key == "max" || NAMES.contains(&key) => "lays out its own buckets; remove this option or `native`",
            _ => continue,
        };
        errors.at(arg, format!("a time-series collection {why}"));
    }
}

fn key(arg: &Arg, record: &Record, errors: &Errors) -> Option<Vec<usize>> {
    const EXAMPLE: &str = "key = field` or `key = (field, other)";
    let fields = match arg.value::<Expr>(errors, EXAMPLE)? {
        Expr::Tuple(fields) => fields.elems.to_token_stream(),
        one => one.to_token_stream(),
    };
    Arg::split(fields).iter().map(|field| sibling(record, &field.whole(errors, EXAMPLE)?, errors)).collect()
}
