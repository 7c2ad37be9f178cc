//! Unique indexes on paths that a version step changes. The index cannot see documents of another version.

use std::collections::BTreeSet;

use crate::{
    Error,
    bson::Bson,
    query::{Condition, Path, compile::Match},
    schema::{
        link::LinkedModel,
        order::{Key, fnv},
    },
    store::{
        options::Options,
        rule::{Done, Need, Rule, Watch},
        target::Target,
        write::{EntryId, Work},
    },
};

/// How many locks the keys of one collection share.
const STRIPES: u64 = 1024;

pub(super) struct AcrossVersions {
    model: usize,
    index: String,
    keys: Vec<Path>,
    /// The documents that the index holds.
    among: Condition,
    /// Holds the index's collation.
    options: Options,
}

impl AcrossVersions {
    pub fn of(model: &LinkedModel) -> Vec<Self> {
        let versions = &model.shape.versions;

        let rule = |(declared, index): (&crate::schema::index::IndexDeclaration, &crate::schema::index::Index)| {
            let tenant = model.role(crate::schema::declaration::Role::Tenant).cloned();
            let keys: Vec<_> = declared.keys.iter().map(|(path, _)| path()).chain(tenant).collect();
            let is_unstable = keys.iter().any(|key| versions.changes(&key.dotted()));
            let among = Condition::all(declared.partial.map(|partial| partial())).and(model.is_live());
            let options = Options { collation: index.collation(), ..Options::default() };
            (declared.unique && is_unstable).then(|| Self {
                model: model.index,
                index: index.name.clone(),
                keys,
                among,
                options,
            })
        };
        model.shape.indexes.iter().zip(&model.indexes).filter_map(rule).collect()
    }

    /// The locks that two writers of one key share. They are named by values, since paths differ between releases.
    fn locks(&self, model: &LinkedModel, image: &Bson) -> Vec<String> {
        let stripe = |path: Path| match self.options.collation {
            // Only the server knows which texts are equal.
            Some(_) => 0,
            None => fnv(Key::of(&path.natural(image)).bytes()) % STRIPES,
        };
        let first = self.keys.iter().take(1).flat_map(|key| key.expand(image));
        first.map(|path| format!("unique {} {}", model.collection, stripe(path))).collect()
    }

    /// The documents that have the same key as `image`.
    fn rivals(&self, image: &Bson) -> Condition {
        let same = |key: &Path| {
            let values =
                key.expand(image).into_iter().map(|path| path.natural(image)).filter(|value| *value != Bson::Null);
            Condition::through(key, |key| Condition::one_of(key, values))
        };
        Condition::all(self.keys.iter().map(same)).and(self.among.clone())
    }
}

impl Rule for AcrossVersions {
    fn name(&self) -> String {
        format!("the unique index `{}`", self.index)
    }

    fn watches(&self) -> Vec<Watch> {
        let paths = super::prefixes(self.keys.iter().chain(self.among.paths()));
        vec![Watch { model: self.model, insert: Need::Document, update: Need::Document, paths, ..Watch::default() }]
    }

    fn is_for_mixed_versions(&self) -> bool {
        true
    }

    // A rival that is upgraded meanwhile enters the index, which then refuses one of the two.
    fn prepare<'a>(&'a self, work: &'a mut Work, model: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(async move {
            let target = Target { options: &self.options, ..work.target(model) };
            let is_due = |entry: &&EntryId| {
                self.keys.iter().chain(self.among.paths()).any(|path| work.delta(**entry).changes(path))
            };
            let indexed = batch
                .iter()
                .filter(is_due)
                .filter_map(|entry| Some((*entry, work.after(*entry).filter(|image| self.among.holds(image))?)));
            let indexed: Vec<_> = indexed.collect();
            let rivals =
                Condition::any(indexed.iter().copied().map(|(entry, image)| {
                    self.rivals(image).and(target.model.has_id(work.id(entry).clone()).negated())
                }));
            let (rivals, others) =
                (Match::of(&rivals)?, target.model.shape.versions.is_one_of(target.other_versions()));
            if rivals == Match::FALSE || others == Match::FALSE {
                return Ok(());
            }
            // Another release may be writing the same key in its own version, and so under another index.
            if target.in_transaction() {
                let locks = indexed.iter().flat_map(|(_, image)| self.locks(target.model, image));
                target.contend(locks.collect::<BTreeSet<_>>()).await?;
            } else if target.can_transact() {
                return Err(Error::ask_for_transaction());
            }
            let (rivals, _) = target.across_versions(rivals, &[]).await?;
            // A document that stays in its own version is outside the index itself, so every rival counts.
            let unseen = if batch.iter().any(|entry| work.is_other_version(*entry)) { Match::TRUE } else { others };
            match target.ids(rivals.and(unseen), None, 1).await?.is_empty() {
                true => Ok(()),
                false => Err(Error::Duplicate {
                    collection: target.model.collection.clone(),
                    index: self.index.clone(),
                    fields: self.keys.iter().map(Path::dotted).collect(),
                }),
            }
        })
    }
}
