//! Documents that a migration has not reached.

use super::{Case, Symptom, SymptomKind};
use crate::{
    Result,
    admin::{counted, profile::VERSION_KEY},
    query::compile::join,
    store::target::Target,
};

/// Where programs keep a document's version. Mongoose's `__v` counts writes, and is not among them.
const KEYS: [&str; 3] = [VERSION_KEY, "schema_version", "schemaVersion"];

pub(super) async fn leftovers(case: &Case<'_>) -> Result<Vec<Symptom>> {
    let Some(declared) = &case.declared else {
        return Ok(KEYS.into_iter().filter_map(|key| in_sample(case, key, None)).collect());
    };
    let mut symptoms = Vec::new();
    for model in &declared.models {
        let (target, versions) = (Target::plain(declared.odm, model.index), &model.shape.versions);
        let oldest = *versions.known().start();
        symptoms.extend(in_sample(case, versions.key, Some(oldest.into())));
        if oldest < versions.current && !model.shape.is_time_series() {
            // Leftovers are few by nature, so a sample would miss them. The version has an index.
            let count = target.count(target.holding(oldest..versions.current).render(), Default::default()).await?;
            let evidence = format!("{} older than version {}", counted(count, "document"), versions.current);
            let fix = "run `migrate` once older releases are retired; the `#[upgrade]` steps can then be deleted";
            let owner = if model.sharing.len() > 1 { model.shape.name } else { "" };
            symptoms.extend(
                (count > 0).then(|| case.symptom(SymptomKind::OldVersions, &join(owner, versions.key), evidence, fix)),
            );
        }
    }
    Ok(symptoms)
}

/// The sampled documents below the oldest version that has a step, or else below the newest that is stored.
fn in_sample(case: &Case<'_>, key: &str, oldest_known: Option<i64>) -> Option<Symptom> {
    let (root, field) = (&case.profile.root, case.profile.root.field(key));
    // The version of an event lies inside its bucket, and models that share a collection each count their own.
    if case.models().any(|model| model.shape.bucket.is_some() || model.sharing.len() > 1) {
        return None;
    }
    let mut counts = field.map_or(Some(Default::default()), |field| field.values.wholes.0.clone())?;
    *counts.entry(1).or_default() +=
        root.count - field.map_or(0, |field| field.present.saturating_sub(field.values.nulls));
    counts.retain(|_, count| *count > 0);
    let least = oldest_known.or(counts.keys().next_back().copied())?;
    let older: u64 = counts.range(..least).map(|(_, count)| count).sum();
    let unreadable = if oldest_known.is_some() { ", and no step reads them" } else { "" };
    let evidence =
        format!("{older} of {} read are older than version {least}{unreadable}", counted(root.count, "document"));
    let fix = "declare `#[schema_version(n)]` with an `#[upgrade(to = ..)]` for each step, then run `migrate`";
    (older > 0).then(|| case.symptom(SymptomKind::OldVersions, key, evidence, fix))
}
