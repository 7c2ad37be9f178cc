use odm_core::prelude::*;

#[derive(Debug, Model)]
#[odm(collection = "folders", id = String)]
struct Folder {
    id: Id<Folder>,
    #[tree(parent)]
    parent: Option<Id<Folder>>,
    #[tree(path)]
    path: String,
}

pub fn schema() -> Schema {
    schema![Folder]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    let (tree, folder) = (db.tree::<Folder>(), |name: &str| Folder::builder().id(name).build());
    db.insert_many([folder("home"), folder("photos")]).await?;
    tree.insert_under("photos", folder("cats")).await?;
    tree.move_under("photos", "home").await?;

    println!("{:?}", tree.subtree("home").await?);
    println!("deleted {}", tree.delete("photos").await?);
    Ok(())
}
