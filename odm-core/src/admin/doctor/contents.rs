//! The sizes of documents, their keys, and the types of their values.

use super::{Case, Place, Symptom, SymptomKind};
use crate::{
    admin::profile::{Largest, Values, family},
    codec::Tag,
    query::Step,
    schema::{ListKind, Shape, version::overlaps},
};

const MEGABYTE: usize = 1 << 20;
const LARGE: usize = 8 * MEGABYTE;
/// Fewer different keys than this could as well be fields.
const MANY_KEYS: usize = 20;

pub(super) fn large_documents(case: &Case<'_>) -> Vec<Symptom> {
    let Largest { id, bytes, field: (key, field_bytes) } = &case.profile.largest;
    let megabytes = |bytes: &usize| format!("{:.1} MB", *bytes as f64 / MEGABYTE as f64);
    let (id, whole, part) = (id.escape_debug(), megabytes(bytes), megabytes(field_bytes));
    let evidence = format!("document {id} takes {whole} of the 16 MB allowed, {part} of it in this field");
    let fix = "move the field to a model of its own with a `#[reference]` to this one, or bound a list with `#[embed(max = n)]`";
    Vec::from_iter((*bytes >= LARGE).then(|| case.symptom(SymptomKind::LargeDocument, key, evidence, fix)))
}

pub(super) fn data_as_keys(case: &Case<'_>, place: &Place<'_>) -> Option<Symptom> {
    // A declared struct, or a map with a bound, is a choice that has been made.
    let is_struct =
        |shape: Shape| matches!(shape.innermost(), Shape::Struct(_)) && !shape.contains(Shape::has_free_keys);
    if place.data_keys < MANY_KEYS
        || case
            .fields()
            .any(|(own, path, field)| own == place.path && (field.bound().is_some() || is_struct(path.shape())))
    {
        return None;
    }
    let evidence = format!("at least {} different keys, each of which would need an index of its own", place.data_keys);
    let fix =
        "`#[attributes]` on a map stores it as `[{k, v}]`, under one index; convert stored documents with `#[upgrade]`";
    Some(case.symptom(SymptomKind::DataAsKeys, place.path, evidence, fix))
}

pub(super) fn mixed_types(case: &Case<'_>, place: &Place<'_>) -> Option<Symptom> {
    let families = place.values.families();
    // The values of a map, and of a list of `{k, v}`, differ by their key.
    let is_keyed = place.path.ends_with('*')
        || place.path.ends_with(".v") && place.parent.is_some_and(|parent| parent.field("k").is_some());
    let is_geometry = place.is_element && super::arrays::is_geometry(place.path);
    if families.len() < 2 || is_keyed || is_geometry || is_declared_so(case, place) {
        return None;
    }
    let count = |own: &Tag| {
        let count: u64 =
            place.values.types.iter().filter(|(tag, _)| family(*tag) == *own).map(|(_, count)| count).sum();
        format!("{count} {}", if *own == Tag::DOUBLE { "number" } else { own.alias() })
    };
    let what = if place.is_element { "elements" } else { "values" };
    let evidence = format!("{what} by type: {}", families.iter().map(count).collect::<Vec<_>>().join(", "));
    Some(case.symptom(SymptomKind::MixedTypes, place.path, evidence, remedy(place)))
}

/// Whether the models expect the types that are there.
fn is_declared_so(case: &Case<'_>, place: &Place<'_>) -> bool {
    let by_version = case.models().any(|model| {
        let versions = &model.shape.versions;
        versions.known().flat_map(|version| versions.unstable(version)).any(|changed| overlaps(&changed, place.path))
    });
    // Models that share a collection may use one key for different things.
    let shapes: Vec<_> =
        case.fields().filter(|(own, ..)| *own == place.path).map(|(_, path, _)| path.shape()).collect();
    by_version
        || shapes.windows(2).any(|pair| !pair[0].is_like(pair[1]))
        || case.fields_around(place.path).any(|(own, path, _)| {
            let is_loose = match path.shape().innermost() {
                Shape::Any | Shape::Opaque { .. } | Shape::Tuple(_) | Shape::Mixed(_) => true,
                Shape::Enum(shape) => shape.variants.iter().any(|variant| variant.content.is_some()),
                _ => path.steps.iter().any(|step| matches!(step, Step::Variant(..))),
            };
            is_loose || own == place.path && is_covered_by_form(path.shape(), place.values)
        })
}

fn is_covered_by_form(shape: Shape, values: &Values) -> bool {
    let mut others = values.families();
    for sentinel in shape.sentinels() {
        let own = family(Tag(sentinel.element_type() as u8));
        let are_listed =
            |words: &std::collections::BTreeMap<String, u64>| words.keys().all(|word| shape.is_none(&word.into()));
        others.retain(|tag| *tag != own || own == Tag::STRING && !values.words.0.as_ref().is_some_and(are_listed));
    }
    if matches!(shape.required(), Shape::List { kind: ListKind::OneOrMany, .. }) {
        others.retain(|tag| *tag != Tag::ARRAY);
    }
    others.len() < 2 || others == [Tag::STRING, Tag::OBJECT_ID] && matches!(shape.innermost(), Shape::Spelled(_))
}

fn remedy(place: &Place<'_>) -> String {
    let is_field = !place.is_element;
    match place.values.without_sentinels().filter(|(rest, _)| is_field && rest.families().len() == 1) {
        Some((_, sentinels)) => {
            format!("`#[odm(none_as = [{}])]` on an `Option` reads those as `None`", sentinels.join(", "))
        }
        None if place.values.families() == [Tag::STRING, Tag::OBJECT_ID] => {
            "`#[odm(text_or_object_id)]` reads and finds both".to_owned()
        }
        None if is_field && place.values.as_one_or_many().is_some() => {
            "`#[odm(one_or_many)]` on a `Vec` reads a lone value as a list of one".to_owned()
        }
        None => {
            "convert them with `#[upgrade(to = n, with = f)]`, or read them as an `#[odm(untagged)]` enum".to_owned()
        }
    }
}
