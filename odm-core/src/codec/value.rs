//! Conversions between bytes and `Bson`, for operands and for rules. Reads and plain inserts do not come here.

use super::{CodecError, Form, Plain, Raw, Reader, Stored, Tag, Writer, reader::malformed};
use crate::bson::{Bson, Document, JavaScriptCodeWithScope, RawDocument, RawDocumentBuf};

/// The stored form of a value in form `F`.
#[inline]
pub fn encode<F: Form<T>, T>(value: &T) -> Result<Bson, CodecError> {
    Writer::with_scratch(|out| {
        let raw = out.watch(|out| F::write(value, out))?;
        // The usual operands keep off the general reader. The compiler knows the tag, and leaves one arm.
        match raw.tag {
            Tag::STRING => raw.read::<Plain, _>().map(Bson::String),
            Tag::OBJECT_ID => raw.read::<Plain, _>().map(Bson::ObjectId),
            _ => raw.to_bson(),
        }
    })
}

/// The value that a stored form stands for in form `F`.
pub fn decode<F: Form<T>, T>(stored: &Bson) -> Result<T, CodecError> {
    with_raw(stored, |raw| raw.read::<F, T>())?
}

pub(crate) fn with_raw<R>(value: &Bson, work: impl FnOnce(Raw<'_>) -> R) -> Result<R, CodecError> {
    Writer::with_scratch(|out| Ok(work(out.watch(|out| value.write(out))?)))
}

impl Stored for Bson {
    type Kind = crate::query::kind::Exact;

    fn shape() -> crate::schema::Shape {
        crate::schema::Shape::Any
    }

    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        Ok(match tag {
            Tag::DOUBLE => Bson::Double(Stored::read(tag, input)?),
            Tag::STRING => Bson::String(Stored::read(tag, input)?),
            Tag::DOCUMENT | Tag::INLINE => Bson::Document(Stored::read(tag, input)?),
            Tag::ARRAY => Bson::Array(Stored::read(tag, input)?),
            Tag::BINARY => Bson::Binary(Stored::read(tag, input)?),
            Tag::OBJECT_ID => Bson::ObjectId(Stored::read(tag, input)?),
            Tag::BOOL => Bson::Boolean(Stored::read(tag, input)?),
            Tag::DATE => Bson::DateTime(Stored::read(tag, input)?),
            Tag::NULL => Bson::Null,
            Tag::INT32 => Bson::Int32(Stored::read(tag, input)?),
            Tag::INT64 => Bson::Int64(Stored::read(tag, input)?),
            Tag::DECIMAL => Bson::Decimal128(Stored::read(tag, input)?),
            Tag::CODE_WITH_SCOPE => read_code_with_scope(Reader::new(input.skip(tag)?.bytes, input.depth))?.into(),
            _ => return read_rare(checked(tag, input)?),
        })
    }

    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        match self {
            Bson::Double(value) => value.write(out),
            Bson::String(value) => value.write(out),
            Bson::Document(value) => value.write(out),
            Bson::Array(value) => out.array::<Plain, Bson>(value),
            Bson::Binary(value) => value.write(out),
            Bson::ObjectId(value) => value.write(out),
            Bson::Boolean(value) => value.write(out),
            Bson::DateTime(value) => value.write(out),
            Bson::Null => Ok(Tag::NULL),
            Bson::Int32(value) => value.write(out),
            Bson::Int64(value) => value.write(out),
            Bson::Decimal128(value) => value.write(out),
            rare => write_rare(rare, out),
        }
    }
}

/// Consumes a value after checking its structure and depth, so that the bson crate can recurse over it.
pub(super) fn checked<'a>(tag: Tag, input: &mut Reader<'a>) -> Result<Raw<'a>, CodecError> {
    let raw = input.skip(tag)?;
    let mut inner = Reader::new(raw.bytes, input.depth);
    if tag == Tag::CODE_WITH_SCOPE {
        inner.take(4)?;
        inner.text(Tag::STRING)?;
    }
    if matches!(tag, Tag::DOCUMENT | Tag::ARRAY | Tag::CODE_WITH_SCOPE) {
        let mut body = inner.body()?;
        while let Some((tag, _)) = body.header()? {
            checked(tag, &mut body)?;
        }
    }
    Ok(raw)
}

/// The document `{v: raw}`: the bson crate works on whole documents only.
pub(super) fn wrap(raw: Raw<'_>) -> Result<Vec<u8>, CodecError> {
    let mut out = Writer::with_capacity(raw.bytes.len() + 8);
    out.document(|out| out.entry("v", |out| out.raw(raw)))?;
    Ok(out.into_bytes())
}

/// Appends the value in the document `{v: ..}`.
pub(super) fn unwrap(wrapped: &[u8], out: &mut Writer) -> Result<Tag, CodecError> {
    out.raw(Raw::document(wrapped).get("v")?.ok_or_else(malformed)?)
}

/// Of a key that the scope repeats, the bson crate would keep the last.
fn read_code_with_scope(mut value: Reader<'_>) -> Result<JavaScriptCodeWithScope, CodecError> {
    value.take(4)?;
    let (code, scope) = (Stored::read(Tag::STRING, &mut value)?, Stored::read(Tag::DOCUMENT, &mut value)?);
    value.rest().is_empty().then_some(JavaScriptCodeWithScope { code, scope }).ok_or_else(malformed)
}

fn read_rare(raw: Raw<'_>) -> Result<Bson, CodecError> {
    let wrapped = wrap(raw)?;
    let document = RawDocument::from_bytes(&wrapped).and_then(Document::try_from);
    document.ok().and_then(|mut document| document.remove("v")).ok_or_else(malformed)
}

fn write_rare(value: &Bson, out: &mut Writer) -> Result<Tag, CodecError> {
    let mut document = Document::new();
    document.insert("v", value.clone());
    let wrapped = RawDocumentBuf::try_from(&document).map_err(|_| CodecError::conversion::<Bson>())?;
    unwrap(wrapped.as_bytes(), out)
}
