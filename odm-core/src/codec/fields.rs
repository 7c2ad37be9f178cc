use super::{CodecError, Form, Problem, Reader, Tag, reader::utf8};
use crate::schema::ShapeFn;

/// Maps a stored key to its slot among a type's declared keys, or to `usize::MAX`.
pub type SlotFn = fn(&[u8]) -> usize;

/// Reads the `N` declared keys of a struct.
///
/// Fields are expected in declaration order, which costs one comparison each. The first one that
/// is out of place has the rest of the document indexed, once.
pub struct Fields<'a, const N: usize> {
    reader: Reader<'a>,
    body: &'a [u8],
    slot_of: SlotFn,
    index: Option<[Place; N]>,
}

/// A value's type, and its distance from the end of the body.
#[derive(Clone, Copy)]
struct Place {
    tag: Tag,
    from_end: u32,
}

const ABSENT: Place = Place { tag: Tag::INLINE, from_end: 0 };

#[inline(never)]
fn index(mut reader: Reader<'_>, slot_of: SlotFn, places: &mut [Place]) -> Result<(), CodecError> {
    while let Some((tag, key)) = reader.header()? {
        // Of two fields with one key the server sees the first.
        if let Some(place) = places.get_mut(slot_of(key)).filter(|p| p.tag == ABSENT.tag) {
            *place = Place { tag, from_end: reader.rest.len() as u32 };
        }
        reader.skip(tag)?;
    }
    Ok(())
}

impl<'a, const N: usize> Fields<'a, N> {
    /// Starts on the document at `input`.
    #[inline(always)]
    pub fn open(tag: Tag, input: &mut Reader<'a>, slot_of: SlotFn) -> Result<Self, CodecError> {
        let reader = input.document(tag)?;
        Ok(Self { reader, body: reader.rest, slot_of, index: None })
    }

    /// The field with this slot and NUL-terminated key, if the document has it.
    #[inline(always)]
    pub fn get<F: Form<T>, T>(&mut self, slot: usize, key: &str) -> Result<Option<T>, CodecError> {
        let read = match self.reader.enter(key) {
            Some(tag) => F::read(tag, &mut self.reader).map(Some),
            None => self.out_of_order::<F, T>(slot),
        };
        read.map_err(|error| error.at(key))
    }

    /// A field without a default.
    #[inline(always)]
    pub fn field<F: Form<T>, T>(&mut self, slot: usize, key: &str) -> Result<T, CodecError> {
        // The two ways meet as values, which stay in registers where a `Result` would not.
        Ok(match self.reader.enter(key) {
            Some(tag) => F::read(tag, &mut self.reader).map_err(|error| error.at(key))?,
            None => self.required_out_of_order::<F, T>(slot).map_err(|error| error.at(key))?,
        })
    }

    #[inline(never)]
    fn required_out_of_order<F: Form<T>, T>(&mut self, slot: usize) -> Result<T, CodecError> {
        let found = self.out_of_order::<F, T>(slot)?.or_else(F::missing);
        found.ok_or_else(|| Problem::Missing.into())
    }

    #[inline(never)]
    fn out_of_order<F: Form<T>, T>(&mut self, slot: usize) -> Result<Option<T>, CodecError> {
        match self.locate(slot)? {
            Some((tag, mut value)) => F::read(tag, &mut value).map(Some),
            None => Ok(None),
        }
    }

    #[inline]
    fn locate(&mut self, slot: usize) -> Result<Option<(Tag, Reader<'a>)>, CodecError> {
        if self.reader.rest.is_empty() {
            return Ok(None);
        }
        let places = match &mut self.index {
            Some(places) => places,
            unbuilt => {
                let places = unbuilt.insert([ABSENT; N]);
                index(self.reader, self.slot_of, places)?;
                places
            }
        };
        let Place { tag, from_end } = places[slot];
        let value = &self.body[self.body.len() - from_end as usize..];
        Ok((tag != ABSENT.tag).then(|| (tag, Reader::new(value, self.reader.depth))))
    }

    /// A flattened field of the type whose shape is `owner`.
    #[inline]
    pub fn flattened<F: Form<T>, T>(&mut self, owner: ShapeFn) -> Result<T, CodecError> {
        self.reader.inline::<F, T>(owner, self.body)
    }

    /// Steps over a field that the type writes but does not hold, so the next is still in order.
    #[inline(always)]
    pub fn pass(&mut self, key: &str) -> Result<(), CodecError> {
        if let Some(tag) = self.reader.enter(key) {
            self.reader.skip(tag)?;
        }
        Ok(())
    }

    /// Fails if the document has a field that `owner` does not declare.
    pub fn deny_unknown(&self, owner: ShapeFn) -> Result<(), CodecError> {
        let (owner, body) = match self.reader.enclosing {
            Some(outer) => (outer.shape, outer.body),
            None => (owner, self.body),
        };
        for element in self.reader.elements() {
            let key = utf8(element?.key)?;
            if !owner().declares(key, body) {
                return Err(CodecError::from(Problem::UnknownField).at(key));
            }
        }
        Ok(())
    }

    /// Hands a flattened struct's position back to the struct around it.
    #[inline(always)]
    pub fn finish(&self, tag: Tag, input: &mut Reader<'a>) {
        if tag == Tag::INLINE {
            input.rest = self.reader.rest;
        }
    }
}
