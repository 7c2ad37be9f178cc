//! Paths and conditions as aggregation expressions. Every operand is wrapped in `$literal`.

use super::is_plain_key;
use crate::{
    Error, Result,
    bson::{Bson, bson},
    codec::form::ATTRIBUTE_KEY,
    query::{
        Condition, Path, Step,
        condition::{Node, Test},
    },
    schema::{EnumShape, ListKind, Shape, Tagging},
};

pub(crate) fn root() -> Bson {
    "$$ROOT".into()
}

pub(crate) fn literal(value: impl Into<Bson>) -> Bson {
    bson!({ "$literal": value.into() })
}

/// The stored path that an expression merely names, if that is all it does.
pub(crate) fn as_path(expression: &Bson) -> Option<&str> {
    expression.as_str()?.strip_prefix('$').filter(|path| !path.starts_with('$'))
}

/// Lets `body` use an expression many times without repeating it.
fn bind(value: Bson, body: impl FnOnce(&Bson) -> Bson) -> Bson {
    match value {
        Bson::String(_) => body(&value),
        _ => bson!({ "$let": { "vars": { "v": value }, "in": body(&"$$v".into()) } }),
    }
}

fn has_type(value: &Bson, name: &str) -> Bson {
    bson!({ "$eq": [{ "$type": value }, name] })
}

fn choose(test: Bson, then: impl Into<Bson>, otherwise: impl Into<Bson>) -> Bson {
    bson!({ "$cond": [test, then.into(), otherwise.into()] })
}

fn or_null(value: &Bson) -> Bson {
    bson!({ "$ifNull": [value, Bson::Null] })
}

fn is_some(value: &Bson) -> Bson {
    bson!({ "$ne": [or_null(value), Bson::Null] })
}

/// The stored field `key` of a bound value.
fn field(parent: &Bson, key: &str) -> Bson {
    match parent.as_str() {
        Some("$$ROOT") if is_plain_key(key) => format!("${key}").into(),
        Some(parent) if is_plain_key(key) => format!("{parent}.{key}").into(),
        _ => choose(
            has_type(parent, "object"),
            bson!({ "$getField": { "field": literal(key), "input": parent } }),
            "$$REMOVE",
        ),
    }
}

/// The value that a read would give for `path`, starting from `from`. `None` is null or missing.
pub(crate) fn value(path: &Path, from: &Bson) -> Bson {
    path.steps
        .iter()
        .fold(present((path.root)(), from.clone()), |parent, step| present(step.shape(), child(parent, step)))
}

fn present(shape: Shape, mut value: Bson) -> Bson {
    let sentinels = shape.sentinels();
    if !sentinels.is_empty() {
        value = bind(value, |value| choose(bson!({ "$in": [value, literal(sentinels)] }), Bson::Null, value));
    }
    if let Shape::List { kind: ListKind::OneOrMany, .. } = shape.required() {
        let lone = |value: &Bson| bson!({ "$and": [is_some(value), { "$not": [{ "$isArray": [value] }] }] });
        value = bind(value, |value| choose(lone(value), vec![value.clone()], value));
    }
    value
}

fn child(parent: Bson, step: &Step) -> Bson {
    bind(parent, |parent| {
        let default = match step {
            Step::Field(field) => field.default_value().map(|default| match *parent == root() {
                true => literal(default),
                false => choose(has_type(parent, "object"), literal(default), Bson::Null),
            }),
            Step::Key { key, .. } if key.contains('\0') => return "$$REMOVE".into(),
            Step::Attribute { key, .. } => {
                let has_key = bson!({ "$eq": [field(&"$$a".into(), ATTRIBUTE_KEY), literal(Bson::clone(key))] });
                let found = bson!({ "$first": { "$filter": { "input": parent, "as": "a", "cond": has_key } } });
                return choose(bson!({ "$isArray": [parent] }), found, Bson::Null);
            }
            Step::Index { index, .. } => {
                let item = bson!({ "$arrayElemAt": [parent, (*index).min(i32::MAX as usize) as i32] });
                return choose(bson!({ "$isArray": [parent] }), item, Bson::Null);
            }
            _ => None,
        };
        let sources = step.keys().into_iter().map(|key| field(parent, key)).chain(default);
        let first_stored = sources.rev().reduce(|later, source| choose(has_type(&source, "missing"), later, source));
        let content = first_stored.unwrap_or_else(|| parent.clone());
        match step {
            Step::Variant(shape, index) if shape.variants[*index].tag_key().is_some() => {
                choose(is_variant(parent, shape, *index), content, Bson::Null)
            }
            _ => content,
        }
    })
}

