//! A unit of work that is done whole or not at all, and repeated after a conflict.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use futures_util::future::BoxFuture;
use mongodb::options::ReadConcern;

use super::{Delta, EntryId, Fault, Origin, Work, shared::Changes};
use crate::{
    Error, Odm, Result,
    bson::Bson,
    error::show_id,
    query::{Path, apply::apply, compile::Match, update::Action},
    schema::order::Key,
    store::{
        options::Options,
        patience::Patience,
        read::{Query, Steady},
        rule::{Need, Rebuild},
        target::{Call, Target},
        transaction,
    },
};

/// How many documents of a large write share a transaction.
const BATCH: usize = 500;
/// How many ids of a large write are held in memory at once.
const IDS_AT_ONCE: usize = 50_000;

/// What is to happen to each chosen document.
#[derive(Clone)]
pub(crate) enum Intent {
    /// `expected` holds the natural values that the caller read, and that must not have changed.
    Update {
        actions: Vec<Action>,
        expected: Vec<(Path, Bson)>,
    },
    Delete,
}

#[derive(Clone)]
pub(crate) enum Job {
    Insert(Arc<[Vec<u8>]>, Origin),
    /// A batch of callers' inserts under one parent.
    InsertUnder(Arc<[Vec<u8>]>, Arc<super::memory::Memory>),
    /// The first document of a query.
    ChangeFirst(Arc<(Query, Intent)>),
    /// Those of the given ids that still pass a filter.
    Change(Arc<(crate::query::Condition, Intent)>),
    /// Stores documents in the current version.
    Convert,
    /// A follow-up task: one rule, for these targets.
    FollowUp(usize, Arc<HashSet<Key>>),
    Rebuild {
        rules: Option<Arc<[usize]>>,
        dangling: bool,
        dry_run: bool,
    },
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub matched: u64,
    pub modified: u64,
    /// The chosen documents as they were, and as they are once every rule has run.
    pub images: Vec<Delta>,
    pub faults: Vec<Fault>,
}

