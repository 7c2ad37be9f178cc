//! The one renderer of `$jsonSchema`. It accepts what the decoder accepts.

mod object;
mod value;

use std::any::TypeId;

use object::Object;

use super::{
    BOOKKEEPING, Shape,
    link::{LinkedModel, fields_of},
    model::BucketShape,
    version::Versions,
};
use crate::bson::{Bson, Document, doc};

/// Deeper validators are cut off: the server has been seen to abort near 100 levels of BSON.
const MAX_LEVELS: usize = 12;
/// How often a recursive type is spelled out inside itself.
const MAX_REPEATS: usize = 2;

#[derive(Default)]
struct Renderer {
    /// Whether structs refuse undeclared fields.
    closed: bool,
    /// The paths that say nothing about documents of the version being rendered.
    unstable: Vec<String>,
    enclosing: Vec<Option<TypeId>>,
    was_cut: bool,
}

/// The validator of a model's collection, for each version that a model in it knows from its `oldest` on.
pub(crate) fn render(models: &[LinkedModel], model: &LinkedModel, oldest: impl Fn(&LinkedModel) -> u32) -> Document {
    let own = |model: &LinkedModel| {
        render_versions(model, model.shape.versions.known().filter(|version| *version >= oldest(model)))
    };
    // A document of a kind that this program does not know is another program's business.
    let if_of_kind = |model: &LinkedModel| {
        let is_of_kind =
            doc! { "properties": { "_id": { "bsonType": "string", "pattern": model.kind.as_ref()?.for_server() } } };
        Some(doc! { "anyOf": [own(model).remove("$jsonSchema")?, { "not": is_of_kind }] })
    };
    match model.sharing.iter().filter_map(|at| if_of_kind(&models[*at])).collect::<Vec<_>>() {
        kinds if kinds.is_empty() => own(model),
        kinds => doc! { "$jsonSchema": { "allOf": kinds } },
    }
}

/// The validator of a collection that may hold these versions. The current one comes first.
pub(crate) fn render_versions(model: &LinkedModel, versions: impl IntoIterator<Item = u32>) -> Document {
    let current = model.shape.versions.current;
    let others = versions.into_iter().filter(|version| *version != current);
    let schema = any_of([current].into_iter().chain(others).map(|version| branch(model, version)).collect());
    doc! { "$jsonSchema": match &model.shape.bucket { Some(bucket) => buckets_of(schema, bucket, model), None => schema } }
}

/// A schema that refuses any undeclared field in a value, unless the type is too deep to spell out.
pub(crate) fn closed(shape: Shape) -> Option<Document> {
    let mut renderer = Renderer { closed: true, ..Renderer::default() };
    let schema = renderer.value(shape, "");
    (!renderer.was_cut).then_some(schema)
}

/// The schema of the values that a type reads, unless it is too deep to spell out or has a custom decoder.
pub(crate) fn exact(shape: Shape) -> Option<Document> {
    let mut renderer = Renderer::default();
    let schema = renderer.value(shape, "");
    (!renderer.was_cut && !shape.contains(|inner| matches!(inner, Shape::Opaque { .. }))).then_some(schema)
}

fn branch(model: &LinkedModel, version: u32) -> Document {
    let versions = &model.shape.versions;
    let closed = model.shape.validation.closed && version == versions.current;
    let mut renderer = Renderer { closed, unstable: versions.unstable(version), ..Renderer::default() };
    let mut object = Object::default();
    renderer.enclosing.push(model.root.shape().type_id());
    match &model.shape.bucket {
        Some(bucket) => {
            let fields = fields_of(model.root.shape()).iter().enumerate();
            fields
                .filter(|(at, _)| !bucket.key.contains(at))
                .for_each(|(_, field)| renderer.field(field, "", &mut object));
        }
        None => renderer.members(model.root.shape(), "", &mut object),
    }
    object.property(versions.key, doc! { "enum": Versions::stored_values([version]) }, version > 1);
    object.allow("_id");
    object.allow(BOOKKEEPING);
    object.closed &= version == versions.current;
    let mut schema = doc! { "title": model.shape.name };
    if let Shape::Struct(shape) = model.root.shape() {
        describe(&mut schema, shape.doc);
    }
    schema.extend(object.finish(closed));
    schema
}

fn describe(schema: &mut Document, doc: &str) {
    if !doc.is_empty() {
        schema.insert("description", doc);
    }
}

/// The schema of a bucket whose events have the schema `event`.
fn buckets_of(event: Document, bucket: &BucketShape, model: &LinkedModel) -> Document {
    let (closed, mut object) = (model.shape.validation.closed, Object::default());
    let (mut renderer, fields) = (Renderer { closed, ..Renderer::default() }, fields_of(model.root.shape()));
    bucket.key.iter().for_each(|at| renderer.field(&fields[*at], "", &mut object));
    let number = || doc! { "bsonType": ["int", "long", "double"], "minimum": 0 };
    object.property(bucket.start_key, doc! { "bsonType": "date" }, true);
    object.property(bucket.end_key, doc! { "bsonType": "date" }, true);
    object.property(bucket.count_key, number(), true);
    object.property(BucketShape::SEQUENCE, number(), false);
    object.property(BucketShape::BYTES, number(), false);
    object.property(BucketShape::STATISTICS, doc! { "bsonType": "object" }, false);
    object.property(bucket.events_key, doc! { "bsonType": "array", "items": event }, true);
    object.allow("_id");
    object.allow(BOOKKEEPING);
    object.finish(closed)
}

fn any_of(mut options: Vec<Document>) -> Document {
    match options.len() {
        0 => doc! { "not": {} },
        1 => options.remove(0),
        _ => doc! { "anyOf": options },
    }
}

fn texts(texts: &[&str]) -> Vec<Bson> {
    texts.iter().map(|text| Bson::from(*text)).collect()
}
