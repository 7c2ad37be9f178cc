//! Arithmetic in the type of a field. `None` means that the result does not fit it.

use crate::{
    bson::Bson,
    schema::{Shape, order::Number},
};

#[inline]
pub(crate) fn add(shape: Shape, left: &Bson, right: &Bson) -> Option<Bson> {
    let (left, right) = (Number::of(left)?, Number::of(right)?);
    match shape.required() {
        Shape::Float { .. } => float(shape, as_read(shape, left) + right.float()),
        Shape::Decimal => left.exact()?.add(right.exact()?)?.pack().map(Bson::Decimal128),
        _ => integer(shape, i128::from(left.whole()?) + i128::from(right.whole()?)),
    }
}

pub(crate) fn mul(shape: Shape, left: &Bson, right: &Bson) -> Option<Bson> {
    let (left, right) = (Number::of(left)?, Number::of(right)?);
    match shape.required() {
        Shape::Float { .. } => float(shape, as_read(shape, left) * right.float()),
        Shape::Decimal => left.exact()?.mul(right.exact()?)?.pack().map(Bson::Decimal128),
        _ => integer(shape, i128::from(left.whole()?) * i128::from(right.whole()?)),
    }
}

/// An `f32` is read by rounding the stored double.
fn as_read(shape: Shape, stored: Number) -> f64 {
    match shape.required() {
        Shape::Float { single: true } => f64::from(stored.float() as f32),
        _ => stored.float(),
    }
}

pub(crate) fn integer(shape: Shape, number: i128) -> Option<Bson> {
    let Shape::Integer { min, max, wide } = shape.required() else {
        return None;
    };
    let number = i64::try_from(number).ok().filter(|number| (min..=max).contains(number))?;
    Some(i32::try_from(number).ok().filter(|_| !wide).map_or(Bson::Int64(number), Bson::Int32))
}

pub(crate) fn float(shape: Shape, number: f64) -> Option<Bson> {
    match shape.required() {
        Shape::Float { single: true } if number.is_finite() && (number as f32).is_infinite() => None,
        Shape::Float { single: true } => Some(f64::from(number as f32).into()),
        _ => Some(number.into()),
    }
}
