use crate::{
    bson::{
        Binary, Bson, DateTime, DbPointer, Decimal128, Document, JavaScriptCodeWithScope, RawArrayBuf, RawBson,
        RawDocumentBuf, Regex, Timestamp, Uuid, oid::ObjectId,
    },
    codec::{CodecError, Raw, Reader, Stored, Tag, Writer, decimal::Parts, reader::malformed, to_bytes, value},
    query::kind,
    schema::Shape,
};

macro_rules! fixed {
    ($($type:ty: $kind:ident, $tag:ident, $expected:literal, $read:expr, $write:expr;)*) => {$(
        impl Stored for $type {
            type Kind = kind::$kind;
            #[inline]
            fn shape() -> Shape {
                Shape::Scalar(Tag::$tag)
            }
            #[inline]
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                match tag {
                    Tag::$tag => input.fixed().map($read),
                    other => Err(CodecError::wrong_type($expected, other)),
                }
            }
            #[inline]
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                out.put(&$write(self));
                Ok(Tag::$tag)
            }
        }
    )*};
}

fixed! {
    ObjectId: Ordered, OBJECT_ID, "an ObjectId", ObjectId::from_bytes, ObjectId::bytes;
    DateTime: Ordered, DATE, "a date",
        |bytes| DateTime::from_millis(i64::from_le_bytes(bytes)),
        |date: &DateTime| date.timestamp_millis().to_le_bytes();
    Timestamp: Ordered, TIMESTAMP, "a timestamp",
        |bytes| {
            let both = u64::from_le_bytes(bytes);
            Timestamp { time: (both >> 32) as u32, increment: both as u32 }
        },
        |stamp: &Timestamp| (u64::from(stamp.time) << 32 | u64::from(stamp.increment)).to_le_bytes();
}

impl Stored for Decimal128 {
    type Kind = kind::Decimal;
    fn shape() -> Shape {
        Shape::Decimal
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        match tag {
            Tag::DECIMAL => input.fixed().map(Decimal128::from_bytes),
            Tag::INT32 | Tag::INT64 => Parts::whole(i64::read(tag, input)?).pack().ok_or_else(malformed),
            other => Err(CodecError::wrong_type("a decimal", other)),
        }
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.put(&self.bytes());
        Ok(Tag::DECIMAL)
    }
}

impl Stored for Binary {
    type Kind = kind::Exact;
    fn shape() -> Shape {
        Shape::Scalar(Tag::BINARY)
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        let (subtype, bytes) = input.binary(tag)?;
        Ok(Binary { subtype: subtype.into(), bytes: bytes.to_vec() })
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.binary(self.subtype.into(), &self.bytes)
    }
}

impl Stored for Uuid {
    type Kind = kind::Ordered;
    fn shape() -> Shape {
        Shape::Uuid
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        let (subtype, bytes) = input.binary(tag)?;
        let bytes = bytes.try_into().ok().filter(|_| subtype == 4);
        bytes
            .map(Uuid::from_bytes)
            .ok_or_else(|| CodecError::invalid("a UUID of binary subtype 4; `#[odm(binary)]` reads subtype 0"))
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.binary(4, &self.bytes())
    }
}

macro_rules! rare {
    ($($type:ty: $variant:ident, $tag:ident, $expected:literal;)*) => {$(
        impl Stored for $type {
            type Kind = kind::Exact;
            fn shape() -> Shape {
                Shape::Scalar(Tag::$tag)
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                match Bson::read(tag, input)? {
                    Bson::$variant(value) => Ok(value),
                    _ => Err(CodecError::wrong_type($expected, tag)),
                }
            }
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                Bson::$variant(self.clone()).write(out)
            }
        }
    )*};
}

rare! {
    Regex: RegularExpression, REGEX, "a regular expression";
    JavaScriptCodeWithScope: JavaScriptCodeWithScope, CODE_WITH_SCOPE, "JavaScript with a scope";
    DbPointer: DbPointer, DB_POINTER, "a DBPointer";
}

impl Stored for Document {
    type Kind = kind::Map<String, Bson>;
    fn shape() -> Shape {
        Shape::Map { key: String::shape, value: Bson::shape }
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        let mut document = Document::new();
        input.entries(tag, |key, tag, input| {
            let value = Bson::read(tag, input)?;
            document.entry(key.to_owned()).or_insert(value);
            Ok(())
        })?;
        Ok(document)
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        let start = out.open()?;
        for (key, value) in self {
            out.entry(key, |out| value.write(out))?;
        }
        out.close(start, Tag::DOCUMENT)
    }
}

impl Stored for RawDocumentBuf {
    type Kind = kind::Map<String, Bson>;
    fn shape() -> Shape {
        Document::shape()
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        let bytes = match tag {
            Tag::DOCUMENT => value::checked(tag, input)?.bytes.to_vec(),
            _ => to_bytes(&Document::read(tag, input)?)?,
        };
        RawDocumentBuf::from_bytes(bytes).map_err(|_| malformed())
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.raw(Raw::document(self.as_bytes()))
    }
}

impl Stored for RawBson {
    type Kind = kind::Exact;
    fn shape() -> Shape {
        Shape::Any
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        Bson::read(tag, input)?.try_into().map_err(|_| malformed())
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        Bson::try_from(self.clone()).map_err(|_| malformed())?.write(out)
    }
}

impl Stored for RawArrayBuf {
    type Kind = kind::List<Bson, crate::codec::Plain>;
    fn shape() -> Shape {
        Vec::<Bson>::shape()
    }
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        match RawBson::read(tag, input)? {
            RawBson::Array(array) => Ok(array),
            _ => Err(CodecError::wrong_type("an array", tag)),
        }
    }
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.raw(Raw { tag: Tag::ARRAY, bytes: self.as_bytes() })
    }
}
