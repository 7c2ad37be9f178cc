use super::{CodecError, Form, Plain, Reader, Tag, reader::utf8};
use crate::bson::Bson;

/// One undecoded value.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub(crate) tag: Tag,
    pub(crate) bytes: &'a [u8],
}

/// One field of a document, or one element of an array.
#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub key: &'a [u8],
    pub value: Raw<'a>,
    /// The type, key and value together, ready to be copied into another document.
    pub whole: &'a [u8],
}

/// Ends after the first malformed element.
pub(crate) struct Elements<'a>(pub(super) Reader<'a>);

impl<'a> Iterator for Elements<'a> {
    type Item = Result<Element<'a>, CodecError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.element().inspect_err(|_| self.0.rest = &[]).transpose()
    }
}

impl<'a> Elements<'a> {
    #[inline]
    pub fn get(self, key: &str) -> Result<Option<Raw<'a>>, CodecError> {
        for element in self {
            let element = element?;
            if element.key == key.as_bytes() {
                return Ok(Some(element.value));
            }
        }
        Ok(None)
    }
}

impl<'a> Element<'a> {
    pub fn name(&self) -> Result<&'a str, CodecError> {
        utf8(self.key)
    }
}

impl<'a> Raw<'a> {
    pub(crate) fn document(bytes: &'a [u8]) -> Self {
        Self { tag: Tag::DOCUMENT, bytes }
    }

    /// Decodes the value.
    #[inline]
    pub fn read<F: Form<T>, T>(self) -> Result<T, CodecError> {
        F::read(self.tag, &mut Reader::new(self.bytes, 0))
    }

    pub(crate) fn to_bson(self) -> Result<Bson, CodecError> {
        self.read::<Plain, Bson>()
    }

    /// A document's `_id`, or null.
    pub(crate) fn id(self) -> Result<Bson, CodecError> {
        self.get("_id")?.map_or(Ok(Bson::Null), Raw::to_bson)
    }

    pub(crate) fn text(self) -> Option<&'a str> {
        Reader::new(self.bytes, 0).text(self.tag).ok()
    }

    /// The fields of a document or the elements of an array.
    #[inline]
    pub(crate) fn elements(self) -> Result<Elements<'a>, CodecError> {
        match self.tag {
            Tag::DOCUMENT | Tag::ARRAY => Ok(Reader::new(self.bytes, 0).body()?.elements()),
            other => Err(CodecError::wrong_type("a document", other)),
        }
    }

    /// The field `key`, if this is a document that has it.
    #[inline]
    pub(crate) fn get(self, key: &str) -> Result<Option<Raw<'a>>, CodecError> {
        match self.tag {
            Tag::DOCUMENT => self.elements()?.get(key),
            _ => Ok(None),
        }
    }
}
