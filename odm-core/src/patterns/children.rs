//! What totals and subsets share: a parent's field that summarises the children that refer to it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use futures_util::future::BoxFuture;

use super::reference::sides;
use crate::{
    Result,
    bson::Bson,
    codec::Raw,
    query::{Condition, Path, compile::Match, sort::SortKey},
    schema::{
        declaration::{OnDelete, Role},
        link::{Children, Linked},
        order::Key,
    },
    store::{
        read::Query,
        rule::{Done, Need, Rebuild, Rule, Watch},
        write::{Delta, EntryId, Link, Links, Work},
    },
};

/// The children's values that a parent lost and gained in one wave.
#[derive(Default)]
pub(super) struct Shift {
    pub removed: Vec<Bson>,
    pub added: Vec<Bson>,
}

/// One kind of summary.
pub(super) trait Summary: Send + Sync {
    /// The child's paths that the summary reads.
    fn inputs(&self) -> Vec<&Path>;

    /// Tells one summary from another in the catalogue.
    fn describe(&self) -> String;

    /// The values that a child that counts gives to each of its parents.
    fn contributions(&self, family: &Family, child: &Bson) -> Vec<(Link, Bson)>;

    /// Stores the summary of no children.
    fn clear(&self, work: &mut Work, parent: EntryId) -> Result<()>;

    /// Adjusts the stored summary, or returns false if only the children themselves can tell.
    fn adjust(&self, work: &mut Work, parent: EntryId, shift: &Shift) -> Result<bool>;

    /// Stores the summaries that the children give, and returns the parents that held another.
    fn recompute<'a>(
        &'a self,
        family: &'a Family,
        work: &'a mut Work,
        parents: &'a [(EntryId, Link)],
    ) -> BoxFuture<'a, Result<Vec<EntryId>>>;
}

/// The two sides of the relation, and which children count.
pub(super) struct Family {
    pub children: Links,
    parents: Links,
    counts: Condition,
}

impl Family {
    /// The parents of a child, each once.
    pub fn distinct_links(&self, child: &Bson) -> Vec<Link> {
        let mut seen = HashSet::new();
        self.children.of(child).into_iter().filter(|link| seen.insert(link.identity())).collect()
    }

    /// The query for the children of `links` that count.
    pub fn query<'a>(
        &self,
        links: impl IntoIterator<Item = &'a Link>,
        sort: &[(Path, bool)],
        limit: Option<usize>,
    ) -> Query {
        let sort = sort
            .iter()
            .map(|(path, descending)| SortKey::Field { path: path.clone(), descending: *descending })
            .collect();
        Query {
            sort,
            limit: limit.map(|limit| limit as u64),
            ..Query::new(self.children.having(links).and(self.counts.clone()))
        }
    }

    /// Streams the children of a query, with only the fields on the way to `inputs`.
    pub async fn each_child(
        &self,
        work: &Work,
        mut query: Query,
        inputs: Vec<&Path>,
        mut visit: impl FnMut(&Bson) -> Result<()> + Send,
    ) -> Result<()> {
        let paths = inputs.into_iter().chain([&self.children.keys]).chain(&self.children.tenant);
        query.projection = Some(paths.flat_map(Path::top_keys).map(|key| (key, None)).collect());
        let target = work.target(self.children.model);
        let mut batches = target.open(&query).await?;
        while let Some(batch) = batches.next().await? {
            for document in batch.documents()? {
                visit(&Raw::document(&target.model.shape.current_form(document?)?).to_bson()?)?;
            }
        }
        Ok(())
    }
}

pub(super) struct Summarised<S> {
    name: String,
    declared: Children,
    family: Family,
    summary: S,
    watched: Vec<Path>,
}

impl<S: Summary> Summarised<S> {
    pub fn new(kind: &str, declared: Children, summary: S, linked: &Linked) -> Self {
        let ((children, parents), child) = (sides(&declared.by, linked), &linked.models[declared.by.child]);
        Self {
            name: super::name(kind, &linked.models[declared.parent], &declared.field),
            family: Family { children, parents, counts: declared.when.clone().and(child.is_live()) },
            watched: declared.inputs().chain(summary.inputs()).chain(child.role(Role::DeletedAt)).cloned().collect(),
            declared,
            summary,
        }
    }

    /// With `keep`, children may be waiting for a parent that takes up a key.
    fn may_inherit(&self) -> bool {
        self.declared.by.on_delete == OnDelete::Keep
    }

    async fn recompute(&self, work: &mut Work, parents: &[EntryId]) -> Result<Vec<EntryId>> {
        let mut linked = Vec::new();
        for parent in parents {
            match work.after(*parent).and_then(|image| self.family.parents.of(image).pop()) {
                Some(link) => linked.push((*parent, link)),
                None => self.summary.clear(work, *parent)?,
            }
        }
        if linked.is_empty() { Ok(Vec::new()) } else { self.summary.recompute(&self.family, work, &linked).await }
    }

