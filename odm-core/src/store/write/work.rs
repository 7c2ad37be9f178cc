//! The documents that one write reads and changes.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Error, Odm, Result,
    bson::Bson,
    codec::Raw,
    query::{Path, compile::Match},
    schema::order::Key,
    store::{
        Engine,
        options::Options,
        read::{Batches, Query},
        rule::Rebuild,
        target::Target,
    },
};

/// More than this in one transaction risks the server's cache, so the work is split or deferred.
const MAX_LOADED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct EntryId(usize);

/// Who made a change, which decides whether its derived fields can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Rule,
    Caller,
    /// The caller, whose frozen copies and timestamps are kept.
    Import,
}

/// One document. Images are in the current version, and keep every stored field.
pub(super) struct Entry {
    pub model: usize,
    pub id: Bson,
    /// What the server holds, and its version, if that is not `before`.
    pub stored: Option<(u32, Arc<Bson>)>,
    pub before: Option<Arc<Bson>>,
    pub after: Option<Arc<Bson>>,
    pub origin: Origin,
    pub is_dirty: bool,
    /// Whether this transaction has written it, so that any other writer conflicts.
    pub is_touched: bool,
}

/// A written change. An insert has no `before`, and a delete no `after`.
#[derive(Clone)]
pub(crate) struct Delta {
    pub entry: EntryId,
    pub before: Option<Arc<Bson>>,
    pub after: Option<Arc<Bson>>,
}

/// Something that a rebuild found wrong.
#[derive(Clone)]
pub(crate) struct Fault {
    pub model: usize,
    pub id: Bson,
    pub path: String,
    pub dangling: bool,
    /// Whether the rebuild changed something for it.
    pub mended: bool,
}

pub(crate) struct Work {
    pub odm: Odm,
    pub engine: Arc<Engine>,
    pub(super) options: Options,
    pub(super) entries: Vec<Entry>,
    pub(super) by_id: HashMap<(usize, Key), EntryId>,
    pub faults: Vec<Fault>,
    /// Nothing is touched or stored.
    pub(super) is_dry_run: bool,
    /// A document that was not read, and that no write has yet found to be as assumed.
    pub(super) assumed: Option<EntryId>,
    /// Each update that was sent.
    pub(super) updated: Vec<EntryId>,
}

impl Work {
    pub fn new(odm: &Odm, options: &Options) -> Self {
        let (odm, engine, options) = (odm.clone(), odm.engine().clone(), options.for_upkeep());
        Self {
            odm,
            engine,
            options,
            entries: Vec::new(),
            by_id: HashMap::new(),
            faults: Vec::new(),
            is_dry_run: false,
            assumed: None,
            updated: Vec::new(),
        }
    }

    pub fn dry_run(odm: &Odm) -> Self {
        Self { is_dry_run: true, ..Self::new(odm, &Options::default()) }
    }

