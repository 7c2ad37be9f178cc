//! What only a model declares: its collection, its id and its validation.

use syn::{DeriveInput, Expr, ExprLit, Lit, Member, parse_quote};

use super::{bucket, hierarchy, index, queue, versions};
use crate::{
    args::{self, Arg, Errors, FieldPath},
    ast::{Content, Declared, Index, IndexKey, Model, Record, Tagging, Variant},
};

pub const OPTIONS: &[&str] = &["collection", "id", "index", "validation", "capped", "shard_key"];

fn parse(input: &DeriveInput, options: &[Arg], errors: &Errors) -> Model {
    let mut model = Model {
        collection: parse_quote!("unnamed"),
        key_type: None,
        version: 1,
        version_key: "_schema_v".to_owned(),
        steps: Vec::new(),
        indexes: Vec::new(),
        shard_key: Vec::new(),
        bucket: None,
        key: None,
        queue: None,
        capped: None,
        closed: false,
        level: "strict".to_owned(),
        action: "error".to_owned(),
    };
    // A misspelled option is reported already, and is likely this one.
    if errors.is_empty() && options.iter().all(|option| option.key() != "collection") {
        errors.at(&input.ident, "name the collection: `#[odm(collection = \"name\")]`");
    }
    for option in options {
        match option.key().as_str() {
            "collection" => model.collection = collection(option, errors).unwrap_or(model.collection),
            "id" => model.key_type = option.value(errors, "id = String"),
            "index" => model.indexes.extend(index::parse(option, errors)),
            "shard_key" => model.shard_key = index::shard_key(option, errors).unwrap_or_default(),
            "capped" => model.capped = capped(option, errors),
            _ => validation(option, &mut model, errors),
        }
    }
    versions::parse(&input.attrs, &mut model, errors);
    model.queue = args::single(&input.attrs, "queue", errors).map(|attribute| queue::parse(attribute, errors));
    if let Some(attribute) = args::single(&input.attrs, "key", errors) {
        model.key = hierarchy::key(attribute, errors);
        if let Some(id) = options.iter().find(|option| option.key() == "id") {
            errors.at(id, "`#[key]` gives the id its type; remove this");
        }
    }
    model
}

pub fn of_struct(input: &DeriveInput, record: &mut Record, options: &[Arg], errors: &Errors) -> Model {
    let mut model = parse(input, options, errors);
    for field in &record.fields {
        for declared in &field.declared {
            if let (Declared::Index { unique }, Member::Named(name)) = (declared, &field.member) {
                let keys = vec![(FieldPath(vec![name.clone()]), IndexKey::Plain("Ascending"))];
                model.indexes.push(Index { keys, unique: *unique, ..Index::default() });
            }
        }
    }
    match args::single(&input.attrs, "bucket", errors) {
        Some(attribute) if model.queue.is_some() || model.key.is_some() => {
            errors.at(attribute, "events have no id, which `#[queue]` and `#[key]` need; keep one of the patterns");
            choose_id(input, &input.ident, record, &Errors::default());
        }
        Some(attribute) => model.bucket = Some(bucket::parse(attribute, record, &model, errors)),
        None => choose_id(input, &input.ident, record, errors),
    }
    hierarchy::mark_derived_links(record, errors);
    model
}

pub fn of_enum(input: &DeriveInput, variants: &mut [Variant], options: &[Arg], errors: &Errors) -> Model {
    let model = parse(input, options, errors);
    super::misplaced(&input.attrs, &["bucket"], "on a struct", errors);
    if variants.is_empty() || variants.iter().any(|variant| !matches!(variant.tagging, Tagging::Internal { .. })) {
        errors.at(&input.ident, "name the field that tells the variants apart: `#[odm(tag = \"kind\")]`");
    }
    for variant in variants {
        match &mut variant.content {
            Content::Record(record) => choose_id(input, &variant.name, record, errors),
            Content::Unit => errors.at(
                &variant.name,
                format!("a document needs an id: write `{} {{ id: Id<{}> }}`", variant.name, input.ident),
            ),
            _ => {}
        }
    }
    model
}

fn collection(option: &Arg, errors: &Errors) -> Option<Expr> {
    let name: Expr = option.value(errors, "collection = \"name\"")?;
    match &name {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. })
            if text.value().is_empty() || text.value().contains(['$', '\0']) =>
        {
            errors.fail(text, "a collection's name is not empty and has no `$`")
        }
        _ => Some(name),
    }
}

fn choose_id(input: &DeriveInput, owner: &syn::Ident, record: &mut Record, errors: &Errors) {
    let fields = &mut record.fields;
    let claimed = fields.iter().position(|field| field.key == "_id" && !field.skip);
    match claimed.or(fields.iter().position(|field| field.name() == "id" && !field.skip)) {
        // An `id` that is stored under a name of its own leaves `_id` to the library.
        Some(at) if claimed.is_none() && fields[at].is_renamed => {}
        Some(at) => {
            (fields[at].key, fields[at].is_id) = ("_id".to_owned(), true);
            // In JSON the id may go by other names; the server knows only this one.
            fields[at].aliases.clear();
        }
        None => errors.at(owner, format!("a model needs an id: add the field `id: Id<{}>`", input.ident)),
    }
}

fn capped(option: &Arg, errors: &Errors) -> Option<(i64, Option<i64>)> {
    const EXAMPLE: &str = "capped(bytes = 1_000_000, max = 500)";
    let (mut bytes, mut max) = (None, None);
    for arg in option.list(errors, EXAMPLE)? {
        match arg.key().as_str() {
            "bytes" => bytes = Some(arg.number(errors, 1)?),
            "max" => max = Some(arg.number(errors, 1)?),
            _ => {
                errors.unknown(&arg, "`capped(..)`", &["bytes", "max"]);
                return None;
            }
        }
    }
    Some((bytes.or_else(|| errors.fail(option, format!("write `{EXAMPLE}`")))?, max))
}

fn validation(option: &Arg, model: &mut Model, errors: &Errors) {
    let choice = |arg: &Arg, allowed: &[&str]| {
        let word: syn::Ident = arg.value(errors, &format!("{} = {}", arg.key(), allowed[0]))?;
        let text = word.to_string();
        allowed
            .contains(&text.as_str())
            .then_some(text.clone())
            .or_else(|| errors.fail(word, args::advise(&text, allowed)))
    };
    for arg in option.list(errors, "validation(closed, level = moderate, action = warn)").unwrap_or_default() {
        match arg.key().as_str() {
            "closed" => model.closed = arg.flag(errors),
            "level" => model.level = choice(&arg, &["strict", "moderate", "off"]).unwrap_or_default(),
            "action" => model.action = choice(&arg, &["error", "warn"]).unwrap_or_default(),
            _ => errors.unknown(&arg, "`validation(..)`", &["closed", "level", "action"]),
        }
    }
}
