//! `#[computed(f(fields))]`: a function of its sibling fields.

use crate::{
    Error, Result,
    bson::Bson,
    query::{Path, Step},
    schema::link::{Function, Linked},
    store::{
        rule::{Done, Need, Rebuild, Rule, Watch},
        write::{EntryId, Work},
    },
};

pub(super) struct Computed {
    name: String,
    function: Function,
    inputs: Vec<Path>,
}

impl Computed {
    pub fn new(function: Function, linked: &Linked) -> Self {
        let inputs = function.inputs.iter().map(|input| function.field.parent().join(Step::Field(input))).collect();
        Self { name: super::name("computed field", &linked.models[function.model], &function.field), function, inputs }
    }

    /// Computes the field wherever it stands in the document, and returns the paths that held something else.
    fn compute(&self, work: &mut Work, entry: EntryId) -> Result<Vec<Path>> {
        let Some(image) = work.delta(entry).after else { return Ok(Vec::new()) };
        let mut results = Vec::new();
        for field in self.function.field.expand(&image) {
            let holder = field.parent();
            let argument =
                |input: &&'static crate::schema::FieldShape| match holder.join(Step::Field(input)).value(&image) {
                    Some(value) => Some(value.into_owned()),
                    // A derived input that was never built is for a rebuild to make first.
                    None => (!input.is_derived() || input.may_be_missing()).then_some(Bson::Null),
                };
            let arguments: Option<Vec<_>> = self.function.inputs.iter().map(argument).collect();
            if let Some(arguments) = arguments.filter(|_| holder.value(&image).is_some()) {
                let value = (self.function.declared.call)(&arguments);
                let value = value
                    .map_err(|failure| Error::Computed { path: field.to_string(), reason: failure.to_string() })?;
                results.push((field.shape().natural(&value), field));
            }
        }
        drop(image);
        let mut changed = Vec::new();
        for (value, field) in results {
            changed.extend(work.set(entry, &field, &value)?.then_some(field));
        }
        Ok(changed)
    }
}

impl Rule for Computed {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        let writes = super::prefixes([&self.function.field]);
        let paths = [super::prefixes(&self.inputs), writes.clone()].concat();
        vec![Watch {
            model: self.function.model,
            insert: Need::Document,
            update: Need::Document,
            paths,
            writes,
            ..Watch::default()
        }]
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, _: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(std::future::ready(batch.iter().try_for_each(|entry| {
            let delta = work.delta(*entry);
            let is_due = self.inputs.iter().chain([&self.function.field]).any(|path| delta.changes(path));
            drop(delta);
            if is_due { self.compute(work, *entry).map(drop) } else { Ok(()) }
        })))
    }

    fn derives(&self) -> Option<(usize, String)> {
        Some((self.function.model, super::prefixes(&self.inputs).join(" ")))
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], _: Rebuild<'a>) -> Done<'a> {
        Box::pin(std::future::ready(entries.iter().try_for_each(|entry| {
            self.compute(work, *entry)?.iter().for_each(|path| work.report(*entry, path, false, true));
            Ok(())
        })))
    }
}