    /// What each parent lost and gained, from the server's images.
    fn shifts(&self, deltas: &[Delta]) -> BTreeMap<Key, (Link, Shift)> {
        let mut shifts: BTreeMap<Key, (Link, Shift)> = BTreeMap::new();
        // `when` can ask whether a key is stored, which no value shows.
        let counts = |image: &Option<Arc<Bson>>| image.as_deref().is_some_and(|image| self.family.counts.holds(image));
        let matters = |delta: &&Delta| {
            self.watched.iter().any(|path| delta.changes(path)) || counts(&delta.before) != counts(&delta.after)
        };
        for delta in deltas.iter().filter(matters) {
            let given = |image: Option<&Bson>| {
                image
                    .filter(|image| self.family.counts.holds(image))
                    .map(|image| self.summary.contributions(&self.family, image))
            };
            let (old, new) =
                (given(delta.before.as_deref()).unwrap_or_default(), given(delta.after.as_deref()).unwrap_or_default());
            let mut pairs = crate::schema::merge::Pairs::new(old.len(), new.len());
            pairs.by(&old, &new, |(link, value)| Some(Key::of(&vec![link.to_bson(), value.clone()].into())));
            let kept: HashSet<_> = pairs.partners.iter().flatten().copied().collect();
            let removed =
                old.into_iter().enumerate().filter(|(at, _)| !kept.contains(at)).map(|(_, given)| (given, false));
            let added = new
                .into_iter()
                .zip(&pairs.partners)
                .filter(|(_, partner)| partner.is_none())
                .map(|(given, _)| (given, true));
            for ((link, value), is_added) in removed.chain(added) {
                let (_, shift) = shifts.entry(link.identity()).or_insert((link, Shift::default()));
                if is_added { &mut shift.added } else { &mut shift.removed }.push(value);
            }
        }
        shifts
    }
}

impl<S: Summary> Rule for Summarised<S> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn watches(&self) -> Vec<Watch> {
        let all = Need::Transaction;
        let new_key = if self.may_inherit() { all } else { Need::Document };
        vec![
            Watch {
                model: self.declared.by.child,
                insert: all,
                delete: all,
                update: all,
                paths: super::prefixes(&self.watched),
                writes: Vec::new(),
            },
            Watch {
                model: self.declared.parent,
                insert: new_key,
                update: new_key,
                paths: super::prefixes([&self.declared.by.key]),
                ..Watch::default()
            },
        ]
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, model: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(async move {
            let has_new_key = |entry: &EntryId| {
                model == self.declared.parent
                    && work.after(*entry).is_some()
                    && work.delta(*entry).changes(&self.declared.by.key)
            };
            let fresh: Vec<_> = batch.iter().copied().filter(has_new_key).collect();
            match self.may_inherit() {
                true => self.recompute(work, &fresh).await.map(drop),
                false => fresh.iter().try_for_each(|parent| self.summary.clear(work, *parent)),
            }
        })
    }

    fn propagate<'a>(&'a self, work: &'a mut Work, model: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            let shifts = if model == self.declared.by.child { self.shifts(deltas) } else { BTreeMap::new() };
            let links: Vec<_> = shifts.values().map(|(link, _)| link.clone()).collect();
            let (parents, mut unsure) = (work.resolve(&self.family.parents, &links, true).await?, Vec::new());
            let missing: Vec<_> =
                links.iter().filter(|link| self.may_inherit() && !parents.contains_key(&link.identity())).collect();
            work.claim(&self.family.parents, missing).await?;
            for (parent, shift) in shifts.iter().filter_map(|(key, (_, shift))| Some((*parents.get(key)?, shift))) {
                if !self.summary.adjust(work, parent, shift)? {
                    unsure.push(parent);
                }
            }
            self.recompute(work, &unsure).await.map(drop)
        })
    }

    fn derives(&self) -> Option<(usize, String)> {
        let when = Match::of(&self.family.counts).map(Match::render).unwrap_or_default();
        Some((
            self.declared.parent,
            format!("{} by {} when {when}", self.summary.describe(), self.declared.by.field.dotted()),
        ))
    }

    fn rebuild<'a>(&'a self, work: &'a mut Work, entries: &'a [EntryId], _: Rebuild<'a>) -> Done<'a> {
        Box::pin(async move {
            work.touch_entries(self.declared.parent, entries).await?;
            self.recompute(work, entries)
                .await?
                .into_iter()
                .for_each(|parent| work.report(parent, &self.declared.field, false, true));
            Ok(())
        })
    }

    fn parent_of(&self, model: usize, document: &Bson) -> Option<Key> {
        (model == self.declared.by.child).then(|| self.family.children.of(document).first().map(Link::identity))?
    }
}
