//! Changing a document that a later release stored, which can hold more than this release's steps give back.

use super::{diff::Diff, flush::with_paths};
use crate::{
    Error, Result,
    bson::Bson,
    codec::{Raw, to_bytes},
    error::show_id,
    schema::{
        model::ModelShape,
        version::{Change, overlaps},
    },
};

/// `stored`, which has a later `version` and reads as `before`, changed so that it reads as `after`.
pub(super) fn changed(
    model: &ModelShape,
    (version, stored): (u32, &Bson),
    before: &Bson,
    after: &Bson,
) -> Result<Bson> {
    let current = model.versions.current;
    let forward =
        |image: &Bson| Ok::<_, Error>(Raw::document(&model.convert(&to_bytes(image)?, current, version)?).to_bson()?);
    let refuse = |reason: String| {
        let id = show_id(stored.as_document().and_then(|fields| fields.get("_id")));
        Err(Error::Upgrade { collection: (model.collection)(), id, from: current, to: version, reason })
    };
    let paths = |old: &Bson, new: &Bson| {
        Diff::between(old, new).map_or(vec![String::new()], |diff| diff.paths().cloned().collect())
    };
    let among = |paths: &[String], path: &str| paths.iter().any(|other| overlaps(other, path));

    let written = paths(before, after);
    for step in model.versions.steps.iter().filter(|step| step.to == current + 1 && step.each.is_none()) {
        if let Change::Remove(path) = step.change
            && written.iter().any(|written| written.len() >= path.len() && overlaps(written, path))
        {
            return refuse(format!("that version has no `{path}`, so the write would be lost; stop writing it"));
        }
    }

    let (unchanged, changed) = (forward(before)?, forward(after)?);
    let (lost, changes) = (paths(stored, &unchanged), paths(&unchanged, &changed));
    match changes.iter().find(|path| among(&lost, path)) {
        _ if lost.is_empty() => Ok(changed),
        Some(path) => {
            refuse(format!("`back` loses part of `{path}`, which the write would replace; let it keep that part"))
        }
        None => with_paths(stored, &changed, changes.iter()),
    }
}
