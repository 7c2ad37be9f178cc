//! What the derives declare, and what follows from it: validators, indexes and version steps.

mod bucket;
pub(crate) mod constraint;
pub(crate) mod declaration;
mod export;
mod fields;
pub(crate) mod index;
mod kinds;
pub(crate) mod link;
mod map;
mod members;
pub(crate) mod merge;
pub(crate) mod model;
pub(crate) mod natural;
pub(crate) mod order;
pub(crate) mod outlier;
pub(crate) mod pattern;
pub(crate) mod queue;
mod shape;
mod shard;
mod spelling;
pub(crate) mod tree;
pub(crate) mod validator;
mod variants;
pub(crate) mod version;

pub use export::ExportError;
#[cfg(feature = "cli")]
pub(crate) use export::to_json;
pub use map::{Map, MapEdge, MapEdgeKind, MapNode};
pub use model::{Identified, Model, QueueModel, TreeModel};
pub(crate) use shape::{BOOKKEEPING, EXACT_DOUBLE};
pub use shape::{EnumShape, FieldShape, ListKind, Shape, ShapeFn, StructShape, Tagging, VariantShape};
pub use spelling::Spelling;

use crate::{Result, bson::Document};

/// The models of one database. [`schema!`](crate::schema!) builds it.
#[derive(Clone, Default)]
pub struct Schema {
    models: Vec<&'static model::ModelShape>,
}

/// Lists the models of a database: `schema![Customer, Order]`.
#[macro_export]
macro_rules! schema {
    ($($model:ty),* $(,)?) => {
        $crate::Schema::new()$(.with::<$model>())*
    };
}

impl Schema {
    /// A schema without models.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model.
    #[must_use]
    pub fn with<M: Model>(mut self) -> Self {
        if self.models.iter().all(|known| known.type_id != M::model().type_id) {
            self.models.push(M::model());
        }
        self
    }

    /// Checks that the declarations fit together, as `connect` does, without a database.
    pub fn check(&self) -> Result<()> {
        self.link().map(drop)
    }

    /// Each collection's name and validator, `{"$jsonSchema": ..}`, as `sync` installs it.
    pub fn validators(&self) -> Result<Vec<(String, Document)>> {
        let models = self.link()?.models;
        let render = |model: &link::LinkedModel| (model.collection.clone(), validator::render(&models, model, |_| 0));
        Ok(models
            .iter()
            .filter(|model| model.leads_collection() && !model.shape.is_time_series())
            .map(render)
            .collect())
    }

    pub(crate) fn link(&self) -> Result<link::Linked> {
        link::Linked::new(&self.models)
    }
}

impl std::fmt::Debug for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.models.iter().map(|model| model.name)).finish()
    }
}

/// Decodes a stored document of `M`, upgrading it in memory if it has another version.
///
/// This is what every read does; use it on bytes that came from the driver.
pub fn decode<M: Model>(bytes: &[u8]) -> Result<M> {
    version::decode(bytes)
}
