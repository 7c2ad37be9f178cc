//! odm-core. There is no `sync`, so that no side has a validator.

use mongodb::Database;
use odm_core::{Embedded, Model, Odm, schema};

use super::{Change, Outcome, Turn};
use crate::{Result, tasks::Call};

crate::models::models! {
    Small #[derive(Clone, Model)] #[odm(collection = "small")],
    Linked #[derive(Clone, Model)] #[odm(collection = "linked")],
    Large #[derive(Clone, Model)] #[odm(collection = "large")],
    Nested #[derive(Clone, Model)] #[odm(collection = "nested")],
    parts #[derive(Clone, Embedded)],
    image #[odm(binary)],
}

pub struct Handles {
    db: Odm,
    merging: Odm,
}

impl Handles {
    pub async fn open(database: &Database) -> Result<Self> {
        let builder = || Odm::builder(schema![Small, Linked, Large, Nested]);
        let db = builder().open(database.clone()).await?;
        Ok(Self { db, merging: builder().merge_inserts(true).open(database.clone()).await? })
    }
}

#[rustfmt::skip]
pub async fn run(Handles { db, merging }: &'static Handles, turn: &Turn) -> Result<Outcome> {
    match turn.call {
        Call::CreateSmall => turn.time(move |new: Small| async move { db.insert(new).await.map(drop) }).await,
        Call::CreateMerged => turn.time(move |new: Small| async move { merging.insert(new).await.map(drop) }).await,
        Call::CreateLarge => turn.time(move |new: Large| async move { db.insert(new).await.map(drop) }).await,
        Call::CreateNested => turn.time(move |new: Nested| async move { db.insert(new).await.map(drop) }).await,
        Call::UpdateSmall => turn.time(move |(id, text): Change| async move {
            db.update::<Small>(id).set(|s| s.text1().set(text)).await.map(drop)
        }).await,
        Call::UpdateLarge => turn.time(move |(id, text): Change| async move {
            db.update::<Large>(id).set(|l| l.text1().set(text)).await.map(drop)
        }).await,
        Call::UpdateNested => turn.time(move |(id, text): Change| async move {
            db.update::<Nested>(id).set(|n| n.texts1().text1().set(text)).await.map(drop)
        }).await,
        Call::Get => turn.time(move |id: ObjectId| async move { db.get::<Small>(id).await }).await,
        Call::FindByOwner => turn.time(move |owner: ObjectId| async move {
            db.find::<Linked>().filter(|l| l.owner().eq(owner)).await
        }).await,
        Call::FindByPart => turn.time(move |key: String| async move {
            db.find::<Nested>().filter(|n| n.texts1().key().eq(key)).await
        }).await,
        Call::FindByElement => turn.time(move |key: String| async move {
            db.find::<Nested>().filter(|n| n.list().any(|part| part.key().eq(key))).await
        }).await,
        Call::ReadAll => turn.time(move |(): ()| async move { db.find::<Small>().await }).await,
    }
}
