//! Types of other crates, each behind the feature of that name.

#[cfg(feature = "uuid")]
mod with_uuid {
    use crate::{bson, codec::*, query::kind, schema::Shape};

    impl Stored for uuid::Uuid {
        type Kind = kind::Ordered;
        fn shape() -> Shape {
            Shape::Uuid
        }
        fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
            bson::Uuid::read(tag, input).map(|uuid| Self::from_bytes(uuid.bytes()))
        }
        fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
            bson::Uuid::from_bytes(self.into_bytes()).write(out)
        }
    }
}

#[cfg(feature = "rust_decimal")]
mod with_rust_decimal {
    use rust_decimal::Decimal;

    use crate::{bson::Decimal128, codec::decimal::Parts, codec::*, query::kind, schema::Shape};

    fn exact(parts: Parts) -> Option<Decimal> {
        let exponent = parts.exponent.min(0);
        Decimal::try_from_i128_with_scale(parts.scaled_to(exponent)?, exponent.unsigned_abs()).ok()
    }

    impl Stored for Decimal {
        type Kind = kind::Decimal;
        fn shape() -> Shape {
            Shape::Decimal
        }
        fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
            Parts::of(&Decimal128::read(tag, input)?)
                .and_then(|parts| exact(parts).or_else(|| exact(parts.trimmed())))
                .ok_or_else(|| CodecError::invalid("a finite decimal that rust_decimal holds without rounding"))
        }
        fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
            let parts = Parts { coefficient: self.mantissa(), exponent: -(self.scale() as i32) };
            parts.pack().ok_or_else(CodecError::conversion::<Self>)?.write(out)
        }
    }
}

#[cfg(feature = "serde_json")]
mod with_serde_json {
    use serde_json::{Map, Number, Value};

    use crate::{codec::*, query::kind, schema::Shape};

    impl Stored for Value {
        type Kind = kind::Exact;
        fn shape() -> Shape {
            Shape::Any
        }
        fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
            Ok(match tag {
                Tag::NULL => Value::Null,
                Tag::BOOL => Value::Bool(Stored::read(tag, input)?),
                Tag::INT32 | Tag::INT64 => i64::read(tag, input)?.into(),
                Tag::DOUBLE => Number::from_f64(f64::read(tag, input)?)
                    .ok_or_else(|| CodecError::invalid("a finite number"))?
                    .into(),
                Tag::STRING => Value::String(Stored::read(tag, input)?),
                Tag::ARRAY => Value::Array(Stored::read(tag, input)?),
                Tag::DOCUMENT | Tag::INLINE => Value::Object(Stored::read(tag, input)?),
                other => return Err(CodecError::wrong_type("a JSON value", other)),
            })
        }
        fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
            match self {
                Value::Null => Ok(Tag::NULL),
                Value::Bool(flag) => flag.write(out),
                Value::Number(number) => match number.as_i128() {
                    Some(whole) => whole.write(out),
                    None => number.as_f64().write(out),
                },
                Value::String(text) => text.write(out),
                Value::Array(items) => items.write(out),
                Value::Object(fields) => fields.write(out),
            }
        }
    }

    impl Stored for Map<String, Value> {
        type Kind = kind::Map<String, Value>;
        fn shape() -> Shape {
            Shape::Map { key: String::shape, value: Value::shape }
        }
        fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
            let mut map = Map::new();
            input.entries(tag, |key, tag, input| {
                map.entry(key).or_insert(Value::read(tag, input)?);
                Ok(())
            })?;
            Ok(map)
        }
        fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
            let start = out.open()?;
            for (key, value) in self {
                out.entry(key, |out| value.write(out))?;
            }
            out.close(start, Tag::DOCUMENT)
        }
    }
}
