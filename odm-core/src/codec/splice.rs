//! Edits that copy a document's bytes and decode none of its values.

use super::{CodecError, Element, Raw, Reader, Tag, Writer};

/// Copies a document, leaving out the fields that `keep` refuses and ending with what `append` writes.
pub(crate) fn rewrite<'a>(
    document: Raw<'a>,
    out: &mut Writer,
    mut keep: impl FnMut(&Element<'a>, &mut Writer) -> Result<bool, CodecError>,
    append: impl FnOnce(&mut Writer) -> Result<(), CodecError>,
) -> Result<Tag, CodecError> {
    let start = out.open()?;
    for element in document.elements()? {
        let element = element?;
        if keep(&element, out)? {
            out.put(element.whole);
        }
    }
    append(out)?;
    out.close(start, document.tag)
}

/// Moves the fields that `is_moved` picks from a document to the end of `moved`, in place.
#[inline]
pub(crate) fn move_out(
    document: &mut Vec<u8>,
    is_moved: impl Fn(&Element<'_>) -> bool,
    moved: &mut Vec<u8>,
) -> Result<(), CodecError> {
    let mut at = 4;
    let mut end = at + Reader::new(document, 0).body()?.rest().len();
    while let Some(element) = Reader::new(&document[at..end], 1).element()? {
        let len = element.whole.len();
        if is_moved(&element) {
            moved.extend_from_slice(element.whole);
            document.drain(at..at + len);
            end -= len;
        } else {
            at += len;
        }
    }
    document[..4].copy_from_slice(&(end as u32 + 1).to_le_bytes());
    Ok(())
}

pub(crate) const EMPTY: Raw<'static> = Raw { tag: Tag::DOCUMENT, bytes: &[5, 0, 0, 0, 0] };

/// Copies a document with the value at a dotted path replaced, added, or (for `None`) removed.
/// Missing parents are created.
pub(crate) fn put(document: Raw<'_>, path: &str, value: Option<Raw<'_>>, out: &mut Writer) -> Result<Tag, CodecError> {
    let (key, inner) = match path.split_once('.') {
        Some((key, inner)) => (key, Some(inner)),
        None => (path, None),
    };
    let write = |old: Option<Raw<'_>>, out: &mut Writer| match (inner, old, value) {
        (None, _, Some(value)) => out.entry(key, |out| out.raw(value)),
        (None, _, None) | (Some(_), None, None) => Ok(()),
        (Some(inner), Some(old), _) if old.tag == Tag::DOCUMENT => out.entry(key, |out| put(old, inner, value, out)),
        (Some(_), Some(old), None) => out.entry(key, |out| out.raw(old)),
        (Some(_), Some(old), Some(_)) if old.tag != Tag::NULL => {
            Err(CodecError::wrong_type("a document", old.tag).at(key))
        }
        (Some(inner), _, Some(value)) => out.entry(key, |out| only(inner, value, out)),
    };
    let seen = std::cell::Cell::new(false);
    rewrite(
        document,
        out,
        |element, out| {
            let other = element.key != key.as_bytes();
            if !other && !seen.replace(true) {
                write(Some(element.value), out)?;
            }
            Ok(other)
        },
        |out| if seen.get() { Ok(()) } else { write(None, out) },
    )
}

/// Writes the document that has nothing but `value` at a dotted path.
pub(crate) fn only(path: &str, value: Raw<'_>, out: &mut Writer) -> Result<Tag, CodecError> {
    out.document(|out| match path.bytes().position(|byte| byte == b'.') {
        Some(at) => out.entry(&path[..at], |out| only(&path[at + 1..], value, out)),
        None => out.entry(path, |out| out.raw(value)),
    })
}

/// [`put`], into a new buffer.
pub(crate) fn with(document: &[u8], path: &str, value: Option<Raw<'_>>) -> Result<Vec<u8>, CodecError> {
    let added = value.map_or(0, |value| value.bytes.len() + path.len() + 16);
    let mut out = Writer::with_capacity(document.len() + added);
    put(Raw::document(document), path, value, &mut out)?;
    Ok(out.into_bytes())
}

/// The bytes of an array of these values.
pub(crate) fn array<'a>(items: impl Iterator<Item = Raw<'a>> + Clone) -> Result<Vec<u8>, CodecError> {
    let mut out = Writer::with_capacity(items.clone().map(|item| item.bytes.len() + 8).sum::<usize>() + 5);
    out.raw_array(items)?;
    Ok(out.into_bytes())
}

/// The value at a dotted path.
pub(crate) fn lookup<'a>(document: Raw<'a>, path: &str) -> Result<Option<Raw<'a>>, CodecError> {
    path.split('.').try_fold(Some(document), |parent, key| match parent {
        Some(parent) => parent.get(key),
        None => Ok(None),
    })
}
