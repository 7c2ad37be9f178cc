//! Schema versions: reading a document of any known version as the current one.

mod draft;
mod history;
mod overlay;
mod step;

use std::{borrow::Cow, ops::RangeInclusive};

use draft::{Draft, Edited, head};
pub(crate) use history::{Origin, overlaps};
pub use step::{Change, Converter, VersionStep};

use super::{Model, Shape, declaration::Failure, link::fields_of, model::ModelShape};
use crate::{
    Error, Result,
    bson::Bson,
    codec::{CodecError, Elements, Plain, Raw, Reader, Tag, splice},
    error::show_id,
};

#[allow(missing_docs, reason = "hidden: only generated code names it")]
pub struct Versions {
    pub current: u32,
    pub key: &'static str,
    /// In order of version. Some may be ahead of `current`.
    pub steps: &'static [VersionStep],
}

impl Versions {
    /// The versions that this program can read.
    pub(crate) fn known(&self) -> RangeInclusive<u32> {
        let oldest = self.steps.first().map_or(self.current, |step| step.to - 1);
        let newest = self.steps.last().map_or(self.current, |step| step.to);
        oldest.min(self.current)..=newest.max(self.current)
    }

    /// The steps between two versions, in the order of travel, and whether they run backwards.
    fn route(&self, from: u32, to: u32) -> impl DoubleEndedIterator<Item = (&'static VersionStep, bool)> {
        let (steps, backwards) = (self.steps, to < from);
        let passed = |version: u32| steps.partition_point(|step| step.to <= version);
        let steps = &steps[passed(from.min(to))..passed(from.max(to))];
        (0..steps.len()).map(move |at| (&steps[if backwards { steps.len() - 1 - at } else { at }], backwards))
    }

    /// The stored values of the version field that mean one of `versions`.
    pub(crate) fn stored_values(versions: impl IntoIterator<Item = u32>) -> Vec<Bson> {
        let spell =
            |version: u32| (version == 1).then_some(Bson::Null).into_iter().chain([Bson::Int32(version as i32)]);
        versions.into_iter().flat_map(spell).collect()
    }
}

impl ModelShape {
    /// The error for a document that cannot be decoded.
    #[cold]
    pub(crate) fn unreadable(&self, document: &[u8], cause: CodecError) -> Error {
        Error::Decode { collection: (self.collection)(), id: id_of(document), cause }
    }

    /// A stored document's version, which this program knows.
    pub(crate) fn version_of(&self, document: &[u8]) -> Result<u32> {
        let fields = Raw::document(document).elements().map_err(|cause| self.unreadable(document, cause))?;
        self.version_among(fields, document)
    }

    #[inline]
    fn version_among(&self, fields: Elements<'_>, document: &[u8]) -> Result<u32> {
        let Versions { key, .. } = self.versions;
        let read = |stored: Option<Raw<'_>>| stored.map_or(Ok(None), Raw::read::<Plain, Option<i64>>);
        let stored = fields.get(key).and_then(|stored| read(stored).map_err(|cause| cause.at(key)));
        let found = stored.map_err(|cause| self.unreadable(document, cause))?.unwrap_or(1);
        let known = self.versions.known();
        u32::try_from(found).ok().filter(|found| known.contains(found)).ok_or_else(|| Error::UnknownVersion {
            collection: (self.collection)(),
            id: id_of(document),
            found,
            oldest: *known.start(),
            newest: *known.end(),
        })
    }

    /// Runs the steps between two versions. The version field is left as it was.
    fn converted(&self, document: &[u8], from: u32, to: u32) -> Result<Edited> {
        let mut between = (from, to);
        let converted = Draft::edit(document, |draft| {
            for (step, backwards) in self.versions.route(from, to) {
                between = if backwards { (step.to, step.to - 1) } else { (step.to - 1, step.to) };
                step.run(draft, backwards)?;
            }
            if to == self.versions.current {
                self.restore_parents(draft, from)?;
            }
            Ok::<_, Failure>(())
        });
        converted.map_err(|failure| {
            let (from, to) = between;
            Error::Upgrade {
                collection: (self.collection)(),
                id: id_of(document),
                from,
                to,
                reason: failure.to_string(),
            }
        })
    }

    /// A rename of a missing value makes no sub-document, and one of the last value leaves none. The model may need it.
    fn restore_parents(&self, draft: &mut Draft, version: u32) -> Result<(), CodecError> {
        let required = |shape: Shape, key: &str| {
            fields_of(shape)
                .iter()
                .find(|field| field.key == key && !field.may_be_missing())
                .map(|field| (field.shape)())
        };
        for (step, _) in self.versions.route(version, self.versions.current) {
            let (None, Change::Rename { from, to }) = (step.each, &step.change) else { continue };
            for parent in step::parents(from).chain(step::parents(to)) {
                if draft.lookup(parent)?.is_none()
                    && matches!(parent.split('.').try_fold((self.shape)(), required), Some(Shape::Struct(_)))
                {
                    draft.replace(
                        |key| key == head(parent).as_bytes(),
                        |taken, out| splice::put(taken, parent, Some(splice::EMPTY), out),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// A document of version `from` as one of version `to`.
    pub(crate) fn convert<'a>(&self, document: &'a [u8], from: u32, to: u32) -> Result<Cow<'a, [u8]>> {
        if from == to {
            return Ok(Cow::Borrowed(document));
        }
        let number = Raw { tag: Tag::INT32, bytes: &to.to_le_bytes() };
        Ok(splice::with(self.converted(document, from, to)?.bytes(), self.versions.key, Some(number))?.into())
    }

    /// A stored document with the fields of the current version.
    #[inline]
    pub(crate) fn current_form<'a>(&self, document: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        Ok(self.upgraded(document)?.map_or(document.into(), |upgraded| upgraded.bytes().to_vec().into()))
    }

    /// `None` if the document has the current version.
    #[inline]
    fn upgraded(&self, document: &[u8]) -> Result<Option<Edited>> {
        let (stored, current) = (self.version_of(document)?, self.versions.current);
        (stored != current).then(|| self.converted(document, stored, current)).transpose()
    }
}

fn id_of(document: &[u8]) -> String {
    let id = Raw::document(document).get("_id").ok().flatten().and_then(|id| id.to_bson().ok());
    show_id(id.as_ref())
}

#[inline]
pub(crate) fn decode<M: Model>(document: &[u8]) -> Result<M> {
    let model = M::model();
    let unreadable = |cause| model.unreadable(document, cause);
    if model.versions.current > 1 || !model.versions.steps.is_empty() {
        let upgraded = model.upgraded(document)?;
        return Raw::document(upgraded.as_ref().map_or(document, Edited::bytes)).read::<Plain, M>().map_err(unreadable);
    }
    // The version can only be among the fields that the model did not take, and usually there are none.
    let mut fields = Reader::new(document, 0).body().map_err(unreadable)?;
    let value = fields.inline::<Plain, M>(M::shape, fields.rest());
    if value.is_err() || !fields.rest().is_empty() {
        model.version_among(fields.elements(), document)?;
    }
    value.map_err(unreadable)
}