    pub fn target(&self, model: usize) -> Target<'_> {
        Target { odm: &self.odm, model: &self.engine.models[model], options: &self.options, is_callers_read: false }
    }

    pub(super) fn entry(&self, id: EntryId) -> &Entry {
        &self.entries[id.0]
    }

    pub(super) fn entry_mut(&mut self, id: EntryId) -> &mut Entry {
        &mut self.entries[id.0]
    }

    pub(super) fn entries_of(&self, model: usize) -> impl Iterator<Item = (EntryId, &Entry)> {
        self.entries
            .iter()
            .enumerate()
            .filter(move |(_, entry)| entry.model == model)
            .map(|(at, entry)| (EntryId(at), entry))
    }

    /// How many documents the work holds.
    pub fn size(&self) -> usize {
        self.entries.len()
    }

    pub fn id(&self, entry: EntryId) -> &Bson {
        &self.entry(entry).id
    }

    pub fn model_of(&self, entry: EntryId) -> usize {
        self.entry(entry).model
    }

    /// Whether the server holds the document in another version than the current one.
    pub fn is_other_version(&self, entry: EntryId) -> bool {
        self.entry(entry).stored.is_some()
    }

    pub fn origin(&self, entry: EntryId) -> Origin {
        self.entry(entry).origin
    }

    pub fn before(&self, entry: EntryId) -> Option<&Bson> {
        self.entry(entry).before.as_deref()
    }

    pub fn after(&self, entry: EntryId) -> Option<&Bson> {
        self.entry(entry).after.as_deref()
    }

    /// The two images as they are now, to read while the work changes.
    pub fn delta(&self, entry: EntryId) -> Delta {
        Delta { entry, before: self.entry(entry).before.clone(), after: self.entry(entry).after.clone() }
    }

    /// The document, to change it; `None` if it is deleted.
    pub fn edit(&mut self, entry: EntryId) -> Option<&mut Bson> {
        let entry = self.entry_mut(entry);
        entry.is_dirty |= entry.after.is_some();
        entry.after.as_mut().map(Arc::make_mut)
    }

    /// Makes `path` hold a natural value, and says whether it held another or none.
    pub fn set(&mut self, entry: EntryId, path: &Path, natural: &Bson) -> Result<bool> {
        let holds = |image: &Bson| {
            let is_there =
                path.value(image).is_some() || path.shape().is_optional() || path.parent().value(image).is_none();
            is_there && crate::schema::order::same(&path.natural(image), natural)
        };
        if self.after(entry).is_none_or(holds) {
            return Ok(false);
        }
        let value = if *natural == Bson::Null { Bson::Null } else { path.shape().stored(natural) };
        let action = crate::query::update::Action::set(path, value);
        self.edit(entry).map_or(Ok(()), |image| crate::query::apply::apply(&[action], image))?;
        Ok(true)
    }

    pub fn delete(&mut self, entry: EntryId) {
        let entry = self.entry_mut(entry);
        entry.is_dirty |= entry.after.take().is_some();
    }

    pub fn report(&mut self, entry: EntryId, path: &Path, dangling: bool, mended: bool) {
        let Entry { model, id, .. } = self.entry(entry);
        self.faults.push(Fault { model: *model, id: id.clone(), path: path.to_string(), dangling, mended });
    }

    fn add(&mut self, model: usize, image: Bson, fill: impl FnOnce(&mut Entry)) -> EntryId {
        let id = image.as_document().and_then(|fields| fields.get("_id")).cloned().unwrap_or_default();
        let added = EntryId(self.entries.len());
        self.by_id.insert((model, Key::of(&id)), added);
        let after = Some(Arc::new(image));
        let mut entry = Entry {
            model,
            id,
            stored: None,
            before: None,
            after,
            origin: Origin::Rule,
            is_dirty: false,
            is_touched: false,
        };
        fill(&mut entry);
        self.entries.push(entry);
        added
    }

    /// Takes in a document that is to be inserted.
    pub fn stage(&mut self, model: usize, document: &[u8], origin: Origin) -> Result<EntryId> {
        Ok(self.add(model, Raw::document(document).to_bson()?, |entry| {
            (entry.origin, entry.is_dirty, entry.is_touched) = (origin, true, true)
        }))
    }

    /// Takes in a document from the server, unless the work has it already and so knows better.
    pub(super) fn adopt(&mut self, model: usize, document: &[u8]) -> Result<EntryId> {
        let shape = self.engine.models[model].shape;
        let read = |bytes: &[u8]| Raw::document(bytes).to_bson().map_err(|cause| shape.unreadable(document, cause));
        let id = Raw::document(document).id()?;
        if let Some(known) = self.by_id.get(&(model, Key::of(&id))) {
            return Ok(*known);
        }
        let (version, current) = (shape.version_of(document)?, shape.versions.current);
        let stored =
            (version != current).then(|| read(document)).transpose()?.map(|stored| (version, Arc::new(stored)));
        let image = read(&shape.convert(document, version, current)?)?;
        Ok(self.add(model, image, |entry| (entry.stored, entry.before) = (stored, entry.after.clone())))
    }

    pub(super) async fn adopt_all(&mut self, model: usize, mut batches: Batches, limit: usize) -> Result<Vec<EntryId>> {
        let (mut documents, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.next().await? {
            bytes += batch.size();
            for document in batch.documents()? {
                documents.push(document?.to_vec());
            }
            if documents.len() > limit || bytes > MAX_LOADED_BYTES && documents.len() > 1 {
                let name = &self.engine.models[model].collection;
                return Err(Error::TooLarge(format!(
                    "one transaction changes at most {limit} documents of `{name}`, and {} MB of them",
                    MAX_LOADED_BYTES >> 20
                )));
            }
        }
        documents.iter().map(|document| self.adopt(model, document)).collect()
    }

    /// Loads the documents of a query, or fails with `TooLarge` if there are more than `limit`.
    pub async fn load(&mut self, model: usize, query: &Query, limit: usize) -> Result<Vec<EntryId>> {
        let query = Query { limit: query.limit.or(Some(limit as u64 + 1)), ..query.clone() };
        let batches = self.target(model).open(&query).await?;
        self.adopt_all(model, batches, limit).await
    }

    /// Loads the documents that match a compiled filter under the caller's options.
    pub async fn load_matching(&mut self, caller: Target<'_>, filter: Match, limit: usize) -> Result<Vec<EntryId>> {
        let options = mongodb::options::FindOptions::builder().batch_size(limit as u32 + 1).build();
        let batches = caller.find(filter.render(), options).await?;
        self.adopt_all(caller.model.index, batches, limit).await
    }

    /// Has the rules of a model, or those named, make these documents' derived data right.
    pub async fn rebuild(
        &mut self,
        model: usize,
        entries: &[EntryId],
        rules: Option<&[usize]>,
        dangling: bool,
    ) -> Result<()> {
        let engine = self.engine.clone();
        for (index, rule) in engine.rules.iter().enumerate() {
            if rules.is_none_or(|rules| rules.contains(&index))
                && rule.derives().is_some_and(|(owner, _)| owner == model)
            {
                rule.rebuild(self, entries, Rebuild { only: None, dangling }).await?;
            }
        }
        Ok(())
    }
}

impl Delta {
    /// Whether the value at `path` reads differently now. It does after an insert or a delete.
    pub fn changes(&self, path: &Path) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else { return true };
        let whole = path.steps.iter().position(crate::query::Step::fans_out).map(|at| path.prefix(at));
        let path = whole.as_ref().unwrap_or(path);
        !path.shape().reads_same(path.value(before).as_deref(), path.value(after).as_deref())
    }
}
