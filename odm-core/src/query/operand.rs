use std::{borrow::Cow, sync::Arc};

use super::kind::Maybe;
use crate::{Id, Identified};

/// What can be compared with, or written to, a field of type `T` and presence `O`.
#[diagnostic::on_unimplemented(message = "this field holds `{T}`, not `{Self}`", label = "expected `{T}`")]
pub trait Operand<T, O> {
    /// Lends the value, or `None`, to `use_value`.
    #[doc(hidden)]
    fn lend<R>(self, use_value: impl FnOnce(Option<&T>) -> R) -> R;
}

macro_rules! operands {
    ($([$($generics:tt)*] $given:ty => $field:ty, $presence:ty, |$this:ident| $value:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Operand<$field, $presence> for $given {
            fn lend<R>(self, use_value: impl FnOnce(Option<&$field>) -> R) -> R {
                let $this = self;
                use_value($value)
            }
        }
    )*};
}

operands! {
    [T, O] T => T, O, |value| Some(&value);
    [T, O] &T => T, O, |value| Some(value);
    [T] Option<T> => T, Maybe, |value| value.as_ref();
    [T] &Option<T> => T, Maybe, |value| value.as_ref();
    [T, O] &Box<T> => T, O, |value| Some(value);
    [T, O] &Arc<T> => T, O, |value| Some(value);
    [O] &str => String, O, |text| Some(&text.to_owned());
    [O] &str => Box<str>, O, |text| Some(&text.into());
    [O] &str => Arc<str>, O, |text| Some(&text.into());
    [O] &str => Cow<'static, str>, O, |text| Some(&text.to_owned().into());
    [M: Identified<Key = String>, O] &str => Id<M>, O, |text| Some(&Id::new(text.to_owned()));
}
