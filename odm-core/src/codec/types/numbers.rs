use crate::{
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::kind,
    schema::{EXACT_DOUBLE, Shape},
};

#[inline]
fn read_integer(tag: Tag, input: &mut Reader<'_>) -> Result<i64, CodecError> {
    match tag {
        Tag::INT32 => Ok(i32::from_le_bytes(input.fixed()?).into()),
        Tag::INT64 => Ok(i64::from_le_bytes(input.fixed()?)),
        _ => read_whole_double(tag, input),
    }
}

#[inline(never)]
fn read_whole_double(tag: Tag, input: &mut Reader<'_>) -> Result<i64, CodecError> {
    if tag != Tag::DOUBLE || input.keeps_doubles {
        return Err(CodecError::wrong_type("an integer", tag));
    }
    let number = f64::from_le_bytes(input.fixed()?);
    match number.fract() == 0.0 && number.abs() <= EXACT_DOUBLE as f64 {
        true => Ok(number as i64),
        false => Err(CodecError::invalid("a whole number, found a double with a fraction or beyond 2^53")),
    }
}

macro_rules! integers {
    ($stored:ident $tag:ident $wide:literal: $($type:ident)*) => {$(
        impl Stored for $type {
            type Kind = kind::Integer;
            #[inline]
            fn shape() -> Shape {
                let min = i64::try_from($type::MIN).unwrap_or(i64::MIN);
                let max = i64::try_from($type::MAX).unwrap_or(i64::MAX);
                Shape::Integer { min, max, wide: $wide }
            }
            #[inline]
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                Self::try_from(read_integer(tag, input)?)
                    .map_err(|_| CodecError::invalid(concat!("a number in the range of ", stringify!($type))))
            }
            #[inline]
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                let stored = $stored::try_from(*self)
                    .map_err(|_| CodecError::invalid("a number in the range of i64, BSON's widest integer"))?;
                out.put(&stored.to_le_bytes());
                Ok(Tag::$tag)
            }

            #[inline]
            fn read_key(key: &str) -> Result<Self, CodecError> {
                Self::try_from(crate::codec::map_key::integer(key)?)
                    .map_err(|_| CodecError::invalid(concat!("a key in the range of ", stringify!($type))))
            }
        }
    )*};
}

integers!(i32 INT32 false: i8 i16 i32 u8 u16);
integers!(i64 INT64 true: i64 i128 isize u32 u64 u128 usize);

impl Stored for f64 {
    type Kind = kind::Float;
    #[inline]
    fn shape() -> Shape {
        Shape::Float { single: false }
    }
    #[inline]
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        match tag {
            Tag::DOUBLE => Ok(f64::from_le_bytes(input.fixed()?)),
            Tag::INT32 | Tag::INT64 => match read_integer(tag, input)? {
                whole if whole.unsigned_abs() <= EXACT_DOUBLE as u64 => Ok(whole as f64),
                _ => Err(CodecError::invalid("a double, found an integer beyond 2^53")),
            },
            other => Err(CodecError::wrong_type("a number", other)),
        }
    }
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.put(&self.to_le_bytes());
        Ok(Tag::DOUBLE)
    }
}

impl Stored for f32 {
    type Kind = kind::Float;
    fn shape() -> Shape {
        Shape::Float { single: true }
    }
    #[inline]
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        match f64::read(tag, input)? {
            wide if wide.is_finite() && wide.abs() > f64::from(f32::MAX) => {
                Err(CodecError::invalid("a number in the range of f32"))
            }
            wide => Ok(wide as f32),
        }
    }
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        f64::from(*self).write(out)
    }
}

impl Stored for bool {
    type Kind = kind::Ordered;
    fn shape() -> Shape {
        Shape::Scalar(Tag::BOOL)
    }
    #[inline]
    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        if tag != Tag::BOOL {
            return Err(CodecError::wrong_type("a bool", tag));
        }
        match input.fixed()? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            _ => Err(crate::codec::reader::malformed()),
        }
    }
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.put(&[u8::from(*self)]);
        Ok(Tag::BOOL)
    }
}
