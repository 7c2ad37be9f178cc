//! Inserts.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::{Job, Origin, memory::Memory};
use crate::{
    Error, Result,
    bson::{self, Bson},
    codec::{Raw, Tag, splice, to_bytes, value::with_raw},
    query::arithmetic,
    schema::{Shape, constraint, declaration::Role},
    store::{
        handle::Reply,
        merger::Batcher,
        rule::Need,
        target::{Call, Target},
        wire::raw,
    },
};

/// How many watched inserts share a transaction, and how many bytes of them.
const BATCH: (usize, usize) = (1_000, 8 << 20);
/// The driver copies a batch three times. At this size the copies reuse memory, which its own 48 MB batches do not.
const PLAIN_BATCH_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct InsertMode {
    pub import: bool,
    pub ignore_duplicates: bool,
}

/// What became of one value.
pub(crate) enum Inserted {
    AsGiven,
    As(Vec<u8>),
    Duplicate,
}

impl Target<'_> {
    /// Fills in the id, the tenant and the timestamps, and says whether it changed anything.
    pub(super) fn complete(self, document: &mut Vec<u8>, mode: InsertMode) -> Result<bool> {
        let model = self.model;
        let mut fills: Vec<(String, Bson)> = Vec::new();
        if self.plan().layout.is_none() && Raw::document(document).get("_id")?.is_none_or(|id| id.tag == Tag::NULL) {
            fills.push((
                "_id".to_owned(),
                fresh_id(model.id.shape()).ok_or_else(|| {
                    Error::Usage(format!(
                        "the id of a `{}` is `None`, and the library cannot make one of its type",
                        model.shape.name
                    ))
                })?,
            ));
        }
        if let Some(path) = model.role(Role::Tenant) {
            let given =
                splice::lookup(Raw::document(document), &path.dotted())?.map_or(Ok(Bson::Null), Raw::to_bson)?;
            let default = path.field().and_then(|field| field.default_value());
            let is_unset = path.shape().reads_same(Some(&given), Some(&default.unwrap_or_else(|| path.shape().zero())));
            match self.tenant()? {
                Some(tenant) if path.shape().reads_same(Some(&given), Some(tenant)) => {}
                Some(tenant) if is_unset => fills.push((path.dotted(), path.shape().stored(tenant))),
                Some(_) => {
                    return Err(Error::Usage(format!(
                        "`{path}` of the new `{}` is not the handle's tenant",
                        model.shape.name
                    )));
                }
                None => {}
            }
        }
        if !mode.import {
            let mut stamped =
                [Role::CreatedAt, Role::UpdatedAt].into_iter().filter_map(|role| model.role(role)).peekable();
            let now = stamped.peek().map(|_| self.now());
            fills.extend(stamped.map(|path| (path.dotted(), now.clone().unwrap_or_default())));
            fills.extend(
                model
                    .role(Role::Revision)
                    .and_then(|path| Some((path.dotted(), arithmetic::integer(path.shape(), 0)?))),
            );
        }
        for (path, value) in &fills {
            *document = with_raw(value, |value| splice::with(document, path, Some(value)))??;
        }
        model.check_size(document)?;
        Ok(!fills.is_empty())
    }

    /// Refuses a value that breaks a constraint, or that its layout has no room for.
    pub fn check_encoded(self, document: &[u8]) -> Result<()> {
        self.plan().layout.iter().try_for_each(|layout| layout.check(self, document))?;
        let holds = |path| constraint::surely_holds(path, Raw::document(document));
        match !self.model.has_unlisted_constraints && self.plan().constrained.iter().all(holds) {
            true => Ok(()),
            false => self.model.check(&Raw::document(document).to_bson()?, None),
        }
    }

    /// Completes a document and, unless rules have yet to work on it, checks it.
    #[inline]
    fn admit(self, document: &mut Vec<u8>, mode: InsertMode, need: Need) -> Result<Inserted> {
        let changed = self.complete(document, mode)?;
        if need != Need::Nothing {
            return Ok(Inserted::AsGiven);
        }
        self.check_encoded(document)?;
        Ok(if changed || self.model.lossy { Inserted::As(document.clone()) } else { Inserted::AsGiven })
    }

    /// Whether a single insert is a command of its own, with no option, rule or layout.
    #[inline]
    pub fn inserts_by_default(self) -> bool {
        let (plan, is_merged) = (self.plan(), self.odm.engine().settings.merge_inserts);
        self.is_default() && plan.insert == Need::Nothing && plan.layout.is_none() && !is_merged
    }

    /// An insert that [needs nothing else](Self::inserts_by_default).
    #[inline]
    pub async fn insert_alone(self, mut document: Vec<u8>, mode: InsertMode) -> Result<Inserted> {
        let inserted = self.admit(&mut document, mode, Need::Nothing)?;
        self.insert_by_default(raw(document)?).await?;
        Ok(inserted)
    }

    pub async fn insert_all(self, mut documents: Vec<Vec<u8>>, mode: InsertMode) -> Result<Vec<Inserted>> {
        let (plan, mut results) = (self.plan(), Vec::with_capacity(documents.len()));
        for document in &mut documents {
            results.push(self.admit(document, mode, plan.insert)?);
        }
        if mode.ignore_duplicates && (self.in_transaction() || plan.layout.is_some()) {
            return Err(Error::Usage(
                "duplicates cannot be ignored in a transaction, which the first would end, or among events".into(),
            ));
        }
        if let Some(layout) = &plan.layout {
            return self.within_timeout(layout.insert(self, documents)).await.map(|()| results);
        }
        let lane = match documents.as_slice() {
            [only] if !mode.import && !mode.ignore_duplicates => self.insert_lane(only)?,
            _ => None,
        };
        if let (Some(lane), Some(document)) = (lane.clone(), documents.pop_if(|_| lane.is_some())) {
            let lost = || Err(Error::shutting_down());
            let merged = self
                .odm
                .site()
                .inserts
                .submit(lane, document, Inserts(self.to_call(), OnceLock::new()))
                .await
                .unwrap_or_else(lost)?;
            return Ok(merged.map_or(results, |stored| vec![Inserted::As(stored)]));
        }
        match plan.insert {
            Need::Nothing => self.insert_plain(documents, mode, results).await,
            _ => self.insert_watched(documents, mode).await,
        }
    }

    fn insert_lane(self, document: &[u8]) -> Result<Option<crate::store::handle::Lane>> {
        let (engine, plan) = (self.odm.engine(), self.plan());
        Ok(match plan.insert {
            Need::Nothing => self.lane(None).filter(|_| engine.settings.merge_inserts),
            Need::Document => None,
            Need::Transaction => {
                let image = Raw::document(document).to_bson()?;
                let parent = plan.rules.iter().find_map(|rule| engine.rules[*rule].parent_of(self.model.index, &image));
                parent.and_then(|parent| self.lane(Some(parent)))
            }
        })
    }

    async fn insert_plain(
        self,
        documents: Vec<Vec<u8>>,
        mode: InsertMode,
        mut results: Vec<Inserted>,
    ) -> Result<Vec<Inserted>> {
        let (mut first, mut stored) = (0, 0);
        let earlier = |stored: usize| if self.in_transaction() { 0 } else { stored as u64 };
        for batch in batches(documents, usize::MAX, PLAIN_BATCH_BYTES) {
            let (len, batch) = (batch.len(), batch.into_iter().map(raw).collect::<Result<_>>()?);
            let sent = self.insert(batch, !mode.ignore_duplicates);
            let refused = self.within_timeout(sent).await.map_err(|error| error.after(earlier(stored)))?;
            stored += refused.first().filter(|_| !mode.ignore_duplicates).map_or(len - refused.len(), |(at, _)| *at);
            for (at, error) in refused {
                match error {
                    Error::Duplicate { .. } if mode.ignore_duplicates => results[first + at] = Inserted::Duplicate,
                    error => return Err(error.after(earlier(stored))),
                }
            }
            first += len;
        }
        Ok(results)
    }

    async fn insert_watched(self, documents: Vec<Vec<u8>>, mode: InsertMode) -> Result<Vec<Inserted>> {
        let origin = if mode.import { Origin::Import } else { Origin::Caller };
        // Only an atomic batch can be split and sent again after a duplicate.
        let need = if mode.ignore_duplicates { Need::Transaction } else { self.plan().insert };
        let most = if mode.ignore_duplicates && !self.can_transact() { 1 } else { BATCH.0 };
        let mut batches = batches(documents, most, BATCH.1);
        batches.reverse();
        let (mut results, mut stored) = (Vec::new(), 0);
        while let Some(batch) = batches.pop() {
            let batch: Arc<[_]> = batch.into();
            match Job::Insert(batch.clone(), origin).run(self, &[], need).await {
                Ok(outcome) => {
                    stored += if self.in_transaction() { 0 } else { outcome.matched };
                    for image in outcome.images.iter().filter_map(|delta| delta.after.as_deref()) {
                        results.push(Inserted::As(to_bytes(image)?));
                    }
                }
                Err(Error::Duplicate { .. }) if mode.ignore_duplicates && batch.len() == 1 => {
                    results.push(Inserted::Duplicate)
                }
                Err(Error::Duplicate { .. }) if mode.ignore_duplicates => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)).rev().map(<[_]>::to_vec))
                }
                Err(error) if results.is_empty() && batches.is_empty() => return Err(error),
                Err(error) => return Err(error.after_batch(stored, batch.len())),
            }
        }
        Ok(results)
    }
}

