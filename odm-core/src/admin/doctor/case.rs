//! What is known about one collection: its documents, its indexes, and what its models declare.

use super::{Symptom, SymptomKind};
use crate::{
    Odm,
    admin::profile::{Objects, Profile, Values},
    bson::Document,
    query::{Path, compile::join},
    schema::{FieldShape, link::LinkedModel},
};

pub(super) struct Case<'a> {
    pub name: &'a str,
    pub profile: Profile,
    /// As the server lists them. `None` for a view, and for a collection that does not exist yet.
    pub indexes: Option<Vec<Document>>,
    pub declared: Option<Declared<'a>>,
}

pub(super) struct Declared<'a> {
    pub odm: &'a Odm,
    pub models: Vec<&'a LinkedModel>,
    /// Each field, by the path at which the collection stores it.
    pub fields: Vec<(String, Path)>,
}

/// The values at one path, or the elements of the arrays there.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub path: &'a str,
    pub values: &'a Values,
    /// The documents whose field this is.
    pub parent: Option<&'a Objects>,
    pub is_in_map: bool,
    pub is_element: bool,
    /// How many different keys of the documents here are data.
    pub data_keys: usize,
}

impl<'a> Declared<'a> {
    pub fn collections(odm: &Odm) -> Vec<String> {
        let names = odm.engine().models.iter().map(|model| odm.site().collection(model).name().to_owned());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn of(odm: &'a Odm, collection: &str) -> Option<Self> {
        let models = odm.engine().models.iter().filter(|model| odm.site().collection(model).name() == collection);
        let models: Vec<_> = models.collect();
        let fields =
            models.iter().flat_map(|model| model.outline().into_iter().map(|path| (stored(model, &path), path)));
        let fields = fields.collect();
        (!models.is_empty()).then_some(Self { odm, models, fields })
    }
}

/// Where the collection stores a field, with `*` for the keys of a map.
fn stored(model: &LinkedModel, path: &Path) -> String {
    let keys = path.steps.iter().filter_map(|step| match step {
        crate::query::Step::Values { .. } => Some("*"),
        other => other.keys().first().copied(),
    });
    let own = keys.collect::<Vec<_>>().join(".");
    match model.shape.bucket.as_ref().filter(|bucket| !bucket.native) {
        Some(bucket) if bucket.key.iter().all(|at| model.root.member(*at).dotted() != path.prefix(1).dotted()) => {
            join(bucket.events_key, &own)
        }
        _ => own,
    }
}

impl Case<'_> {
    pub fn symptom(&self, kind: SymptomKind, subject: &str, evidence: String, fix: impl Into<String>) -> Symptom {
        Symptom { kind, collection: self.name.to_owned(), subject: subject.to_owned(), evidence, fix: fix.into() }
    }

    pub fn models(&self) -> impl Iterator<Item = &LinkedModel> {
        self.declared.iter().flat_map(|declared| &declared.models).copied()
    }

    /// Each declared field, with its stored path.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Path, &'static FieldShape)> {
        let fields = self.declared.iter().flat_map(|declared| &declared.fields);
        fields.filter_map(|(stored, path)| Some((stored.as_str(), path, path.field()?)))
    }

    /// The declared fields that are stored at `path`, or that hold it.
    pub fn fields_around(&self, path: &str) -> impl Iterator<Item = (&str, &Path, &'static FieldShape)> {
        let holds =
            move |own: &str| path.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        self.fields().filter(move |(own, ..)| holds(own))
    }

    /// Visits the documents themselves, and then every place inside them.
    pub fn walk(&self, visit: &mut dyn FnMut(&Place<'_>)) {
        let values = &Values::default();
        let root = Place { path: "", values, parent: None, is_in_map: false, is_element: false, data_keys: 0 };
        walk(root, Some(&self.profile.root), visit);
    }
}

fn walk(place: Place<'_>, objects: Option<&Objects>, visit: &mut dyn FnMut(&Place<'_>)) {
    let split = objects.map(Objects::split);
    visit(&Place { data_keys: split.as_ref().map_or(0, |split| split.data_keys), ..place });
    if let Some(values) = place.values.arrays.as_ref().map(|arrays| &arrays.items) {
        walk(Place { values, is_element: true, ..place }, values.objects.as_deref(), visit);
    }
    let Some(split) = &split else { return };
    let fields = split.fields.iter().map(|field| (field.key.as_str(), &field.values, place.is_in_map));
    for (key, values, is_in_map) in fields.chain(split.others.iter().map(|values| ("*", values, true))) {
        let path = &join(place.path, key);
        let inner = Place { path, values, parent: objects, is_in_map, is_element: false, data_keys: 0 };
        walk(inner, values.objects.as_deref(), visit);
    }
}
