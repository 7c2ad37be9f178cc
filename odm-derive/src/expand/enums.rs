//! The shape, reader and writer of an enum.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::{
    Codec, Context,
    content::{header, slot_function},
    optional,
};
use crate::ast::{Content, Tagging, Variant};

impl ToTokens for Tagging {
    fn to_tokens(&self, out: &mut TokenStream) {
        out.extend(match self {
            Tagging::External => quote!(__odm::Tagging::External),
            Tagging::Internal { tag } => quote!(__odm::Tagging::Internal { tag: #tag }),
            Tagging::Adjacent { tag, content } => quote!(__odm::Tagging::Adjacent { tag: #tag, content: #content }),
            Tagging::Untagged => quote!(__odm::Tagging::Untagged),
        });
    }
}

impl Variant {
    fn constructor(&self) -> TokenStream {
        let name = &self.name;
        quote!(Self::#name)
    }

    /// The shape function of the type whose document the variant's fields are in.
    fn owner(&self, index: usize) -> TokenStream {
        let part = index + 1;
        match (&self.tagging, &self.content) {
            (Tagging::Internal { .. }, _) | (_, Content::Unit | Content::Newtype(_) | Content::Tuple(_)) => {
                quote!(<Self as __odm::Stored>::shape)
            }
            _ => quote!(<Self as __odm::HasFields<#part>>::content),
        }
    }
}

impl Context<'_> {
    pub(super) fn enum_codec(&self, variants: &[Variant]) -> Codec {
        let arms = variants.iter().enumerate().map(|(index, variant)| {
            let (pattern, write) =
                (variant.content.pattern(&variant.constructor()), self.write_variant(variant, index));
            quote!(#pattern => { #write })
        });
        let mut write = if variants.is_empty() { quote!(match *self {}) } else { quote!(match self { #(#arms)* }) };
        if let Some(model) = self.item.model.as_ref().filter(|model| model.version > 1) {
            let (key, version) = (header(&model.version_key), model.version as i32);
            write = quote!(__out.ending_with(#key, #version, |__out| #write));
        }
        Codec {
            kind: quote!(__odm::kind::Derived<Self>),
            shape: self.enum_shape(variants),
            read: self.read_enum(variants),
            write,
            more: TokenStream::new(),
        }
    }

    fn enum_shape(&self, variants: &[Variant]) -> TokenStream {
        let name = self.item.name.to_string();
        let shapes = variants.iter().enumerate().map(|(index, variant)| {
            let (Variant { names, tagging, .. }, part) = (variant, index + 1);
            let content = optional(match &variant.content {
                Content::Unit => None,
                Content::Record(_) => Some(quote!(<Self as __odm::HasFields<#part>>::content)),
                other => Some(self.content_shape(other, part)).map(|shape| quote!(|| #shape)),
            });
            quote!(__odm::VariantShape { names: &[#(#names),*], tagging: #tagging, content: #content })
        });
        let other = optional(variants.iter().position(|variant| variant.is_other));
        let (constructors, indexes) = (variants.iter().map(Variant::constructor), 0..variants.len());
        let classify = optional(variants.iter().any(|variant| variant.tagging == Tagging::Untagged).then(|| {
            quote!(|__raw| __raw.read::<__odm::form::Plain, Self>().ok().map(|__value| match __value { #(#constructors { .. } => #indexes),* }))
        }));
        quote! {
            __odm::Shape::Enum(const {
                &__odm::EnumShape { name: #name, type_id: __odm::TypeId::of::<Self>(), variants: &[#(#shapes),*], other: #other, classify: #classify }
            })
        }
    }

    fn read_enum(&self, variants: &[Variant]) -> TokenStream {
        let name = self.item.name.to_string();
        let unknown = quote!(__odm::Err(__odm::Variant::unknown(#name)));
        let (untagged, tagged): (Vec<_>, Vec<_>) =
            variants.iter().enumerate().partition(|(_, variant)| variant.tagging == Tagging::Untagged);
        let read_tagged = tagged.first().map(|(_, first)| {
            let tagging = &first.tagging;
            let slots = slot_function(tagged.iter().flat_map(|(index, variant)| variant.names.iter().map(move |name| (name, *index))));
            let arms = tagged.iter().filter(|(_, variant)| !variant.is_other).map(|(index, variant)| {
                let read = self.read_variant(variant, *index);
                quote!(#index => #read,)
            });
            let other = variants.iter().find(|variant| variant.is_other).map(Variant::constructor);
            let otherwise = other.map_or(unknown.clone(), |other| quote!(__odm::Ok(#other)));
            quote!(let __variant = __odm::Variant::open(__tag, __input, #tagging, #slots)?; match __variant.index { #(#arms)* _ => #otherwise })
        });
        if untagged.is_empty() {
            return read_tagged.unwrap_or(unknown);
        }
        let tagged_attempt =
            read_tagged.map(|read| quote!(__variant.with(<Self as __odm::Stored>::shape, |__tag, __input| { #read })));
        let attempts = tagged_attempt
            .into_iter()
            .chain(untagged.iter().map(|(index, variant)| self.read_variant(variant, *index)));
        quote! {
            let __variant = __odm::Variant::untagged(__tag, __input)?;
            #(if let __odm::Some(__result) = __odm::Variant::attempt(#attempts) { return __result; })*
            #unknown
        }
    }

    fn read_variant(&self, variant: &Variant, index: usize) -> TokenStream {
        let (constructor, tagging) = (variant.constructor(), &variant.tagging);
        if let Content::Unit = variant.content {
            return quote!(__variant.unit(#tagging).map(|()| #constructor));
        }
        let read = self.read_content(&variant.content, &constructor, &variant.owner(index));
        quote!(__variant.with(<Self as __odm::Stored>::shape, |__tag, __input| { #read }))
    }

    fn write_variant(&self, variant: &Variant, index: usize) -> TokenStream {
        let (name, owner) = (&variant.names[0], variant.owner(index));
        let content = self.write_content(&variant.content, &owner);
        let wrapped = |tag: Option<&String>, key: &str| {
            let (tag, key) = (tag.map(|tag| header(tag)).into_iter(), header(key));
            quote! {
                let __start = __out.open()?;
                #(__out.field_with(#tag, |__out| __out.text(#name))?;)*
                __out.field_with(#key, |__out| { #content })?;
                __out.close(__start, __odm::Tag::DOCUMENT)
            }
        };
        match (&variant.tagging, &variant.content) {
            (Tagging::External, Content::Unit) => quote!(__out.text(#name)),
            (Tagging::External, _) => wrapped(None, name),
            (Tagging::Internal { tag }, _) | (Tagging::Adjacent { tag, .. }, Content::Unit) => {
                self.write_document(Some((tag, name)), &variant.content, &owner)
            }
            (Tagging::Adjacent { tag, content: key }, _) => wrapped(Some(tag), key),
            (Tagging::Untagged, _) => content,
        }
    }
}
