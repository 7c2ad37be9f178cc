//! Checks that run on the server, so that no later stage works on a wrong value.
//!
//! A pipeline has no operator that fails on purpose. These parse a text as a number, and the error quotes it.

use crate::{
    Error,
    bson::{Bson, bson},
    query::{Path, compile::expression::literal},
    schema::{Shape, version::Versions},
    store::target::Target,
};

const MARK: &str = "<odm>";

/// `detail` must depend on the row, or the server would fail while it optimises the pipeline.
fn fail(kind: &str, name: impl Into<Bson>, detail: Bson) -> Bson {
    bson!({ "$toLong": { "$concat": [format!("{MARK}{kind}{MARK}"), name.into(), MARK, detail, MARK] } })
}

/// An integer sum, which the server turns into a double when it outgrows a long.
pub(super) fn fitting(sum: Bson, output: &Path) -> Bson {
    let Shape::Integer { min, max, .. } = output.shape().required() else { return sum };
    let kind = bson!({ "$type": &sum });
    let fits = bson!({ "$and": [{ "$ne": [&kind, "double"] }, { "$gte": [&sum, min] }, { "$lte": [&sum, max] }] });
    bson!({ "$cond": [fits, sum, fail("overflow", literal(output.to_string()), kind)] })
}

/// `row`, unless it is made from a document of a version that the program has no step for.
pub(super) fn of_known_version(target: Target<'_>, row: Bson) -> Bson {
    let versions = &target.model.shape.versions;
    let version = bson!({ "$ifNull": [format!("${}", versions.key), Bson::Null] });
    let text = |value: Bson| bson!({ "$convert": { "input": value, "to": "string", "onError": "?", "onNull": "?" } });
    let is_known = bson!({ "$in": [&version, Versions::stored_values(versions.known())] });
    let found = bson!({ "$concat": [text(version), " ", text("$_id".into())] });
    bson!({ "$cond": [is_known, row, fail("version", target.model.index.to_string(), found)] })
}

/// The typed error of a failed check. Any other error stays as it is.
pub(super) fn typed(target: Target<'_>, error: Error) -> Error {
    let Error::Driver(failure) = &error else { return error };
    let Some(mongodb::error::ErrorKind::Command(refused)) = failure.original().map(|original| &*original.kind) else {
        return error;
    };
    let unknown_version = |model: &str, found: &str| {
        let (model, (found, id)) =
            (target.odm.engine().models.get(model.parse::<usize>().ok()?)?, found.split_once(' ')?);
        let (oldest, newest) = model.shape.versions.known().into_inner();
        let (collection, id, found) = (model.collection.clone(), id.to_owned(), found.parse().unwrap_or(0));
        Some(Error::UnknownVersion { collection, id, found, oldest, newest })
    };
    match refused.message.split(MARK).collect::<Vec<_>>()[..] {
        [_, "overflow", path, ..] => Error::Overflow { path: path.to_owned() },
        [_, "version", model, found, ..] => unknown_version(model, found).unwrap_or(error),
        _ => error,
    }
}
