//! Follow-up tasks: upkeep too large for one transaction, recorded with its cause and done after the commit.
//!
//! A task says which rule must be rebuilt around which targets. It holds no position: every batch reads the
//! truth again, so any number of processes may run it, and after a crash it simply starts over.

use std::{sync::Arc, time::Duration};

use futures_util::{TryStreamExt, future::BoxFuture};
use mongodb::{Collection, options::WriteConcern};

use super::{
    Odm, Site,
    options::Options,
    target::Target,
    write::{Job, Link, Work, for_all_matching},
};
use crate::{
    Error, Result,
    bson::{Bson, DateTime, Document, doc, oid::ObjectId},
    query::compile::Match,
};

pub(crate) const COLLECTION: &str = "_odm_tasks";
const AN_HOUR: Duration = Duration::from_secs(3_600);

/// A task that a transaction has recorded.
pub(crate) struct Pending(Arc<Site>, ObjectId);

impl Work {
    /// Records that `rule` has work left around `links`. `deleted` says that those targets are gone.
    pub async fn defer(&self, model: usize, rule: String, links: &[Link], deleted: bool) -> Result<()> {
        let (id, links) = (ObjectId::new(), links.iter().map(Link::to_bson).collect::<Bson>());
        let task = doc! { "_id": id, "rule": rule, "links": links, "deleted": deleted, "created_at": DateTime::now(), "done": 0i64 };
        self.target(model).record(COLLECTION, task).await?;
        self.odm.0.turn.iter().for_each(|turn| turn.add_task(Pending(self.odm.0.site.clone(), id)));
        Ok(())
    }

    /// One of `links` whose delete `rule` has not finished with.
    pub async fn pending_delete(&self, model: usize, rule: String, links: &[Link]) -> Result<Option<Link>> {
        let filter = doc! { "rule": rule, "deleted": true, "links": { "$in": links.iter().map(Link::to_bson).collect::<Bson>() } };
        let task = self.target(model).look_up(COLLECTION, filter).await?;
        let pending: Vec<_> = task.iter().flat_map(links_of).map(|link| link.identity()).collect();
        Ok(links.iter().find(|link| pending.contains(&link.identity())).cloned())
    }
}

fn links_of(task: &Document) -> Vec<Link> {
    task.get_array("links").into_iter().flatten().map(Link::from_bson).collect()
}

pub(crate) fn finish_all(odm: Odm, tasks: Vec<Pending>) -> BoxFuture<'static, Result<()>> {
    Box::pin(async move {
        for Pending(site, id) in tasks {
            odm.changed(|handle| handle.site = site).finish_task(id.into()).await?;
        }
        Ok(())
    })
}

/// The follow-up tasks that are recorded and not finished.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Backlog {
    /// How many there are.
    pub tasks: u64,
    /// When the oldest was recorded.
    pub oldest: Option<DateTime>,
    /// How many documents they have dealt with so far.
    pub documents_done: u64,
}

/// A background task that finishes follow-up tasks. It stops when dropped.
#[must_use = "the worker stops when it is dropped"]
pub struct Worker(tokio::task::JoinHandle<()>);

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Odm {
    pub(super) fn tasks(&self) -> Collection<Document> {
        self.site().named(COLLECTION)
    }

    async fn finish_task(&self, id: Bson) -> Result<()> {
        // A majority write, after which a snapshot is sure to hold the commit that recorded the task.
        let tasks = self.tasks();
        let started = tasks
            .find_one_and_update(doc! { "_id": &id }, doc! { "$inc": { "attempts": 1 }, "$set": { "done": 0i64 } });
        let Some(task) = started.write_concern(WriteConcern::majority()).await? else { return Ok(()) };
        let (odm, engine, links) = (self.all_tenants(), self.engine(), links_of(&task));
        let named = engine.rules.iter().position(|rule| task.get_str("rule").is_ok_and(|name| name == rule.name()));
        // A task of a rule that this program does not declare is left for one that does.
        let Some((rule, (model, _))) = named.and_then(|rule| Some((rule, engine.rules[rule].derives()?))) else {
            return Ok(());
        };
        let target = Target::plain(&odm, model);
        let filter = Match::of(&engine.rules[rule].dependents(engine, &links))?;
        let job = Job::FollowUp(rule, Arc::new(links.iter().map(Link::identity).collect()));
        let mut report = |outcome: &mut super::write::Outcome| {
            outcome.faults.clear();
            let (tasks, filter, progress) =
                (tasks.clone(), doc! { "_id": &id }, doc! { "$inc": { "done": outcome.matched as i64 } });
            tokio::spawn(async move { tasks.update_one(filter, progress).await });
        };
        // The transaction of a process that died keeps its locks until the server expires it, which can take 90 seconds.
        let options = Options { timeout: Some(engine.settings.deadline.min(AN_HOUR) * 2), ..Options::default() };
        for_all_matching(Target { options: &options, ..target }, &filter, &job, &mut report)
            .await
            .map_err(Error::without_progress)?;
        self.tasks().delete_one(doc! { "_id": id }).await?;
        Ok(())
    }

    /// Finishes every recorded follow-up task. One that fails does not hold up the others; its error is returned.
    pub async fn finish_tasks(&self) -> Result<()> {
        self.refuse_in_transaction("finish_tasks")?;
        let ids: Vec<_> = self.tasks().find(doc! {}).projection(doc! { "_id": 1 }).await?.try_collect().await?;
        let mut result = Ok(());
        for id in ids.into_iter().filter_map(|mut task: Document| task.remove("_id")) {
            result = result.and(self.finish_task(id).await);
        }
        result
    }

    /// How much upkeep is waiting.
    pub async fn backlog(&self) -> Result<Backlog> {
        let totals = doc! { "$group": { "_id": Bson::Null, "tasks": { "$sum": 1i64 }, "oldest": { "$min": "$created_at" }, "done": { "$sum": "$done" } } };
        let totals = self.tasks().aggregate([totals]).await?.try_next().await?.unwrap_or_default();
        let count = |key| totals.get(key).and_then(|count| crate::codec::from_bson(count).ok()).unwrap_or(0);
        Ok(Backlog {
            tasks: count("tasks"),
            oldest: totals.get_datetime("oldest").ok().copied(),
            documents_done: count("done"),
        })
    }

    /// Starts a worker that looks for unfinished tasks every `interval`.
    pub fn spawn_worker(&self, interval: Duration) -> Worker {
        let odm = self.changed(|handle| handle.turn = None);
        Worker(tokio::spawn(async move {
            loop {
                if let Err(error) = odm.finish_tasks().await {
                    tracing::warn!(%error, "a follow-up task failed, and will be tried again");
                }
                tokio::time::sleep(interval).await;
            }
        }))
    }
}
