//! Arrays that are too long, or free to become so.

use super::{Case, Place, Symptom, SymptomKind};
use crate::{
    admin::{counted, profile::Arrays},
    codec::Tag,
    schema::{FieldShape, Shape, declaration::Declaration},
};

const HUGE: u64 = 1_000;
/// An array is an outlier if it is this many times as long as the mean.
const OUTLIER: u64 = 10;
/// The lists of a GeoJSON value, which describe one shape and do not grow.
const GEOMETRY: [&str; 2] = ["coordinates", "geometries"];

pub(super) fn is_geometry(path: &str) -> bool {
    path.rsplit('.').next().is_some_and(|key| GEOMETRY.contains(&key))
}

pub(super) fn huge(case: &Case<'_>, place: &Place<'_>) -> Option<Symptom> {
    let arrays = place.values.arrays.as_deref()?;
    let of_fields = case.fields().filter(|(own, ..)| *own == place.path).filter_map(|(.., field)| field.bound());
    let buckets = case.models().filter_map(|model| model.shape.bucket.as_ref());
    let bound =
        of_fields.chain(buckets.filter(|bucket| bucket.events_key == place.path).map(|bucket| bucket.max)).max();
    if arrays.longest <= HUGE.max(bound.unwrap_or(0) as u64) || is_geometry(place.path) {
        return None;
    }
    let mean = arrays.items.total() / arrays.count;
    let evidence = format!(
        "{} elements in document {}; the mean over {} is {mean}",
        arrays.longest,
        arrays.longest_in.escape_debug(),
        counted(arrays.count, "array"),
    );
    Some(case.symptom(SymptomKind::HugeArray, place.path, evidence, remedy(arrays, mean)))
}

fn remedy(arrays: &Arrays, mean: u64) -> &'static str {
    let fields = arrays.items.objects.as_ref().map(|objects| objects.split().fields).unwrap_or_default();
    if fields.iter().any(|field| field.values.has(Tag::DATE)) {
        "store these events as a model with `#[bucket(key = .., time = ..)]`, or keep the newest with `#[embed(keep_last = n)]`"
    } else if mean * OUTLIER <= arrays.longest && arrays.items.objects.is_none() && !arrays.items.has_fraction {
        "few are this long, so `#[outlier(max = n)]` can move the rest of them to a side collection"
    } else {
        "make the elements a model with a `#[reference]` to this one, and keep the first few here with `#[subset(..)]`"
    }
}

/// The length of a tree's links, and of a map that is stored as a list, is the pattern's business.
fn is_free_to_grow(field: &FieldShape) -> bool {
    let is_pattern = |declared: &Declaration| matches!(declared, Declaration::Tree { .. } | Declaration::Attributes);
    field.bound().is_none() && !field.declared.iter().any(is_pattern)
}

pub(super) fn unbounded(case: &Case<'_>) -> Vec<Symptom> {
    let mut lists: Vec<(&str, Option<u64>)> = case
        .fields()
        .filter(|(_, path, field)| matches!(path.shape().required(), Shape::List { .. }) && is_free_to_grow(field))
        // A copy is as long as its source, which is judged where it is declared.
        .filter(|(own, ..)| !is_geometry(own) && !case.fields_around(own).any(|(.., field)| field.is_owned()))
        .map(|(own, ..)| (own, None))
        .collect();
    case.walk(&mut |place| {
        let lists = lists.iter_mut().filter(|(own, _)| *own == place.path && !place.is_element);
        lists.for_each(|(_, longest)| *longest = place.values.arrays.as_ref().map(|arrays| arrays.longest));
    });
    let symptom = |(path, longest): (&str, Option<u64>)| {
        let seen = longest.map(|len| format!("; the longest that was read has {}", counted(len, "element")));
        let evidence = format!("nothing limits its length{}", seen.unwrap_or_default());
        let fix = "`#[embed(max = n)]` refuses more, and `#[embed(keep_last = n)]` drops the oldest";
        case.symptom(SymptomKind::UnboundedArray, path, evidence, fix)
    };
    // One that is huge already has been reported as that.
    lists.into_iter().filter(|(_, longest)| longest.is_none_or(|len| len <= HUGE)).map(symptom).collect()
}
