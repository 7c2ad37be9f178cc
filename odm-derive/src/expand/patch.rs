//! `#[odm(patch)]`: a struct of optional changes, for the body of an HTTP PATCH.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;

use super::Context;
use crate::ast::{Patch, Record};

impl Context<'_> {
    /// The struct, which users name, and its impls, which stay inside the item's `const _`.
    pub(super) fn patch(&self, patch: &Patch, record: &Record) -> (TokenStream, TokenStream) {
        let (item, own, visibility, core) = (&self.item.name, &self.own, &self.item.visibility, &self.item.core);
        let name = format_ident!("{}Patch", item.unraw());
        let private = quote!(#core::__private).to_string().replace(' ', "");
        let (serde, present) = (format!("{private}::serde"), format!("{private}::present"));
        let (mut fields, mut updates, mut readers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, field) in record.stored().enumerate().filter(|(_, field)| !field.is_owned() && !field.is_id) {
            let Some(json) = patch.fields.iter().find(|json| json.member == field.member) else { continue };
            let (member, ty, visibility, coded, options) =
                (&field.member, &field.ty, &field.visibility, self.coded(field), &json.options);
            let mut reader = present.clone();
            if let Some(custom) = &json.reader {
                let function = format_ident!("__read_{}", field.number);
                reader = format!("{name}::{function}");
                readers.push(quote! {
                    fn #function<'de, __D: __odm::serde::Deserializer<'de>>(__from: __D) -> __odm::Result<__odm::Option<#ty>, __D::Error> {
                        #custom(__from).map(__odm::Some)
                    }
                });
            }
            let doc = format!("The new `{}`, or `None` to leave it as it is.", field.name());
            fields.push(quote!(#[doc = #doc] #[serde(default, deserialize_with = #reader, #(#options),*)] #visibility #member: ::core::option::Option<#ty>));
            updates.push(quote!(self.#member.map(|__value| __odm::set_member::<#own, #coded>(#index, &__value))));
        }
        let (doc, options) = (
            format!("Changes to a [`{}`], as the body of an HTTP PATCH gives them.", item.to_token_stream()),
            &patch.options,
        );
        let declaration = quote! {
            #[doc = #doc]
            #[derive(::core::default::Default, #core::__private::serde::Deserialize)]
            #[serde(crate = #serde, deny_unknown_fields, #(#options),*)]
            #visibility struct #name { #(#fields),* }
        };
        let count = updates.len();
        let impls = quote! {
            impl #name { #(#readers)* }
            #[automatically_derived]
            impl __odm::Patch for #name {
                type Of = #own;
                fn into_update(self) -> __odm::Update<#own> {
                    let __updates: [__odm::Option<__odm::Update<#own>>; #count] = [#(#updates),*];
                    __odm::Update::all(::core::iter::IntoIterator::into_iter(__updates).flatten())
                }
            }
        };
        (declaration, impls)
    }
}
