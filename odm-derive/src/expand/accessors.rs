//! The typed paths of a derived type: a method for each field or variant.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Visibility, ext::IdentExt, parse_quote, spanned::Spanned};

use super::Context;
use crate::ast::{Body, Content, Record, Tagging, Variant};

impl Context<'_> {
    pub(super) fn accessors(&self) -> TokenStream {
        let name = self.item.name.unraw();
        match &self.item.body {
            Body::Content(Content::Record(record)) => {
                self.handle(format_ident!("{name}Fields"), 0, self.field_methods(record, None), None)
            }
            Body::Enum(variants) => {
                let methods = variants.iter().enumerate().map(|(index, variant)| self.variant_methods(variant, index));
                let methods = methods.chain(self.id_method(variants)).collect();
                let mut handles = self.handle(format_ident!("{name}Variants"), 0, methods, None);
                for (index, variant) in variants.iter().enumerate() {
                    if let Content::Record(record) = &variant.content {
                        let (methods, shape) = (
                            self.field_methods(record, Some(&self.item.visibility)),
                            self.content_shape(&variant.content, index + 1),
                        );
                        handles.extend(self.handle(
                            format_ident!("{name}{}Fields", variant.name.unraw()),
                            index + 1,
                            methods,
                            Some(shape),
                        ));
                    }
                }
                handles
            }
            _ => TokenStream::new(),
        }
    }

    /// Fields are inherent methods and operators come by `Deref`, so a field may be called `eq` or `desc`.
    fn handle(&self, name: Ident, part: usize, methods: TokenStream, content: Option<TokenStream>) -> TokenStream {
        let (own, name) = (&self.own, format_ident!("__{name}"));
        let content = content.map(|shape| quote!(fn content() -> __odm::Shape { #shape }));
        let has_fields = self.implement(
            quote!(__odm::HasFields<#part>),
            quote! {
                type Fields<__P> = #name<__P>;
                fn wrap<__P>(__field: __P) -> #name<__P> { #name(__field) }
                #content
            },
        );
        let mut generics = self.generics.clone();
        generics.params.push(parse_quote!(__P: __odm::Parent<Kind = __odm::kind::Derived<#own, #part>>));
        let (parameters, _, clause) = generics.split_for_impl();
        quote! {
            #[doc(hidden)]
            pub struct #name<__P>(__P);
            #has_fields
            #[automatically_derived]
            impl<__P> ::core::ops::Deref for #name<__P> {
                type Target = __P;
                fn deref(&self) -> &__P { &self.0 }
            }
            #[allow(dead_code, non_snake_case, private_interfaces, private_bounds, clippy::all)]
            impl #parameters #name<__P> #clause { #methods }
        }
    }

    fn field_methods(&self, record: &Record, visibility: Option<&Visibility>) -> TokenStream {
        let method = |(index, field): (usize, &crate::ast::Field)| {
            let (name, coded, visibility) = (&field.member, self.coded(field), visibility.unwrap_or(&field.visibility));
            let access = match field.is_owned() || field.is_id {
                true => quote!(<__P::Access as __odm::kind::Access>::Owned),
                false => quote!(__P::Access),
            };
            quote_spanned! {field.ty.span()=>
                #[doc(hidden)]
                #visibility fn #name(&self) -> __odm::Child<__P, #coded, #access> {
                    __odm::child::<__P, #coded, #access>(&self.0, #index)
                }
            }
        };
        record.stored().enumerate().map(method).collect()
    }

    /// The one field that all variants of a model share.
    fn id_method(&self, variants: &[Variant]) -> Option<TokenStream> {
        let (own, visibility) = (&self.own, &self.item.visibility);
        (self.item.model.is_some() && variants.iter().all(|variant| variant.name != "Id")).then(|| {
            quote! {
                #[doc(hidden)]
                #visibility fn id(&self) -> __odm::Child<__P, __odm::form::Plain, __odm::Id<#own>, __odm::kind::Owned> {
                    __odm::shared_id::<__P, __odm::Id<#own>>(&self.0)
                }
            }
        })
    }

    fn variant_methods(&self, variant: &Variant, index: usize) -> TokenStream {
        if variant.tagging == Tagging::Untagged {
            return TokenStream::new();
        }
        let (visibility, own, part) = (&self.item.visibility, &self.own, index + 1);
        let snake = variant.name.unraw().to_string().to_snake_case();
        let test = format_ident!("is_{snake}");
        let name = if ["self", "super", "crate"].contains(&snake.as_str()) {
            format_ident!("{snake}_")
        } else {
            format_ident!("r#{snake}")
        };
        let content = match &variant.content {
            Content::Newtype(_) => variant.content.stored().first().map(|field| self.coded(field)).map(|coded| {
                quote!(-> __odm::Child<__P, #coded, __P::Access> { __odm::child::<__P, #coded, __P::Access>(&self.0, #index) })
            }),
            Content::Record(_) => Some(quote!(-> __odm::Part<__P, #own, #part> { __odm::part::<__P, #own, #part>(&self.0) })),
            _ => None,
        };
        let content = content.map(|body| quote!(#[doc(hidden)] #visibility fn #name(&self) #body));
        quote! {
            #[doc(hidden)]
            #visibility fn #test(&self) -> __odm::Filter<__P::Model> where __P::Access: __odm::kind::Readable {
                __odm::is_variant(&self.0, #index)
            }
            #content
        }
    }
}
