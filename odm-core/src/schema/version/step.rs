//! One version step, run on bytes.
#![allow(missing_docs, reason = "hidden: only generated code names these")]

use super::{
    draft::{Draft, head},
    overlay::overlay,
};
use crate::{
    codec::{CodecError, Raw, Tag, Writer, splice},
    schema::{FieldShape, Shape, declaration::Failure},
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
    pub(super) fn run(&self, draft: &mut Draft, backwards: bool) -> Result<(), Failure> {
        let Some(path) = self.each else { return self.change.run(draft, backwards) };
        draft.replace(
            |key| key == head(path).as_bytes(),
            |holder, out| match splice::lookup(holder, path)?.filter(|array| array.tag != Tag::NULL) {
                None => Ok(out.raw(holder)?),
                Some(array) if array.tag != Tag::ARRAY => {
                    Err(CodecError::wrong_type("an array", array.tag).at(path).into())
                }
                Some(array) => {
                    let changed = self.change.run_on_each(array, backwards)?;
                    Ok(splice::put(holder, path, Some(Raw { tag: Tag::ARRAY, bytes: changed.bytes() }), out)?)
                }
            },
        )
    }
}

impl Change {
    fn run_on_each(&self, array: Raw<'_>, backwards: bool) -> Result<Writer, Failure> {
        let mut out = Writer::with_capacity(array.bytes.len());
        let start = out.open()?;
        for item in array.elements()? {
            let item = item?;
            match item.value.tag {
                Tag::DOCUMENT => {
                    let changed = Draft::edit(item.value.bytes, |draft| self.run(draft, backwards))?;
                    out.entry(item.name()?, |out| out.raw(Raw::document(changed.bytes())))?;
                }
                _ => out.put(item.whole),
            }
        }
        out.close(start, Tag::ARRAY)?;
        Ok(out)
    }

    fn run(&self, draft: &mut Draft, backwards: bool) -> Result<(), Failure> {
        match self {
            Change::Rename { from, to } => {
                let (from, to) = if backwards { (to, from) } else { (from, to) };
                let heads = [head(from).as_bytes(), head(to).as_bytes()];
                Ok(draft.replace(|key| heads.contains(&key), |taken, out| rename(taken, from, to, out))?)
            }
            Change::Remove(path) if !backwards => {
                Ok(draft
                    .replace(|key| key == head(path).as_bytes(), |taken, out| splice::put(taken, path, None, out))?)
            }
            Change::Nothing | Change::Remove(_) => Ok(()),
            Change::Function { forward, back } => {
                let converter = if backwards { back.as_ref() } else { Some(forward) };
                converter.ok_or_else(|| Failure::Returned("the step has no `back`".to_owned()))?.run(draft)
            }
        }
    }
}

impl Converter {
    fn run(&self, draft: &mut Draft) -> Result<(), Failure> {
        let (old, new) = (self.shapes)();
        let plain = plain_fields(old).zip(plain_fields(new));
        let fields = || plain.into_iter().flat_map(|(old, new)| old.iter().chain(new));
        let sieve = plain.map_or(0, |(old, new)| sieve_of(old) | sieve_of(new));
        let is_named = |key: &[u8]| fields().flat_map(FieldShape::keys).any(|own| own.as_bytes() == key);
        draft.replace(
            |key| plain.is_none() || sieve & bit_of(key) != 0 && is_named(key),
            |taken, out| {
                // Only what was taken without being declared, or lies inside a value, can be left over.
                let mut values = taken.elements()?.flatten().map(|field| field.value.tag);
                if plain.is_some() && !values.any(|tag| matches!(tag, Tag::DOCUMENT | Tag::ARRAY)) {
                    return (self.call)(taken, out);
                }
                Writer::with_scratch(|result| {
                    let tag = (self.call)(taken, result)?;
                    Ok(overlay(taken, Some(old), (Raw { tag, bytes: result.bytes() }, Some(new)), out)?)
                })
            },
        )
    }
}

/// A key whose bit is not among these is none of the fields', which spares most keys a comparison with each.
fn sieve_of(fields: &[FieldShape]) -> u64 {
    fields.iter().flat_map(FieldShape::keys).fold(0, |sieve, key| sieve | bit_of(key.as_bytes()))
}

#[inline]
fn bit_of(key: &[u8]) -> u64 {
    1 << ((key.len() + key.first().map_or(0, |first| usize::from(*first))) % 64)
}

/// The fields of a struct that has no keys but theirs.
fn plain_fields(shape: Shape) -> Option<&'static [FieldShape]> {
    let Shape::Struct(shape) = shape else { return None };
    (shape.tag.is_none() && shape.version_key.is_none() && shape.fields.iter().all(|field| !field.flatten))
        .then_some(shape.fields)
}

/// `a` and `a.b` for `a.b.c`.
pub(super) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.bytes().enumerate().filter(|(_, byte)| *byte == b'.').map(|(at, _)| &path[..at])
}

fn rename(document: Raw<'_>, from: &str, to: &str, out: &mut Writer) -> Result<Tag, CodecError> {
    // The usual case: a top-level field moves to where nothing is.
    let mut fields = document.elements()?;
    if let (Some(Ok(only)), None) = (fields.next(), fields.next())
        && only.key == from.as_bytes()
    {
        return splice::only(to, only.value, out);
    }
    let Some(value) = splice::lookup(document, from)? else {
        for parent in parents(from) {
            if splice::lookup(document, parent)?.is_some_and(|parent| parent.tag == Tag::ARRAY) {
                return Err(CodecError::invalid("a document; a rename inside an array needs `each`").at(parent));
            }
        }
        return out.raw(document);
    };
    let mut without = splice::with(document.bytes, from, None)?;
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
        _ => splice::put(Raw::document(&without), to, Some(value), out),
    }
}
