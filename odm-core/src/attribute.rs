//! Values of mixed types, with units, for a map with `#[attributes]`.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::{
    bson::{Bson, DateTime},
    codec::{CodecError, Reader, Stored, Tag, Writer, form::AttributeValue},
    query::{Operand, kind},
    schema::{Shape, order},
};

/// A value and its unit. Make one with `Attribute::from(30)`, or `Attribute::new(30, "cm")`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    /// The value.
    pub value: Value,
    /// The unit. It is a label: filters and sorts convert nothing.
    pub unit: Option<String>,
}

/// One of several types. Values compare as on the server: numbers by size, then text, bools and dates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// Text.
    Text(String),
    /// Yes or no.
    Bool(bool),
    /// An instant.
    Date(DateTime),
}

impl Attribute {
    /// A value with a unit.
    pub fn new(value: impl Into<Value>, unit: impl Into<String>) -> Self {
        Self { value: value.into(), unit: Some(unit.into()) }
    }
}

impl<T: Into<Value>> From<T> for Attribute {
    fn from(value: T) -> Self {
        Self { value: value.into(), unit: None }
    }
}

impl AttributeValue for Attribute {
    type Value = Value;
    const HAS_UNIT: bool = true;

    fn parts(&self) -> (&Value, Option<&str>) {
        (&self.value, self.unit.as_deref())
    }

    fn from_parts(value: Value, unit: Option<String>) -> Self {
        Self { value, unit }
    }
}

impl Value {
    fn to_bson(&self) -> Bson {
        match self {
            Value::Integer(value) => value.into(),
            Value::Float(value) => value.into(),
            Value::Text(value) => value.into(),
            Value::Bool(value) => value.into(),
            Value::Date(value) => value.into(),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        order::same(&self.to_bson(), &other.to_bson())
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(order::compare(&self.to_bson(), &other.to_bson()))
    }
}

impl Stored for Value {
    type Kind = kind::Ordered;

    fn shape() -> Shape {
        Shape::Mixed(&[Tag::STRING, Tag::INT32, Tag::INT64, Tag::DOUBLE, Tag::BOOL, Tag::DATE])
    }

    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        match tag {
            Tag::INT32 | Tag::INT64 => Stored::read(tag, input).map(Value::Integer),
            Tag::DOUBLE => Stored::read(tag, input).map(Value::Float),
            Tag::STRING => Stored::read(tag, input).map(Value::Text),
            Tag::BOOL => Stored::read(tag, input).map(Value::Bool),
            Tag::DATE => Stored::read(tag, input).map(Value::Date),
            other => Err(CodecError::wrong_type("a number, text, a bool or a date", other)),
        }
    }

    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        match self {
            Value::Text(text) => out.text(text),
            other => other.to_bson().write(out),
        }
    }
}

macro_rules! values {
    ($($given:ty => $variant:ident,)*) => {$(
        impl From<$given> for Value {
            fn from(value: $given) -> Self {
                Value::$variant(value.into())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<O> Operand<Value, O> for $given {
            fn lend<R>(self, use_value: impl FnOnce(Option<&Value>) -> R) -> R {
                use_value(Some(&self.into()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<O> Operand<Attribute, O> for $given {
            fn lend<R>(self, use_value: impl FnOnce(Option<&Attribute>) -> R) -> R {
                use_value(Some(&self.into()))
            }
        }
    )*};
}

values! {
    i32 => Integer,
    i64 => Integer,
    f64 => Float,
    &str => Text,
    String => Text,
    bool => Bool,
    DateTime => Date,
}
