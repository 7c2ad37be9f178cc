//! `#[outlier]`: the side collection of a list, as a model of its own that refers to the owner.

use super::{
    Shape,
    declaration::{Declaration, OnDelete},
    index::Index,
    link::{Derivation, LinkedModel, Relation, refuse},
};
use crate::{
    Model, Result,
    bson::{Bson, doc, oid::ObjectId},
    query::Path,
};

/// A member that its owner has no room for. Both are in their natural forms.
#[derive(Model)]
#[odm(collection = "overflow", no_builder)]
pub(crate) struct Overflow {
    pub id: ObjectId,
    pub owner: Bson,
    pub member: Bson,
}

#[derive(Clone)]
pub(crate) struct Outlier {
    pub list: Path,
    pub flag: Path,
    pub max: usize,
    /// The position of the side collection's model.
    pub overflow: usize,
}

/// Adds a model for each outlier's overflow, and returns the relations by which it goes with its owner.
pub(super) fn link(models: &mut Vec<LinkedModel>) -> Result<Vec<Derivation>> {
    let mut relations = Vec::new();
    for owner in 0..models.len() {
        let declared: Vec<_> = models[owner].declarations().map(|(path, declared)| (path.clone(), declared)).collect();
        for (list, declared) in declared {
            let (&Declaration::Outlier { max, flag }, model) = (declared, &models[owner]) else { continue };
            check(model, &list)?;
            let mut side = LinkedModel::new(models.len(), Overflow::model())?;
            side.collection = format!("{}.{}", model.catalogue_id(), list.dotted());
            side.indexes.push(Index::new(doc! { "owner": 1, "member": 1 }, doc! { "unique": true }));
            let field = Overflow::fields().owner().path;
            relations.push(Derivation::Relation(Relation {
                child: side.index,
                target: owner,
                slots: field.clone(),
                ids: field.clone(),
                field,
                key: model.id.clone(),
                on_delete: OnDelete::Cascade,
                mirror: None,
                copies: Vec::new(),
            }));
            let outlier = Outlier { flag: model.root.member(flag), list, max, overflow: side.index };
            models[owner].outliers.push(outlier);
            models.push(side);
        }
    }
    Ok(relations)
}

fn check(model: &LinkedModel, list: &Path) -> Result<()> {
    let is_scalar = |item: Shape| {
        item.is_plain_scalar() && !matches!(item, Shape::Float { .. }) || matches!(item, Shape::Spelled(_))
    };
    let is_own = |declared: &Declaration| {
        matches!(declared, Declaration::Outlier { .. } | Declaration::Copied | Declaration::Owned { .. })
    };
    let problem = match list.shape() {
        _ if list.steps.len() > 1 || model.shape.bucket.is_some() => {
            "an outlier belongs on a field of a model with an id"
        }
        _ if !list.field().is_some_and(|field| field.declared.iter().all(is_own)) => {
            "references and constraints would not reach the overflow of an outlier; remove them"
        }
        _ if model.shape.versions.changes(&list.dotted()) => {
            "a version step would not reach the overflow of an outlier; migrate and delete the step first, or rename only the Rust field"
        }
        Shape::List { item, .. } if is_scalar(item()) => return Ok(()),
        _ => "the members of an outlier are ids, text, integers or dates, in a list that is no `Option`",
    };
    refuse(model.shape, list, problem)
}
