//! References whose referrers can only be found by reading the whole collection.

use std::collections::HashSet;

use futures_util::TryStreamExt;
use mongodb::Database;

use super::{Case, Place, Symptom, SymptomKind, UNAUTHORIZED, indexes};
use crate::{
    Error, Model, Result,
    admin::profile::Listed,
    bson::{Document, doc, oid::ObjectId},
    schema::{
        declaration::{Declaration, Role},
        outlier::Overflow,
    },
};

/// Whether some index finds the documents by `path`, within a tenant if they have one.
fn is_indexed(case: &Case<'_>, path: &str) -> bool {
    let tenants: Vec<_> = case.models().filter_map(|model| Some(model.role(Role::Tenant)?.dotted())).collect();
    let serves = |index: &Document| {
        let keys = indexes::keys(index);
        let first =
            keys.iter().map(|(key, _)| key.as_str()).find(|key| *key == path || !tenants.iter().any(|own| own == key));
        let is_below =
            |wildcard: &str| wildcard.strip_suffix("$**").is_some_and(|own| format!("{path}.").starts_with(own));
        !indexes::is_set(index, "hidden") && first.is_some_and(|first| first == path || is_below(first))
    };
    case.indexes.as_ref().is_none_or(|indexes| indexes.iter().any(serves))
}

/// The declared references for which the models have an index: each one's path, and its target's collection.
pub(super) fn needed(case: &Case<'_>) -> Vec<(String, String)> {
    let first_keys: Vec<_> =
        case.models().flat_map(|model| &model.indexes).filter_map(|index| index.keys.keys().next()).collect();
    let name = case.name;
    let references = case.fields().flat_map(|(own, _, field)| {
        field.declared.iter().filter_map(move |declared| match declared {
            Declaration::Reference(reference) => Some((own, ((reference.target)().collection)())),
            Declaration::Tree { .. } => Some((own, name.to_owned())),
            _ => None,
        })
    });
    let with_index = |(own, target): (&str, String)| {
        let key = first_keys.iter().find(|key| key.strip_suffix(".$id").unwrap_or(key) == own)?;
        Some((key.to_string(), target))
    };
    references.filter_map(with_index).collect()
}

pub(super) fn declared(case: &Case<'_>) -> Vec<Symptom> {
    let symptom = |(path, target): (String, String)| {
        let evidence = format!("it is declared to refer to `{target}`, and its index is not in the database");
        case.symptom(SymptomKind::UnindexedReference, &path, evidence, "run `sync`")
    };
    needed(case).into_iter().filter(|(path, _)| !is_indexed(case, path)).map(symptom).collect()
}

/// A field of ObjectIds without an index. It is a reference if they are the ids of documents.
pub(super) struct Suspect {
    symptom: Symptom,
    ids: Vec<ObjectId>,
}

pub(super) fn suspect(case: &Case<'_>, place: &Place<'_>) -> Option<Suspect> {
    let is_declared = case.fields_around(place.path).any(|(.., field)| {
        field.is_owned()
            || field
                .declared
                .iter()
                .any(|declared| matches!(declared, Declaration::Reference(_) | Declaration::Tree { .. }))
    });
    // The events of a bucket are found by its key alone, and the overflow of an outlier by its owner.
    let is_keyed =
        case.models().any(|model| model.shape.bucket.is_some() || model.shape.type_id == Overflow::model().type_id);
    if place.values.ids.is_empty() || place.is_in_map || is_declared || is_keyed || is_indexed(case, place.path) {
        return None;
    }
    let fix = "`#[reference]` checks it and indexes it; `#[odm(index)]` only indexes it";
    let symptom = case.symptom(SymptomKind::UnindexedReference, place.path, String::new(), fix);
    (place.path != "_id").then(|| Suspect { symptom, ids: place.values.ids.clone() })
}

/// Looks for the ids of all suspects at once, in each collection that has an index on `_id`.
pub(super) async fn confirm(
    mut suspects: Vec<Suspect>,
    database: &Database,
    listed: &[Listed],
) -> Result<Vec<Symptom>> {
    let mut symptoms = Vec::new();
    for target in listed.iter().filter(|listed| !listed.is_view && !listed.is_time_series) {
        let ids: Vec<_> = suspects.iter().flat_map(|suspect| suspect.ids.iter().copied()).collect();
        if ids.is_empty() {
            break;
        }
        let collection = database.collection::<Document>(&target.name);
        let found = collection.find(doc! { "_id": { "$in": ids } }).projection(doc! { "_id": 1 }).await;
        let found: Vec<Document> = match found.map_err(Error::from) {
            Err(error) if error.server_code() == Some(UNAUTHORIZED) => continue,
            cursor => cursor?.try_collect().await?,
        };
        let found: HashSet<_> = found.iter().filter_map(|document| document.get_object_id("_id").ok()).collect();
        let hits = |suspect: &Suspect| suspect.ids.iter().filter(|id| found.contains(id)).count();
        symptoms.extend(suspects.extract_if(.., |suspect| hits(suspect) > 0).map(|suspect| {
            let (hits, tried, target) = (hits(&suspect), suspect.ids.len(), target.name.escape_debug());
            let evidence = format!("{hits} of {tried} values tried are ids in `{target}`, and no index begins with it");
            Symptom { evidence, ..suspect.symptom }
        }));
    }
    Ok(symptoms)
}
