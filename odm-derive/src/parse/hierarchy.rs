//! `#[tree]` and `#[key]`.

use syn::{Attribute, ext::IdentExt};

use crate::{
    args::{Arg, Errors},
    ast::{Declared, Field, Key, Record},
};

const LINKS: [&str; 4] = ["parent", "children", "ancestors", "path"];

pub fn tree(attribute: &Attribute, args: &[Arg], errors: &Errors) -> Option<Vec<Declared>> {
    let Some((link, options)) = args.split_first() else {
        return errors.fail(attribute, "write `#[tree(parent)]`, `(children)`, `(ancestors)` or `(path)`");
    };
    if !LINKS.contains(&link.key().as_str()) || !link.flag(errors) {
        errors.unknown(link, "`#[tree]`", &LINKS);
        return None;
    }
    let is_graph = match options {
        [] => false,
        [graph] if graph.key() == "graph" && link.key() == "children" => graph.flag(errors),
        [.., last] => return errors.fail(last, "a field is one link; only `#[tree(children, graph)]` has an option"),
    };
    Some(vec![Declared::Tree { link: link.name.clone()?, is_graph }])
}

/// The library fills every link but a parent's id, and a list of children that stands alone.
pub fn mark_derived_links(record: &mut Record, errors: &Errors) {
    let link_of = |field: &Field| {
        field.declared.iter().find_map(|declared| match declared {
            Declared::Tree { link, is_graph } => Some((link.clone(), *is_graph)),
            _ => None,
        })
    };
    let links: Vec<_> = record.fields.iter().filter_map(link_of).collect();
    for (at, (link, is_graph)) in links.iter().enumerate() {
        if links[..at].iter().any(|(earlier, _)| earlier == link) {
            errors.at(link, "another field is this link; keep one");
        } else if *is_graph && links.len() > 1 {
            errors.at(link, "the other links name one parent, and a `graph` has several; remove them or `graph`");
        }
    }
    for field in &mut record.fields {
        if link_of(field).is_some_and(|(link, _)| link != "parent" && (link != "children" || links.len() > 1)) {
            field.declared.push(Declared::Copied);
        }
    }
}

pub fn key(attribute: &Attribute, errors: &Errors) -> Option<Key> {
    const EXAMPLE: &str = "#[key(org = String)]` or `#[key(user = String, under = Org)]";
    let args = Arg::of(attribute, errors);
    let (own, parent) = match args.as_slice() {
        [own] if own.key() != "under" => (own, None),
        [own, under] if under.key() == "under" => (own, Some(under.value(errors, "under = Model")?)),
        _ => return errors.fail(attribute, format!("write `{EXAMPLE}`")),
    };
    Some(Key { segment: own.value(errors, EXAMPLE)?, kind: own.name.as_ref()?.unraw().to_string(), parent })
}
