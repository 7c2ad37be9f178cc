//! Schemas of documents: structs, with whatever is flattened into them, and enums.

use super::{Renderer, any_of, describe, texts};
use crate::{
    bson::{Document, doc},
    query::compile::join,
    schema::{EnumShape, FieldShape, Shape, Tagging, VariantShape, version::overlaps},
};

#[derive(Default)]
pub(super) struct Object {
    properties: Document,
    required: Vec<String>,
    all_of: Vec<Document>,
    /// Keys that are judged elsewhere, or not at all.
    allowed: Vec<String>,
    /// The schema of a flattened map's values.
    rest: Option<Document>,
    pub closed: bool,
}

impl Object {
    pub fn property(&mut self, key: &str, schema: Document, required: bool) {
        self.properties.insert(key, schema);
        self.required.extend(required.then(|| key.to_owned()));
    }

    pub fn allow(&mut self, key: &str) {
        self.allowed.push(key.to_owned());
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.properties.keys().chain(&self.allowed)
    }

    pub fn finish(mut self, closed: bool) -> Document {
        let others = self.rest.map(Into::into).or((closed || self.closed).then_some(crate::bson::Bson::Boolean(false)));
        for key in self.allowed.into_iter().filter(|_| others.is_some()) {
            self.properties.entry(key).or_insert(Document::new().into());
        }
        let mut schema = doc! { "bsonType": "object" };
        if !self.required.is_empty() {
            schema.insert("required", self.required);
        }
        schema.insert("properties", self.properties);
        schema.extend(others.map(|others| ("additionalProperties".to_owned(), others)));
        if !self.all_of.is_empty() {
            schema.insert("allOf", self.all_of);
        }
        schema
    }
}

fn none_of<'a>(keys: impl IntoIterator<Item = &'a str>) -> Document {
    doc! { "not": any_of(keys.into_iter().map(|key| doc! { "required": [key] }).collect()) }
}

impl Renderer {
    /// Adds what `shape` reads from the document at `path`.
    pub(super) fn members(&mut self, shape: Shape, path: &str, object: &mut Object) {
        match shape {
            Shape::Struct(shape) => {
                shape.tag.iter().for_each(|(key, _)| object.allow(key));
                object.closed |= shape.deny_unknown;
                shape.fields.iter().for_each(|field| self.field(field, path, object));
            }
            Shape::Map { value, .. } => object.rest = self.unstable.is_empty().then(|| self.value(value(), path)),
            Shape::Any | Shape::Opaque { .. } => object.rest = Some(Document::new()),
            Shape::Optional { inner, .. } => {
                let mut part = Object::default();
                self.members(inner(), path, &mut part);
                let absent = none_of(part.keys().map(String::as_str));
                object.allowed.extend(part.keys().cloned());
                object.rest = object.rest.take().or(part.rest.take());
                object.all_of.push(doc! { "anyOf": [absent, part.finish(false)] });
            }
            Shape::Enum(shape) => {
                let mut options = Vec::new();
                for (index, variant) in shape.variants.iter().enumerate() {
                    let mut part = self.variant(shape, index, path);
                    if variant.tagging == Tagging::Untagged {
                        self.members(variant.content_shape(), path, &mut part);
                    }
                    object.allowed.extend(part.keys().cloned());
                    part.closed = false;
                    if variant.tagging == Tagging::External {
                        let others = shape
                            .variants
                            .iter()
                            .filter(|other| other.tagging == Tagging::External && other.names != variant.names);
                        part.all_of.push(none_of(others.flat_map(|other| other.names.iter().copied())));
                    }
                    options.push(part.finish(false));
                }
                object.all_of.push(any_of(options));
            }
            _ => {}
        }
    }

