//! The handles of the patterns that have calls of their own.

// Each pattern is a module, plugged into the store as a rule or a layout.

mod accumulator;
mod attribute;
mod bucket;
mod children;
mod copies;
mod family;
mod function;
mod keep_last;
mod mirror;
mod outlier;
mod polymorphic;
mod queue;
mod reference;
mod subset;
mod total;
mod tree;
mod unique;

pub use family::Family;
pub use outlier::Members;
pub use queue::{Claim, DeadLetter, Queue};
pub use tree::{Node, Tree};

use crate::{
    query::Path,
    schema::link::{Derivation, Linked, LinkedModel},
    store::rule::{Layout, Rule},
};

/// The rules of a schema, in the order in which they prepare a document.
pub(crate) fn rules(linked: &Linked) -> Vec<Box<dyn Rule>> {
    let mut rules: Vec<Box<dyn Rule>> = Vec::new();
    rules.extend(linked.models.iter().filter_map(keep_last::KeepLast::of).map(|rule| Box::new(rule) as _));
    rules.extend(linked.models.iter().flat_map(attribute::DistinctKeys::of).map(|rule| Box::new(rule) as _));
    rules.extend(linked.models.iter().filter_map(tree::rule));
    rules.extend(linked.models.iter().flat_map(outlier::Spilling::of).map(|rule| Box::new(rule) as _));
    for derivation in &linked.derivations {
        rules.push(match derivation.clone() {
            Derivation::Relation(relation) => Box::new(reference::Reference::new(relation, linked)),
            Derivation::Function(function) => Box::new(function::Computed::new(function, linked)),
            Derivation::Total(total) => Box::new(total::rule(total, linked)),
            Derivation::Subset(subset) => Box::new(subset::rule(subset, linked)),
        });
    }
    rules.extend(linked.models.iter().flat_map(unique::AcrossVersions::of).map(|rule| Box::new(rule) as _));
    rules
}

pub(crate) fn layout(model: &LinkedModel) -> Option<Box<dyn Layout>> {
    Some(bucket::layout(model, model.shape.bucket.as_ref()?))
}

/// Names a rule by where its field is stored, which outlives the Rust names.
fn name(kind: &str, model: &LinkedModel, field: &Path) -> String {
    format!("the {kind} `{}.{}`", model.catalogue_id(), field.dotted())
}

fn prefixes<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Vec<String> {
    paths.into_iter().map(Path::declared_prefix).collect()
}
