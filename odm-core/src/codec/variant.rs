use super::{CodecError, Problem, Raw, Reader, Tag, fields::SlotFn};
use crate::schema::{Shape, ShapeFn, Tagging};

/// An enum value whose tag has been read and whose content has not.
pub struct Variant<'a> {
    /// The variant's position, or `usize::MAX` for a name that the enum does not declare.
    pub index: usize,
    content: Option<(Tag, Reader<'a>)>,
    /// The key that holds the content, for error paths.
    key: &'a [u8],
    body: &'a [u8],
}

impl<'a> Variant<'a> {
    /// Reads the tag. `index_of` maps a stored name to its variant.
    #[inline(always)]
    pub fn open(tag: Tag, input: &mut Reader<'a>, tagging: Tagging, index_of: SlotFn) -> Result<Self, CodecError> {
        match tagging {
            Tagging::External if tag == Tag::STRING => {
                let index = index_of(input.text_bytes(tag)?);
                Ok(Self { index, content: None, key: &[], body: &[] })
            }
            Tagging::External if tag == Tag::INLINE => Self::among_fields(*input, index_of),
            Tagging::External => Self::only_field(tag, input, index_of),
            Tagging::Internal { tag: name } => {
                let mut fields = input.document(tag)?;
                let body = fields.rest;
                let index = index_of(take_name(&mut fields, name)?);
                Ok(Self { index, content: Some((Tag::INLINE, fields)), key: &[], body })
            }
            Tagging::Adjacent { tag: name, content: key } => {
                let mut fields = input.document(tag)?;
                let index = index_of(take_name(&mut fields, name)?);
                let content = fields.elements().get(key)?.map(|raw| content(raw, &fields));
                Ok(Self { index, content, key: key.as_bytes(), body: &[] })
            }
            Tagging::Untagged => Self::untagged(tag, input),
        }
    }

    /// Takes the value as it is, for untagged variants to try in turn.
    #[inline]
    pub fn untagged(tag: Tag, input: &mut Reader<'a>) -> Result<Self, CodecError> {
        let content = match tag {
            Tag::INLINE => (tag, *input),
            _ => content(input.skip(tag)?, input),
        };
        Ok(Self { index: usize::MAX, content: Some(content), key: &[], body: input.rest })
    }

    #[inline]
    fn only_field(tag: Tag, input: &mut Reader<'a>, index_of: SlotFn) -> Result<Self, CodecError> {
        if tag != Tag::DOCUMENT {
            return Err(CodecError::wrong_type("a variant's name or a document", tag));
        }
        let mut fields = input.body()?;
        match fields.element()? {
            Some(only) if fields.rest.is_empty() => {
                let content = Some(content(only.value, &fields));
                Ok(Self { index: index_of(only.key), content, key: only.key, body: &[] })
            }
            _ => Err(CodecError::invalid("a document with one field, named for the variant")),
        }
    }

    fn among_fields(fields: Reader<'a>, index_of: SlotFn) -> Result<Self, CodecError> {
        let mut found = Self { index: usize::MAX, content: None, key: &[], body: &[] };
        for element in fields.elements() {
            let element = element?;
            let index = index_of(element.key);
            if index != usize::MAX {
                if found.content.is_some() {
                    return Err(CodecError::invalid("the field of one variant, not of several"));
                }
                let content = Some(content(element.value, &fields));
                found = Self { index, content, key: element.key, body: &[] };
            }
        }
        Ok(found)
    }

    /// Checks the content of a unit variant.
    #[inline]
    pub fn unit(&self, tagging: Tagging) -> Result<(), CodecError> {
        match self.content {
            None | Some((Tag::INLINE, _)) => Ok(()),
            Some(_) if matches!(tagging, Tagging::External) => {
                Err(CodecError::wrong_type("the variant's name", Tag::DOCUMENT))
            }
            Some((Tag::NULL, _)) => Ok(()),
            Some((found, _)) => Err(self.locate(CodecError::wrong_type("null", found))),
        }
    }

    /// Reads the content with `read`. `owner` is the shape of the enum.
    #[inline]
    pub fn with<T>(
        &self,
        owner: ShapeFn,
        read: impl FnOnce(Tag, &mut Reader<'_>) -> Result<T, CodecError>,
    ) -> Result<T, CodecError> {
        let here = super::reader::Enclosing { shape: owner, body: self.body };
        let result = match self.content {
            Some((tag, mut content)) => {
                if tag == Tag::INLINE {
                    content.enclosing = content.enclosing.or(Some(&here));
                }
                content.keeps_doubles = tag == Tag::DOUBLE && self.key.is_empty() && has_untagged_float(owner());
                read(tag, &mut content)
            }
            None => Err(Problem::Missing.into()),
        };
        result.map_err(|error| self.locate(error))
    }

    #[cold]
    fn locate(&self, error: CodecError) -> CodecError {
        match self.key {
            [] => error,
            key => error.at(String::from_utf8_lossy(key)),
        }
    }

    /// The error for a value that is none of the variants of the enum `name`.
    #[cold]
    pub fn unknown(name: &'static str) -> CodecError {
        Problem::UnknownVariant { name }.into()
    }

    /// The outcome of one untagged attempt: `None` to try the next variant.
    /// Giving up at the depth limit keeps a recursive enum from retrying at every level.
    pub fn attempt<T>(result: Result<T, CodecError>) -> Option<Result<T, CodecError>> {
        match &result {
            Err(error) if !matches!(error.problem(), Problem::TooDeep | Problem::Malformed) => None,
            _ => Some(result),
        }
    }
}

fn has_untagged_float(shape: Shape) -> bool {
    let Shape::Enum(shape) = shape else { return false };
    let mut untagged = shape.variants.iter().filter(|variant| variant.tagging == Tagging::Untagged);
    untagged.any(|variant| matches!(variant.content_shape().required(), Shape::Float { .. }))
}

#[inline]
fn content<'a>(raw: Raw<'a>, parent: &Reader<'a>) -> (Tag, Reader<'a>) {
    (raw.tag, Reader::new(raw.bytes, parent.depth))
}

/// The variant's name. It is consumed when it comes first, so the fields after it are in order.
#[inline]
fn take_name<'a>(fields: &mut Reader<'a>, key: &str) -> Result<&'a [u8], CodecError> {
    let mut ahead = *fields;
    let name = match ahead.header()? {
        Some((tag, first)) if first == key.as_bytes() => {
            *fields = ahead;
            fields.text_bytes(tag)
        }
        _ => match fields.elements().get(key)? {
            Some(raw) => Reader::new(raw.bytes, 0).text_bytes(raw.tag),
            None => Err(Problem::Missing.into()),
        },
    };
    name.map_err(|error| error.at(key))
}
