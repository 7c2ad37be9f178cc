use std::{borrow::Cow, marker::PhantomData, sync::Arc};

use crate::{Generate, Id, Identified, codec::Form};

pub struct Set;
pub struct Unset<Field>(PhantomData<Field>);
pub struct FreshId;

#[diagnostic::on_unimplemented(
    message = "the builder lacks a required field: `{Self}`",
    label = "call this field's setter before `build`"
)]
pub trait Provided<T> {
    fn take(slot: Option<T>) -> T;
}

#[diagnostic::do_not_recommend]
impl<T> Provided<T> for Set {
    fn take(slot: Option<T>) -> T {
        slot.expect("only a setter that fills the slot gives the state `Set`")
    }
}

#[diagnostic::do_not_recommend]
impl<Field, T> Provided<Option<T>> for Unset<Field> {
    fn take(_: Option<Option<T>>) -> Option<T> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<T: Generate> Provided<T> for FreshId {
    fn take(_: Option<T>) -> T {
        T::generate()
    }
}

/// What a setter takes. Unlike `Into`, it lets an integer literal have the field's type.
#[diagnostic::on_unimplemented(message = "this field holds `{T}`, not `{Self}`", label = "expected `{T}`")]
pub trait Given<T> {
    fn given(self) -> T;
}

macro_rules! given {
    ($([$($generics:tt)*] $given:ty => $field:ty, $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Given<$field> for $given {
            fn given(self) -> $field {
                $convert(self)
            }
        }
    )*};
}

given! {
    [T] T => T, std::convert::identity;
    [T] T => Option<T>, Some;
    [T, const N: usize] [T; N] => Vec<T>, Vec::from;
    [] &str => String, String::from;
    [] &String => String, String::from;
    [] &str => Option<String>, |text| Some(String::from(text));
    [] &str => Box<str>, Box::from;
    [] &str => Arc<str>, Arc::from;
    [] &'static str => Cow<'static, str>, Cow::from;
    [M: Identified<Key = String>] &str => Id<M>, Id::from;
}

pub fn placeholder<F: Form<T>, T>(field: &str) -> T {
    // Linking the schema refuses such a field, so this is reached only by a model that no schema lists.
    F::placeholder().unwrap_or_else(|| panic!("the builder has no value for `{field}`; add `#[odm(placeholder = ..)]`"))
}