impl Job {
    /// Runs the job in the caller's transaction, in one of its own, or by compare-and-swap.
    pub fn run<'a>(&'a self, target: Target<'a>, ids: &'a [Bson], need: Need) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            if let (Job::Rebuild { dry_run, .. }, Some(layout)) = (self, &target.plan().layout) {
                let fault = |(id, path)| Fault { model: target.model.index, id, path, dangling: false, mended: true };
                let faults = layout.rebuild(target, ids, *dry_run).await?.into_iter().map(fault).collect();
                return Ok(Outcome { matched: ids.len() as u64, faults, ..Outcome::default() });
            }
            if target.in_transaction() {
                return self.attempt(target, ids, None).await;
            }
            let has_transactions = target.can_transact();
            if need < Need::Transaction || !has_transactions {
                let mut patience = Patience::new(target.odm, target.options);
                loop {
                    match target.within_timeout(self.attempt(target, ids, None)).await {
                        Err(error) if error.is_transient() => patience.wait().await?,
                        Err(Error::TooLarge(_)) if has_transactions && !matches!(self, Job::Insert(..)) => break,
                        Err(error) if error.is_asking_for_transaction() => break,
                        outcome => return outcome,
                    }
                }
            }
            let (job, call, ids) = (self.clone(), target.to_call(), ids.to_vec());
            transaction::detached(async move { job.transact(call, &ids).await }).await
        })
    }

    /// Runs the job in a transaction of its own. One that meets a conflict joins the others under its parent.
    async fn transact(&self, call: Call, ids: &[Bson]) -> Result<Outcome> {
        let (target, parent) = (call.target()?, &OnceLock::new());
        let may_share = matches!(self, Job::ChangeFirst(_)) && target.lane(None).is_some();
        let body = |tx: Odm| async move {
            if parent.get().is_some() {
                return Ok(None);
            }
            self.attempt_alone(Target { odm: &tx, ..target }, ids, may_share.then_some(parent)).await.map(Some)
        };
        let lost = || Err(Error::shutting_down());
        match (transaction::run(target.odm, target.options, body).await?, target.lane(parent.get().cloned())) {
            (Some(outcome), _) => Ok(outcome),
            (None, Some(lane)) => {
                target.odm.site().changes.submit(lane, self.clone(), Changes(call.clone())).await.unwrap_or_else(lost)
            }
            (None, None) => lost(),
        }
    }

    /// An attempt in a transaction of the library's own, which any error ends.
    pub(super) async fn attempt_alone(
        &self,
        target: Target<'_>,
        ids: &[Bson],
        parent: Option<&OnceLock<Key>>,
    ) -> Result<Outcome> {
        let outcome = self.attempt(target, ids, parent).await;
        outcome.map_err(|error| target.odm.0.turn.as_ref().map_or(error.clone(), |turn| turn.fail(error)))
    }

    /// `parent` is told which parent the first chosen document has.
    async fn attempt(&self, target: Target<'_>, ids: &[Bson], parent: Option<&OnceLock<Key>>) -> Result<Outcome> {
        let (model, engine) = (target.model.index, target.odm.engine());
        if matches!(self, Job::Convert) && target.in_transaction() && target.model.shard_key.is_empty() {
            return Ok(Outcome { matched: target.replace_converted(ids).await?, ..Outcome::default() });
        }
        let mut work = match self {
            Job::Rebuild { dry_run: true, .. } => Work::dry_run(target.odm),
            _ => Work::new(target.odm, target.options),
        };
        let listed = Match::one_of("_id", ids.to_vec());
        let chosen = match self {
            Job::Insert(documents, origin) => {
                documents.iter().map(|document| work.stage(model, document, *origin)).collect::<Result<_>>()?
            }
            Job::InsertUnder(documents, _) => {
                documents.iter().map(|document| work.stage(model, document, Origin::Caller)).collect::<Result<_>>()?
            }
            Job::ChangeFirst(change) => work.adopt_all(model, target.open(&change.0).await?, 1).await?,
            Job::Change(change) => {
                let (filter, _) = target.across_versions(listed.and(Match::of(&change.0)?), &[]).await?;
                let options = Options { hint: None, ..target.options.clone() };
                // Under a collation, an id could also match its neighbours.
                let listed: HashSet<_> = ids.iter().map(Key::of).collect();
                let found = work.load_matching(Target { options: &options, ..target }, filter, 2 * BATCH).await?;
                found.into_iter().filter(|entry| listed.contains(&Key::of(work.id(*entry)))).collect()
            }
            _ => work.load_matching(Target::plain(target.odm, model), listed, ids.len()).await?,
        };
        let before: Vec<_> = chosen.iter().map(|entry| work.delta(*entry).before).collect();
        if let (Some(parent), Some(Some(image))) = (parent, before.first())
            && let Some(key) = target.plan().rules.iter().find_map(|rule| engine.rules[*rule].parent_of(model, image))
        {
            parent.get_or_init(|| key);
        }
        match self {
            Job::Insert(..) | Job::InsertUnder(..) => {}
            Job::ChangeFirst(change) => chosen.iter().try_for_each(|entry| work.carry_out(*entry, &change.1))?,
            Job::Change(change) => chosen.iter().try_for_each(|entry| work.carry_out(*entry, &change.1))?,
            Job::Convert => drop(work.store(model, &chosen).await?),
            Job::FollowUp(rule, only) => {
                engine.rules[*rule].rebuild(&mut work, &chosen, Rebuild { only: Some(only), dangling: true }).await?
            }
            Job::Rebuild { rules, dangling, .. } => work.rebuild(model, &chosen, rules.as_deref(), *dangling).await?,
        }
        match self {
            Job::InsertUnder(_, memory) => memory.settle(&mut work).await?,
            _ if work.is_dry_run => {}
            _ => work.settle().await?,
        }
        let images: Vec<_> =
            chosen.iter().zip(before).map(|(entry, before)| Delta { before, ..work.delta(*entry) }).collect();
        let differs = |delta: &&Delta| {
            delta
                .before
                .as_ref()
                .zip(delta.after.as_ref())
                .is_none_or(|(before, after)| !crate::schema::order::same(before, after))
        };
        Ok(Outcome {
            matched: chosen.len() as u64,
            modified: images.iter().filter(differs).count() as u64,
            images,
            faults: work.faults,
        })
    }
}

