use odm_core::prelude::*;

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(org = String)]
struct Org {
    id: Id<Org>,
    plan: String,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(user = String, under = Org)]
struct User {
    id: Id<User>,
    is_admin: bool,
}

pub fn schema() -> Schema {
    schema![Org, User]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    let acme = db.insert(Org { id: Org::key("acme"), plan: "free".to_owned() }).await?.id;
    db.insert(User { id: User::key(&acme, "ada"), is_admin: true }).await?;

    let family = db.family(&acme).await?;
    println!("{:?} {:?}", family.of::<Org>().await?, family.of::<User>().await?);
    let admins = db.find::<User>().filter(|u| u.id().is_under(&acme) & u.is_admin().eq(true));
    println!("{} admin", admins.count().await?);
    Ok(())
}
