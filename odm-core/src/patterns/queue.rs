//! `#[queue]`: jobs that workers claim under a lease.
//!
//! A job's state is bookkeeping, which no rule watches, so each change of it is one statement. Leases run on the
//! server's clock, and each has a token of its own that fences off the worker who held the one before.

use std::{marker::PhantomData, ops::Deref, time::Duration};

use mongodb::options::ReturnDocument;

use crate::{
    Embedded, Error, Id, IntoId, Odm, Result,
    bson::{Bson, DateTime, Document, bson, doc, oid::ObjectId},
    codec::{Plain, Raw, splice, to_bytes},
    error::show_id,
    query::{
        Condition,
        compile::{Match, expression::literal},
        condition::Node,
    },
    schema::{
        self, QueueModel,
        model::QueueShape,
        queue::{STATE, VISIBLE_AT},
    },
    store::{
        Find,
        target::{Call, Target},
        write::{InsertMode, Inserted},
    },
};

const LONGEST_BACK_OFF: i64 = 3_600_000;
/// Keeps a date that is added to within what the server can represent.
const LONGEST_WAIT: Duration = Duration::from_secs(100 * 365 * 86_400);
/// A worker whose clock is further behind than this sees jobs late.
const CLOCK_SLACK: i64 = 5_000;
const LONGEST_REASON: usize = 1_000;

/// The jobs of one model. [`Odm::queue`] makes it.
pub struct Queue<M> {
    call: Call,
    model: PhantomData<fn(M)>,
}

/// A job that this worker holds until its lease runs out. It derefs to the job.
#[derive(Clone, Debug)]
pub struct Claim<M> {
    /// The job.
    pub job: M,
    /// How often it has been claimed, this time included.
    pub attempt: u32,
    stored_id: Bson,
    lease_token: ObjectId,
}

/// A job that is no longer handed out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter<M> {
    /// The job.
    pub job: M,
    /// How often it was claimed.
    pub attempts: u32,
    /// Why its last attempt failed.
    pub reason: String,
}

#[derive(Default, Embedded)]
#[odm(default, no_builder)]
struct State {
    attempt: u32,
    lease: Option<ObjectId>,
    reason: String,
}

impl State {
    fn of(document: &[u8]) -> Result<Self> {
        Ok(splice::lookup(Raw::document(document), STATE)?
            .map(Raw::read::<Plain, Self>)
            .transpose()?
            .unwrap_or_default())
    }
}

fn millis(duration: Duration) -> i64 {
    duration.min(LONGEST_WAIT).as_millis() as i64
}

fn stored(field: &str) -> String {
    format!("${STATE}.{field}")
}

fn ready(attempt: impl Into<Bson>, visible_at: impl Into<Bson>) -> Document {
    doc! { "state": "ready", "attempt": attempt.into(), "visible_at": visible_at.into() }
}

/// A dead letter lies past the end of every claim's range in the index.
fn dead(reason: &str) -> Document {
    let reason: String = reason.chars().take(LONGEST_REASON).collect();
    doc! { "state": "dead", "attempt": stored("attempt"), "visible_at": DateTime::MAX, "reason": literal(reason) }
}

fn after(millis: i64) -> Bson {
    bson!({ "$add": ["$$NOW", millis] })
}

fn raw(filter: Document) -> Condition {
    Condition(Node::Raw(filter))
}

fn is_dead() -> Condition {
    raw(doc! { VISIBLE_AT: DateTime::MAX })
}

fn is_visible() -> Condition {
    raw(doc! { "$expr": { "$lte": [stored("visible_at"), "$$NOW"] } })
}

/// The planner makes no index bound of `$$NOW`, so this machine's clock gives one, and the server's decides.
fn is_due() -> Condition {
    let soon = DateTime::from_millis(DateTime::now().timestamp_millis() + CLOCK_SLACK);
    raw(doc! { VISIBLE_AT: { "$not": { "$gt": soon } } }).and(is_visible())
}

impl Odm {
    /// The queue of `M`. On a transaction's handle, its calls are part of that transaction.
    pub fn queue<M: QueueModel>(&self) -> Queue<M> {
        Queue { call: Call::new::<M>(self), model: PhantomData }
    }
}

impl Target<'_> {
    fn queue(self) -> Result<&'static QueueShape> {
        self.model
            .shape
            .queue
            .as_ref()
            .ok_or_else(|| Error::Usage(format!("`{}` has no `#[queue]`", self.model.shape.name)))
    }

    /// Gives the first job that passes `filter` a new state, and returns it. A later release's jobs are left to it.
    async fn set_state(self, filter: Condition, order: Option<Document>, state: Document) -> Result<Option<Vec<u8>>> {
        let versions = &self.model.shape.versions;
        let (filter, _) = self.across_versions(Match::of(&self.scoped(filter)?)?, &[]).await?;
        // A bare document would be merged into the old state.
        let update = vec![doc! { "$set": { STATE: { "$mergeObjects": [state] } } }];
        let filter = filter.and(versions.is_one_of(versions.known())).render();
        self.update_and_get(filter, update, Vec::new(), order, ReturnDocument::After).await
    }

    async fn claim(self, lease: Duration) -> Result<Option<(Vec<u8>, u32, ObjectId)>> {
        let (queue, token, attempt) = (self.queue()?, ObjectId::new(), bson!({ "$ifNull": [stored("attempt"), 0] }));
        let claimed = doc! { "state": "claimed", "attempt": { "$add": [&attempt, 1] }, "visible_at": after(millis(lease)), "lease": token };
        let state = doc! { "$cond": [{ "$lt": [attempt, queue.attempts] }, claimed, dead("the lease ran out")] };
        // The planner bounds an index's second key only if the filter names its first.
        let any_priority = queue.priority.map(|path| raw(doc! { path().dotted(): { "$gte": Bson::MinKey } }));
        let due = is_due().and(Condition::all(any_priority));
        while let Some(document) = self.set_state(due.clone(), Some(queue.order()), state.clone()).await? {
            if let State { attempt, lease: Some(_), .. } = State::of(&document)? {
                return Ok(Some((document, attempt, token)));
            }
        }
        Ok(None)
    }
}

