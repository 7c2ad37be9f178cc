//! oximod. Updates go by `update_by_id`, since its typed `update_one` also fetches the document.

use mongodb::bson::doc;
use oximod::{Model, OxiModError, Queryable};

use super::{Change, Outcome, Turn};
use crate::tasks::Call;

crate::models::models! {
    Small #[derive(Model)] #[db("peers")] #[collection("small")],
    Linked #[derive(Model)] #[db("peers")] #[collection("linked")],
    Large #[derive(Model)] #[db("peers")] #[collection("large")],
    Nested #[derive(Model)] #[db("peers")] #[collection("nested")],
    parts #[derive(Model)] #[model(embedded)],
    image,
}

#[rustfmt::skip]
pub async fn run(turn: &Turn) -> crate::Result<Outcome> {
    match turn.call {
        Call::CreateSmall | Call::CreateMerged => turn.time(create::<Small>).await,
        Call::CreateLarge => turn.time(create::<Large>).await,
        Call::CreateNested => turn.time(create::<Nested>).await,
        Call::UpdateSmall => turn.time(|change| update::<Small>("text1", change)).await,
        Call::UpdateLarge => turn.time(|change| update::<Large>("text1", change)).await,
        Call::UpdateNested => turn.time(|change| update::<Nested>("texts1.text1", change)).await,
        Call::Get => turn.time(|id: ObjectId| Small::find_by_id(id)).await,
        Call::FindByOwner => turn.time(|owner: ObjectId| Linked::query().filter(|l| l.owner.eq(owner)).all()).await,
        Call::FindByPart => turn.time(|key: String| {
            Nested::query().filter(|n| n.texts1.nested(|part| part.key.eq(key))).all()
        }).await,
        Call::FindByElement => turn.time(|key: String| {
            Nested::query().filter(|n| n.list.elem_match_nested(|part| part.key.eq(key))).all()
        }).await,
        Call::ReadAll => turn.time(|(): ()| Small::query().all()).await,
    }
}

async fn create<M: Model>(new: M) -> Result<(), OxiModError> {
    new.save().await.map(drop)
}

async fn update<M: Model>(path: &str, (id, text): Change) -> Result<(), OxiModError> {
    M::update_by_id(id, doc! { "$set": { path: text } }).await.map(drop)
}
