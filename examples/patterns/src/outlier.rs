use odm_core::prelude::*;

#[derive(Debug, Model)]
#[odm(collection = "channels")]
struct Channel {
    id: Id<Channel>,
    #[outlier(max = 3)]
    subscribers: Vec<i64>,
    has_overflow: bool,
}

pub fn schema() -> Schema {
    schema![Channel]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    let channel = db.insert(Channel::builder().build()).await?.id;
    let subscribers = db.members(channel, |c| c.subscribers());
    subscribers.add_all(1..=1_000).await?;
    subscribers.remove(2).await?;

    println!("{:?}", db.get(channel).required().await?);
    println!("{} in all; 700 among them: {}", subscribers.count().await?, subscribers.contains(700).await?);
    println!("{:?}", subscribers.page(5, None).await?.items);
    Ok(())
}
