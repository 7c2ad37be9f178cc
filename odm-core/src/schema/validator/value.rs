//! Schemas of single values, and of the constraints on them.

use super::{MAX_LEVELS, MAX_REPEATS, Object, Renderer, any_of};
use crate::{
    bson::{Bson, Document, doc},
    codec::Tag,
    schema::{
        EXACT_DOUBLE, FieldShape, ListKind, Shape, Spelling,
        constraint::{self, Constraint},
        order::Number,
    },
};

impl Renderer {
    pub(super) fn value(&mut self, shape: Shape, path: &str) -> Document {
        if let Shape::Optional { inner, .. } = shape {
            return or_none(self.value(inner(), path), shape);
        }
        let repeats = self.enclosing.iter().filter(|outer| outer.is_some() && **outer == shape.type_id()).count();
        if (repeats >= MAX_REPEATS || self.enclosing.len() >= MAX_LEVELS) && !shape.children().is_empty() {
            self.was_cut = true;
            return Document::new();
        }
        self.enclosing.push(shape.type_id());
        let schema = self.required(shape, path);
        self.enclosing.pop();
        schema
    }

    fn required(&mut self, shape: Shape, path: &str) -> Document {
        let exact = doc! { "minimum": -EXACT_DOUBLE, "maximum": EXACT_DOUBLE };
        match shape {
            Shape::Any | Shape::Opaque { .. } | Shape::Optional { .. } => Document::new(),
            Shape::Scalar(tag) => doc! { "bsonType": tag.alias() },
            Shape::Mixed(tags) => doc! { "bsonType": Vec::from_iter(tags.iter().map(|tag| tag.alias())) },
            Shape::Instant => doc! { "bsonType": "date" },
            Shape::Uuid | Shape::Spelled(Spelling::UuidAsBinary) => doc! { "bsonType": "binData" },
            Shape::Char => doc! { "bsonType": "string", "minLength": 1, "maxLength": 1 },
            Shape::Decimal => doc! { "bsonType": ["decimal", "int", "long"] },
            Shape::Integer { min, max, .. } => {
                let mut whole = doc! { "multipleOf": 1 };
                whole.extend(exact.into_iter().filter(|_| max > EXACT_DOUBLE));
                let mut schema = doc! { "bsonType": ["int", "long", "double"] };
                schema.extend((min > i64::MIN).then(|| ("minimum".to_owned(), min.into())));
                schema.extend((max < i64::MAX).then(|| ("maximum".to_owned(), max.into())));
                schema.insert("anyOf", vec![doc! { "bsonType": ["int", "long"] }, whole]);
                schema
            }
            Shape::Float { single: false } => {
                doc! { "bsonType": ["double", "int", "long"], "anyOf": [{ "bsonType": "double" }, exact] }
            }
            Shape::Float { single: true } => {
                let finite =
                    doc! { "bsonType": "double", "minimum": f64::from(f32::MIN), "maximum": f64::from(f32::MAX) };
                let special = doc! { "not": { "minimum": f64::MIN, "maximum": f64::MAX } };
                doc! { "bsonType": ["double", "int", "long"], "anyOf": [finite, exact, special] }
            }
            Shape::Spelled(Spelling::AnyTextOrObjectId) => doc! { "bsonType": ["objectId", "string"] },
            Shape::Spelled(spelling @ Spelling::ObjectIdOrText) => {
                doc! { "bsonType": ["objectId", "string"], "pattern": spelling.pattern() }
            }
            Shape::Spelled(spelling) => doc! { "bsonType": "string", "pattern": spelling.pattern() },
            Shape::List { item, kind } => {
                let item = self.value(item(), path);
                let mut schema = doc! { "bsonType": "array", "items": item.clone() };
                match kind {
                    ListKind::Fixed(len) => schema.extend(doc! { "minItems": len as i64, "maxItems": len as i64 }),
                    ListKind::OneOrMany => schema = any_of(vec![schema, item]),
                    _ => {}
                }
                schema
            }
            Shape::Tuple(items) => {
                let items: Vec<_> = items.iter().map(|item| self.value(item(), path)).collect();
                doc! { "bsonType": "array", "minItems": items.len() as i64, "maxItems": items.len() as i64, "items": items }
            }
            Shape::Map { key, value } => {
                let value = self.value(value(), path);
                match key_pattern(key()) {
                    Some(keys) => {
                        doc! { "bsonType": "object", "patternProperties": { keys: value }, "additionalProperties": false }
                    }
                    None => doc! { "bsonType": "object", "additionalProperties": value },
                }
            }
            Shape::Struct(_) => {
                let mut object = Object::default();
                self.members(shape, path, &mut object);
                object.finish(self.closed)
            }
            Shape::Enum(shape) => self.enumeration(shape, path),
        }
    }

