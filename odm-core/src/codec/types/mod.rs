//! [`Stored`](super::Stored) for the types that the library knows.

mod bson;
pub(super) mod containers;
mod dates;
mod foreign;
mod maps;
mod numbers;
mod text;
