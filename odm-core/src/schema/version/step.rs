//! One version step, run on bytes.
#![allow(missing_docs, reason = "hidden: only generated code names these")]

use crate::{
    codec::{CodecError, Element, Raw, Tag, Writer, splice},
    schema::{Shape, declaration::Failure},
};

pub struct VersionStep {
    pub to: u32,
    /// The array to whose elements the change applies, if not to the document.
    pub each: Option<&'static str>,
    pub change: Change,
}

pub enum Change {
    Nothing,
    Rename { from: &'static str, to: &'static str },
    Remove(&'static str),
    Function { forward: Converter, back: Option<Converter> },
}

pub struct Converter {
    /// Decodes the function's argument from a document, and writes its result.
    pub call: fn(Raw<'_>, &mut Writer) -> Result<Tag, Failure>,
    /// The shapes of the argument and of the result.
    pub shapes: fn() -> (Shape, Shape),
}

impl VersionStep {
    pub(super) fn run(&self, document: &[u8], backwards: bool) -> Result<Vec<u8>, Failure> {
        let Some(path) = self.each else {
            return self.change.run(document, backwards);
        };
        let array = splice::lookup(Raw::document(document), path)?.filter(|array| array.tag != Tag::NULL);
        let Some(array) = array else {
            return Ok(document.to_vec());
        };
        if array.tag != Tag::ARRAY {
            return Err(CodecError::wrong_type("an array", array.tag).at(path).into());
        }
        let mut out = Writer::with_capacity(array.bytes.len());
        let start = out.open()?;
        for item in array.elements()? {
            let item = item?;
            match item.value.tag {
                Tag::DOCUMENT => {
                    let changed = self.change.run(item.value.bytes, backwards)?;
                    out.entry(item.name()?, |out| out.raw(Raw::document(&changed)))?;
                }
                _ => out.put(item.whole),
            }
        }
        let tag = out.close(start, Tag::ARRAY)?;
        Ok(splice::with(document, path, Some(Raw { tag, bytes: out.bytes() }))?)
    }
}

impl Change {
    fn run(&self, document: &[u8], backwards: bool) -> Result<Vec<u8>, Failure> {
        match self {
            Change::Rename { from, to } if backwards => Ok(rename(document, to, from)?),
            Change::Rename { from, to } => Ok(rename(document, from, to)?),
            Change::Nothing => Ok(document.to_vec()),
            Change::Remove(_) if backwards => Ok(document.to_vec()),
            Change::Remove(path) => Ok(splice::with(document, path, None)?),
            Change::Function { forward, back } => {
                let converter = if backwards { back.as_ref() } else { Some(forward) };
                let converter = converter.ok_or_else(|| Failure::Returned("the step has no `back`".to_owned()))?;
                Writer::with_scratch(|result| {
                    let tag = (converter.call)(Raw::document(document), result)?;
                    let (old, new) = (converter.shapes)();
                    let mut out = Writer::with_capacity(document.len() + result.bytes().len());
                    overlay(
                        Raw::document(document),
                        Some(old),
                        (Raw { tag, bytes: result.bytes() }, Some(new)),
                        &mut out,
                    )?;
                    Ok(out.into_bytes())
                })
            }
        }
    }
}

/// `a` and `a.b` for `a.b.c`.
pub(super) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('.').map(|(at, _)| &path[..at])
}

fn rename(document: &[u8], from: &str, to: &str) -> Result<Vec<u8>, CodecError> {
    let Some(value) = splice::lookup(Raw::document(document), from)? else {
        for parent in parents(from) {
            if splice::lookup(Raw::document(document), parent)?.is_some_and(|parent| parent.tag == Tag::ARRAY) {
                return Err(CodecError::invalid("a document; a rename inside an array needs `each`").at(parent));
            }
        }
        return Ok(document.to_vec());
    };
    let mut without = splice::with(document, from, None)?;
    let mut emptied = from;
    while let Some((parent, _)) = emptied.rsplit_once('.')
        && splice::lookup(Raw::document(&without), parent)?.is_some_and(|left| left.bytes == splice::EMPTY.bytes)
    {
        without = splice::with(&without, parent, None)?;
        emptied = parent;
    }
    match splice::lookup(Raw::document(&without), to)? {
        Some(taken) if taken.tag != Tag::NULL && (taken.tag, taken.bytes) != (value.tag, value.bytes) => {
            Err(CodecError::invalid("no other value at the target of the rename").at(to))
        }
        _ => splice::with(&without, to, Some(value)),
    }
}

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
fn overlay(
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