    pub(super) fn field(&mut self, field: &FieldShape, parent: &str, object: &mut Object) {
        let shape = (field.shape)();
        if field.flatten {
            return self.members(shape, parent, object);
        }
        let path = join(parent, field.key);
        let changed =
            self.unstable.iter().filter(|changed| overlaps(changed, &path) && path != "_id").map(String::len).min();
        if changed.is_some_and(|len| len <= path.len() || !matches!(shape.required(), Shape::Struct(_))) {
            return object.allow(field.key);
        }
        let mut schema = self.constrained(field, &path);
        describe(&mut schema, field.doc);
        // A derived field that is missing is rebuilt by the read.
        let required = !field.may_be_missing() && !field.is_derived() && changed.is_none();
        if !field.aliases.is_empty() {
            let keys: Vec<_> = field.keys().collect();
            let from_alias = |at: usize| {
                let mut option = doc! { "required": [keys[at]], "properties": { keys[at]: schema.clone() } };
                option.extend(none_of(keys[..at].iter().copied()));
                option
            };
            let absent = (!required).then(|| none_of(field.keys()));
            let options =
                [doc! { "required": [field.key] }].into_iter().chain((1..keys.len()).map(from_alias)).chain(absent);
            object.all_of.push(any_of(options.collect()));
            field.aliases.iter().for_each(|alias| object.allow(alias));
        }
        object.property(field.key, schema, required && field.aliases.is_empty());
    }

    pub(super) fn enumeration(&mut self, shape: &EnumShape, path: &str) -> Document {
        let is_name = |variant: &&VariantShape| variant.tagging == Tagging::External && variant.content.is_none();
        let names: Vec<_> = shape.variants.iter().filter(is_name).flat_map(|variant| texts(variant.names)).collect();
        let mut options = Vec::from_iter((!names.is_empty()).then(|| doc! { "enum": names }));
        for (index, variant) in shape.variants.iter().enumerate() {
            options.push(match variant.tagging {
                Tagging::Untagged => self.value(variant.content_shape(), path),
                Tagging::External if shape.other == Some(index) => {
                    let known: Vec<_> =
                        shape.variants.iter().flat_map(|variant| variant.names.iter().copied()).collect();
                    let mut document = doc! { "bsonType": "object", "minProperties": 1, "maxProperties": 1 };
                    document.extend(none_of(known.iter().copied()));
                    doc! { "anyOf": [{ "bsonType": "string", "not": { "enum": texts(&known) } }, document] }
                }
                Tagging::External if variant.content.is_none() => continue,
                Tagging::External => {
                    let mut schema = self.variant(shape, index, path).finish(true);
                    schema.insert("maxProperties", 1);
                    schema
                }
                _ => self.variant(shape, index, path).finish(self.closed),
            });
        }
        any_of(options)
    }

    /// The fields of a tagged variant's document.
    fn variant(&mut self, shape: &EnumShape, index: usize, path: &str) -> Object {
        let (variant, mut object) = (&shape.variants[index], Object::default());
        if let Some(tag) = variant.tag_key() {
            let others = shape.variants.iter().filter(|other| other.names != variant.names);
            let others: Vec<_> = others.flat_map(|other| texts(other.names)).collect();
            let schema = match shape.other == Some(index) {
                true if others.is_empty() => doc! { "bsonType": "string" },
                true => doc! { "bsonType": "string", "not": { "enum": others } },
                false => doc! { "enum": texts(variant.names) },
            };
            object.property(tag, schema, true);
        }
        match variant.tagging {
            Tagging::Internal { .. } => self.members(variant.content_shape(), path, &mut object),
            Tagging::Adjacent { content, .. } if shape.other == Some(index) => object.allow(content),
            _ => {
                let keys = variant.content_keys();
                for key in keys {
                    let schema = self.value(variant.content_shape(), &join(path, key));
                    object.property(key, schema, keys.len() == 1 && variant.content.is_some());
                }
                if keys.len() > 1 {
                    object.all_of.push(any_of(keys.iter().map(|key| doc! { "required": [*key] }).collect()));
                }
            }
        }
        object
    }
}
