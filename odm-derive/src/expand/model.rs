//! `Model` and `Identified`: the collection, its indexes, its versions and its key.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::{
    Context,
    declarations::{condition, field_of, path_fn},
    optional,
};
use crate::ast::{Bucket, Change, Declared, Index, IndexKey, Key, Model, Queue, Step};

impl Context<'_> {
    pub(super) fn model(&self, model: &Model) -> TokenStream {
        let Model { collection, version, version_key, closed, level, action, .. } = model;
        let (name, skips_fields) = (self.item.name.to_string(), self.item.fields().iter().any(|field| field.skip));
        let (steps, indexes) = (model.steps.iter().map(step), model.indexes.iter().map(index));
        let shard_key = index_keys(&model.shard_key);
        let bucket = optional(model.bucket.as_ref().map(bucket));
        let queue = optional(model.queue.as_ref().map(queue));
        let key = optional(model.key.as_ref().map(|Key { kind, parent, .. }| {
            let parent = optional(parent.as_ref().map(|parent| quote!(<#parent as __odm::Model>::model)));
            quote!(__odm::KeyShape { kind: #kind, parent: #parent })
        }));
        let capped = optional(model.capped.map(|(bytes, max)| {
            let max = optional(max);
            quote!((#bytes, #max))
        }));
        let body = quote! {
            fn model() -> &'static __odm::ModelShape {
                const {
                    &__odm::ModelShape {
                        name: #name,
                        type_id: __odm::TypeId::of::<Self>(),
                        collection: || ::core::convert::Into::into(#collection),
                        shape: <Self as __odm::Stored>::shape,
                        versions: __odm::Versions { current: #version, key: #version_key, steps: &[#(#steps),*] },
                        indexes: &[#(#indexes),*],
                        shard_key: #shard_key,
                        bucket: #bucket,
                        key: #key,
                        queue: #queue,
                        capped: #capped,
                        validation: __odm::Validation { closed: #closed, level: #level, action: #action },
                        skips_fields: #skips_fields,
                    }
                }
            }
        };
        let parameters = self.item.generics.type_params().map(|parameter| &parameter.ident);
        let shared = quote!(#(#parameters: ::core::marker::Send + ::core::marker::Sync,)*);
        let mut impls = self.implement_where(quote!(__odm::Model), shared.clone(), body);
        if model.bucket.is_none() {
            impls.extend(self.identified(model, shared.clone()));
        }
        let is_link = |declared: &Declared| matches!(declared, Declared::Tree { .. });
        let is_tree = self.item.fields().iter().any(|field| field.declared.iter().any(is_link));
        let markers =
            [is_tree.then(|| quote!(__odm::TreeModel)), model.queue.as_ref().map(|_| quote!(__odm::QueueModel))];
        impls
            .extend(markers.into_iter().flatten().map(|marker| self.implement_where(marker, shared.clone(), quote!())));
        impls.extend(model.key.as_ref().map(|key| self.keyed(key)));
        impls
    }

    fn keyed(&self, Key { kind, segment, parent }: &Key) -> TokenStream {
        let (own, visibility, (parameters, _, clause)) =
            (&self.own, &self.item.visibility, self.generics.split_for_impl());
        let (above, parameter, argument) = match parent {
            Some(parent) => {
                (quote!(#parent), quote!(parent: &__odm::Id<#parent>,), quote!(__odm::Some(parent.key().as_str())))
            }
            None => (quote!(()), quote!(), quote!(__odm::None)),
        };
        let body = quote!(const KIND: &'static str = #kind; type Segment = #segment; type Parent = #above;);
        let keyed = self.implement(quote!(__odm::Keyed), body);
        quote! {
            #keyed
            #[allow(dead_code, private_interfaces)]
            impl #parameters #own #clause {
                /// The id that ends in `segment`.
                #visibility fn key(#parameter segment: impl __odm::Given<#segment>) -> __odm::Id<Self> {
                    __odm::Id::new(__odm::Key::__new(#argument, __odm::Given::given(segment)))
                }
            }
        }
    }

    fn identified(&self, model: &Model, mut bounds: TokenStream) -> TokenStream {
        let declared = match (&model.key_type, &model.key) {
            (_, Some(_)) => quote!(__odm::Key<Self>),
            (Some(key), _) => quote!(#key),
            (None, None) => quote!(__odm::ObjectId),
        };
        let (key, form) = match self.item.fields().into_iter().find(|field| field.is_id) {
            Some(id) => {
                let ty = &id.ty;
                let key = quote_spanned!(ty.span()=> <<#ty as __odm::Stored>::Kind as __odm::kind::Kind>::Key<#ty, #declared>);
                if self.is_generic(ty) {
                    bounds.extend(quote!(#key: __odm::Stored + ::core::marker::Send + ::core::marker::Sync));
                }
                (key, self.form(id))
            }
            None => (declared, quote!(__odm::form::Plain)),
        };
        let body = quote! {
            type Key = #key;
            fn encode_key(__id: &__odm::Id<Self>) -> __odm::Coded<__odm::Bson> {
                __odm::encode::<#form, Self::Key>(__id.key())
            }
        };
        self.implement_where(quote!(__odm::Identified), bounds, body)
    }
}

fn step(Step { to, each, change }: &Step) -> TokenStream {
    let converter = |function: &syn::ExprPath| {
        quote_spanned! {function.span()=>
            __odm::Converter { call: |__raw, __out| __odm::run_step(__raw, __out, #function), shapes: || __odm::step_shapes(#function) }
        }
    };
    let change = match change {
        Change::Nothing => quote!(Nothing),
        Change::Rename(from, to) => quote!(Rename { from: #from, to: #to }),
        Change::Remove(path) => quote!(Remove(#path)),
        Change::Function { forward, back } => {
            let (forward, back) = (converter(forward), optional(back.as_ref().map(converter)));
            quote!(Function { forward: #forward, back: #back })
        }
    };
    let each = optional(each.as_ref());
    quote!(__odm::VersionStep { to: #to, each: #each, change: __odm::Change::#change })
}

fn index_keys(keys: &[(crate::args::FieldPath, IndexKey)]) -> TokenStream {
    let keys = keys.iter().map(|(path, kind)| {
        let kind = match kind {
            IndexKey::Plain(name) => Some(format_ident!("{name}")).map(|name| quote!(#name)),
            IndexKey::Text { weight } => Some(quote!(Text { weight: #weight })),
        };
        let field = field_of(quote!(Self), path);
        quote!((|| __odm::check::path(#field), __odm::IndexKey::#kind))
    });
    quote!(&[#(#keys),*])
}

fn index(index: &Index) -> TokenStream {
    let (Index { unique, sparse, .. }, keys) = (index, index_keys(&index.keys));
    let (name, ttl, partial) =
        (optional(index.name.as_ref()), optional(index.ttl_seconds), condition(quote!(Self), &index.partial));
    let collation = optional(index.collation.as_ref().map(|(locale, strength)| quote!((#locale, #strength))));
    quote! {
        __odm::IndexDeclaration {
            keys: #keys, name: #name, unique: #unique, sparse: #sparse, ttl_seconds: #ttl, partial: #partial, collation: #collation,
        }
    }
}

fn bucket(bucket: &Bucket) -> TokenStream {
    let Bucket { key, time, max, native, names: [start, end, count, events], .. } = bucket;
    let (id, window, retention) =
        (optional(bucket.id), optional(bucket.window_millis), optional(bucket.retention_millis));
    quote! {
        __odm::BucketShape {
            key: &[#(#key),*], time: #time, id: #id, window_millis: #window, retention_millis: #retention,
            max: #max, native: #native,
            start_key: #start, end_key: #end, count_key: #count, events_key: #events,
        }
    }
}

fn queue(Queue { priority, attempts, back_off_millis }: &Queue) -> TokenStream {
    let priority = optional(priority.as_ref().map(|path| path_fn(quote!(check::sortable), quote!(Self), path)));
    quote!(__odm::QueueShape { priority: #priority, attempts: #attempts, back_off_millis: #back_off_millis })
}
