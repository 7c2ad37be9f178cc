//! Putting a function's result into a document without losing what neither of its types declares.

use crate::{
    codec::{CodecError, Element, Raw, Tag, Writer, splice},
    schema::Shape,
};

/// The shape that a step's type gives to `key` of `value`.
fn declared(shape: Option<Shape>, value: Raw<'_>, key: &[u8]) -> Option<Shape> {
    match shape?.required() {
        Shape::Struct(shape) if shape.tag.is_some_and(|(tag, _)| tag.as_bytes() == key) => Some(Shape::Any),
        Shape::Struct(shape) => shape.fields.iter().find_map(|field| match field.flatten {
            true => declared(Some((field.shape)()), value, key),
            false => field.keys().any(|own| own.as_bytes() == key).then(field.shape),
        }),
        Shape::Enum(shape) => {
            let variant = &shape.variants[shape.variant_of(&value.to_bson().ok()?)?];
            match variant.content_keys() {
                _ if variant.tag_key().is_some_and(|tag| tag.as_bytes() == key) => Some(Shape::Any),
                [] => declared(Some(variant.content_shape()), value, key),
                keys => keys.iter().any(|own| own.as_bytes() == key).then(|| variant.content_shape()),
            }
        }
        Shape::List { item: value, .. } | Shape::Map { value, .. } => Some(value()),
        _ => None,
    }
}

/// Copies `stored`, with what the step's argument declares taken out and its result put in.
pub(super) fn overlay(
    stored: Raw<'_>,
    old: Option<Shape>,
    (result, new): (Raw<'_>, Option<Shape>),
    out: &mut Writer,
) -> Result<Tag, CodecError> {
    let is_struct = |shape: Option<Shape>| shape.is_some_and(|shape| matches!(shape.required(), Shape::Struct(_)));
    let carry_over = |field: &Element<'_>, out: &mut Writer| {
        let (old, new) = (declared(old, stored, field.key), declared(new, result, field.key));
        if old.is_none() && new.is_none() {
            return Ok(result.elements()?.flatten().all(|own| own.key != field.key));
        }
        // A sub-document that the step read from but did not return keeps its other fields.
        if is_struct(old) && field.value.tag == Tag::DOCUMENT && result.get(field.name()?)?.is_none() {
            let mut rest = Writer::default();
            overlay(field.value, old, (splice::EMPTY, None), &mut rest)?;
            if rest.bytes() != splice::EMPTY.bytes {
                out.entry(field.name()?, |out| out.raw(Raw::document(rest.bytes())))?;
            }
        }
        Ok(false)
    };
    splice::rewrite(stored, out, carry_over, |out| {
        for field in result.elements()? {
            let field = field?;
            let (old, new) = (declared(old, stored, field.key), declared(new, result, field.key));
            let nested = matches!(field.value.tag, Tag::DOCUMENT | Tag::ARRAY);
            let previous = if nested { stored.get(field.name()?)? } else { None };
            match previous.filter(|previous| previous.tag == field.value.tag) {
                Some(previous) if is_struct(new) => {
                    out.entry(field.name()?, |out| overlay(previous, old, (field.value, new), out))?;
                }
                Some(previous) if previous.tag == Tag::ARRAY && is_struct(declared(new, field.value, b"0")) => {
                    let shapes = (declared(old, previous, b"0"), declared(new, field.value, b"0"));
                    out.entry(field.name()?, |out| overlay_items(previous, field.value, shapes, out))?;
                }
                _ => out.put(field.whole),
            }
        }
        Ok(())
    })
}

/// Elements keep their undeclared fields if the step returned as many as it was given.
fn overlay_items(
    stored: Raw<'_>,
    result: Raw<'_>,
    (old, new): (Option<Shape>, Option<Shape>),
    out: &mut Writer,
) -> Result<Tag, CodecError> {
    if old.is_none() || stored.elements()?.count() != result.elements()?.count() {
        return out.raw(result);
    }
    let start = out.open()?;
    for (previous, item) in stored.elements()?.zip(result.elements()?) {
        let (previous, item) = (previous?.value, item?);
        match (previous.tag, item.value.tag) {
            (Tag::DOCUMENT, Tag::DOCUMENT) => {
                out.entry(item.name()?, |out| overlay(previous, old, (item.value, new), out))?
            }
            _ => out.put(item.whole),
        }
    }
    out.close(start, Tag::ARRAY)
}
