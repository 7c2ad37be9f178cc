//! Calls to the user's own functions: computed fields, checks, conversions and version steps.

use std::fmt::Display;

use crate::{
    bson::Bson,
    codec::{CodecError, Form, Plain, Raw, Reader, Stored, Tag, Writer, value},
    schema::{Shape, declaration::Failure},
};

/// How a field reaches a function's parameter of type `P`.
#[diagnostic::on_unimplemented(message = "the function takes `{P}`, and the field gives `{Self}`")]
pub trait Pass<P> {
    fn pass(self) -> P;
}

macro_rules! passes {
    ($([$($generics:tt)*] $field:ty => $parameter:ty, $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, $($generics)*> Pass<$parameter> for &'a $field {
            fn pass(self) -> $parameter {
                $convert(self)
            }
        }
    )*};
}

passes! {
    [T] T => &'a T, std::convert::identity;
    [T: Clone] T => T, T::clone;
    [T] Vec<T> => &'a [T], Vec::as_slice;
    [] String => &'a str, String::as_str;
    [T] Option<T> => Option<&'a T>, Option::as_ref;
    [] Option<String> => Option<&'a str>, Option::as_deref;
}

pub fn pass<P>(field: impl Pass<P>) -> P {
    field.pass()
}

/// What a function may return for a `T`.
#[diagnostic::on_unimplemented(message = "the function returns `{Self}`; it must return `{T}`, or a `Result` of it")]
pub trait Outcome<T> {
    fn outcome(self) -> Result<T, Failure>;
}

#[diagnostic::do_not_recommend]
impl<T> Outcome<T> for T {
    fn outcome(self) -> Result<T, Failure> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E: Display> Outcome<T> for Result<T, E> {
    fn outcome(self) -> Result<T, Failure> {
        self.map_err(|error| Failure::Returned(error.to_string()))
    }
}

pub fn computed<F: Form<T>, T>(returned: impl Outcome<T>) -> Result<Bson, Failure> {
    Ok(value::encode::<F, T>(&returned.outcome()?)?)
}

pub fn checked<E: Display>(returned: Result<(), E>) -> Result<(), Failure> {
    returned.outcome()
}

pub fn converted<Repr: Stored, T: TryFrom<Repr>>(tag: Tag, input: &mut Reader<'_>) -> Result<T, CodecError> {
    T::try_from(Repr::read(tag, input)?).map_err(|_| CodecError::conversion::<T>())
}

#[diagnostic::on_unimplemented(
    message = "a step returns a struct that derives `Embedded`, or a `Result` of one; not `{Self}`"
)]
pub trait StepResult: Outcome<Self::New> {
    type New: Stored;
}

#[diagnostic::do_not_recommend]
impl<T: Stored> StepResult for T {
    type New = T;
}

#[diagnostic::do_not_recommend]
impl<T: Stored, E: Display> StepResult for Result<T, E> {
    type New = T;
}

pub fn run_step<Old: Stored, R: StepResult>(
    document: Raw<'_>,
    out: &mut Writer,
    step: fn(Old) -> R,
) -> Result<Tag, Failure> {
    Ok(step(document.read::<Plain, Old>()?).outcome()?.write(out)?)
}

pub fn step_shapes<Old: Stored, R: StepResult>(_: fn(Old) -> R) -> (Shape, Shape) {
    (Old::shape(), R::New::shape())
}

/// Keeps a null in a patch apart from an absent field.
pub fn present<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}
