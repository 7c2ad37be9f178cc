//! The pattern attributes of a field.

use quote::ToTokens;
use syn::{Attribute, Expr, Ident};

use crate::{
    args::{self, Arg, Errors, FieldPath, ModelPath},
    ast::{Children, Copied, Criterion, Declared, Field, Reference},
};

type Parser = fn(&Attribute, &[Arg], &Errors) -> Option<Vec<Declared>>;

pub fn parse(field: &mut Field, attributes: &[Attribute], errors: &Errors) {
    let parsers: [(&str, Parser); 6] = [
        ("embed", embed),
        ("computed", computed),
        ("subset", subset),
        ("bucket", statistics),
        ("outlier", outlier),
        ("tree", super::hierarchy::tree),
    ];
    for (name, parser) in parsers {
        if let Some(attribute) = args::single(attributes, name, errors) {
            let args = Arg::of(attribute, errors);
            args::refuse_repeats(&args, &[], errors);
            let declared = parser(attribute, &args, errors);
            // The field stays the library's, so that builders do not report it missing as well.
            let stand_in =
                || Vec::from_iter(matches!(name, "computed" | "subset" | "outlier").then_some(Declared::Copied));
            field.declared.extend(declared.unwrap_or_else(stand_in));
        }
    }
    reference(field, attributes, errors);
    if let Some(attribute) = args::single(attributes, "attributes", errors) {
        if !Arg::of(attribute, errors).is_empty() || field.form.base.replace("AsAttributes").is_some() {
            errors.at(attribute, "write `#[attributes]`, without options or another stored form");
        }
        field.declared.push(Declared::Attributes);
    }
}

fn outlier(attribute: &Attribute, args: &[Arg], errors: &Errors) -> Option<Vec<Declared>> {
    let name = attribute.path().get_ident()?;
    let (mut max, mut flag, before) = (None, Ident::new("has_overflow", name.span()), errors.count());
    for arg in args {
        match arg.key().as_str() {
            "max" => max = arg.number(errors, 1),
            "flag" => flag = arg.value(errors, "flag = field")?,
            _ => errors.unknown(arg, "`#[outlier]`", &["max", "flag"]),
        }
    }
    let max =
        max.or_else(|| (errors.count() == before).then(|| errors.fail(attribute, "write `#[outlier(max = 100)]`"))?)?;
    Some(vec![Declared::Outlier { max, flag }, Declared::Copied, Declared::Needs(name.clone(), "IsList")])
}

fn embed(attribute: &Attribute, args: &[Arg], errors: &Errors) -> Option<Vec<Declared>> {
    let needs =
        Declared::Needs(attribute.path().get_ident()?.clone(), if args.is_empty() { "IsEmbeddable" } else { "IsList" });
    let bound = match args {
        [] => None,
        [arg] if arg.key() == "max" => Some(Declared::Length { min: None, max: Some(arg.number(errors, 1)?) }),
        [arg] if arg.key() == "keep_last" => Some(Declared::KeepLast(arg.number(errors, 1)?)),
        [arg] => {
            errors.unknown(arg, "`#[embed]`", &["max", "keep_last"]);
            return None;
        }
        [_, second, ..] => {
            return errors.fail(
                second,
                "write either `max = n`, which refuses more, or `keep_last = n`, which drops the oldest",
            );
        }
    };
    Some(bound.into_iter().chain([needs]).collect())
}

fn statistics(attribute: &Attribute, args: &[Arg], errors: &Errors) -> Option<Vec<Declared>> {
    let mut declared = vec![Declared::Needs(attribute.path().get_ident()?.clone(), "IsNumber")];
    if args.is_empty() {
        return errors.fail(attribute, "write `#[bucket(min, max, sum)]`, or some of the three");
    }
    for arg in args {
        match arg.key().as_str() {
            "min" if arg.flag(errors) => declared.push(Declared::Statistic("Min")),
            "max" if arg.flag(errors) => declared.push(Declared::Statistic("Max")),
            "sum" if arg.flag(errors) => declared.push(Declared::Statistic("Sum")),
            _ => errors.unknown(arg, "`#[bucket]` on a field", &["min", "max", "sum"]),
        }
    }
    Some(declared)
}

