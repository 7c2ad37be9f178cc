//! `#[attributes]`: each key once. Every write keeps that by itself; this finds the arrays in which another program has not.

use std::collections::HashSet;

use crate::{
    Result,
    bson::Bson,
    codec::form::ATTRIBUTE_KEY,
    query::Path,
    schema::{declaration::Declaration, link::LinkedModel, order::Key},
    store::{
        rule::{Done, Rebuild, Rule, Watch},
        write::{EntryId, Work},
    },
};

pub(super) struct DistinctKeys {
    name: String,
    model: usize,
    field: Path,
}

impl DistinctKeys {
    pub fn of(model: &LinkedModel) -> impl Iterator<Item = Self> {
        let declared = model
            .declarations()
            .filter(|(_, declared)| matches!(declared, Declaration::Attributes) && model.shape.bucket.is_none());
        declared.map(|(field, _)| Self {
            name: super::name("attributes", model, field),
            model: model.index,
            field: field.clone(),
        })
    }

    /// Drops exact repeats. Which of two different values is right, only the user knows.
    fn mend(&self, work: &mut Work, entry: EntryId) -> Result<()> {
        let Some(image) = work.delta(entry).after else { return Ok(()) };
        for list in self.field.expand(&image) {
            let Some(Bson::Array(stored)) = list.value(&image).map(|stored| stored.into_owned()) else { continue };
            let mut seen = HashSet::new();
            let kept: Vec<_> = stored.iter().filter(|item| seen.insert(Key::of(item))).cloned().collect();
            let keys: HashSet<_> =
                kept.iter().map(|item| item.as_document()?.get(ATTRIBUTE_KEY).map(Key::of)).collect();
            if keys.len() < stored.len() {
                let is_mendable = keys.len() == kept.len();
                if is_mendable && let Some(image) = work.edit(entry) {
                    list.edit(image, |slot| {
                        *slot = Some(kept.clone().into());
                        Ok(())
                    })?;
                }
                work.report(entry, &list, false, is_mendable);
            }
        }
        Ok(())
    }
}

impl Rule for DistinctKeys {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn derives(&self) -> Option<(usize, String)> {
        Some((self.model, String::new()))
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], _: Rebuild<'a>) -> Done<'a> {
        Box::pin(std::future::ready(entries.iter().try_for_each(|entry| self.mend(work, *entry))))
    }
}
