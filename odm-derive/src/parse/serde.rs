//! Serde's attributes, read by serde's own parser. Its API is unstable, so it is used here alone.
//!
//! An `#[odm(..)]` option with a serde name replaces serde's before parsing, so both mean the same.

use proc_macro2::Span;
use quote::{format_ident, quote, quote_spanned};
use serde_derive_internals::{Ctxt, attr};
use syn::{Attribute, DeriveInput, Member, Type, parse_quote, spanned::Spanned};

use crate::{
    args::{Arg, Errors},
    ast::{Field, Form, Tagging},
};

pub const CONTAINER: &[&str] = &[
    "rename",
    "rename_all",
    "rename_all_fields",
    "tag",
    "content",
    "untagged",
    "transparent",
    "default",
    "deny_unknown_fields",
    "from",
    "try_from",
    "into",
    "ignore_serde",
];
pub const VARIANT: &[&str] = &["rename", "alias", "rename_all", "other", "untagged", "stored", "ignore_serde"];
pub const FIELD: &[&str] = &[
    "rename",
    "alias",
    "default",
    "skip",
    "skip_serializing_if",
    "flatten",
    "with",
    "serialize_with",
    "deserialize_with",
    "stored",
    "native",
    "ignore_serde",
];

/// The serde options that an `#[odm(..)]` option displaces, besides its namesake.
fn displaced(option: &str) -> &'static [&'static str] {
    match option {
        "tag" | "untagged" => &["tag", "content", "untagged"],
        "from" | "try_from" => &["from", "try_from"],
        "stored" | "skip" => &["skip", "skip_serializing", "skip_deserializing", "skip_serializing_if"],
        "with" | "native" | "serde" | "as_text" | "as_object_id" | "text_or_object_id" | "binary" | "none_as"
        | "one_or_many" => &["with", "serialize_with", "deserialize_with"],
        _ => &[],
    }
}

/// The one serde attribute that holds for the stored form, and the options that are not serde's.
fn merge(attributes: &[Attribute], shared: &[&str], ignore: bool, errors: &Errors) -> (Attribute, Vec<Arg>, Vec<Arg>) {
    let options = Arg::all(attributes, "odm", errors);
    let ignore = ignore || options.iter().any(|option| option.key() == "ignore_serde");
    let mut serde = Arg::all(attributes, "serde", errors);
    serde.retain(|arg| {
        let displaces = |option: &Arg| {
            option.name == arg.name && arg.key() != "alias" || displaced(&option.key()).contains(&arg.key().as_str())
        };
        !ignore && !options.iter().any(displaces)
    });
    let (shared, own): (Vec<_>, Vec<_>) =
        options.into_iter().partition(|option| shared.contains(&option.key().as_str()));
    serde.extend(
        shared.into_iter().filter(|option| !["stored", "native", "ignore_serde"].contains(&option.key().as_str())),
    );
    (parse_quote!(#[serde(#(#serde),*)]), serde, own)
}

fn checked<T>(errors: &Errors, parse: impl FnOnce(&Ctxt) -> T) -> T {
    let context = Ctxt::new();
    let parsed = parse(&context);
    context.check().err().into_iter().flatten().for_each(|error| errors.push(error));
    parsed
}

fn find<'a>(args: &'a [Arg], keys: &[&str]) -> Option<&'a Arg> {
    args.iter().find(|arg| keys.contains(&arg.key().as_str()))
}

/// The written name first, then every other name that serde would read.
fn names(written: String, read: impl IntoIterator<Item = String>) -> Vec<String> {
    let aliases: Vec<_> = read.into_iter().filter(|name| *name != written).collect();
    [vec![written], aliases].concat()
}

pub struct Container {
    attributes: attr::Container,
    ignores_serde: bool,
    own_type: Type,
}

pub struct Variant {
    attributes: attr::Variant,
    pub names: Vec<String>,
    pub tagging: Tagging,
    pub is_other: bool,
}

