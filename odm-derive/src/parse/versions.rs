//! `#[schema_version]` and `#[upgrade]`.

use syn::{Attribute, LitInt, LitStr};

use crate::{
    args::{self, Arg, Errors},
    ast::{Change, Model, Step},
};

pub fn parse(attributes: &[Attribute], model: &mut Model, errors: &Errors) {
    let before = errors.count();
    let declared = args::single(attributes, "schema_version", errors);
    if let Some(attribute) = declared {
        version(attribute, model, errors);
    }
    let mut upgrades: Vec<_> =
        args::named(attributes, "upgrade").filter_map(|attribute| upgrade(attribute, model.version, errors)).collect();
    upgrades.sort_by_key(|(_, steps)| steps[0].to);
    if errors.count() > before {
        return;
    }
    // Old steps may have been deleted, so the chain can start at any version up to the next one.
    let mut reached = upgrades.first().map_or(model.version, |(_, steps)| (steps[0].to - 1).min(model.version));
    let missing = |version: u32| format!("no step leads to version {version}; add `#[upgrade(to = {version}, ..)]`");
    for (to, steps) in upgrades {
        if steps[0].to > reached + 1 {
            return errors.at(to, missing(reached + 1));
        }
        reached = steps[0].to;
        model.steps.extend(steps);
    }
    if reached < model.version {
        errors.at(declared, missing(reached + 1));
    }
}

fn version(attribute: &Attribute, model: &mut Model, errors: &Errors) -> Option<()> {
    let args = Arg::of(attribute, errors);
    let (number, options) = args.split_first().or_else(|| errors.fail(attribute, "write `#[schema_version(2)]`"))?;
    model.version = args::whole_number(&number.whole(errors, "#[schema_version(2)]")?, errors, 1i32)? as u32;
    for option in options {
        match option.key().as_str() {
            "field" => model.version_key = path(&option.text(errors, "field = \"schema_version\"")?, errors)?,
            _ => errors.unknown(option, "`#[schema_version]`", &["field"]),
        }
    }
    Some(())
}

fn path(literal: &LitStr, errors: &Errors) -> Option<String> {
    let path = literal.value();
    match () {
        _ if path.split('.').any(|key| key.is_empty() || key.starts_with('$') || key.contains('\0')) => {
            errors.fail(literal, "write a stored path, such as \"contact.email\"")
        }
        _ if path.split('.').next() == Some("_id") => errors.fail(literal, "a document's `_id` cannot change"),
        _ => Some(path),
    }
}

fn upgrade(attribute: &Attribute, current: u32, errors: &Errors) -> Option<(LitInt, Vec<Step>)> {
    let args = Arg::of(attribute, errors);
    args::refuse_repeats(&args, &["rename", "remove"], errors);
    let option = |key: &str| args.iter().find(|arg| arg.key() == key);
    let mut changes = Vec::new();
    for arg in &args {
        match arg.key().as_str() {
            "to" | "each" | "back" => {}
            "rename" => {
                const EXAMPLE: &str = r#"rename("old" => "new")"#;
                for pair in arg.list(errors, EXAMPLE)? {
                    let (from, to) = args::arrow(&pair).or_else(|| errors.fail(&pair, format!("write `{EXAMPLE}`")))?;
                    changes.push(Change::Rename(path(&from, errors)?, path(&to, errors)?));
                }
            }
            "remove" => {
                for removed in arg.list(errors, r#"remove("field")"#)? {
                    changes.push(Change::Remove(path(&removed.whole(errors, r#"remove("field")"#)?, errors)?));
                }
            }
            "with" => {
                let back = option("back").map_or(Some(None), |back| back.value(errors, "back = function").map(Some))?;
                changes.push(Change::Function { forward: arg.value(errors, "with = function")?, back });
            }
            _ => {
                errors.unknown(arg, "`#[upgrade]`", &["to", "rename", "remove", "with", "back", "each"]);
                return None;
            }
        }
    }
    let literal: LitInt = option("to")
        .or_else(|| errors.fail(attribute, "add `to = n`: the version that this step leads to"))?
        .value(errors, "to = 2")?;
    let to = args::whole_number(&literal, errors, 2i32)? as u32;
    match (option("with"), option("back")) {
        (None, Some(back)) => {
            return errors.fail(back, "`back` is the inverse of `with = function`; a rename has one by nature");
        }
        (Some(with), None) if to > current => {
            return errors.fail(
                with,
                format!("this step is ahead of version {current}; add `back = function`, or raise `#[schema_version]`"),
            );
        }
        _ => {}
    }
    let each = match option("each") {
        Some(each) => Some(path(&each.text(errors, r#"each = "items""#)?, errors)?),
        None => None,
    };
    changes.extend(changes.is_empty().then_some(Change::Nothing));
    Some((literal, changes.into_iter().map(|change| Step { to, each: each.clone(), change }).collect()))
}
