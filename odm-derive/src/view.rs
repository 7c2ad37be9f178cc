//! `#[derive(View)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Data, DeriveInput, Fields, Type};

use crate::args::{Arg, Errors, FieldPath};

pub fn derive(input: &DeriveInput, errors: &Errors) -> Option<TokenStream> {
    let (mut of, mut core) = (None::<Type>, crate::core_crate());
    for option in Arg::all(&input.attrs, "odm", errors) {
        match option.key().as_str() {
            "of" => of = Some(option.value(errors, "of = Model")?),
            "crate" => core = option.value(errors, "crate = path::to::odm_core")?,
            _ => errors.unknown(&option, "`#[odm(..)]` on a view", &["of", "crate"]),
        }
    }
    let of = of.or_else(|| {
        errors.is_empty().then(|| errors.fail(&input.ident, "say what this shows: `#[odm(of = Model)]`"))?
    })?;
    let fields = match &input.data {
        Data::Struct(data) if matches!(data.fields, Fields::Named(_)) => &data.fields,
        _ => return errors.fail(&input.ident, "a view is a struct with named fields"),
    };
    let (mut readers, mut values) = (Vec::new(), Vec::new());
    for (at, field) in fields.iter().enumerate() {
        let (name, ty, reader) = (field.ident.clone()?, &field.ty, format_ident!("__read{at}"));
        let (mut source, mut how, mut slice) = (vec![name.clone()], quote!(shown), None);
        for option in Arg::all(&field.attrs, "odm", errors) {
            match option.key().as_str() {
                "from" => {
                    source = option.value::<FieldPath>(errors, "from = field.subfield").map_or(source, |path| path.0)
                }
                "view" if option.flag(errors) => how = quote!(nested),
                "first" => slice = option.number(errors, 1i64),
                "last" => slice = option.number(errors, 1i64).map(|len| -len),
                _ => errors.unknown(&option, "`#[odm(..)]` on a view's field", &["from", "view", "first", "last"]),
            }
        }
        let span = source.last()?.span();
        let field = quote_spanned!(span=> __odm::probe::<__odm::form::Plain, #of>() #(.#source())* .__field());
        let is_list = slice.map(|_| quote_spanned!(span=> __odm::check::is_list(#field);));
        let slice = slice.map_or(quote!(__odm::None), |len| quote!(__odm::Some(#len)));
        readers.push(quote_spanned!(span=> #is_list let #reader = __odm::view::#how::<#ty, _, _, _, _, _>(#field, #slice, __projection);));
        values.push(quote!(#name: #reader(__document)?));
    }
    let (name, (parameters, arguments, clause)) = (&input.ident, input.generics.split_for_impl());
    let projection = quote_spanned!(name.span()=> __projection);
    Some(quote! {
        const _: () = {
            use #core::__private as __odm;
            #[automatically_derived]
            impl #parameters __odm::view::View for #name #arguments #clause {
                type Of = #of;
                fn reading(#projection: &mut __odm::view::Projection) -> __odm::view::Reading<Self> {
                    #(#readers)*
                    ::std::boxed::Box::new(move |__document| __odm::Ok(Self { #(#values),* }))
                }
            }
        };
    })
}
