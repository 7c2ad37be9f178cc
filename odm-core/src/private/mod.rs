//! Everything that generated code names. It is no public API.
#![allow(missing_docs)]

mod builder;
pub mod check;
mod functions;
mod paths;
mod probes;

pub use core::{
    any::TypeId,
    marker::PhantomData,
    option::Option::{self, None, Some},
    result::Result::{self, Err, Ok},
};

pub use builder::*;
pub use functions::*;
pub use paths::*;
pub use probes::*;
pub use serde;

pub use crate::{
    Id, Identified,
    bson::{Bson, oid::ObjectId},
    codec::{
        CodecError, Fields, Form, Raw, Reader, Stored, Tag, Variant, Writer, form,
        value::{decode, encode},
    },
    key::{Key, Keyed},
    query::{
        Filter, Patch, Update,
        kind::{self, HasFields},
        view,
    },
    schema::{
        EnumShape, FieldShape, Model, Shape, StructShape, Tagging, VariantShape,
        constraint::Constraint,
        declaration::Declaration,
        index::{IndexDeclaration, IndexKey},
        model::{BucketShape, KeyShape, ModelShape, QueueModel, QueueShape, TreeModel, Validation},
        version::{Change, Converter, VersionStep, Versions},
    },
};

pub mod declaration {
    pub use crate::schema::declaration::*;
}

pub type Coded<T> = Result<T, CodecError>;

pub const NO_SLOT: usize = usize::MAX;

#[cfg(feature = "local")]
pub async fn open_for_test(database: mongodb::Database, schema: crate::Schema) -> crate::Odm {
    let open = async {
        let db = crate::Odm::new(database, schema).await?;
        db.sync().await.map(|_| db)
    };
    open.await.unwrap_or_else(|error| panic!("cannot prepare the test's database: {error}"))
}
