//! A builder whose type records which fields have been set.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{GenericParam, Index, ext::IdentExt, parse_quote};

use super::Context;
use crate::ast::{Field, Record};

impl Field {
    fn has_setter(&self) -> bool {
        !self.is_owned() || self.has_role("Tenant")
    }

    /// Whether only the field's type can tell if it may be left out.
    fn is_tracked(&self) -> bool {
        !self.is_owned() && self.default.is_none()
    }
}

impl Context<'_> {
    pub(super) fn builder(&self, record: &Record) -> TokenStream {
        let (own, item, visibility) = (&self.own, &self.item.name, &self.item.visibility);
        let name = format_ident!("__{}Builder", item.unraw());
        let settable: Vec<_> = record.fields.iter().filter(|field| field.has_setter()).collect();
        let tracked: Vec<_> = record.fields.iter().filter(|field| field.is_tracked()).collect();
        let state = |field: &Field| format_ident!("__S{}", field.number);
        let states: Vec<_> = tracked.iter().map(|field| state(field)).collect();
        let arguments = self.item.generics.params.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(&parameter.ident),
            GenericParam::Const(parameter) => Some(&parameter.ident),
            GenericParam::Lifetime(_) => None,
        });
        let arguments = quote!(#(#arguments,)*);
        let mut generics = self.generics.clone();
        generics.params.extend(states.iter().map(|state| -> GenericParam { parse_quote!(#state) }));
        let ((parameters, _, clause), (own_parameters, _, own_clause)) =
            (generics.split_for_impl(), self.generics.split_for_impl());

        let setters = settable.iter().enumerate().map(|(slot, field)| {
            let (slot, ty, visibility, member) = (Index::from(slot), &field.ty, &field.visibility, &field.member);
            let method = if field.name() == "build" { quote!(with_build) } else { quote!(#member) };
            let after = tracked
                .iter()
                .zip(&states)
                .map(|(other, state)| if other.number == field.number { quote!(__odm::Set) } else { quote!(#state) });
            let doc = format!("Sets `{}`.", field.name());
            quote! {
                #[doc = #doc]
                #visibility fn #method(mut self, __value: impl __odm::Given<#ty>) -> #name<#arguments #(#after),*> {
                    self.0.#slot = __odm::Some(__odm::Given::given(__value));
                    #name(self.0, __odm::PhantomData)
                }
            }
        });
        let values = record.fields.iter().map(|field| {
            let slot = settable.iter().position(|other| other.number == field.number).map(Index::from);
            let (member, state, coded, name) = (&field.member, state(field), self.coded(field), field.name());
            let fallback = match (&field.placeholder, &field.default) {
                (Some(value), _) => quote!(#value),
                (None, Some(default)) => default.clone(),
                (None, None) => quote!(__odm::placeholder::<#coded>(#name)),
            };
            match slot {
                Some(slot) if field.is_tracked() => quote!(#member: #state::take(self.0.#slot)),
                Some(slot) => quote!(#member: self.0.#slot.unwrap_or_else(|| #fallback)),
                None => quote!(#member: #fallback),
            }
        });
        let (types, tracked_types) = (settable.iter().map(|field| &field.ty), tracked.iter().map(|field| &field.ty));
        let markers: Vec<_> = tracked.iter().map(|field| &field.member).collect();
        let unset = tracked.iter().zip(&markers).map(|(field, marker)| match field.is_id {
            true => quote!(__odm::FreshId),
            false => quote!(__odm::Unset<__unset::#marker>),
        });
        let nones = settable.iter().map(|_| quote!(__odm::None));
        quote! {
            #[doc(hidden)]
            #[allow(non_camel_case_types, dead_code)]
            pub mod __unset { #(pub enum #markers {})* }
            #[doc(hidden)]
            #[must_use = "a builder does nothing until `build` is called"]
            #[allow(dead_code, private_bounds, clippy::all)]
            #visibility struct #name #parameters((#(__odm::Option<#types>,)*), __odm::PhantomData<fn() -> (#own, #(#states),*)>) #clause;
            #[allow(dead_code, non_snake_case, private_interfaces, private_bounds, clippy::all)]
            impl #parameters #name<#arguments #(#states),*> #clause {
                #(#setters)*
                /// The value. It does not compile while a required field is unset.
                pub fn build(self) -> #own where #(#states: __odm::Provided<#tracked_types>),* {
                    #item { #(#values),* }
                }
            }
            #[allow(dead_code, private_bounds, clippy::all)]
            impl #own_parameters #own #own_clause {
                /// Starts a value, without the fields that the library fills.
                #visibility fn builder() -> #name<#arguments #(#unset),*> {
                    #name((#(#nones,)*), __odm::PhantomData)
                }
            }
        }
    }
}
