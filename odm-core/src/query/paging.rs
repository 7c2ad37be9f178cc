//! Keyset pages: the token that marks a place in a sort, and the filter for what lies beyond it.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{
    Error, Result,
    bson::{Bson, Document, doc},
    codec::{Raw, from_bytes, to_bytes},
    query::{
        Condition, Path,
        condition::{Comparison, Test},
        sort::SortKey,
    },
    schema::link::LinkedModel,
};

/// A sort without ties: the caller's keys, then the id.
pub(crate) struct Keyset {
    keys: Vec<(Path, bool)>,
    /// Ties a token to its collection and its sort.
    identity: String,
}

/// A place between two rows, and the way to go from it.
pub(crate) struct Place {
    values: Vec<Bson>,
    pub backwards: bool,
}

/// It catches damage, and is no signature: a forged token only chooses where a page starts.
fn checksum(identity: &str, payload: &[u8]) -> [u8; 8] {
    crate::schema::order::fnv(&[identity.as_bytes(), payload].concat()).to_le_bytes()
}

impl Keyset {
    pub fn new(model: &LinkedModel, sort: &[SortKey]) -> Result<Self> {
        let key = |key: &SortKey| match key {
            SortKey::Field { path, descending } => Ok((path.clone(), *descending)),
            SortKey::TextScore => {
                Err(Error::Usage("a text score cannot be filtered on; use `offset_page` with it".into()))
            }
        };
        let mut keys: Vec<_> = sort.iter().map(key).collect::<Result<_>>()?;
        if keys.iter().all(|(path, _)| path.dotted() != "_id") {
            // In the last key's direction, so that one index serves the whole sort either way.
            keys.push((model.id.clone(), keys.last().is_some_and(|(_, descending)| *descending)));
        }
        let names: Vec<_> = keys.iter().map(|(path, descending)| format!("{path} {descending}")).collect();
        Ok(Self { identity: format!("{} {}", model.collection, names.join(" ")), keys })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.keys.iter().map(|(path, _)| path)
    }

    pub fn sort(&self, backwards: bool) -> Vec<SortKey> {
        self.keys
            .iter()
            .map(|(path, descending)| SortKey::Field { path: path.clone(), descending: *descending != backwards })
            .collect()
    }

    /// The rows beyond `place`.
    pub fn beyond(&self, place: &Place) -> Condition {
        let test = |at: usize, comparison| {
            Condition::test(&self.keys[at].0, Test::Sorts(comparison, place.values[at].clone()))
        };
        let falls = |at: usize| self.keys[at].1 != place.backwards;
        let differs_at = |at: usize| {
            let ties = (0..at).map(|tie| test(tie, Comparison::Eq));
            Condition::all(ties).and(test(at, if falls(at) { Comparison::Lt } else { Comparison::Gt }))
        };
        // The bound on the first key repeats what follows, in a form that narrows an index scan.
        test(0, if falls(0) { Comparison::Lte } else { Comparison::Gte })
            .and(Condition::any((0..self.keys.len()).map(differs_at)))
    }

    /// The token for the rows after, or before, a stored document.
    pub fn token(&self, model: &LinkedModel, document: &[u8], backwards: bool) -> Result<String> {
        let image = Raw::document(&model.shape.current_form(document)?).to_bson()?;
        let values: Vec<_> =
            self.paths().map(|path| path.value(&image).map_or(Bson::Null, |value| value.into_owned())).collect();
        Ok(self.seal(&to_bytes(&doc! { "v": values, "b": backwards })?))
    }

    pub fn seal(&self, payload: &[u8]) -> String {
        URL_SAFE_NO_PAD.encode([payload, &checksum(&self.identity, payload)].concat())
    }

    pub fn place(&self, token: &str) -> Result<Place> {
        let read = || {
            let bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
            let (payload, _) =
                bytes.split_last_chunk().filter(|(payload, sum)| checksum(&self.identity, payload) == **sum)?;
            let fields: Document = from_bytes(payload).ok()?;
            let values = fields.get_array("v").ok().filter(|values| values.len() == self.keys.len())?;
            Some(Place { values: values.clone(), backwards: fields.get_bool("b").ok()? })
        };
        read().ok_or(Error::PageToken)
    }
}
