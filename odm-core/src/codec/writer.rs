use std::cell::Cell;

use super::{CodecError, Form, MAX_DEPTH, Problem, Raw, Reader, Tag};
use crate::schema::ShapeFn;

/// BSON bytes under construction.
#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    depth: u32,
}

/// A larger scratch buffer is freed, so one huge document does not stay allocated on every thread.
const KEPT_SCRATCH: usize = 1 << 20;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Writer {
    /// Lends an empty writer whose buffer has already grown.
    #[inline]
    pub(crate) fn with_scratch<R>(work: impl FnOnce(&mut Writer) -> R) -> R {
        let bytes = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let mut out = Writer { bytes, depth: 0 };
        let result = work(&mut out);
        if out.bytes.capacity() <= KEPT_SCRATCH {
            out.bytes.clear();
            let _ = SCRATCH.try_with(|scratch| scratch.set(out.bytes));
        }
        result
    }

    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity), depth: 0 }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What a scratch writer holds. A buffer that would not be kept is handed over, and not copied.
    #[inline]
    pub(crate) fn take_bytes(&mut self) -> Vec<u8> {
        if self.bytes.len() > KEPT_SCRATCH { std::mem::take(&mut self.bytes) } else { self.bytes.clone() }
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.bytes.reserve(more);
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.depth = 0;
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Appends an undecoded value.
    #[inline]
    pub(crate) fn raw(&mut self, value: Raw<'_>) -> Result<Tag, CodecError> {
        self.put(value.bytes);
        Ok(value.tag)
    }

    /// Room for a value and what follows it. A buffer that a large value filled exactly would move for the next byte.
    #[inline(always)]
    fn make_room(&mut self, len: usize) {
        self.bytes.reserve(len + len / 8 + 16);
    }

    /// Appends a string.
    #[inline]
    pub fn text(&mut self, text: &str) -> Result<Tag, CodecError> {
        let length = length(text.len() + 1)?;
        self.make_room(text.len());
        self.put(&length);
        self.put(text.as_bytes());
        self.bytes.push(0);
        Ok(Tag::STRING)
    }

    /// Appends binary data.
    pub fn binary(&mut self, subtype: u8, bytes: &[u8]) -> Result<Tag, CodecError> {
        // The obsolete subtype 2 repeats the length inside the content.
        let repeated = if subtype == 2 { &length(bytes.len())?[..] } else { &[] };
        self.put(&length(bytes.len() + repeated.len())?);
        self.make_room(bytes.len());
        self.bytes.push(subtype);
        self.put(repeated);
        self.put(bytes);
        Ok(Tag::BINARY)
    }

    /// Starts a document or array; pass the result to `close`.
    #[doc(hidden)]
    #[inline]
    pub fn open(&mut self) -> Result<usize, CodecError> {
        if self.depth > MAX_DEPTH {
            return Err(Problem::TooDeep.into());
        }
        self.depth += 1;
        let start = self.bytes.len();
        self.put(&[0; 4]);
        Ok(start)
    }

    #[doc(hidden)]
    #[inline]
    pub fn close(&mut self, start: usize, tag: Tag) -> Result<Tag, CodecError> {
        self.depth -= 1;
        self.bytes.push(0);
        let len = length(self.bytes.len() - start)?;
        self.bytes[start..start + 4].copy_from_slice(&len);
        Ok(tag)
    }

    /// Appends a declared field. `header` is its key with a NUL on each side.
    #[doc(hidden)]
    #[inline(always)]
    pub fn field<F: Form<T>, T>(&mut self, header: &str, value: &T) -> Result<(), CodecError> {
        self.field_with(header, |out| F::write(value, out))
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn field_with(
        &mut self,
        header: &str,
        write: impl FnOnce(&mut Self) -> Result<Tag, CodecError>,
    ) -> Result<(), CodecError> {
        let start = self.bytes.len();
        self.put(header.as_bytes());
        self.bytes[start] = write(self).map_err(|error| error.at(header))?.0;
        Ok(())
    }

    /// Appends the document that `write` writes, with one more field.
    #[doc(hidden)]
    pub fn ending_with(
        &mut self,
        header: &str,
        value: i32,
        write: impl FnOnce(&mut Self) -> Result<Tag, CodecError>,
    ) -> Result<Tag, CodecError> {
        let start = self.bytes.len();
        let tag = write(self)?;
        self.bytes.pop();
        self.depth += 1;
        self.field::<super::Plain, _>(header, &value)?;
        self.close(start, tag)
    }

    /// Appends a field whose key is only known at run time.
    #[inline]
    pub(crate) fn entry(
        &mut self,
        key: &str,
        write: impl FnOnce(&mut Self) -> Result<Tag, CodecError>,
    ) -> Result<(), CodecError> {
        if key.bytes().any(|byte| byte == 0) {
            return Err(CodecError::invalid("keys without a NUL character"));
        }
        let start = self.bytes.len();
        self.bytes.push(0);
        self.put(key.as_bytes());
        self.bytes.push(0);
        self.bytes[start] = write(self).map_err(|error| error.at(key))?.0;
        Ok(())
    }

    /// Appends the array element at `index`.
    #[doc(hidden)]
    #[inline]
    pub fn item<F: Form<T>, T>(&mut self, index: usize, value: &T) -> Result<(), CodecError> {
        self.item_with(index, |out| F::write(value, out))
    }

    #[inline(always)]
    pub(crate) fn item_with(
        &mut self,
        index: usize,
        write: impl FnOnce(&mut Self) -> Result<Tag, CodecError>,
    ) -> Result<(), CodecError> {
        let start = self.bytes.len();
        let digit = |n: usize| b'0' + (n % 10) as u8;
        match index {
            0..10 => self.put(&[0, digit(index), 0]),
            10..100 => self.put(&[0, digit(index / 10), digit(index), 0]),
            _ => {
                self.bytes.push(0);
                let places = (0..=index.ilog10()).rev();
                self.bytes.extend(places.map(|place| digit(index / 10usize.pow(place))));
                self.bytes.push(0);
            }
        }
        self.bytes[start] = write(self).map_err(|error| error.at(index))?.0;
        Ok(())
    }

    #[inline]
    pub(crate) fn array<'a, F: Form<T>, T: 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a T>,
    ) -> Result<Tag, CodecError> {
        let start = self.open()?;
        for (index, item) in items.into_iter().enumerate() {
            self.item::<F, T>(index, item)?;
        }
        self.close(start, Tag::ARRAY)
    }

    /// Appends an array of undecoded values.
    pub(crate) fn raw_array<'a>(&mut self, items: impl Iterator<Item = Raw<'a>>) -> Result<Tag, CodecError> {
        let start = self.open()?;
        for (index, item) in items.enumerate() {
            self.item_with(index, |out| out.raw(item))?;
        }
        self.close(start, Tag::ARRAY)
    }

    /// Appends the document whose fields `write` appends.
    #[inline]
    pub(crate) fn document(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), CodecError>,
    ) -> Result<Tag, CodecError> {
        let start = self.open()?;
        write(self)?;
        self.close(start, Tag::DOCUMENT)
    }

    /// Appends the fields of `value` to the document opened at `document`, whose shape is `owner`.
    #[doc(hidden)]
    #[inline]
    pub fn flattened<F: Form<T>, T>(&mut self, document: usize, owner: ShapeFn, value: &T) -> Result<(), CodecError> {
        let start = self.bytes.len();
        self.depth -= 1;
        let written = F::write(value, self);
        self.depth += 1;
        match written? {
            Tag::NULL => return Ok(()),
            Tag::DOCUMENT => {
                self.bytes.pop();
                self.bytes.drain(start..start + 4);
            }
            other => return Err(CodecError::wrong_type("a document to flatten", other)),
        }
        match F::shape().has_free_keys() {
            true => self.refuse_declared_keys(document, start, owner),
            false => Ok(()),
        }
    }

    /// A flattened map must not shadow a declared field, or the library's bookkeeping.
    fn refuse_declared_keys(&self, document: usize, start: usize, owner: ShapeFn) -> Result<(), CodecError> {
        for element in Reader::new(&self.bytes[start..], 0).elements() {
            let key = element?.name()?;
            if owner().declares(key, &self.bytes[document + 4..]) {
                return Err(CodecError::invalid("a map key that is not a declared field").at(key));
            }
        }
        Ok(())
    }

    /// Runs `write`, and returns its type with the bytes that it appended.
    #[inline]
    pub(crate) fn watch(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<Tag, CodecError>,
    ) -> Result<Raw<'_>, CodecError> {
        let start = self.bytes.len();
        let tag = write(self)?;
        Ok(Raw { tag, bytes: &self.bytes[start..] })
    }
}

#[inline]
fn length(len: usize) -> Result<[u8; 4], CodecError> {
    let len = i32::try_from(len).map_err(|_| CodecError::invalid("a value under 2 GiB"))?;
    Ok(len.to_le_bytes())
}
