//! Jobs, their leases and their retries.

use std::{assert_matches, collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use mongodb::bson::doc;
use odm_core::{Error, prelude::*};

use crate::{explain::examined_by, support::*};

const LONG: Duration = Duration::from_secs(3_600);

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "jobs")]
#[queue(priority = urgency, attempts = 3, back_off = "0s")]
struct Job {
    id: i32,
    urgency: i32,
}

#[derive(Debug, Clone, Model)]
#[odm(collection = "mails")]
#[queue(back_off = "10m", priority = urgency)]
struct Mail {
    id: i32,
    #[odm(skip_serializing_if = "Option::is_none")]
    urgency: Option<i32>,
    #[odm(tenant)]
    shop: String,
}

#[odm_core::test(schema = schema![Job])]
async fn racing_workers_finish_each_job_once(db: Odm) {
    let (other, _) = observed(db.database(), schema![Job]).await;
    // A job fails as often as its id leaves when divided by four. Three failures use up its attempts.
    let work = |task: i32| {
        let queue = [&db, &other][task as usize % 2].queue::<Job>();
        tokio::spawn(async move {
            let mut done = Vec::new();
            for id in task * 20..task * 20 + 20 {
                queue.enqueue(Job { id, urgency: id % 7 }).await.unwrap();
            }
            while let Some(claim) = queue.claim(LONG).await.unwrap() {
                match (claim.attempt as i32 > claim.id % 4, claim.id % 3) {
                    (true, _) => {
                        queue.acknowledge(&claim).await.unwrap();
                        done.push((claim.job.id, claim.attempt));
                    }
                    // A worker that dies, as far as the queue can tell.
                    (false, 0) => queue.extend(&claim, Duration::ZERO).await.unwrap(),
                    (false, _) => queue.retry(&claim, "$failed").await.unwrap(),
                }
            }
            done
        })
    };
    let mut done = try_join_all((0..8).map(work)).await.unwrap().concat();
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter((0..160).filter(|id| id % 4 < 3).map(|id| (id, id as u32 % 4 + 1))));
    let dead = db.queue::<Job>().dead_letters().await.unwrap();
    let dead: BTreeMap<_, _> =
        dead.iter().map(|letter| (letter.job.id, (letter.attempts, letter.reason.as_str()))).collect();
    let reason = |id| if id % 3 == 0 { "the lease ran out" } else { "$failed" };
    assert_eq!(dead, (3..160).step_by(4).map(|id| (id, (3, reason(id)))).collect());
    assert_eq!(stored::<Job>(&db).await.len(), 40);
    other.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema![Job])]
async fn a_claim_takes_the_most_urgent_job_that_is_due_from_the_index(db: Odm) {
    let queue = db.queue::<Job>();
    for id in 10..40 {
        queue.enqueue_after(Job { id, urgency: 9 }, LONG).await.unwrap();
    }
    for (id, urgency) in [(1, 1), (2, 5), (3, 5)] {
        queue.enqueue(Job { id, urgency }).await.unwrap();
    }
    db.insert(Job { id: 4, urgency: 3 }).await.unwrap();
    assert_eq!(queue.due().count().await.unwrap(), 4);
    let first = async |db: Odm| assert_eq!(db.queue::<Job>().claim(LONG).await.unwrap().unwrap().job.id, 2);
    assert_eq!(examined_by(&db, schema![Job], first).await, [1]);
    for expected in [Some(3), Some(4), Some(1), None] {
        assert_eq!(queue.claim(LONG).await.unwrap().map(|claim| claim.job.id), expected);
    }
}

#[odm_core::test(schema = schema![Job])]
async fn a_worker_whose_lease_ran_out_changes_nothing(db: Odm) {
    let queue = db.queue::<Job>();
    queue.enqueue(Job { id: 1, urgency: 0 }).await.unwrap();
    let stale = queue.claim(Duration::ZERO).await.unwrap().unwrap();
    assert_matches!(queue.acknowledge(&stale).await, Err(Error::LeaseLost { .. }));
    let fresh = queue.claim(LONG).await.unwrap().unwrap();
    let before = stored::<Job>(&db).await;
    for refused in [
        queue.acknowledge(&stale).await,
        queue.extend(&stale, LONG).await,
        queue.retry(&stale, "").await,
        queue.give_up(&stale, "").await,
    ] {
        assert_matches!(refused, Err(Error::LeaseLost { .. }));
    }
    assert_eq!((fresh.attempt, stored::<Job>(&db).await), (2, before));

    queue.give_up(&fresh, "hopeless").await.unwrap();
    assert!(
        queue.claim(LONG).await.unwrap().is_none() && queue.revive(1).await.unwrap() && !queue.revive(1).await.unwrap()
    );
    let revived = queue.claim(LONG).await.unwrap().unwrap();
    assert!(revived.attempt == stale.attempt && queue.acknowledge(&stale).await.is_err());
    queue.acknowledge(&revived).await.unwrap();
    assert!(stored::<Job>(&db).await.is_empty());
}

#[odm_core::test(schema = schema![Mail])]
async fn jobs_join_a_transaction_stay_with_their_tenant_and_back_off(db: Odm) {
    let (north, mail) = (db.tenant("north"), |id: i32| Mail::builder().id(id).build());
    for (id, commits) in [(1, false), (2, true)] {
        let enqueued = north.transaction(|tx| async move {
            tx.queue().enqueue(mail(id)).await?;
            commits.then_some(()).ok_or(Error::hook("changed my mind"))
        });
        assert_eq!(enqueued.await.is_ok(), commits);
    }
    assert!(db.tenant("south").queue::<Mail>().claim(LONG).await.unwrap().is_none());
    for minutes in [10, 20, 40, 60] {
        let claim = north.queue::<Mail>().claim(LONG).await.unwrap().unwrap();
        north.queue().retry(&claim, "busy").await.unwrap();
        let state = stored::<Mail>(&db).await[0].get_document("_odm").unwrap().get_document("queue").unwrap().clone();
        let wait = state.get_datetime("visible_at").unwrap().timestamp_millis() - DateTime::now().timestamp_millis();
        assert_eq!(((wait + 59_999) / 60_000, claim.job.id, state.get_str("state").unwrap()), (minutes, 2, "ready"));
        db.collection::<Mail>().update_one(doc! {}, doc! { "$unset": { "_odm.queue.visible_at": 1 } }).await.unwrap();
    }
}
