//! From a checked [`Item`] to code: data, thin forwarders and the codec. Nothing here can fail.

mod accessors;
mod builder;
mod content;
mod declarations;
mod enums;
mod forms;
mod model;
mod patch;

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Generics, parse_quote, spanned::Spanned};

use crate::ast::{Body, Content, Field, Item};

/// An item, with the tokens that all parts of its expansion need.
pub struct Context<'a> {
    item: &'a Item,
    /// The item's type, with its parameters.
    own: TokenStream,
    /// The item's parameters, with the bounds that storing it needs.
    generics: Generics,
}

/// The parts of a `Stored` implementation.
struct Codec {
    kind: TokenStream,
    shape: TokenStream,
    read: TokenStream,
    write: TokenStream,
    more: TokenStream,
}

pub fn item(item: &Item) -> TokenStream {
    let context = Context::new(item);
    let Codec { kind, shape, read, write, more } = match &item.body {
        Body::Content(content) => context.struct_codec(content),
        Body::Enum(variants) => context.enum_codec(variants),
        Body::Converted(repr) => Codec {
            kind: quote!(__odm::kind::Exact),
            shape: quote!(<#repr as __odm::Stored>::shape()),
            read: quote!(__odm::converted::<#repr, Self>(__tag, __input)),
            write: quote!(<#repr as __odm::Stored>::write(&::core::convert::Into::into(::core::clone::Clone::clone(self)), __out)),
            more: TokenStream::new(),
        },
    };
    let stored = context.implement(
        quote!(__odm::Stored),
        quote! {
            type Kind = #kind;
            fn shape() -> __odm::Shape { #shape }
            #[inline]
            fn read(__tag: __odm::Tag, __input: &mut __odm::Reader<'_>) -> __odm::Coded<Self> { #read }
            fn write(&self, __out: &mut __odm::Writer) -> __odm::Coded<__odm::Tag> { #write }
            #more
        },
    );
    let (core, forms, accessors) = (&item.core, context.form_impls(), context.accessors());
    let model = item.model.as_ref().map(|model| context.model(model));
    let builder = match &item.body {
        Body::Content(Content::Record(record)) if item.has_builder => Some(context.builder(record)),
        _ => None,
    };
    let (patch, patch_impls) = match (&item.patch, &item.body) {
        (Some(patch), Body::Content(Content::Record(record))) => Some(context.patch(patch, record)),
        _ => None,
    }
    .unzip();
    quote! {
        #patch
        #[doc(hidden)]
        const _: () = {
            use #core::__private::{self as __odm, Inside as _};
            #stored #forms #accessors #model #builder #patch_impls
        };
    }
}

impl<'a> Context<'a> {
    fn new(item: &'a Item) -> Self {
        let (name, (_, parameters, _)) = (&item.name, item.generics.split_for_impl());
        let mut context = Self { item, own: quote!(#name #parameters), generics: item.generics.clone() };
        let mut bounds: Vec<syn::WherePredicate> = Vec::new();
        bounds.extend(
            item.generics.type_params().map(|parameter| &parameter.ident).map(|name| parse_quote!(#name: 'static)),
        );
        for field in item.fields().into_iter().filter(|field| context.is_generic(&field.ty)) {
            let (ty, form) = (&field.ty, context.form(field));
            bounds.push(match () {
                _ if field.skip => parse_quote!(#ty: ::core::default::Default),
                _ if field.form.is_plain() => parse_quote!(#ty: __odm::Stored),
                _ => parse_quote!(#form: __odm::Form<#ty>),
            });
            if field.flatten && !field.skip {
                bounds.push(parse_quote!(<#form as __odm::Form<#ty>>::Kind: __odm::check::IsFlat));
            }
        }
        context.generics.make_where_clause().predicates.extend(bounds);
        context
    }

    /// Whether a type needs a bound of its own. One that holds the item would make the bound circular.
    fn is_generic(&self, ty: &syn::Type) -> bool {
        fn mentions(tokens: TokenStream, name: &syn::Ident) -> bool {
            tokens.into_iter().any(|token| match token {
                TokenTree::Ident(found) => found == *name,
                TokenTree::Group(group) => mentions(group.stream(), name),
                _ => false,
            })
        }
        self.item.generics.type_params().any(|parameter| mentions(ty.to_token_stream(), &parameter.ident))
            && !mentions(ty.to_token_stream(), &self.item.name)
    }

    fn implement(&self, implemented: TokenStream, body: TokenStream) -> TokenStream {
        self.implement_where(implemented, TokenStream::new(), body)
    }

    fn implement_where(&self, implemented: TokenStream, bounds: TokenStream, body: TokenStream) -> TokenStream {
        let (own, (parameters, _, _)) = (&self.own, self.generics.split_for_impl());
        let known = self.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        quote! {
            #[automatically_derived]
            impl #parameters #implemented for #own where #(#known,)* #bounds { #body }
        }
    }

    /// `Form, Type`: the arguments by which the library's functions read and write a field.
    fn coded(&self, field: &Field) -> TokenStream {
        let (ty, form) = (&field.ty, self.form(field));
        quote!(#form, #ty)
    }

    /// `<Form as Form<Type>>`, placed so that a type without a stored form is reported on the field.
    fn codec(&self, field: &Field) -> TokenStream {
        let (ty, form) = (&field.ty, self.form(field));
        quote_spanned!(ty.span()=> <#form as __odm::Form<#ty>>)
    }
}

fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(__odm::Some(#value)),
        None => quote!(__odm::None),
    }
}
