//! A document as a list of its top-level fields, so that a step costs only as much as the fields that it changes.

use std::{cell::Cell, ops::Range};

use crate::codec::{CodecError, Raw, Tag, Writer, splice};

/// A draft that has grown larger is freed, so one huge document does not stay allocated on every thread.
const KEPT: usize = 1 << 20;

thread_local! {
    static SPARE: Cell<Option<Box<Draft>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct Draft {
    /// Every field that the draft has or has had.
    bytes: Vec<u8>,
    fields: Vec<Field>,
    /// The fields that a step has taken out, as a document; after the last step, the whole result.
    taken: Writer,
    /// What the step has made of them.
    made: Writer,
}

/// Positions in [`Draft::bytes`].
#[derive(Clone, Copy)]
struct Field {
    start: usize,
    value: usize,
    end: usize,
}

impl Field {
    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start + 1..self.value - 1]
    }
}

/// A finished draft, whose buffers serve the thread's next one.
pub(super) struct Edited(Option<Box<Draft>>);

impl Edited {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |draft| draft.taken.bytes())
    }
}

impl Drop for Edited {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.set(self.0.take().filter(|draft| draft.bytes.capacity() <= KEPT)));
    }
}

impl Draft {
    /// `document`, as `change` leaves it.
    pub fn edit<E: From<CodecError>>(
        document: &[u8],
        change: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<Edited, E> {
        let mut draft = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        draft.bytes.clear();
        draft.fields.clear();
        append(&mut draft.bytes, &mut draft.fields, Raw::document(document))?;
        change(&mut draft)?;

        let Self { bytes, fields, taken: out, .. } = &mut *draft;
        out.clear();
        let (start, mut run): (_, Range<usize>) = (out.open()?, 0..0);
        for field in fields {
            if field.start != run.end {
                out.put(&bytes[std::mem::replace(&mut run, field.start..field.start)]);
            }
            run.end = field.end;
        }
        out.put(&bytes[run]);
        out.close(start, Tag::DOCUMENT)?;
        Ok(Edited(Some(draft)))
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.fields
            .iter()
            .position(|field| field.value - field.start == key.len() + 2 && field.key(&self.bytes) == key.as_bytes())
    }

    /// The value at a dotted path.
    pub fn lookup(&self, path: &str) -> Result<Option<Raw<'_>>, CodecError> {
        let Some(field) = self.position(head(path)).map(|at| self.fields[at]) else { return Ok(None) };
        let value = Raw { tag: Tag(self.bytes[field.start]), bytes: &self.bytes[field.value..field.end] };
        path.get(head(path).len() + 1..).map_or(Ok(Some(value)), |inner| splice::lookup(value, inner))
    }

    /// Takes out the fields whose keys pass `test`, and puts those of the document that `step` writes in the place of
    /// the first. That tends to be the model's own order, in which it decodes fastest.
    pub fn replace<E: From<CodecError>>(
        &mut self,
        test: impl Fn(&[u8]) -> bool,
        step: impl FnOnce(Raw<'_>, &mut Writer) -> Result<Tag, E>,
    ) -> Result<(), E> {
        let Self { bytes, fields, taken, made } = self;
        taken.clear();
        made.clear();
        let (start, mut before) = (taken.open()?, 0);
        fields.retain(|field| {
            let is_taken = test(field.key(bytes));
            if is_taken {
                taken.put(&bytes[field.start..field.end]);
            } else if taken.bytes().len() == 4 {
                before += 1;
            }
            !is_taken
        });
        taken.close(start, Tag::DOCUMENT)?;
        let tag = step(Raw::document(taken.bytes()), made)?;
        let kept = fields.len();
        append(bytes, fields, Raw { tag, bytes: made.bytes() })?;
        fields[before..].rotate_left(kept - before);
        Ok(())
    }
}

/// The first key of a dotted path.
pub(super) fn head(path: &str) -> &str {
    &path[..path.bytes().position(|byte| byte == b'.').unwrap_or(path.len())]
}

fn append(bytes: &mut Vec<u8>, fields: &mut Vec<Field>, document: Raw<'_>) -> Result<(), CodecError> {
    let mut start = bytes.len();
    for element in document.elements()? {
        let element = element?;
        let end = start + element.whole.len();
        fields.push(Field { start, value: end - element.value.bytes.len(), end });
        start = end;
    }
    bytes.extend_from_slice(&document.bytes[4..4 + start - bytes.len()]);
    Ok(())
}