pub fn container(input: &mut DeriveInput, errors: &Errors) -> (Container, Vec<Arg>) {
    serde_derive_internals::replace_receiver(input);
    let (merged, serde, options) = merge(&input.attrs, CONTAINER, false, errors);
    if let Some(arg) = find(&serde, &["remote", "field_identifier", "variant_identifier"]) {
        errors.at(
            arg,
            "this has no stored form; add `#[odm(ignore_serde)]`, or store the type with `#[odm(serde)]` on its field",
        );
    }
    let attributes = checked(errors, |context| {
        attr::Container::from_ast(context, &DeriveInput { attrs: vec![merged], ..input.clone() })
    });
    let ignores_serde = find(&Arg::all(&input.attrs, "odm", &Errors::default()), &["ignore_serde"]).is_some();
    let (name, (_, generics, _)) = (&input.ident, input.generics.split_for_impl());
    (Container { attributes, ignores_serde, own_type: parse_quote!(#name #generics) }, options)
}

impl Container {
    pub fn is_transparent(&self) -> bool {
        self.attributes.transparent()
    }

    pub fn denies_unknown(&self) -> bool {
        self.attributes.deny_unknown_fields()
    }

    pub fn struct_tag(&self) -> Option<(String, String)> {
        match self.attributes.tag() {
            attr::TagType::Internal { tag } => Some((tag.clone(), self.attributes.name().serialize_name().to_string())),
            _ => None,
        }
    }

    /// The type that this one is stored as, by `from` or `try_from` together with `into`.
    pub fn converted(&self, input: &DeriveInput, errors: &Errors) -> Option<Type> {
        match (self.attributes.type_from().or(self.attributes.type_try_from()), self.attributes.type_into()) {
            (None, None) => None,
            (Some(read), Some(written)) if quote!(#read).to_string() == quote!(#written).to_string() => Some(read.clone()),
            _ => errors.fail(
                &input.ident,
                "a type has one stored form; name the same type in `into` and in `from` or `try_from`, or add `#[odm(ignore_serde)]`",
            ),
        }
    }

    pub fn variant(&self, input: &syn::Variant, errors: &Errors) -> (Variant, Vec<Arg>) {
        let (merged, serde, options) = merge(&input.attrs, VARIANT, self.ignores_serde, errors);
        if let Some(arg) = find(&serde, &["skip", "skip_serializing", "skip_deserializing"]) {
            errors.at(arg, "every variant needs a stored form; add `#[odm(stored)]` to skip it in serde only");
        }
        if let Some(arg) = find(&serde, &["with", "serialize_with", "deserialize_with"]) {
            errors.at(arg, "put this on the variant's field, or add `#[odm(ignore_serde)]` to use it in serde only");
        }
        let mut attributes = checked(errors, |context| {
            attr::Variant::from_ast(context, &syn::Variant { attrs: vec![merged], ..input.clone() })
        });
        attributes.rename_by_rules(self.attributes.rename_all_rules());
        let tagging = match self.attributes.tag() {
            _ if attributes.untagged() => Tagging::Untagged,
            attr::TagType::External => Tagging::External,
            attr::TagType::Internal { tag } => Tagging::Internal { tag: tag.clone() },
            attr::TagType::Adjacent { tag, content } => {
                Tagging::Adjacent { tag: tag.clone(), content: content.clone() }
            }
            attr::TagType::None => Tagging::Untagged,
        };
        let names =
            names(attributes.name().serialize_name().to_string(), attributes.aliases().iter().map(ToString::to_string));
        (Variant { is_other: attributes.other(), attributes, names, tagging }, options)
    }

    pub fn field(
        &self,
        input: &syn::Field,
        position: usize,
        number: usize,
        variant: Option<&Variant>,
        errors: &Errors,
    ) -> (Field, Vec<Arg>) {
        let (merged, serde, options) = merge(&input.attrs, FIELD, self.ignores_serde, errors);
        let merged = syn::Field { attrs: vec![merged], ..input.clone() };
        let in_variant = variant.map(|variant| &variant.attributes);
        let mut attributes = checked(errors, |context| {
            attr::Field::from_ast(
                context,
                position,
                &merged,
                in_variant,
                self.attributes.default(),
                &format_ident!("__private"),
            )
        });
        attributes.rename_by_rules(match in_variant {
            Some(variant) => variant.rename_all_rules().or(self.attributes.rename_all_fields_rules()),
            None => self.attributes.rename_all_rules(),
        });
        let skip = attributes.skip_serializing() && attributes.skip_deserializing();
        if let Some(arg) = find(&serde, &["skip_serializing", "skip_deserializing"]).filter(|_| !skip) {
            errors.at(arg, "is this field stored? Add `#[odm(stored)]` to hide it from serde only, or `#[odm(skip)]` never to store it");
        }
        let member = input.ident.clone().map_or_else(|| Member::Unnamed(position.into()), Member::Named);
        let own_type = &self.own_type;
        let span: Span = input.ty.span();
        let default = match (attributes.default(), self.attributes.default()) {
            (attr::Default::Path(path), _) => Some(quote!(#path())),
            (attr::Default::Default, _) => Some(quote_spanned!(span=> ::core::default::Default::default())),
            (_, attr::Default::Path(path)) => Some(quote!(#path().#member)),
            (_, attr::Default::Default) => Some(quote!(<#own_type as ::core::default::Default>::default().#member)),
            _ => None,
        };
        let mut names =
            names(attributes.name().serialize_name().to_string(), attributes.aliases().iter().map(ToString::to_string));
        let with = (attributes.serialize_with().cloned(), attributes.deserialize_with().cloned());
        let field = Field {
            member,
            visibility: input.vis.clone(),
            ty: input.ty.clone(),
            doc: super::doc(&input.attrs),
            number,
            key: names.remove(0),
            is_renamed: find(&serde, &["rename"]).is_some(),
            aliases: names,
            default,
            skip,
            skip_if: attributes.skip_serializing_if().cloned(),
            flatten: attributes.flatten(),
            form: Form { with: (with.0.is_some() || with.1.is_some()).then_some(with), ..Form::default() },
            declared: Vec::new(),
            placeholder: None,
            is_id: false,
        };
        (field, options)
    }
}