fn is_variant(value: &Bson, shape: &EnumShape, index: usize) -> Bson {
    let variant = &shape.variants[index];
    let named = |name: &Bson| bson!({ "$in": [name, literal(variant.names.to_vec())] });
    match (variant.tag_key(), variant.content) {
        _ if shape.other == Some(index) => {
            let others = (0..shape.variants.len()).filter(|other| *other != index);
            let others: Bson = others.map(|other| is_variant(value, shape, other)).collect();
            bson!({ "$and": [is_some(value), { "$not": [{ "$or": others }] }] })
        }
        _ if variant.tagging == Tagging::Untagged => true.into(),
        (Some(tag), _) => named(&field(value, tag)),
        (None, None) => named(value),
        (None, Some(_)) => any_stored(value, variant.names),
    }
}

fn any_stored(parent: &Bson, keys: &[&str]) -> Bson {
    let missing: Bson =
        keys.iter().filter(|key| !key.contains('\0')).map(|key| has_type(&field(parent, key), "missing")).collect();
    bson!({ "$not": [{ "$and": missing }] })
}

pub(crate) fn condition(condition: &Condition, from: &Bson) -> Result<Bson> {
    let each = |parts: &[Condition]| parts.iter().map(|part| self::condition(part, from)).collect::<Result<Vec<_>>>();
    Ok(match &condition.0 {
        Node::All(parts) => bson!({ "$and": each(parts)? }),
        Node::Any(parts) => bson!({ "$or": each(parts)? }),
        Node::Not(inner) => bson!({ "$not": [self::condition(inner, from)?] }),
        Node::Test(path, Test::IsStored) if let Some(last) = path.steps.last() => {
            bind(value(&path.parent(), from), |parent| any_stored(parent, &last.keys()))
        }
        Node::Test(path, test) => passes(value(path, from), path.shape().required(), test)?,
        Node::Invalid(error) => return Err(error.clone()),
        Node::Raw(_) => return Err(server_only()),
    })
}

fn server_only() -> Error {
    Error::Usage("a raw, full-text or geo filter cannot be used at this path; move it to the top of the filter".into())
}

fn passes(value: Bson, shape: Shape, test: &Test) -> Result<Bson> {
    let inner = match test {
        Test::AnyItem(inner) => condition(inner, &"$$this".into())?,
        Test::AnyValue(inner) => condition(inner, &"$$this.v".into())?,
        Test::Geo(..) | Test::Near { .. } => return Err(server_only()),
        Test::Variant(shape, index) if shape.variants[*index].tagging == Tagging::Untagged => {
            return Err(Error::Usage(format!(
                "the server cannot tell the untagged variants of `{}` apart at this path; give the enum a tag",
                shape.name
            )));
        }
        _ => Bson::Null,
    };
    Ok(bind(value, |value| {
        let (is_container, items) = match shape {
            Shape::Map { .. } => (has_type(value, "object"), bson!({ "$objectToArray": value })),
            Shape::Any => (
                bson!({ "$in": [{ "$type": value }, ["object", "array"]] }),
                choose(has_type(value, "object"), bson!({ "$objectToArray": value }), value),
            ),
            _ => (bson!({ "$isArray": [value] }), value.clone()),
        };
        match test {
            Test::Type(tag) => has_type(value, tag.alias()),
            Test::In(values) => bson!({ "$in": [value, literal(values.clone())] }),
            Test::Sorts(comparison, operand) => {
                bson!({ comparison.operator(): [or_null(value), literal(operand.clone())] })
            }
            // An expression compares values of different types, and a range does not.
            Test::Range(comparison, operand) if matches!(shape, Shape::Mixed(_)) => {
                let family = |value: Bson| choose(bson!({ "$isNumber": &value }), "number", bson!({ "$type": value }));
                let (operand, is_number) = (literal(operand.clone()), bson!({ "$ne": [value, f64::NAN] }));
                let is_alike = bson!({ "$eq": [family(value.clone()), family(operand.clone())] });
                bson!({ "$and": [is_alike, is_number, { comparison.operator(): [value, operand] }] })
            }
            // Here NaN is the smallest number, and `None` smaller still.
            Test::Range(comparison, operand) => bson!({ "$and": [
                is_some(value), { "$ne": [value, f64::NAN] }, { comparison.operator(): [value, literal(operand.clone())] }
            ] }),
            Test::Remainder { divisor, remainder } => choose(
                bson!({ "$isNumber": value }),
                bson!({ "$eq": [{ "$mod": [value, *divisor] }, *remainder] }),
                false,
            ),
            Test::Matches(pattern) => {
                let matches = bson!({ "$regexMatch": { "input": value, "regex": literal(pattern.for_server()) } });
                choose(has_type(value, "string"), matches, false)
            }
            Test::Length(comparison, len) => {
                let len = i64::try_from(*len).unwrap_or(i64::MAX);
                choose(is_container, bson!({ comparison.operator(): [{ "$size": [items] }, len] }), false)
            }
            Test::AnyItem(_) | Test::AnyValue(_) => {
                choose(is_container, bson!({ "$anyElementTrue": [{ "$map": { "input": items, "in": inner } }] }), false)
            }
            Test::Variant(shape, index) => is_variant(value, shape, *index),
            Test::IsSome | Test::IsStored | Test::Geo(..) | Test::Near { .. } => is_some(value),
        }
    }))
}
