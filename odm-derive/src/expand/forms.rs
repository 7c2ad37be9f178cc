//! The form in which a field is stored.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Lit, spanned::Spanned};

use super::Context;
use crate::ast::{Field, Form};

impl Form {
    pub(super) fn is_plain(&self) -> bool {
        self.base.is_none() && self.with.is_none() && !self.one_or_many && self.none_as.is_empty()
    }
}

impl Context<'_> {
    pub(super) fn form(&self, field: &Field) -> TokenStream {
        let (own, number, span) = (&self.own, field.number, field.ty.span());
        let base = format_ident!("{}", field.form.base.unwrap_or("Plain"), span = span);
        let mut form = match field.form.with {
            Some(_) => quote_spanned!(span=> __odm::form::With<#own, #number>),
            None => quote_spanned!(span=> __odm::form::#base),
        };
        if field.form.one_or_many {
            form = quote_spanned!(span=> __odm::form::OneOrMany<#form>);
        }
        if !field.form.none_as.is_empty() {
            form = quote_spanned!(span=> __odm::form::NoneAs<#own, #number, #form>);
        }
        // All on one token, so that rustc sees the errors of every use as one.
        let last = quote::ToTokens::to_token_stream(&field.ty).into_iter().last().map_or(span, |token| token.span());
        let mut tokens: Vec<_> = form.into_iter().collect();
        tokens.last_mut().into_iter().for_each(|token| token.set_span(last));
        tokens.into_iter().collect()
    }

    /// The data and forwarders that forms with parameters read from the item.
    pub(super) fn form_impls(&self) -> TokenStream {
        let (own, (parameters, _, clause)) = (&self.own, self.item.generics.split_for_impl());
        let known: Vec<_> = clause.iter().flat_map(|clause| &clause.predicates).collect();
        // Without the bounds that storing needs, which depend on these very impls.
        let implement = |implemented: TokenStream, body: TokenStream| quote!(#[automatically_derived] impl #parameters #implemented for #own where #(#known,)* Self: 'static { #body });
        let mut impls = TokenStream::new();
        for field in self.item.fields() {
            let (number, ty) = (field.number, &field.ty);
            if !field.form.none_as.is_empty() {
                let values = field.form.none_as.iter().map(|value| match value {
                    Lit::Str(_) => quote!(Text(#value)),
                    Lit::Bool(_) => quote!(Bool(#value)),
                    _ => quote!(Number(#value)),
                });
                let body =
                    quote!(const VALUES: &'static [__odm::form::Sentinel] = &[#(__odm::form::Sentinel::#values),*];);
                impls.extend(implement(quote!(__odm::form::Sentinels<#number>), body));
            }
            if let Some((serialize, deserialize)) = &field.form.with {
                let serialize =
                    serialize.as_ref().map_or(quote!(__odm::serde::Serialize::serialize), |path| quote!(#path));
                let deserialize =
                    deserialize.as_ref().map_or(quote!(__odm::serde::Deserialize::deserialize), |path| quote!(#path));
                let body = quote! {
                    fn serialize<__S: __odm::serde::Serializer>(__value: &#ty, __to: __S) -> __odm::Result<__S::Ok, __S::Error> {
                        #serialize(__value, __to)
                    }
                    fn deserialize<'de, __D: __odm::serde::Deserializer<'de>>(__from: __D) -> __odm::Result<#ty, __D::Error> {
                        #deserialize(__from)
                    }
                };
                impls.extend(implement(quote!(__odm::form::SerdeWith<#number, #ty>), body));
            }
        }
        impls
    }
}
