//! The one integration test binary. Every test with a database runs on a real server.

mod aggregation;
mod api;
mod buckets;
mod calls;
mod changes;
mod codec;
mod compile_fail;
mod evolution;
mod existing_data;
mod forms;
mod ids;
mod local;
mod queries;
mod random;
mod relations;
mod rollouts;
mod service;
mod shapes;
mod shop;
mod support;
mod sync;
mod transactions;
mod types;
mod versions;