impl<M> Claim<M> {
    fn is_held(&self, target: Target<'_>) -> Condition {
        target
            .model
            .has_id(self.stored_id.clone())
            .and(raw(doc! { format!("{STATE}.lease"): self.lease_token }))
            .and(is_visible().negated())
    }

    fn held(&self, target: Target<'_>, was_held: bool) -> Result<()> {
        let lost =
            || Error::LeaseLost { collection: target.model.collection.clone(), id: show_id(Some(&self.stored_id)) };
        was_held.then_some(()).ok_or_else(lost)
    }
}

impl<M: QueueModel> Queue<M> {
    /// Adds a job that can be claimed at once, and gives it as it was stored.
    pub async fn enqueue(&self, job: M) -> Result<M> {
        self.enqueue_after(job, Duration::ZERO).await
    }

    /// Adds a job that can be claimed once `delay` has passed on this machine's clock.
    pub async fn enqueue_after(&self, job: M, delay: Duration) -> Result<M> {
        let target = self.call.target()?;
        let state = to_bytes(&ready(0, DateTime::from_millis(DateTime::now().timestamp_millis() + millis(delay))))?;
        let document = splice::with(&to_bytes(&job)?, STATE, Some(Raw::document(&state)))?;
        match self.call.write("enqueue", target.insert_all(vec![document], InsertMode::default())).await?.pop() {
            Some(Inserted::As(stored)) => target.decode(&stored).await,
            _ => Ok(job),
        }
    }

    /// Takes the job of the highest priority that has been due longest, and hides it from others for `lease`.
    pub async fn claim(&self, lease: Duration) -> Result<Option<Claim<M>>> {
        let target = self.call.target()?;
        let Some((document, attempt, lease)) = self.call.write("claim", target.claim(lease)).await? else {
            return Ok(None);
        };
        let id = Raw::document(&document).id()?;
        Ok(Some(Claim { job: target.decode(&document).await?, attempt, stored_id: id, lease_token: lease }))
    }

    async fn change(&self, operation: &'static str, claim: &Claim<M>, state: Document) -> Result<()> {
        let target = self.call.target()?;
        claim.held(
            target,
            self.call.write(operation, target.set_state(claim.is_held(target), None, state)).await?.is_some(),
        )
    }

    /// Lets the lease run for `lease` from now. Like every call on a claim, it fails with `LeaseLost` if that is too late.
    pub async fn extend(&self, claim: &Claim<M>, lease: Duration) -> Result<()> {
        self.change(
            "extend",
            claim,
            doc! { "$mergeObjects": [format!("${STATE}"), { "visible_at": after(millis(lease)) }] },
        )
        .await
    }

    /// Deletes a job that is done.
    pub async fn acknowledge(&self, claim: &Claim<M>) -> Result<()> {
        let target = self.call.target()?;
        let deleted = target.delete_matching(target.scoped(claim.is_held(target))?, false, true);
        claim.held(target, self.call.write("acknowledge", deleted).await? > 0)
    }

    /// Gives a job back, to be claimed after a back-off that doubles each time. Its last attempt makes it a dead letter.
    pub async fn retry(&self, claim: &Claim<M>, reason: &str) -> Result<()> {
        let queue = self.call.target()?.queue()?;
        if claim.attempt >= queue.attempts {
            return self.give_up(claim, reason).await;
        }
        let back_off = queue.back_off_millis.saturating_mul(1 << claim.attempt.saturating_sub(1).min(32));
        let back_off = back_off.min(LONGEST_BACK_OFF.max(queue.back_off_millis.min(millis(LONGEST_WAIT))));
        self.change("retry", claim, ready(stored("attempt"), after(back_off))).await
    }

    /// Makes a job a dead letter at once.
    pub async fn give_up(&self, claim: &Claim<M>, reason: &str) -> Result<()> {
        self.change("give_up", claim, dead(reason)).await
    }

    /// The jobs that a claim could take now, to count them or to look at them.
    pub fn due(&self) -> Find<M> {
        let mut due = self.call.odm.find::<M>();
        due.query.filter = is_due();
        due
    }

    /// The jobs that have used up their attempts, or were given up.
    pub fn dead_letters(&self) -> Find<M, DeadLetter<M>> {
        let mut dead = self.call.odm.find::<M>();
        dead.query.filter = is_dead();
        dead.decoded_by(|document| {
            let State { attempt, reason, .. } = State::of(document)?;
            Ok(DeadLetter { job: schema::decode(document)?, attempts: attempt, reason })
        })
    }

    /// Gives a dead letter all its attempts again, and says whether there was one with this id.
    pub async fn revive(&self, id: impl IntoId<M>) -> Result<bool> {
        let (target, id): (_, Id<M>) = (self.call.target()?, id.into_id());
        let revived =
            target.set_state(target.model.has_id(M::encode_key(&id)?).and(is_dead()), None, ready(0, "$$NOW"));
        Ok(self.call.write("revive", revived).await?.is_some())
    }
}

impl<M> Deref for Claim<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.job
    }
}
