//! From a derive's input to a checked [`Item`].

mod bucket;
mod checks;
mod field;
mod hierarchy;
mod index;
mod model;
mod patch;
mod patterns;
mod queue;
mod serde;
mod versions;

use syn::{Attribute, Data, DeriveInput, Expr, ExprLit, Fields, Lit, Meta};

use crate::{
    args::{self, Arg, Errors},
    ast::{Body, Content, Field, Item, Record, Tagging, Variant},
};

const ON_FIELDS: &[&str] =
    &["embed", "reference", "extended_ref", "computed", "subset", "attributes", "outlier", "tree"];
const ON_MODELS: &[&str] = &["schema_version", "upgrade", "key", "queue"];
const OPTIONS: &[&str] = &["crate", "no_builder", "patch"];

pub fn item(mut input: DeriveInput, is_model: bool, errors: &Errors) -> Option<Item> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return errors.fail(lifetime, "a stored type owns its data; use `String`, `Vec` or `Cow<'static, _>`");
    }
    let (container, options) = serde::container(&mut input, errors);
    let mut item = Item {
        name: input.ident.clone(),
        visibility: input.vis.clone(),
        generics: input.generics.clone(),
        doc: doc(&input.attrs),
        core: crate::core_crate(),
        body: body(&input, &container, errors)?,
        model: None,
        has_builder: true,
        patch: None,
    };
    args::refuse_repeats(&options, &["index"], errors);
    let mut model_options = Vec::new();
    for option in options {
        match option.key().as_str() {
            "crate" => item.core = option.value(errors, "crate = path::to::odm_core").unwrap_or(item.core),
            "patch" if option.flag(errors) => item.patch = patch::parse(&input, &option, errors),
            "no_builder" => item.has_builder = !option.flag(errors),
            key if model::OPTIONS.contains(&key) && is_model => model_options.push(option),
            key if model::OPTIONS.contains(&key) => {
                errors.at(&option.name, format!("`{key}` needs `#[derive(Model)]`"))
            }
            _ => {
                errors.unknown(&option, "`#[odm(..)]` on a type", &[model::OPTIONS, OPTIONS, serde::CONTAINER].concat())
            }
        }
    }
    misplaced(&input.attrs, ON_FIELDS, "on a field", errors);
    match &mut item.body {
        Body::Content(Content::Record(record)) if is_model => {
            item.model = Some(model::of_struct(&input, record, &model_options, errors));
        }
        Body::Enum(variants) if is_model => item.model = Some(model::of_enum(&input, variants, &model_options, errors)),
        _ if is_model => errors.at(
            &input.ident,
            "a model is a struct with named fields, or a tagged enum; derive `Embedded` on other types",
        ),
        _ => misplaced(&input.attrs, &[&["bucket"], ON_MODELS].concat(), "on a `#[derive(Model)]` struct", errors),
    }
    checks::item(&mut item, is_model, errors);
    Some(item)
}

fn misplaced(attributes: &[Attribute], names: &[&str], place: &str, errors: &Errors) {
    for name in names {
        args::named(attributes, name).for_each(|found| errors.at(found.path(), format!("`#[{name}]` belongs {place}")));
    }
}

fn doc(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(pair) if let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = &pair.value => Some(text.value()),
        _ => None,
    };
    let lines: Vec<_> = args::named(attributes, "doc").filter_map(line).collect();
    lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join("\n").trim().to_owned()
}

fn body(input: &DeriveInput, container: &serde::Container, errors: &Errors) -> Option<Body> {
    if let Some(repr) = container.converted(input, errors) {
        return Some(Body::Converted(Box::new(repr)));
    }
    let mut parser = ContentParser { container, errors, fields_seen: 0 };
    match &input.data {
        Data::Union(union) => errors.fail(union.union_token, "a union has no stored form; use an enum"),
        Data::Struct(data) => Some(Body::Content(parser.content(&data.fields, None))),
        Data::Enum(data) => Some(Body::Enum(data.variants.iter().map(|variant| parser.variant(variant)).collect())),
    }
}

struct ContentParser<'a> {
    container: &'a serde::Container,
    errors: &'a Errors,
    fields_seen: usize,
}

impl ContentParser<'_> {
    fn variant(&mut self, input: &syn::Variant) -> Variant {
        let (attributes, options) = self.container.variant(input, self.errors);
        options
            .iter()
            .for_each(|option: &Arg| self.errors.unknown(option, "`#[odm(..)]` on a variant", serde::VARIANT));
        misplaced(&input.attrs, &[ON_FIELDS, &["bucket"]].concat(), "on a named field", self.errors);
        misplaced(&input.attrs, ON_MODELS, "on the model itself", self.errors);
        let content = self.content(&input.fields, Some(&attributes));
        let tagging = attributes.tagging.clone();
        if matches!((&tagging, &content), (Tagging::Internal { .. }, Content::Tuple(_))) {
            self.errors
                .at(&input.ident, "a tuple variant has no fields to put the tag among; name them, or add `content`");
        }
        if attributes.is_other && (!matches!(content, Content::Unit) || tagging == Tagging::Untagged) {
            self.errors
                .at(&input.ident, "`other` needs a tagged variant without data; to keep the value, use `untagged`");
        }
        let is_other = attributes.is_other && matches!(content, Content::Unit);
        Variant { name: input.ident.clone(), names: attributes.names, tagging, is_other, content }
    }

    fn content(&mut self, input: &Fields, variant: Option<&serde::Variant>) -> Content {
        let mut parse = |(position, input): (usize, &syn::Field)| {
            self.fields_seen += 1;
            let (field, options) = self.container.field(input, position, self.fields_seen, variant, self.errors);
            field::parse(field, &input.attrs, &options, self.errors)
        };
        let fields: Vec<Field> = input.iter().enumerate().map(&mut parse).collect();
        let stored = fields.iter().filter(|field| !field.skip).count();
        let transparent = variant.is_none() && self.container.is_transparent();
        match input {
            Fields::Unit => Content::Unit,
            _ if stored == 1 && (transparent || matches!(input, Fields::Unnamed(_)) && fields.len() == 1) => {
                Content::Newtype(fields)
            }
            _ if transparent => {
                self.errors.at(input, "`transparent` needs exactly one stored field");
                Content::Tuple(fields)
            }
            Fields::Unnamed(_) => Content::Tuple(fields),
            Fields::Named(_) => {
                let tag = self.container.struct_tag().filter(|_| variant.is_none());
                Content::Record(Record { fields, tag, deny_unknown: self.container.denies_unknown() })
            }
        }
    }
}
