use std::time::Duration;

use odm_core::prelude::*;

#[derive(Debug, Model)]
#[odm(collection = "mails")]
#[queue(priority = urgency, attempts = 2, back_off = "0s")]
struct Mail {
    id: Id<Mail>,
    to: String,
    urgency: i32,
}

pub fn schema() -> Schema {
    schema![Mail]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    let queue = db.queue::<Mail>();
    queue.enqueue(Mail::builder().to("nobody").urgency(1).build()).await?;
    queue.enqueue(Mail::builder().to("ada@example.com").urgency(9).build()).await?;

    while let Some(claim) = queue.claim(Duration::from_secs(30)).await? {
        println!("attempt {} for {}", claim.attempt, claim.to);
        match claim.to.contains('@') {
            true => queue.acknowledge(&claim).await?,
            false => queue.retry(&claim, "not an address").await?,
        }
    }
    println!("{:?}", queue.dead_letters().await?);
    Ok(())
}
