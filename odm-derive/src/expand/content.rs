//! The shape, reader and writer of a struct's or a variant's data.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::{Codec, Context, optional};
use crate::ast::{Body, Content, Field, Record};

/// A key as the writer takes it: after a byte for the type, and terminated.
pub fn header(key: &str) -> String {
    format!("\0{key}\0")
}

/// A function from each of `keys` to its number.
pub fn slot_function<'a>(keys: impl Iterator<Item = (&'a String, usize)>) -> TokenStream {
    let arms = keys.map(|(key, slot)| {
        let key = Literal::byte_string(key.as_bytes());
        quote!(#key => #slot,)
    });
    quote!(|__key| match __key { #(#arms)* _ => __odm::NO_SLOT })
}

fn binding(field: &Field) -> syn::Ident {
    format_ident!("__field{}", field.number)
}

impl Content {
    /// Binds each stored field by reference.
    pub(super) fn pattern(&self, constructor: &TokenStream) -> TokenStream {
        let stored = self.fields().iter().filter(|field| !field.skip);
        let (members, bindings): (Vec<_>, Vec<_>) = stored.map(|field| (&field.member, binding(field))).unzip();
        quote!(#constructor { #(#members: #bindings,)* .. })
    }

    /// Builds the value from an expression for each stored field, evaluated in the order given.
    pub(super) fn construct<'a>(
        &self,
        constructor: &TokenStream,
        values: impl IntoIterator<Item = (&'a Field, TokenStream)>,
    ) -> TokenStream {
        let skipped = self
            .fields()
            .iter()
            .filter(|field| field.skip)
            .map(|field| (&field.member, field.default.clone().unwrap_or_default()));
        let (members, values): (Vec<_>, Vec<_>) =
            values.into_iter().map(|(field, value)| (&field.member, value)).chain(skipped).unzip();
        quote!(#constructor { #(#members: #values),* })
    }

    pub(super) fn stored(&self) -> Vec<&Field> {
        let mut stored: Vec<_> = self.fields().iter().filter(|field| !field.skip).collect();
        // The server stores `_id` first.
        stored.sort_by_key(|field| !field.is_id);
        stored
    }
}

impl Context<'_> {
    pub(super) fn struct_codec(&self, content: &Content) -> Codec {
        let (this, shape) = (quote!(Self), quote!(<Self as __odm::Stored>::shape));
        let (pattern, write) = (content.pattern(&this), self.write_content(content, &shape));
        let (kind, more) = match (content, content.stored().first()) {
            (Content::Record(_), _) => (quote!(__odm::kind::Derived<Self>), TokenStream::new()),
            (Content::Newtype(_), Some(field)) => {
                let (codec, value) = (self.codec(field), content.construct(&this, [(*field, quote!(__value))]));
                let more = quote! {
                    fn missing() -> __odm::Option<Self> { #codec::missing().map(|__value| #value) }
                    fn placeholder() -> __odm::Option<Self> { #codec::placeholder().map(|__value| #value) }
                };
                (quote!(#codec::Kind), more)
            }
            _ => (quote!(__odm::kind::Exact), TokenStream::new()),
        };
        let read = self.read_content(content, &this, &shape);
        Codec { kind, shape: self.content_shape(content, 0), read, write: quote!(let #pattern = self; #write), more }
    }

    /// `part` is 0 for the item itself, and counts variants from 1.
    pub(super) fn content_shape(&self, content: &Content, part: usize) -> TokenStream {
        let codecs = content.stored().into_iter().map(|field| self.codec(field));
        match content {
            Content::Unit => quote!(<() as __odm::Stored>::shape()),
            Content::Newtype(_) => quote!(#(#codecs::shape())*),
            Content::Tuple(_) => quote!(__odm::Shape::Tuple(const { &[#(#codecs::shape),*] })),
            Content::Record(record) => {
                let (own, name, deny_unknown) = (&self.own, self.item.name.to_string(), record.deny_unknown);
                let doc = if part == 0 { self.item.doc.as_str() } else { "" };
                let fields = record.stored().map(|field| self.field_shape(field, record));
                let tag = optional(record.tag.as_ref().map(|(key, name)| quote!((#key, #name))));
                let version_key = optional(self.item.model.as_ref().map(|model| &model.version_key));
                let checks = self.capability_checks(record);
                quote! {
                    #checks
                    __odm::Shape::Struct(const {
                        &__odm::StructShape {
                            name: #name,
                            type_id: __odm::TypeId::of::<__odm::kind::Derived<#own, #part>>(),
                            doc: #doc,
                            fields: &[#(#fields),*],
                            tag: #tag,
                            version_key: #version_key,
                            deny_unknown: #deny_unknown,
                        }
                    })
                }
            }
        }
    }

    fn field_shape(&self, field: &Field, record: &Record) -> TokenStream {
        let (name, key, codec, coded) = (field.name(), &field.key, self.codec(field), self.coded(field));
        let (aliases, doc, declared) = (&field.aliases, &field.doc, self.declarations(field, record));
        let more = [
            (!aliases.is_empty()).then(|| quote!(aliases: &[#(#aliases),*],)),
            (!doc.is_empty()).then(|| quote!(doc: #doc,)),
            (!declared.is_empty()).then(|| quote!(declared: &[#(#declared),*],)),
            field.flatten.then(|| quote!(flatten: true,)),
            field.default.as_ref().map(|default| quote!(default: __odm::Some(|| __odm::encode::<#coded>(&#default)),)),
            field
                .skip_if
                .as_ref()
                .map(|skip| quote!(omits_none: || #codec::missing().is_some_and(|__none| #skip(&__none)),)),
        ];
        quote!(__odm::FieldShape { name: #name, key: #key, shape: #codec::shape, #(#more)* ..__odm::FieldShape::PLAIN })
    }

    /// Reads `__tag` from `__input`. `owner` is the shape function of the type that flattened fields share.
    pub(super) fn read_content(
        &self,
        content: &Content,
        constructor: &TokenStream,
        owner: &TokenStream,
    ) -> TokenStream {
        let each = |read: &dyn Fn(&Field) -> TokenStream| {
            content.construct(constructor, content.stored().into_iter().map(|field| (field, read(field))))
        };
        match content {
            Content::Unit => quote!(<() as __odm::Stored>::read(__tag, __input).map(|()| #constructor)),
            Content::Newtype(_) => {
                let value = each(&|field| {
                    let codec = self.codec(field);
                    quote!(#codec::read(__tag, __input)?)
                });
                quote!(__odm::Ok(#value))
            }
            Content::Tuple(_) => {
                let value = each(&|field| {
                    let coded = self.coded(field);
                    quote!(__items.required::<#coded>()?)
                });
                quote!(let mut __items = __input.items(__tag)?; let __value = #value; __items.finish(__value))
            }
            Content::Record(record) => {
                let keyed = content.stored().into_iter().filter(|field| !field.flatten);
                let keys: Vec<_> = keyed.flat_map(|field| [&field.key].into_iter().chain(&field.aliases)).collect();
                let (count, slots) = (keys.len(), slot_function(keys.iter().copied().zip(0..)));
                let value = each(&|field| self.read_field(field, &keys, owner));
                let pass_tag = record.tag.as_ref().map(|(key, _)| format!("{key}\0")).into_iter();
                let deny = record.deny_unknown.then(|| quote!(__fields.deny_unknown(#owner)?;));
                quote! {
                    let __fields = &mut __odm::Fields::<#count>::open(__tag, __input, #slots)?;
                    #(__fields.pass(#pass_tag)?;)*
                    let __value = #value;
                    #deny
                    __fields.finish(__tag, __input);
                    __odm::Ok(__value)
                }
            }
        }
    }

    fn read_field(&self, field: &Field, keys: &[&String], owner: &TokenStream) -> TokenStream {
        // A local keeps its own span: if a macro declared the type, the field's could not see it.
        let (coded, span, fields) = (self.coded(field), field.ty.span(), quote!(__fields));
        let call = |method: &str, key: &String| {
            let (method, slot) = (
                format_ident!("{method}", span = span),
                keys.iter().position(|known| *known == key).unwrap_or_default(),
            );
            let key = format!("{key}\0");
            quote_spanned!(span=> #fields.#method::<#coded>(#slot, #key)?)
        };
        if field.flatten {
            return quote_spanned!(span=> #fields.flattened::<#coded>(#owner)?);
        }
        let mut tried: Vec<_> = [&field.key].into_iter().chain(&field.aliases).collect();
        let last = match &field.default {
            Some(default) => default.clone(),
            None if tried.len() == 1 => call("field", tried.remove(0)),
            None => call("field", &field.key),
        };
        let read = tried.into_iter().rev().fold(last, |otherwise, key| {
            let get = call("get", key);
            quote!(match #get { __odm::Some(__value) => __value, __odm::None => #otherwise })
        });
        match self.version_after(field) {
            Some((key, _)) => {
                let key = format!("{key}\0");
                quote!({ let __value = #read; __fields.pass(#key)?; __value })
            }
            None => read,
        }
    }

    /// The version's key and number, which follow the id so that a read finds them at once.
    fn version_after(&self, field: &Field) -> Option<(&str, i32)> {
        let model =
            self.item.model.as_ref().filter(|model| model.version > 1 && !matches!(self.item.body, Body::Enum(_)))?;
        let stored: Vec<_> = self.item.fields().into_iter().filter(|field| !field.skip && !field.flatten).collect();
        let first = stored.iter().find(|field| field.is_id).or(stored.first())?;
        (first.number == field.number).then_some((&model.version_key, model.version as i32))
    }

    /// Writes the bound fields to `__out`.
    pub(super) fn write_content(&self, content: &Content, owner: &TokenStream) -> TokenStream {
        let stored = content.stored();
        let (bindings, coded) =
            (stored.iter().map(|field| binding(field)), stored.iter().map(|field| self.coded(field)));
        match content {
            Content::Unit => quote!(__odm::Ok(__odm::Tag::NULL)),
            Content::Newtype(_) => {
                let codecs = stored.iter().map(|field| self.codec(field));
                quote!(#(#codecs::write(#bindings, __out))*)
            }
            Content::Tuple(_) => {
                let positions = 0..stored.len();
                quote!(let __start = __out.open()?; #(__out.item::<#coded>(#positions, #bindings)?;)* __out.close(__start, __odm::Tag::ARRAY))
            }
            Content::Record(record) => {
                self.write_document(record.tag.as_ref().map(|(key, name)| (key, name)), content, owner)
            }
        }
    }

    /// Writes a document of a tag, if there is one, and the bound fields. A newtype's field is flattened.
    pub(super) fn write_document(
        &self,
        tag: Option<(&String, &String)>,
        content: &Content,
        owner: &TokenStream,
    ) -> TokenStream {
        let tag = tag.map(|(key, name)| {
            let header = header(key);
            quote!(__out.field_with(#header, |__out| __out.text(#name))?;)
        });
        let fields = content.stored().into_iter().map(|field| {
            let (coded, value, key, span) = (self.coded(field), binding(field), header(&field.key), field.ty.span());
            let (out, start) = (quote!(__out), quote!(__start));
            let mut write = match field.flatten || matches!(content, Content::Newtype(_)) {
                true => quote_spanned!(span=> #out.flattened::<#coded>(#start, #owner, #value)?;),
                false => quote_spanned!(span=> #out.field::<#coded>(#key, #value)?;),
            };
            if let Some(skip) = &field.skip_if {
                write = quote!(if !#skip(#value) { #write });
            }
            if let Some((key, version)) = self.version_after(field) {
                let key = header(key);
                write.extend(quote!(__out.field::<__odm::form::Plain, _>(#key, &#version)?;));
            }
            write
        });
        quote!(let __start = __out.open()?; #tag #(#fields)* __out.close(__start, __odm::Tag::DOCUMENT))
    }
}