    /// A field's schema, with the constraints that `$jsonSchema` has words for.
    pub(super) fn constrained(&mut self, field: &FieldShape, path: &str) -> Document {
        let shape = (field.shape)();
        let mut schema = self.value(shape.required(), path);
        let mut add = |keyword: &str, value: Option<Bson>| match value {
            Some(value) if keyword == "pattern" && schema.contains_key(keyword) => {
                drop(schema.insert("allOf", vec![doc! { keyword: value }]))
            }
            Some(value) => drop(schema.insert(keyword, value)),
            None => {}
        };
        let len = |len: Option<usize>| len.map(|len| Bson::Int64(len as i64));
        let number = |bound: &Option<fn() -> Bson>| {
            bound
                .map(|bound| bound())
                .filter(|bound| matches!(Number::of(bound), Some(Number::Whole(_) | Number::Float(_))))
        };
        let pattern = |source| constraint::compiled(source).ok().map(|pattern| pattern.for_server().into());
        for constraint in field.constraints() {
            match constraint {
                Constraint::Length { min, max } => {
                    let unit = match shape.required() {
                        Shape::List { .. } => "Items",
                        Shape::Map { .. } => "Properties",
                        _ => "Length",
                    };
                    add(&format!("min{unit}"), len(*min));
                    add(&format!("max{unit}"), len(*max));
                }
                Constraint::Range { min, max } => {
                    add("minimum", number(min));
                    add("maximum", number(max));
                }
                Constraint::Pattern(source) => add("pattern", pattern(source)),
                Constraint::Email => add("pattern", pattern(constraint::EMAIL)),
                Constraint::UniqueItems => add("uniqueItems", Some(true.into())),
                Constraint::Custom(_) => {}
            }
        }
        if shape.is_optional() { or_none(schema, shape) } else { schema }
    }
}

fn or_none(mut schema: Document, optional: Shape) -> Document {
    let sentinels = optional.sentinels();
    let mut types = match schema.get("bsonType") {
        _ if !sentinels.is_empty() || ["anyOf", "allOf", "enum", "not"].iter().any(|key| schema.contains_key(key)) => {
            Vec::new()
        }
        Some(Bson::Array(types)) => types.clone(),
        Some(only) => vec![only.clone()],
        None => return schema,
    };
    if types.is_empty() {
        return doc! { "anyOf": [schema, { "enum": ([vec![Bson::Null], sentinels].concat()) }] };
    }
    types.retain(|other| other.as_str() != Some("null"));
    types.push("null".into());
    schema.insert("bsonType", types);
    schema
}

/// The keys that a map with such a key type can read, unless that is any text.
fn key_pattern(key: Shape) -> Option<String> {
    let body = match key {
        Shape::Integer { min: 0.., .. } => "0|[1-9][0-9]*".to_owned(),
        Shape::Integer { .. } => "0|-?[1-9][0-9]*".to_owned(),
        Shape::Char => r"[\s\S]".to_owned(),
        Shape::Scalar(Tag::BOOL) => "true|false".to_owned(),
        Shape::Scalar(Tag::OBJECT_ID) => "[0-9a-f]{24}".to_owned(),
        Shape::Uuid => "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}".to_owned(),
        Shape::Enum(shape)
            if shape.other.is_none() && shape.variants.iter().all(|variant| variant.content.is_none()) =>
        {
            shape.variants.iter().map(|variant| regex_syntax::escape(variant.names[0])).collect::<Vec<_>>().join("|")
        }
        _ => return None,
    };
    Some(format!(r"\A(?:{body})\z"))
}
