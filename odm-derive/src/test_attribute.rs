use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ItemFn};

use crate::args::{Arg, Errors};

pub fn expand(args: TokenStream, mut test: ItemFn) -> TokenStream {
    let (errors, core) = (Errors::default(), crate::core_crate());
    let mut schema = None;
    for arg in Arg::split(args) {
        match arg.key().as_str() {
            "schema" => schema = arg.value::<Expr>(&errors, "schema = schema()"),
            _ => errors.unknown(&arg, "#[odm_core::test]", &["schema"]),
        }
    }
    if test.sig.asyncness.is_none() || test.sig.inputs.len() != 1 {
        errors.at(
            &test.sig,
            "write `async fn name(db: Odm)` with a `schema`, or `async fn name(database: Database)` without",
        );
    }
    if !errors.is_empty() {
        return errors.into_tokens();
    }
    let attributes = std::mem::take(&mut test.attrs);
    let (name, output, visibility) = (&test.sig.ident, &test.sig.output, &test.vis);
    let argument = match schema {
        Some(schema) => quote!(#core::__private::open_for_test(database, #schema).await),
        None => quote!(database),
    };
    quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        #visibility fn #name() #output {
            #test
            #core::local::run_test(::core::stringify!(#name), |database| async move { #name(#argument).await })
        }
    }
}
