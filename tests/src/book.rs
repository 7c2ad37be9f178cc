//! The Rust blocks of the README and the book, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../book/src/getting-started.md")]
mod getting_started {}

#[doc = include_str!("../../book/src/embed.md")]
mod embed {}

#[doc = include_str!("../../book/src/reference.md")]
mod reference {}

#[doc = include_str!("../../book/src/extended-ref.md")]
mod extended_ref {}

#[doc = include_str!("../../book/src/computed.md")]
mod computed {}

#[doc = include_str!("../../book/src/bucket.md")]
mod bucket {}

#[doc = include_str!("../../book/src/outlier.md")]
mod outlier {}

#[doc = include_str!("../../book/src/attribute.md")]
mod attribute {}

#[doc = include_str!("../../book/src/polymorphic.md")]
mod polymorphic {}

#[doc = include_str!("../../book/src/tree.md")]
mod tree {}

#[doc = include_str!("../../book/src/single-collection.md")]
mod single_collection {}

#[doc = include_str!("../../book/src/queue.md")]
mod queue {}

#[doc = include_str!("../../book/src/versions.md")]
mod versions {}

#[doc = include_str!("../../book/src/validators-and-sync.md")]
mod validators_and_sync {}

#[doc = include_str!("../../book/src/types.md")]
mod types {}

#[doc = include_str!("../../book/src/queries.md")]
mod queries {}

#[doc = include_str!("../../book/src/writes.md")]
mod writes {}

#[doc = include_str!("../../book/src/aggregation.md")]
mod aggregation {}

#[doc = include_str!("../../book/src/change-streams.md")]
mod change_streams {}

#[doc = include_str!("../../book/src/transactions-and-upkeep.md")]
mod transactions_and_upkeep {}

#[doc = include_str!("../../book/src/testing.md")]
mod testing {}

#[doc = include_str!("../../book/src/embed-or-reference.md")]
mod embed_or_reference {}

#[doc = include_str!("../../book/src/command-line.md")]
mod command_line {}

#[doc = include_str!("../../book/src/operations.md")]
mod operations {}

#[doc = include_str!("../../book/src/from-the-driver.md")]
mod from_the_driver {}

#[doc = include_str!("../../book/src/from-mongoose.md")]
mod from_mongoose {}

#[doc = include_str!("../../book/src/stored-formats.md")]
mod stored_formats {}

#[doc = include_str!("../../book/src/architecture.md")]
mod architecture {}

#[doc = include_str!("../../book/src/sharding.md")]
mod sharding {}

#[doc = include_str!("../../book/src/guarantees.md")]
mod guarantees {}
