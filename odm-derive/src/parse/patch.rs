//! `#[odm(patch)]`. A patch is read from JSON, so it follows serde's attributes and not the stored form.

use quote::ToTokens;
use syn::{Data, DeriveInput, ExprPath, LitStr, parse_quote};

use crate::{
    args::{Arg, Errors},
    ast::{Patch, PatchField},
};

pub fn parse(input: &DeriveInput, option: &Arg, errors: &Errors) -> Option<Patch> {
    let (Data::Struct(data), true) = (&input.data, input.generics.params.is_empty()) else {
        return errors.fail(option, "`patch` needs a struct without type parameters");
    };
    // Malformed attributes have been reported already.
    let quiet = Errors::default();
    let keep = |args: &[Arg], keys: &[&str]| {
        args.iter().filter(|arg| keys.contains(&arg.key().as_str())).map(Arg::to_token_stream).collect::<Vec<_>>()
    };
    let field = |field: &syn::Field| {
        let (serde, odm) = (Arg::all(&field.attrs, "serde", &quiet), Arg::all(&field.attrs, "odm", &quiet));
        if !keep(&serde, &["skip", "skip_deserializing"]).is_empty() || !keep(&odm, &["no_patch"]).is_empty() {
            return None;
        }
        if let Some(flatten) = keep(&serde, &["flatten"]).first() {
            return errors.fail(flatten, "a patch cannot hold a flattened field; add `#[odm(no_patch)]` to it");
        }
        let path = |key: &str| {
            serde.iter().find(|arg| arg.key() == key)?.value::<LitStr>(&quiet, "")?.parse::<ExprPath>().ok()
        };
        let reader = path("deserialize_with").or(path("with").map(|module| parse_quote!(#module::deserialize)));
        Some(PatchField { member: field.ident.clone()?.into(), options: keep(&serde, &["rename", "alias"]), reader })
    };
    Some(Patch {
        options: keep(&Arg::all(&input.attrs, "serde", &quiet), &["rename_all"]),
        fields: data.fields.iter().filter_map(field).collect(),
    })
}
