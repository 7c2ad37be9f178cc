//! Flattened fields, which own only some of the keys of the document that they are in.

use super::{Condition, Path, Step, condition::Test};
use crate::{
    Error, Result,
    bson::{Bson, Document},
    schema::{FieldShape, Shape},
};

impl FieldShape {
    /// The keys of a flattened `Option`, which is `None` when none of them is stored.
    pub(super) fn keys_of_some(&self) -> Option<Vec<&'static str>> {
        let shape = self.flatten.then(self.shape)?;
        (shape.is_optional() && !shape.has_free_keys()).then(|| shape.declared_keys())
    }

    pub(super) fn is_flattened_none(&self, parent: &Bson) -> bool {
        let is_stored = |key: &&str| parent.as_document().is_some_and(|fields| fields.contains_key(key));
        self.keys_of_some().is_some_and(|keys| !keys.iter().any(is_stored))
    }
}

impl Path {
    pub(super) fn is_flattened(&self) -> bool {
        self.field().is_some_and(|field| field.flatten)
    }

    /// Whether the map at this path shares its document with a type that declares `key`.
    pub(super) fn is_taken(&self, key: &str) -> bool {
        let shares = |at: &usize| matches!(&self.steps[*at], step @ (Step::Field(_) | Step::Variant(..)) if step.keys().is_empty());
        let mut holders = (0..self.steps.len()).rev().take_while(shares);
        holders.any(|at| self.prefix(at).shape().declared_keys().contains(&key))
    }

    /// Fails if the server would take the fields beside the value at this path for part of it.
    pub(crate) fn refuse_shared(&self) -> Result<()> {
        let shape = self.shape();
        match self.is_flattened() && (shape.has_free_keys() || shape.is_optional()) {
            true => Err(Error::Usage(
                "the server cannot tell a flattened map or `Option` from the fields beside it; name a key or a field"
                    .into(),
            )),
            false => Ok(()),
        }
    }

    /// Fails if `value`, as this path's value, would overwrite a declared field.
    pub(super) fn refuse_taken_keys(&self, value: &Bson) -> Result<()> {
        let mut keys =
            value.as_document().filter(|_| self.shape().has_free_keys()).into_iter().flat_map(Document::keys);
        match keys.find(|key| self.is_taken(key)) {
            Some(key) => {
                Err(crate::codec::CodecError::invalid("a map key that is not a declared field").at(key).into())
            }
            None => Ok(()),
        }
    }

    /// `document`, with the keys of the flattened field at this path replaced by those of `value`.
    pub(super) fn set_flattened(&self, document: &Document, value: &Bson) -> Document {
        let (shape, declared) = (self.shape(), self.shape().declared_keys());
        let owns = |key: &str| if shape.has_free_keys() { !self.is_taken(key) } else { declared.contains(&key) };
        let own = |fields: &Document| -> Document { fields.clone().into_iter().filter(|(key, _)| owns(key)).collect() };
        let (old, new) = (own(document), value.as_document().map(own).unwrap_or_default());
        let new = match old.is_empty() || new.is_empty() && (shape.is_optional() || shape.has_free_keys()) {
            true => new,
            false => shape.merge(&old.into(), &new.into()).as_document().cloned().unwrap_or_default(),
        };
        let mut result: Document =
            document.clone().into_iter().filter(|(key, _)| !owns(key) || new.contains_key(key)).collect();
        result.extend(new);
        result
    }
}

impl Condition {
    /// What `test` means on a flattened field, where that is not what it means on the whole document.
    pub(super) fn on_flattened(path: &Path, test: &Test) -> Option<Self> {
        let keys = path.field().filter(|_| matches!(test, Test::IsSome))?.keys_of_some()?;
        let entry = |key: &str| path.join(Step::Key { key: key.into(), value: || Shape::Any });
        Some(Self::any(keys.into_iter().map(|key| Self::test(&entry(key), Test::IsStored))))
    }

    /// A test of all the entries of a map, or elements of a list.
    pub(super) fn on_entries(path: &Path, test: Test) -> Self {
        Self::or_invalid(path.refuse_shared().map(|()| Self::test(path, test)))
    }
}
