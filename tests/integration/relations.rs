//! Delete rules, mirrors, subsets, and the fields that the library stamps.

use std::assert_matches;

use mongodb::bson::{Bson, doc};
use odm_core::{
    Error,
    prelude::*,
    store::{Change, Hooks},
};

use crate::support::stored;

#[derive(Clone, Debug, Model)]
#[odm(collection = "posts")]
struct Post {
    id: Id<Post>,
    #[reference(mirror = posts)]
    tags: Vec<Id<Tag>>,
    #[computed(sum(Vote.weight), by = post)]
    weight: f64,
    #[computed(max(Vote.weight), by = post)]
    heaviest: Option<f64>,
    #[subset(Vote, by = post, sort = desc(weight), max = 2)]
    top: Vec<TopVote>,
}

#[derive(Clone, Debug, Embedded)]
struct TopVote {
    weight: f64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "tags")]
struct Tag {
    id: Id<Tag>,
    #[odm(default)]
    posts: Vec<Id<Post>>,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "votes")]
struct Vote {
    id: Id<Vote>,
    #[reference(on_delete = cascade)]
    post: Id<Post>,
    weight: f64,
}

#[odm_core::test(schema = schema![Post, Tag, Vote])]
async fn summaries_mirrors_and_cascades_stay_true(db: Odm) {
    let tag = db.insert(Tag::builder().build()).await.unwrap();
    let post = db.insert(Post::builder().tags([tag.id]).build()).await.unwrap();
    assert_eq!(stored::<Tag>(&db).await[0].get_array("posts").unwrap(), &[Bson::from(post.id)]);
    let votes = db
        .insert_many([1e16, 1.0, 2.0, 4.0].map(|weight| Vote::builder().post(post.id).weight(weight).build()))
        .await
        .unwrap();
    db.delete(votes[0].id).await.unwrap();

    let summary = stored::<Post>(&db).await.remove(0);
    assert_eq!((summary.get_f64("weight").unwrap(), summary.get_f64("heaviest").unwrap()), (7.0, 4.0));
    assert_eq!(summary.get("top"), Some(&Bson::from(vec![doc! { "weight": 4.0 }, doc! { "weight": 2.0 }])));
    let lightest = db
        .find::<Vote>()
        .sort(|v| v.weight().asc())
        .limit(1)
        .for_each([post.id, Id::generate(), post.id], |v, id| v.post().eq(id));
    assert_eq!(
        lightest.await.unwrap().iter().map(|votes| votes.first().map(|vote| vote.weight)).collect::<Vec<_>>(),
        [Some(1.0), None, Some(1.0)]
    );
    let found = db.get_many([votes[1].id, votes[0].id, votes[1].id]).await.unwrap();
    assert_eq!(found.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, true]);

    db.delete(post.id).await.unwrap();
    assert!(stored::<Vote>(&db).await.is_empty() && stored::<Tag>(&db).await[0].get_array("posts").unwrap().is_empty());
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "notes", patch)]
struct Note {
    id: Id<Note>,
    #[odm(tenant)]
    team: String,
    #[odm(unique)]
    title: String,
    body: Option<String>,
    #[embed(keep_last = 2)]
    #[odm(default)]
    log: Vec<i32>,
    #[odm(updated_at)]
    updated_at: DateTime,
    #[odm(revision)]
    revision: i32,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

struct Trim;

impl Hooks<Note> for Trim {
    async fn before_write(&self, _: &Odm, change: &mut Change<Note>) -> odm_core::Result<()> {
        change.after.iter_mut().for_each(|note| note.title = note.title.trim().to_owned());
        Ok(())
    }
}

#[odm_core::test]
async fn tenants_stamps_hooks_and_soft_deletes_work_together(database: mongodb::Database) {
    let now = DateTime::from_millis(42);
    let db = Odm::builder(schema![Note]).clock(move || now).hooks(Trim).open(database).await.unwrap();
    db.sync().await.unwrap();
    let (red, blue, note) =
        (db.tenant("red"), db.tenant("blue"), || Note::builder().title(" plan ").body("x").log([1, 2, 3]).build());
    let first = red.insert(note()).await.unwrap();
    blue.insert(note()).await.unwrap();
    assert_matches!(red.insert(note()).await, Err(Error::Duplicate { .. }));
    assert_matches!(db.get(first.id).await, Err(Error::Usage(_)));
    assert!(blue.get(first.id).await.unwrap().is_none() && !blue.delete(first.id).await.unwrap());

    red.update(first.id).patch(serde_json::from_str::<NotePatch>(r#"{"body": null}"#).unwrap()).await.unwrap();
    assert!(serde_json::from_str::<NotePatch>(r#"{"team": "blue"}"#).is_err());
    assert_matches!(red.replace(first.clone()).await, Err(Error::Conflict { .. }));
    assert!(red.delete(first.id).await.unwrap() && red.get(first.id).await.unwrap().is_none());
    red.insert(note()).await.unwrap();
    let expected = doc! {
        "_id": first.id, "team": "red", "title": "plan", "body": null, "log": [2, 3], "updated_at": now, "revision": 2, "deleted_at": now,
    };
    assert_eq!(stored::<Note>(&db).await[0], expected);
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "folders")]
struct Folder {
    id: Id<Folder>,
    name: String,
    #[embed]
    shortcuts: Vec<Shortcut>,
}

#[derive(Clone, Debug, Embedded)]
struct Shortcut {
    #[reference(on_delete = unset)]
    #[extended_ref(name)]
    folder: Option<Id<Folder>>,
    name: Option<String>,
}

#[odm_core::test(schema = schema![Folder])]
async fn copies_within_one_collection_follow_and_are_unset(db: Odm) {
    let target = db.insert(Folder::builder().name("old").shortcuts([]).build()).await.unwrap();
    let shortcuts = [Shortcut::builder().folder(target.id).build(), Shortcut::builder().build()];
    db.insert(Folder::builder().name("new").shortcuts(shortcuts).build()).await.unwrap();
    let first = async || stored::<Folder>(&db).await.pop().unwrap().get_array("shortcuts").unwrap()[0].clone();
    // The second folder is matched without being changed, and then has its copy refreshed.
    db.update_many::<Folder>().all().set(|f| f.name().set("new")).await.unwrap();
    assert_eq!(first().await, doc! { "folder": target.id, "name": "new" }.into());
    db.delete(target.id).await.unwrap();
    assert_eq!(first().await, doc! { "folder": null, "name": null }.into());
}

#[derive(Model)]
#[odm(collection = "nodes")]
struct Node {
    id: Id<Node>,
    #[reference]
    parent: Option<Id<Node>>,
    #[computed(sum(Node.size), by = parent)]
    size: i64,
}

#[test]
fn linking_refuses_what_cannot_be_kept_true() {
    assert!(schema![Node].check().unwrap_err().to_string().contains("`Node.size`: is derived from itself"));
    assert!(schema![Vote].check().unwrap_err().to_string().contains("needs `Post`"));
}
