//! Typed paths, filters, sorts and updates. They are plain values; nothing here does I/O.

pub(crate) mod apply;
pub(crate) mod arithmetic;
pub(crate) mod compile;
pub(crate) mod condition;
pub(crate) mod edit;
mod equality;
mod field;
mod filter;
mod flattened;
pub mod kind;
mod operand;
pub(crate) mod paging;
mod path;
pub(crate) mod sort;
mod untyped;
pub(crate) mod update;
#[doc(hidden)]
pub mod view;

#[doc(hidden)]
pub use condition::Condition;
pub use field::{Field, FieldRef, Length};
pub use filter::Filter;
pub use operand::Operand;
#[doc(hidden)]
pub use path::Path;
pub(crate) use path::Step;
pub use sort::{Sort, SortOptions};
pub use update::{Patch, Update};
pub use view::View;

use crate::codec::{Form, Plain};

/// The typed paths of a `T`, as the closures of `filter`, `sort` and `set` receive them.
pub type Fields<T, F = Plain> = Handle<T, T, F, kind::Always, kind::Open>;

/// The path handle that a value of type `T` in form `F` offers inside `M`.
pub type Handle<M, T, F, O, A> = <<F as Form<T>>::Kind as kind::Kind>::Handle<M, T, O, A>;
