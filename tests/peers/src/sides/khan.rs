//! khan. Its typed filters and updates do not reach into embedded parts, so those are untyped.

use khan::{Entity, Selectable, UntypedFilter, UntypedUpdate, by_id};
use mongodb::{Database, bson::doc};

use super::{Change, Outcome, Turn};
use crate::{Result, tasks::Call};

crate::models::models! {
    Small #[derive(Entity)] #[entity(collection = "small")],
    Linked #[derive(Entity)] #[entity(collection = "linked")],
    Large #[derive(Entity)] #[entity(collection = "large")],
    Nested #[derive(Entity)] #[entity(collection = "nested")],
    parts #[derive(Debug)],
    image,
}

#[rustfmt::skip]
pub async fn run(db: &'static Database, turn: &Turn) -> Result<Outcome> {
    match turn.call {
        Call::CreateSmall | Call::CreateMerged => turn.time(move |new: Small| async move {
            new.insert(db).await
        }).await,
        Call::CreateLarge => turn.time(move |new: Large| async move { new.insert(db).await }).await,
        Call::CreateNested => turn.time(move |new: Nested| async move { new.insert(db).await }).await,
        Call::UpdateSmall => turn.time(move |(id, text): Change| async move {
            Small::update_one(db, by_id(id), small::update! { text1: text }).await.map(drop)
        }).await,
        Call::UpdateLarge => turn.time(move |(id, text): Change| async move {
            Large::update_one(db, by_id(id), large::update! { text1: text }).await.map(drop)
        }).await,
        Call::UpdateNested => turn.time(move |(id, text): Change| async move {
            let update = UntypedUpdate::new(doc! { "$set": { "texts1.text1": text } });
            Nested::update_one(db, by_id(id), update).await.map(drop)
        }).await,
        Call::Get => turn.time(move |id: ObjectId| Small::find_one(db, by_id(id))).await,
        Call::FindByOwner => turn.time(move |owner: ObjectId| async move {
            Linked::find(db, linked::filter! { owner: &owner }).await
        }).await,
        Call::FindByPart => turn.time(move |key: String| {
            Nested::find(db, UntypedFilter::new(doc! { "texts1.key": key }))
        }).await,
        Call::FindByElement => turn.time(move |key: String| {
            Nested::find(db, UntypedFilter::new(doc! { "list.key": key }))
        }).await,
        Call::ReadAll => turn.time(move |(): ()| Small::find(db, UntypedFilter::new(doc! {}))).await,
    }
}
