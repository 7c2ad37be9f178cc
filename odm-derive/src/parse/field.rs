//! `#[odm(..)]` on a field: forms, constraints and roles.

use syn::{Attribute, Expr, Lit};

use super::patterns;
use crate::{
    args::{self, Arg, Errors},
    ast::{Declared, Field},
};

const FORMS: [(&str, &str); 5] = [
    ("serde", "ViaSerde"),
    ("as_text", "AsText"),
    ("as_object_id", "AsObjectId"),
    ("text_or_object_id", "TextOrObjectId"),
    ("binary", "AsBinary"),
];
const ROLES: [(&str, &str); 5] = [
    ("created_at", "CreatedAt"),
    ("updated_at", "UpdatedAt"),
    ("deleted_at", "DeletedAt"),
    ("revision", "Revision"),
    ("tenant", "Tenant"),
];
const OTHERS: &[&str] = &[
    "none_as",
    "one_or_many",
    "length",
    "range",
    "pattern",
    "email",
    "unique_items",
    "check",
    "index",
    "unique",
    "placeholder",
    "no_patch",
];

pub fn parse(mut field: Field, attributes: &[Attribute], options: &[Arg], errors: &Errors) -> Field {
    args::refuse_repeats(options, &["check"], errors);
    for option in options {
        apply(&mut field, option, errors);
    }
    patterns::parse(&mut field, attributes, errors);
    super::misplaced(attributes, super::ON_MODELS, "on the model's struct", errors);
    field
}

fn apply(field: &mut Field, option: &Arg, errors: &Errors) -> Option<()> {
    let key = option.key();
    let named = |table: &[(&str, &'static str)]| table.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
    let needs = |capability| option.name.clone().map(|name| Declared::Needs(name, capability));
    let (declared, needed) = match key.as_str() {
        _ if let Some(form) = named(&FORMS) => {
            option.flag(errors);
            return field
                .form
                .base
                .replace(form)
                .and_then(|_| errors.fail(option, "a field has one form; remove this or the other"));
        }
        _ if let Some(role) = named(&ROLES) => (option.flag(errors).then_some(Declared::Role(role)), None),
        "no_patch" => return option.flag(errors).then_some(()),
        "one_or_many" => return option.flag(errors).then(|| field.form.one_or_many = true),
        "none_as" => return sentinels(option, errors).map(|sentinels| field.form.none_as = sentinels),
        "placeholder" => {
            return option.value(errors, "placeholder = expression").map(|value| field.placeholder = Some(value));
        }
        "index" | "unique" => (option.flag(errors).then_some(Declared::Index { unique: key == "unique" }), None),
        "length" => {
            let (min, max) = bounds(option, errors, |bound| bound.number(errors, 0))?;
            if min.zip(max).is_some_and(|(min, max)| min > max) {
                return errors.fail(option, "`min` is greater than `max`");
            }
            (Some(Declared::Length { min, max }), needs("HasLength"))
        }
        "range" => {
            let (min, max) = bounds(option, errors, |bound| bound.value(errors, "range(min = 0, max = 100)"))?;
            (Some(Declared::Range { min, max }), None)
        }
        "pattern" => {
            let pattern = option.text(errors, "pattern = \"^[a-z]+$\"")?;
            match regex_syntax::parse(&pattern.value()) {
                Ok(_) => (Some(Declared::Pattern(pattern)), needs("IsText")),
                Err(error) => return errors.fail(pattern, error),
            }
        }
        "email" => (option.flag(errors).then_some(Declared::Email), needs("IsText")),
        "unique_items" => (option.flag(errors).then_some(Declared::UniqueItems), needs("IsList")),
        "check" => (option.value(errors, "check = function").map(Declared::Custom), None),
        _ => {
            let known: Vec<_> = FORMS.iter().chain(&ROLES).map(|(name, _)| *name).collect();
            errors.unknown(option, "`#[odm(..)]` on a field", &[super::serde::FIELD, &known, OTHERS].concat());
            return None;
        }
    };
    field.declared.extend(declared.into_iter().chain(needed));
    Some(())
}

fn bounds<T>(option: &Arg, errors: &Errors, read: impl Fn(&Arg) -> Option<T>) -> Option<(Option<T>, Option<T>)> {
    let list = option.list(errors, &format!("{}(min = 1, max = 80)", option.key()))?;
    args::refuse_repeats(&list, &[], errors);
    let (mut min, mut max) = (None, None);
    for bound in &list {
        match bound.key().as_str() {
            "min" => min = read(bound),
            "max" => max = read(bound),
            _ => errors.unknown(bound, &format!("`{}(..)`", option.key()), &["min", "max"]),
        }
    }
    (min.is_some() || max.is_some()).then_some((min, max))
}

fn sentinels(option: &Arg, errors: &Errors) -> Option<Vec<Lit>> {
    const EXAMPLE: &str = r#"none_as = ""` or `none_as = ["", "n/a", -1]"#;
    let values = match option.value::<Expr>(errors, EXAMPLE)? {
        Expr::Array(array) if !array.elems.is_empty() => array.elems.into_iter().collect(),
        one => vec![one],
    };
    let literal = |value: Expr| match syn::parse2::<Lit>(quote::quote!(#value)) {
        Ok(literal @ (Lit::Str(_) | Lit::Int(_) | Lit::Bool(_))) => Some(literal),
        _ => errors.fail(value, format!("write `{EXAMPLE}`")),
    };
    values.into_iter().map(literal).collect()
}