impl Work {
    fn carry_out(&mut self, entry: EntryId, intent: &Intent) -> Result<()> {
        self.entry_mut(entry).origin = Origin::Caller;
        let Intent::Update { actions, expected } = intent else {
            self.delete(entry);
            return Ok(());
        };
        let engine = self.engine.clone();
        let (model, before) = (&engine.models[self.entry(entry).model], self.delta(entry).before.unwrap_or_default());
        let has_changed = |(path, read): &&(Path, Bson)| {
            let is_owned = path.field().is_some_and(|field| field.is_owned());
            let own = |value: &Bson| if is_owned { value.clone() } else { path.shape().without_owned(value) };
            !crate::schema::order::same(&own(&path.natural(&before)), &own(read))
                || path.parent().value(&before).is_none()
        };
        let paths: Vec<_> = expected.iter().filter(has_changed).map(|(path, _)| path.to_string()).collect();
        if !paths.is_empty() {
            return Err(Error::Conflict {
                collection: model.collection.clone(),
                id: show_id(Some(self.id(entry))),
                paths,
            });
        }
        let Some(image) = self.edit(entry) else { return Ok(()) };
        apply(actions, image)?;
        // Replacing the whole document does not reach the fields that the library owns.
        if let (true, Some(old), Some(new)) =
            (actions.iter().any(|action| action.path.steps.is_empty()), before.as_document(), image.as_document_mut())
        {
            let owned = crate::schema::link::fields_of(model.root.shape()).iter().filter(|field| field.is_owned());
            for key in owned.flat_map(|field| field.keys()).chain(["_id"]) {
                match old.get(key) {
                    Some(value) => new.insert(key, value.clone()),
                    None => new.remove(key),
                };
            }
        }
        Ok(())
    }
}

/// Runs a job on `ids`, a batch to a transaction. A batch that is too large is halved.
pub(crate) async fn in_batches(target: Target<'_>, ids: Vec<Bson>, job: &Job) -> Result<Outcome> {
    let size = if target.can_transact() { BATCH } else { 1 };
    let (mut total, mut batches): (_, Vec<_>) = (Outcome::default(), ids.chunks(size).rev().collect());
    let writes = || target.odm.0.turn.as_ref().map(|turn| turn.writes());
    while let Some(batch) = batches.pop() {
        let writes_before = writes();
        match job.run(target, batch, Need::Transaction).await {
            Ok(outcome) => total.add(outcome),
            Err(Error::TooLarge(_)) if batch.len() > 1 && writes() == writes_before => {
                batches.extend(batch.chunks(batch.len().div_ceil(2)).rev())
            }
            Err(error) if target.in_transaction() => return Err(error),
            Err(error) => return Err(error.after_batch(total.matched, batch.len())),
        }
    }
    Ok(total)
}

impl Outcome {
    /// Images are not kept: a large write would hold them all.
    pub fn add(&mut self, more: Outcome) {
        (self.matched, self.modified) = (self.matched + more.matched, self.modified + more.modified);
        self.faults.extend(more.faults);
    }
}

/// Runs a job on every document that matches, once each, in flat memory. `seen` gets each stretch's outcome.
pub(crate) async fn for_all_matching(
    target: Target<'_>,
    filter: &Match,
    job: &Job,
    seen: &mut (dyn FnMut(&mut Outcome) + Send),
) -> Result<Outcome> {
    // Without a snapshot, a document that moves within the index during the scan could be missed.
    let read_concern =
        target.odm.engine().has_transactions.then(ReadConcern::snapshot).filter(|_| matches!(job, Job::FollowUp(..)));
    let options = Options { read_concern, ..target.options.clone() };
    let (mut total, mut after) = (Outcome::default(), Bson::MinKey);
    loop {
        let earlier = if target.in_transaction() { 0 } else { total.matched };
        let find = async {
            let Steady { filter, snapshot, .. } = target.steady(filter.clone(), &[]).await?;
            let reader = Target { options: &options, ..target.through(&snapshot) };
            reader.ids(filter, Some(&after), IDS_AT_ONCE).await
        };
        let ids = find.await.map_err(|error| error.after(earlier))?;
        let last = ids.last().filter(|_| ids.len() == IDS_AT_ONCE).cloned();
        for stretch in ids.chunks(4 * BATCH) {
            let earlier = if target.in_transaction() { 0 } else { total.matched };
            let mut outcome = in_batches(target, stretch.to_vec(), job).await.map_err(|error| error.after(earlier))?;
            seen(&mut outcome);
            total.add(outcome);
        }
        match last {
            Some(last) => after = last,
            None => return Ok(total),
        }
    }
}
