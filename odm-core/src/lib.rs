//! A MongoDB ODM in which a schema-design pattern is one attribute.
//!
//! ```
//! use odm_core::prelude::*;
//!
//! #[derive(Debug, Model)]
//! #[odm(collection = "authors")]
//! struct Author {
//!     id: Id<Author>,
//!     name: String,
//!     #[computed(count(Post), by = author)]
//!     posts: i64,
//! }
//!
//! #[derive(Debug, Model)]
//! #[odm(collection = "posts")]
//! struct Post {
//!     id: Id<Post>,
//!     #[extended_ref(author_name = name)]
//!     author: Id<Author>,
//!     author_name: String,
//! }
//!
//! # #[cfg(feature = "driver")]
//! async fn publish(uri: &str) -> odm_core::Result<Vec<Post>> {
//!     let db = Odm::connect(uri, schema![Author, Post]).await?;
//!     db.sync().await?; // collections, validators and indexes
//!
//!     let ada = db.insert(Author::builder().name("Ada").build()).await?;
//!     db.insert(Post::builder().author(ada.id).build()).await?; // counted in `posts`
//!     db.update::<Author>(ada.id).set(|a| a.name().set("Ada King")).await?; // copied to `author_name`
//!     db.find::<Post>().filter(|p| p.author_name().starts_with("Ada")).await
//! }
//! # schema![Author, Post].check().unwrap();
//! ```
//!
//! [`Model`](macro@Model) derives a collection's codec, typed paths, validator and indexes, and `Odm` has the calls.
//! The book, in the repository's `book` directory, has a page for each pattern and a reference of the attributes.
#![warn(missing_docs)]
// Without the driver nothing runs a query, so the parts of the pure layers that only the store calls are idle.
#![cfg_attr(not(feature = "driver"), allow(dead_code, unused_imports))]

// Lets the derives be used inside this crate.
extern crate self as odm_core;

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;
#[cfg(feature = "driver")]
pub mod admin;
pub mod attribute;
#[cfg(feature = "cli")]
pub mod cli;
pub mod codec;
mod error;
pub mod geo;
mod id;
pub mod key;
#[cfg(feature = "local")]
pub mod local;
#[cfg(feature = "driver")]
pub mod patterns;
pub mod query;
pub mod schema;
#[cfg(feature = "driver")]
pub mod store;

#[cfg(not(any(feature = "driver", feature = "bson-3")))]
pub use bson2 as bson;
#[cfg(all(not(feature = "driver"), feature = "bson-3"))]
pub use bson3 as bson;
pub use error::{Error, Result, Violation};
pub use id::{Generate, Id, IntoId};
#[cfg(feature = "driver")]
pub use mongodb::{self, bson};
#[cfg(feature = "local")]
pub use odm_derive::test;
pub use odm_derive::{Embedded, Model, View};
pub use query::View;
pub use schema::{Identified, Model, Schema};
#[cfg(feature = "driver")]
pub use store::Odm;

/// What most programs need: `use odm_core::prelude::*`.
pub mod prelude {
    #[cfg(feature = "driver")]
    pub use crate::Odm;
    pub use crate::{
        Embedded, Id, Identified, Model, Schema, View,
        bson::{DateTime, oid::ObjectId},
        query::{Fields, Filter, Sort, SortOptions, Update},
        schema,
    };
}
