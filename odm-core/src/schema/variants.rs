//! Polymorphic models: what an enum's variants must share, and the indexes that belong to one of them.

use super::{
    Shape,
    link::{LinkedModel, fields_of, refuse},
};
use crate::{
    Result,
    query::{
        Path, Step,
        compile::{Match, join},
    },
};

pub(super) fn check(model: &LinkedModel) -> Result<()> {
    let Shape::Enum(shape) = model.root.shape() else { return Ok(()) };
    for variant in shape.variants {
        let content = variant.content_shape();
        let id = fields_of(content).iter().find(|field| field.key == "_id");
        // Only a model's own fields know to leave the library's bookkeeping alone.
        let judges_all_keys = matches!(content, Shape::Struct(own) if own.version_key.is_none()
            && (own.deny_unknown || own.fields.iter().any(|field| field.flatten && (field.shape)().has_free_keys())));
        let problem = match id {
            None => "needs an id: add `#[odm(rename = \"_id\")]` to that field of its struct",
            Some(id) if !(id.shape)().is_like(model.id.shape()) => "has an id of another type than the first variant",
            Some(_) if judges_all_keys => "has a flattened map or denies unknown fields; write its fields in the enum",
            Some(_) => continue,
        };
        return refuse(model.shape, &model.root, format!("the variant `{}` {problem}", variant.names[0]));
    }
    Ok(())
}

/// The documents of the variants that `path` leads through. Another variant may use the same key for something else.
pub(super) fn of_own_variants(path: &Path) -> Match {
    let has_tag = |(at, step): (usize, &Step)| {
        let Step::Variant(shape, index) = step else { return None };
        let variant = &shape.variants[*index];
        let names = variant.names.iter().map(|name| (*name).into()).collect();
        Some(Match::one_of(&join(&path.prefix(at).dotted(), variant.tag_key()?), names))
    };
    Match::all(path.steps.iter().take_while(|step| !step.fans_out()).enumerate().filter_map(has_tag))
}
