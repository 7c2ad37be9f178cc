//! Models with `#[key]`, which share a collection and are told apart by the form of their ids.

use super::{
    Shape,
    link::{LinkedModel, refuse},
    model::ModelShape,
    pattern::Pattern,
    version::overlaps,
};
use crate::{Result, bson::Bson, codec::Tag, key::SEPARATOR, query::compile::Match};

/// Deeper than any real hierarchy, so that only a cycle of `under` gets there.
const MAX_LEVELS: usize = 32;

/// The kinds in a model's ids, outermost first.
fn kinds(shape: &'static ModelShape) -> Vec<&'static str> {
    let chain = std::iter::successors(shape.key.as_ref(), |key| key.parent?().key.as_ref());
    let mut kinds: Vec<_> = chain.take(MAX_LEVELS + 1).map(|key| key.kind).collect();
    kinds.reverse();
    kinds
}

pub(super) fn link(models: &mut [LinkedModel]) -> Result<()> {
    for at in 0..models.len() {
        let model = &models[at];
        let mut sharing: Vec<_> = models.iter().filter(|other| other.collection == model.collection).collect();
        sharing.sort_by_key(|other| kinds(other.shape));
        sharing.iter().filter(|other| other.index != at).try_for_each(|other| check_neighbour(model, other))?;
        let (sharing, kind) = (sharing.iter().map(|other| other.index).collect(), pattern(model)?);
        (models[at].sharing, models[at].kind) = (sharing, kind);
    }
    Ok(())
}

fn pattern(model: &LinkedModel) -> Result<Option<Pattern>> {
    let (Some(key), kinds) = (&model.shape.key, kinds(model.shape)) else { return Ok(None) };
    let problem = match key.parent {
        Some(parent) if (parent().collection)() != model.collection => {
            "must be in the collection of the model that it is `under`"
        }
        _ if kinds.len() > MAX_LEVELS => "is `under` itself",
        _ if !matches!(model.id.shape(), Shape::Scalar(Tag::STRING)) => {
            "needs the field `id: Id<Self>` for its `#[key]`"
        }
        _ if model.shape.capped.is_some() => "cannot be `capped`, since other kinds share its collection",
        _ => {
            let levels: Vec<_> = kinds.iter().map(|kind| format!("{kind}{SEPARATOR}[^{SEPARATOR}]*")).collect();
            return Pattern::new(&format!("^{}$", levels.join(&SEPARATOR.to_string()))).map(Some);
        }
    };
    refuse(model.shape, &model.root, problem)
}

/// An index cannot be partial on the form of the id, so a unique or expiring one binds every kind that has its keys.
pub(super) fn check_indexes(models: &[LinkedModel]) -> Result<()> {
    for model in models {
        for other in model.sharing.iter().filter(|at| **at != model.index).map(|at| &models[*at]) {
            let (name, keys) = (other.shape.name, other.root.shape().declared_keys());
            let spans_both = model.indexes.iter().find(|index| {
                ["unique", "expireAfterSeconds"].iter().any(|option| index.options.contains_key(option))
                    && index.keys.keys().all(|own| keys.iter().any(|key| overlaps(key, own)))
            });
            if let Some(index) = spans_both {
                let why =
                    format!("the index `{}` would also bind `{name}`; store the field under another name", index.name);
                return refuse(model.shape, &model.root, why);
            }
        }
    }
    Ok(())
}

fn check_neighbour(model: &LinkedModel, other: &LinkedModel) -> Result<()> {
    let name = other.shape.name;
    let validation = |model: &LinkedModel| (model.shape.validation.level, model.shape.validation.action);
    let problem = match () {
        _ if model.shape.key.is_none() || other.shape.key.is_none() => {
            format!("shares the collection `{}` with `{name}`; give each its own, or each a `#[key]`", model.collection)
        }
        _ if kinds(model.shape) == kinds(other.shape) => format!("has the same `#[key]` as `{name}`"),
        _ if model.shard_pattern() != other.shard_pattern() => format!("needs the shard key of `{name}`"),
        _ if validation(model) != validation(other) => format!("needs the validation level and action of `{name}`"),
        _ => return Ok(()),
    };
    refuse(model.shape, &model.root, problem)
}

impl LinkedModel {
    /// Whether this model stands for its collection, of all that share it.
    pub(crate) fn leads_collection(&self) -> bool {
        self.sharing.first() == Some(&self.index)
    }

    /// The id of the model's entry in the catalogue.
    pub(crate) fn catalogue_id(&self) -> String {
        [vec![self.collection.as_str()], kinds(self.shape)].concat().join(&SEPARATOR.to_string())
    }

    /// Whether a stored id of the collection is one of this model's.
    pub(crate) fn owns(&self, id: &Bson) -> bool {
        self.kind.as_ref().is_none_or(|kind| id.as_str().is_some_and(|id| kind.is_match(id)))
    }

    /// `filter`, among the documents of this model.
    pub(crate) fn of_own_kind(&self, filter: Match) -> Match {
        let names_own_id = |part: &Match| matches!(part, Match::Op { key, operator: "$eq", operand, negated: false } if key == "_id" && self.owns(operand));
        match &self.kind {
            Some(kind) if !filter.conjuncts().iter().any(names_own_id) => {
                filter.and(Match::op("_id", "$regex", kind.for_server()))
            }
            _ => filter,
        }
    }
}