fn reference(field: &mut Field, attributes: &[Attribute], errors: &Errors) {
    let (plain, extended) =
        (args::single(attributes, "reference", errors), args::single(attributes, "extended_ref", errors));
    if plain.is_none() && extended.is_none() {
        return;
    }
    let mut reference = Reference { to: None, on_delete: "", mirror: None, copies: Vec::new() };
    let options = plain.map(|plain| Arg::of(plain, errors)).unwrap_or_default();
    args::refuse_repeats(&options, &[], errors);
    for option in &options {
        match option.key().as_str() {
            "on_delete" => reference.on_delete = on_delete(option, errors).unwrap_or_default(),
            "mirror" => reference.mirror = option.value(errors, "mirror = field"),
            "dbref" => field.form.base = option.flag(errors).then_some("DbRef"),
            "to" => match option.value(errors, "to = Model.field") {
                Some(ModelPath(model, Some(key))) => reference.to = Some((model, key)),
                Some(ModelPath(model, None)) => {
                    return errors.at(model, "name the key: `to = Model.field`; an `Id<Model>` needs no `to`");
                }
                None => return,
            },
            _ => errors.unknown(option, "`#[reference]`", &["on_delete", "to", "mirror", "dbref"]),
        }
    }
    if reference.on_delete.is_empty() {
        reference.on_delete = if reference.mirror.is_some() { "Unset" } else { "Restrict" };
    }
    if let Some(extended) = extended {
        let listed = Arg::of(extended, errors);
        if listed.is_empty() {
            errors.at(
                extended,
                "list the copies, as in `#[extended_ref(name, price = list_price)]`, or write `#[reference]`",
            );
        }
        for arg in listed {
            let frozen =
                arg.call().filter(|_| arg.key() == "frozen" && arg.assignment().is_none()).map(|(_, list)| list);
            let copies = frozen.as_deref().unwrap_or(std::slice::from_ref(&arg));
            reference.copies.extend(copies.iter().filter_map(|arg| copy(arg, frozen.is_some(), errors)));
        }
    }
    field.declared.push(Declared::Reference(reference));
}

fn on_delete(option: &Arg, errors: &Errors) -> Option<&'static str> {
    let rule: Ident = option.value(errors, "on_delete = restrict`, `cascade`, `unset` or `keep")?;
    let known = ["Restrict", "Cascade", "Unset", "Keep"].into_iter().find(|name| rule == name.to_lowercase());
    let advice = || args::advise(&rule.to_string(), &["restrict", "cascade", "unset", "keep"]);
    known.or_else(|| errors.fail(&rule, format!("unknown rule `{rule}`; {}", advice())))
}

fn copy(arg: &Arg, frozen: bool, errors: &Errors) -> Option<Copied> {
    const EXAMPLE: &str = "field`, `field = source.path` or `frozen(field)";
    let source = if arg.is_flag() { arg.whole(errors, EXAMPLE) } else { arg.value(errors, EXAMPLE) }?;
    Some(Copied { field: arg.name.clone()?, source, frozen })
}

