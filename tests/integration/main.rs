//! The one integration test binary. Every test with a database runs on a real server.

mod codec;
mod compile_fail;
mod local;
mod queries;
mod relations;
mod shop;
mod support;
mod transactions;
mod versions;
