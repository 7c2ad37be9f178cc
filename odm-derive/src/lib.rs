//! The derive macros of `odm-core`. Depend on that crate, which re-exports and documents them.
//!
//! `parse` turns attributes into one checked `ast::Item`, and `expand` turns that into code.

mod args;
mod ast;
mod expand;
mod parse;
mod test_attribute;
mod view;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Makes a struct, or a tagged enum, the documents of a collection.
#[proc_macro_derive(
    Model,
    attributes(
        odm,
        serde,
        embed,
        reference,
        extended_ref,
        computed,
        subset,
        bucket,
        schema_version,
        upgrade,
        attributes,
        outlier,
        tree,
        key,
        queue
    )
)]
pub fn derive_model(input: TokenStream) -> TokenStream {
    derive(parse_macro_input!(input as DeriveInput), true)
}

/// Gives a struct or an enum a stored form, so that it can be a field of a model.
#[proc_macro_derive(
    Embedded,
    attributes(
        odm,
        serde,
        embed,
        reference,
        extended_ref,
        computed,
        subset,
        bucket,
        schema_version,
        upgrade,
        attributes,
        outlier,
        tree,
        key,
        queue
    )
)]
pub fn derive_embedded(input: TokenStream) -> TokenStream {
    derive(parse_macro_input!(input as DeriveInput), false)
}

/// Makes a struct a projection of a stored type.
#[proc_macro_derive(View, attributes(odm))]
pub fn derive_view(input: TokenStream) -> TokenStream {
    let errors = args::Errors::default();
    let mut output = view::derive(&parse_macro_input!(input as DeriveInput), &errors).unwrap_or_default();
    output.extend(errors.into_tokens());
    output.into()
}

/// Runs an async test on a fresh database.
#[proc_macro_attribute]
pub fn test(args: TokenStream, item: TokenStream) -> TokenStream {
    test_attribute::expand(args.into(), parse_macro_input!(item as syn::ItemFn)).into()
}

fn derive(input: DeriveInput, is_model: bool) -> TokenStream {
    let errors = args::Errors::default();
    // A faulty attribute is reported and left out, so that the rest still expands and one typo is one error.
    let mut output = match parse::item(input, is_model, &errors) {
        Some(item) => expand::item(&item),
        None => proc_macro2::TokenStream::new(),
    };
    output.extend(errors.into_tokens());
    output.into()
}

/// The name under which the user's crate knows `odm-core`.
fn core_crate() -> syn::Path {
    let name = match proc_macro_crate::crate_name("odm-core") {
        Ok(proc_macro_crate::FoundCrate::Name(name)) => name,
        _ => "odm_core".to_owned(),
    };
    let name = quote::format_ident!("{name}");
    syn::parse_quote!(::#name)
}