fn computed(attribute: &Attribute, args: &[Arg], errors: &Errors) -> Option<Vec<Declared>> {
    const EXAMPLE: &str = "#[computed(sum(Child.field), by = parent)]` or `#[computed(function(field, ..))]";
    const OPERATIONS: [&str; 5] = ["count", "sum", "avg", "min", "max"];
    let Some((first, (function, inputs))) = args.first().and_then(|first| Some((first, first.call()?))) else {
        return errors.fail(attribute, format!("write `{EXAMPLE}`"));
    };
    let names_model = inputs.first().is_some_and(|input| input.key().starts_with(char::is_uppercase));
    if args.len() == 1 && !names_model {
        let function = syn::parse2(function).ok().or_else(|| errors.fail(first, format!("write `{EXAMPLE}`")))?;
        let inputs = inputs
            .iter()
            .map(|input| input.whole(errors, "function(field, ..)`, with whole fields of this `struct"))
            .collect::<Option<_>>()?;
        return Some(vec![Declared::Function { function, inputs }]);
    }
    let operation = first.name.clone()?;
    if !OPERATIONS.contains(&function.to_string().as_str()) {
        return errors.fail(function, format!("unknown total; {}", args::advise(&first.key(), &OPERATIONS)));
    }
    let example = if operation == "count" { "count(Child)".to_owned() } else { format!("{operation}(Child.field)") };
    let subject = match inputs.as_slice() {
        [only] => only.whole::<ModelPath>(errors, &example)?,
        _ => return errors.fail(first, format!("write `{example}`")),
    };
    if subject.1.is_some() == (operation == "count") {
        return errors.fail(&inputs[0], format!("write `{example}`"));
    }
    let children = children(subject.0, attribute, &args[1..], &[], errors)?;
    Some(vec![Declared::Total { children, operation, value: subject.1 }])
}

fn subset(attribute: &Attribute, args: &[Arg], errors: &Errors) -> Option<Vec<Declared>> {
    const EXAMPLE: &str = "#[subset(Child, by = parent, sort = desc(field), max = 3)]";
    let incomplete = || errors.fail(attribute, format!("write `{EXAMPLE}`"));
    let Some((model, options)) = args.split_first() else { return incomplete() };
    let children = children(model.whole(errors, EXAMPLE)?, attribute, options, &["sort", "max"], errors)?;
    let option = |key: &str| options.iter().find(|option| option.key() == key);
    let (Some(sort), Some(max)) = (option("sort"), option("max")) else { return incomplete() };
    let keys = match sort.value::<Expr>(errors, "sort = desc(field)")? {
        Expr::Tuple(keys) => keys.elems.to_token_stream(),
        one => one.to_token_stream(),
    };
    let key = |key: &Arg| match key.call() {
        Some((_, inner)) if inner.len() == 1 && ["asc", "desc"].contains(&key.key().as_str()) => {
            Some((inner[0].whole(errors, "desc(field)")?, key.key() == "desc"))
        }
        _ => Some((key.whole(errors, "field` or `desc(field)")?, false)),
    };
    let sort = Arg::split(keys).iter().map(key).collect::<Option<_>>()?;
    Some(vec![Declared::Subset { children, sort, max: max.number(errors, 1)? }])
}

fn children(
    model: syn::Path,
    attribute: &Attribute,
    options: &[Arg],
    others: &[&str],
    errors: &Errors,
) -> Option<Children> {
    let (mut by, mut when, before) = (None, Vec::new(), errors.count());
    for option in options {
        match option.key().as_str() {
            "by" => by = option.value(errors, "by = field"),
            "when" => when = criteria(option, errors).unwrap_or_default(),
            key if others.contains(&key) => {}
            _ => errors.unknown(option, "this attribute", &[&["by", "when"], others].concat()),
        }
    }
    if errors.count() > before {
        return None;
    }
    let by = by.or_else(|| errors.fail(attribute, "add `by = field`: the child's reference to this model"))?;
    Some(Children { model, by, when })
}

/// `(field = value, ..)` or `(|fields| filter)`.
pub fn criteria(option: &Arg, errors: &Errors) -> Option<Vec<Criterion>> {
    let example = format!("{0}(field = value)` or `{0}(|o| o.field().gt(0))", option.key());
    let criterion = |arg: &Arg| {
        let equals = arg
            .assignment()
            .and_then(|(path, value)| Some((syn::parse2::<FieldPath>(path).ok()?, syn::parse2(value).ok()?)));
        match (equals, syn::parse2(arg.to_token_stream())) {
            (Some((path, value)), _) => Some(Criterion::Equals(path, value)),
            (_, Ok(function @ Expr::Closure(_))) => Some(Criterion::Closure(function)),
            _ => errors.fail(arg, format!("write `{example}`")),
        }
    };
    option.list(errors, &example)?.iter().map(criterion).collect()
}
