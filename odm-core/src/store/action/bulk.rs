use std::collections::{HashSet, VecDeque};

use futures_util::{
    FutureExt, StreamExt,
    future::{self, BoxFuture},
    stream,
};

use super::{Delete, DeleteMany, Filtered, Insert, Replace, UpdateMany, UpdateOne, Updated, Upsert, Upserted};
use crate::{
    Model, Odm, Result,
    store::write::{Answer, Bundle, Part},
};

/// How many writes share a command.
const ROUND: usize = 1_000;
/// How many of the other writes of an unordered bulk are under way at once.
const IN_FLIGHT: usize = 32;

/// What one write of a [`Bulk`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// A document was inserted.
    Inserted,
    /// An update ran.
    Updated(Updated),
    /// A document was replaced, or updated by an upsert.
    Replaced,
    /// This many documents were deleted.
    Deleted(u64),
}

/// A write that can join a [`Bulk`].
pub trait BulkItem {
    #[doc(hidden)]
    fn into_write(self) -> Write;
}

#[doc(hidden)]
pub struct Write(Box<dyn Queued>);

trait Queued: Send {
    /// The write as a part of a shared command, if it can be one.
    fn as_part(&mut self) -> BoxFuture<'_, Option<Part>> {
        future::ready(None).boxed()
    }

    fn alone(self: Box<Self>) -> BoxFuture<'static, Result<Written>>;
}

macro_rules! items {
    ($($action:ty $(, $part:ident)?: $written:expr;)*) => {$(
        impl<M: Model> BulkItem for $action {
            fn into_write(self) -> Write {
                Write(Box::new(self))
            }
        }

        impl<M: Model> Queued for $action {
            $(fn as_part(&mut self) -> BoxFuture<'_, Option<Part>> {
                self.$part().boxed()
            })?

            fn alone(self: Box<Self>) -> BoxFuture<'static, Result<Written>> {
                self.into_future().map(|result| result.map($written)).boxed()
            }
        }
    )*};
}

items! {
    Insert<M>, part: |_| Written::Inserted;
    Replace<M>: |_| Written::Replaced;
    Upsert<M>: |upserted| if matches!(upserted, Upserted::Inserted(_)) { Written::Inserted } else { Written::Replaced };
    UpdateOne<M>, part: Written::Updated;
    UpdateMany<M, Filtered>: Written::Updated;
    Delete<M>, part: |deleted| Written::Deleted(deleted.into());
    DeleteMany<M, Filtered>: Written::Deleted;
}

/// A write, and its place among the results.
type Placed = (usize, Box<dyn Queued>);

/// Writes of any kinds and models, which gives a result for each. One that fails does not stop the others.
#[must_use = "a write does nothing until it is awaited"]
pub struct Bulk {
    writes: VecDeque<Placed>,
    ordered: bool,
    /// Until the server refuses a shared command.
    may_share: bool,
}

impl Odm {
    /// Starts a list of writes. Each is atomic by itself; to make all of them so, use a transaction.
    pub fn bulk(&self) -> Bulk {
        Bulk { writes: VecDeque::new(), ordered: true, may_share: true }
    }
}

/// The writes that are made next: those of the bundle, and then the others.
#[derive(Default)]
struct Round {
    bundle: Bundle,
    bundled: Vec<Placed>,
    alone: Vec<Placed>,
}

impl Bulk {
    /// Adds a write that has not been awaited.
    pub fn push(mut self, write: impl BulkItem) -> Self {
        self.writes.push_back((self.writes.len(), write.into_write().0));
        self
    }

    /// Lets the writes run concurrently, in any order. The results stay in order.
    pub fn unordered(self) -> Self {
        Self { ordered: false, ..self }
    }

    /// Takes up to `most` writes, of which there must be one.
    async fn next_round(&mut self, most: usize) -> Round {
        let (mut round, mut documents) = (Round::default(), HashSet::new());
        for _ in 0..most {
            let Some(mut write) = self.writes.pop_front() else { break };
            // A retried command repeats its statements that changed nothing, which could then undo later ones.
            let mut is_new = |part: &Part| part.document.clone().is_some_and(|document| documents.insert(document));
            let part = if self.may_share { write.1.as_part().await } else { None };
            let part = part.filter(|part| round.bundle.admits(part) && (!self.ordered || is_new(part)));
            match part.map(|part| round.bundle.add(part)) {
                Some(true) => round.bundled.push(write),
                None if !self.ordered => round.alone.push(write),
                _ if round.bundled.is_empty() => {
                    return Round { alone: round.alone.into_iter().chain([write]).collect(), ..round };
                }
                _ => {
                    self.writes.push_front(write);
                    break;
                }
            }
        }
        round
    }

    async fn run(mut self) -> Vec<Result<Written>> {
        let (mut results, mut most) = (Vec::with_capacity(self.writes.len()), ROUND);
        while !self.writes.is_empty() {
            let Round { bundle, bundled, mut alone } = self.next_round(most).await;
            let is_shared = bundle.len() > 1;
            let answers = if is_shared { bundle.send(self.ordered).await } else { None };
            self.may_share &= !is_shared || answers.is_some();
            let (sent, mut untried) = (bundled.len(), Vec::new());
            match answers {
                Some(answers) => {
                    for (answer, write) in answers.into_iter().zip(bundled) {
                        match answer {
                            Answer::Done(result) => results.push((write.0, result)),
                            Answer::Alone => alone.push(write),
                            Answer::Untried => untried.push(write),
                        }
                    }
                }
                None => alone.extend(bundled),
            }
            // What follows a refusal is sent again, so among many refusals the bundles stay small.
            most = (2 * if untried.is_empty() { most } else { sent - untried.len() }).min(ROUND);
            untried.into_iter().rev().for_each(|write| self.writes.push_front(write));
            let alone =
                Vec::from_iter(alone.into_iter().map(|(at, write)| write.alone().map(move |result| (at, result))));
            results.extend(
                stream::iter(alone).buffered(if self.ordered { 1 } else { IN_FLIGHT }).collect::<Vec<_>>().await,
            );
        }
        results.sort_unstable_by_key(|(at, _)| *at);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl IntoFuture for Bulk {
    type Output = Vec<Result<Written>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}