/// Splits documents, in order, into batches of limited count and size.
pub(crate) fn batches(documents: Vec<Vec<u8>>, most: usize, most_bytes: usize) -> Vec<Vec<Vec<u8>>> {
    let (mut batches, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for document in documents {
        bytes += document.len();
        match batches.last_mut().filter(|batch| batch.len() < most && bytes < most_bytes) {
            Some(batch) => batch.push(document),
            None => {
                bytes = document.len();
                batches.push(vec![document]);
            }
        }
    }
    batches
}

fn fresh_id(shape: Shape) -> Option<Bson> {
    let natural = match shape.required() {
        id if id.is_like(Shape::Scalar(Tag::OBJECT_ID)) => bson::oid::ObjectId::new().into(),
        id if id.is_like(Shape::Uuid) => bson::Uuid::new().into(),
        _ => return None,
    };
    Some(shape.stored(&natural))
}

/// Concurrent single inserts. Each caller gets its own result: what was stored, if rules changed it.
#[derive(Clone)]
struct Inserts(Call, OnceLock<Arc<Memory>>);

impl Inserts {
    async fn together(&self, documents: Vec<Vec<u8>>) -> Result<Vec<Reply>> {
        let target = self.0.target()?;
        if target.plan().insert == Need::Nothing {
            let mut results = vec![Ok(None); documents.len()];
            let documents = documents.into_iter().map(raw).collect::<Result<Vec<_>>>()?;
            target.insert(documents, false).await?.into_iter().for_each(|(at, error)| results[at] = Err(error));
            return Ok(results);
        }
        let documents: Arc<[_]> = documents.into();
        let job = match documents.len() {
            1 => Job::Insert(documents.clone(), Origin::Caller),
            _ => Job::InsertUnder(documents.clone(), self.1.get_or_init(Arc::default).clone()),
        };
        match job.run(target, &[], Need::Transaction).await {
            Ok(outcome) => {
                Ok(outcome.images.iter().map(|delta| Ok(delta.after.as_deref().map(to_bytes).transpose()?)).collect())
            }
            Err(error) if documents.len() > 1 && error.may_be_one_callers() => {
                let mut results = Vec::new();
                for half in documents.chunks(documents.len().div_ceil(2)) {
                    results.extend(self.run(half.to_vec()).await);
                }
                Ok(results)
            }
            Err(error) => Err(error),
        }
    }
}

impl Batcher<Vec<u8>, Reply> for Inserts {
    const COMMITS: bool = true;

    fn may_overlap(&self) -> bool {
        self.0.target().is_ok_and(|target| target.plan().insert == Need::Nothing)
    }

    fn run(&self, documents: Vec<Vec<u8>>) -> BoxFuture<'_, Vec<Reply>> {
        let count = documents.len();
        Box::pin(async move { self.together(documents).await.unwrap_or_else(|error| vec![Err(error); count]) })
    }
}
