//! A field's patterns and constraints as data. Paths are built from the accessors, so rustc checks them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, Lit, spanned::Spanned};

use super::{Context, optional};
use crate::{
    args::FieldPath,
    ast::{Children, Criterion, Declared, Field, Record, Reference},
};

/// The `Field` at `path` in `model`. It passes through lists and maps to what they hold.
pub fn field_of(model: impl ToTokens, FieldPath(names): &FieldPath) -> TokenStream {
    let inside =
        names.iter().enumerate().map(|(at, name)| if at == 0 { quote!(.#name()) } else { quote!(.__inside().#name()) });
    quote_spanned!(span_of(names)=> <#model as __odm::Model>::fields() #(#inside)* .__field())
}

fn span_of(names: &[syn::Ident]) -> Span {
    names.last().map_or_else(Span::call_site, syn::Ident::span)
}

/// A function that gives the path, after `check` has had the field's types.
pub fn path_fn(check: TokenStream, model: impl ToTokens, path: &FieldPath) -> TokenStream {
    let field = field_of(model, path);
    quote_spanned!(span_of(&path.0)=> || __odm::#check(#field))
}

pub fn condition(model: impl ToTokens, criteria: &[Criterion]) -> TokenStream {
    let filters = criteria.iter().map(|criterion| match criterion {
        Criterion::Equals(path, value) => {
            let field = field_of(&model, path);
            quote!(#field.eq(#value))
        }
        Criterion::Closure(build) => quote!(__odm::filter::<#model>(#build)),
    });
    optional((!criteria.is_empty()).then(|| quote!(|| __odm::Filter::all([#(#filters),*]).into_condition())))
}

impl Context<'_> {
    /// The field's own handle, outside any model.
    fn probe(&self, field: &Field, span: Span) -> TokenStream {
        let coded = self.coded(field);
        quote_spanned!(span=> __odm::probe::<#coded>().__field())
    }

    /// Code that never runs, and compiles only if each attribute suits its field's type.
    pub(super) fn capability_checks(&self, record: &Record) -> TokenStream {
        let mut checks = Vec::new();
        for field in record.stored() {
            let (ty, codec) = (&field.ty, self.codec(field));
            for declared in &field.declared {
                if let Declared::Needs(attribute, capability) = declared {
                    let check = format_ident!("{}", heck::AsSnakeCase(capability).to_string(), span = attribute.span());
                    let probe = self.probe(field, attribute.span());
                    checks.push(quote_spanned!(attribute.span()=> __odm::check::#check(#probe);));
                }
            }
            if let Some(skip) = field.skip_if.as_ref().filter(|_| field.default.is_none() && !field.flatten) {
                checks.push(quote_spanned!(skip.span()=> __odm::check::may_be_left_out::<#codec::Kind>();));
            }
            if field.flatten {
                checks.push(quote_spanned!(ty.span()=> __odm::check::is_flat::<#codec::Kind>();));
            }
        }
        if checks.is_empty() { TokenStream::new() } else { quote!(let _ = || { #(#checks)* };) }
    }

    pub(super) fn declarations(&self, field: &Field, record: &Record) -> Vec<TokenStream> {
        let mut all: Vec<_> =
            field.declared.iter().filter_map(|declared| self.declaration(declared, field, record)).collect();
        if field.is_owned() {
            let (codec, given) =
                (self.codec(field), field.placeholder.is_some() || field.default.is_some() || !self.item.has_builder);
            let has_placeholder = if given { quote!(true) } else { quote!(#codec::placeholder().is_some()) };
            all.push(quote!(Owned { has_placeholder: || #has_placeholder }));
        }
        all.into_iter().map(|declared| quote!(__odm::Declaration::#declared)).collect()
    }

    fn declaration(&self, declared: &Declared, field: &Field, record: &Record) -> Option<TokenStream> {
        let constraint = |constraint: TokenStream| quote!(Constraint(__odm::Constraint::#constraint));
        let (ty, coded, codec) = (&field.ty, self.coded(field), self.codec(field));
        Some(match declared {
            Declared::Needs(..) | Declared::Index { .. } => return None,
            Declared::Length { min, max } => {
                let (min, max) = (optional(*min), optional(*max));
                constraint(quote!(Length { min: #min, max: #max }))
            }
            Declared::Range { min, max } => {
                let [min, max] = [min, max].map(|bound| optional(bound.as_ref().map(|bound| self.bound(field, bound))));
                constraint(quote!(Range { min: #min, max: #max }))
            }
            Declared::Pattern(pattern) => constraint(quote!(Pattern(#pattern))),
            Declared::Email => constraint(quote!(Email)),
            Declared::UniqueItems => constraint(quote!(UniqueItems)),
            Declared::Custom(check) => constraint(
                quote_spanned!(check.span()=> Custom(|__raw| __odm::checked(#check(__odm::pass(&__raw.read::<#coded>()?))))),
            ),
            Declared::KeepLast(len) => quote!(KeepLast(#len)),
            Declared::Copied => quote!(Copied),
            Declared::Attributes => quote!(Attributes),
            Declared::Outlier { max, flag } => {
                let position = record.position(flag)?;
                let flag = &record.stored().nth(position)?.ty;
                let flag = quote_spanned!(flag.span()=> __odm::check::flag::<#flag>(#position));
                quote!(Outlier { max: #max, flag: #flag })
            }
            Declared::Tree { link, is_graph } => {
                let (own, check) = (&self.own, format_ident!("{link}_link", span = ty.span()));
                let link = quote_spanned!(ty.span()=> __odm::check::#check::<#ty, #own>());
                quote!(Tree { link: #link, is_graph: #is_graph })
            }
            Declared::Role(name) | Declared::Statistic(name) => {
                let (family, name) = (
                    if matches!(declared, Declared::Role(_)) { quote!(Role) } else { quote!(Statistic) },
                    format_ident!("{name}"),
                );
                quote!(#family(__odm::declaration::#family::#name))
            }
            Declared::Reference(reference) => self.reference(reference, field, record),
            Declared::Function { function, inputs } => {
                let positions: Vec<_> = inputs.iter().filter_map(|input| record.position(input)).collect();
                let arguments = positions.iter().zip(inputs).enumerate().filter_map(|(at, (position, name))| {
                    let coded = self.coded(record.stored().nth(*position)?);
                    Some(quote_spanned!(name.span()=> __odm::pass(&__odm::decode::<#coded>(&__values[#at])?)))
                });
                let call =
                    quote_spanned!(function.span()=> |__values| __odm::computed::<#coded>(#function(#(#arguments),*)));
                quote!(Function(__odm::declaration::Function { inputs: &[#(#positions),*], call: #call }))
            }
            Declared::Total { children, operation, value } => {
                let variant = format_ident!("{}", heck::AsPascalCase(operation.to_string()).to_string());
                let check = match operation.to_string().as_str() {
                    "sum" => quote!(check::sum::<#codec::Kind, _, _, _, _, _>),
                    "avg" => quote!(check::avg::<#ty, _, _, _, _, _>),
                    _ => quote!(check::extreme::<#ty, _, _, _, _, _>),
                };
                let value = match value {
                    Some(value) => optional(Some(path_fn(check, &children.model, value))),
                    None => quote_spanned!(ty.span()=> __odm::check::count::<#codec::Kind>()),
                };
                let children = self.children(children);
                quote!(Total(__odm::declaration::Total { children: #children, operation: __odm::declaration::Operation::#variant, value: #value }))
            }
            Declared::Subset { children, sort, max } => {
                let sort = sort.iter().map(|(path, descending)| {
                    let path = path_fn(quote!(check::sortable), &children.model, path);
                    quote!((#path, #descending))
                });
                let children = self.children(children);
                quote!(Subset(__odm::declaration::Subset { children: #children, sort: &[#(#sort),*], max: #max }))
            }
        })
    }

    /// A bare number suits any numeric type; any other bound has the field's own type.
    fn bound(&self, field: &Field, bound: &Expr) -> TokenStream {
        let probe = self.probe(field, bound.span());
        match syn::parse2::<Lit>(bound.to_token_stream()) {
            Ok(Lit::Int(_)) => {
                quote_spanned!(bound.span()=> || __odm::check::number::<::core::primitive::i64, _, _, _, _, _>(#probe, #bound))
            }
            Ok(Lit::Float(_)) => {
                quote_spanned!(bound.span()=> || __odm::check::number::<::core::primitive::f64, _, _, _, _, _>(#probe, #bound))
            }
            _ => quote_spanned!(bound.span()=> || __odm::check::bound(#probe, #bound)),
        }
    }

    /// Checks that `path` refers to this type. The compiler blames the inferred field type, so that has the path's span.
    fn refers_back(&self, path: &FieldPath) -> TokenStream {
        let own = &self.own;
        quote_spanned!(span_of(&path.0)=> check::by::<#own, _, _, _, _, _>)
    }

    fn children(&self, Children { model, by, when }: &Children) -> TokenStream {
        let (by, when) = (path_fn(self.refers_back(by), model, by), condition(model, when));
        quote!(__odm::declaration::Children { model: <#model as __odm::Model>::model, by: #by, when: #when })
    }

    fn reference(&self, reference: &Reference, field: &Field, record: &Record) -> TokenStream {
        let ty = &field.ty;
        let (target, count) = match &reference.to {
            Some((model, _)) => (model.to_token_stream(), quote!(__odm::kind::Always)),
            None => (
                quote_spanned!(ty.span()=> <#ty as __odm::check::Refers>::Target),
                quote_spanned!(ty.span()=> <#ty as __odm::check::Refers>::Count),
            ),
        };
        let to = optional(
            reference.to.as_ref().map(|(_, key)| path_fn(quote!(check::key::<#ty, _, _, _, _, _>), &target, key)),
        );
        let mirror =
            optional(reference.mirror.as_ref().map(|mirror| path_fn(self.refers_back(mirror), &target, mirror)));
        let copies = reference.copies.iter().filter_map(|copy| {
            let (position, frozen) = (record.position(&copy.field)?, copy.frozen);
            let sibling = &record.stored().nth(position)?.ty;
            let source = path_fn(quote!(check::copy::<#sibling, #count, _, _, _, _, _>), &target, &copy.source);
            Some(quote!(__odm::declaration::Copy { field: #position, source: #source, frozen: #frozen }))
        });
        let on_delete = format_ident!("{}", reference.on_delete);
        quote! {
            Reference(__odm::declaration::Reference {
                target: <#target as __odm::Model>::model,
                to: #to,
                on_delete: __odm::declaration::OnDelete::#on_delete,
                mirror: #mirror,
                copies: &[#(#copies),*],
            })
        }
    }
}
