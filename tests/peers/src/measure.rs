//! Runs a task's rounds, and checks every turn's results against the generated data.

use fastrand::Rng;
use futures_util::TryStreamExt;
use mongodb::{
    Collection, Database, IndexModel,
    bson::{self, Bson, Document, bson, doc},
};

use crate::{
    Result,
    data::text,
    sides::{Side, Sides, Turn},
    tasks::{Task, Work},
};

pub struct Timings {
    /// What one call counts for: the documents that it reads or creates, or the field that it updates.
    pub bytes: usize,
    /// The seconds of each side's turn in each round.
    pub seconds: Vec<(Side, Vec<f64>)>,
}

const NEW_TEXT: usize = 14;

pub async fn measure(task: &Task, sides: &mut Sides, database: &Database) -> Result<Timings> {
    let (shape, work) = task.call.work();
    let mut rng = Rng::with_seed(1);
    let collection = database.collection(shape.collection());
    database.create_collection(shape.collection()).await?;
    for path in shape.indexed() {
        collection.create_index(IndexModel::builder().keys(doc! { *path: 1 }).build()).await?;
    }
    let stored: Vec<_> = (0..task.stored).map(|_| shape.generate(&mut rng)).collect();
    if !stored.is_empty() {
        collection.insert_many(&stored).await?;
    }

    let size = bson::to_vec(&shape.generate(&mut rng))?.len();
    let bytes = match work {
        Work::Update(_) => bson::to_vec(&doc! { "text1": text(&mut rng, NEW_TEXT) })?.len(),
        Work::ReadAll => size * stored.len(),
        _ => size,
    };
    let reads = !matches!(work, Work::Create | Work::Update(_));
    let taking_part = Side::ALL.into_iter().filter(|side| reads || *side != Side::Lean);
    let mut seconds: Vec<_> = taking_part.map(|side| (side, Vec::new())).collect();

    // Calls go through the documents in a random order, so a turn never names one twice.
    let mut order: Vec<_> = (0..stored.len()).collect();
    rng.shuffle(&mut order);
    let mut order = order.into_iter().cycle();
    let warm_up = task.rounds / 5;
    for round in 0..warm_up + task.rounds {
        rng.shuffle(&mut seconds);
        for (side, seconds) in &mut seconds {
            let picked: Vec<_> = order.by_ref().take(task.calls).collect();
            let inputs: Vec<Bson> = match work {
                Work::Create => (0..task.calls).map(|_| shape.generate(&mut rng).into()).collect(),
                Work::Update(_) => picked.iter().map(|&n| bson!([id(&stored[n]), text(&mut rng, NEW_TEXT)])).collect(),
                Work::Get => picked.iter().map(|&n| id(&stored[n])).collect(),
                Work::Find(path) => picked.iter().map(|&n| at(&stored[n], path).cloned()).collect::<Result<_>>()?,
                Work::ReadAll => vec![Bson::Null; task.calls],
            };
            let turn = Turn { call: task.call, callers: task.callers, inputs };
            let outcome = sides.run(*side, &turn).await?;
            let right = match work {
                Work::Create => take_all(&collection).await? == turn.inputs,
                Work::Update(path) => holds_updates(&collection, path, &turn.inputs).await?,
                Work::Get => outcome.outputs.iter().map(Bson::as_document).eq(picked.iter().map(|&n| Some(&stored[n]))),
                Work::Find(_) => are_lists(&outcome.outputs, picked.iter().map(|&n| &stored[n..=n])),
                Work::ReadAll => are_lists(&outcome.outputs, turn.inputs.iter().map(|_| &stored[..])),
            };
            if !right {
                return Err(format!("{} gave a wrong result in \"{}\"", side.name(), task.name).into());
            }
            seconds.extend((round >= warm_up).then_some(outcome.seconds));
        }
    }
    collection.drop().await?;
    Ok(Timings { bytes, seconds })
}

fn id(document: &Document) -> Bson {
    document.get("_id").cloned().unwrap_or_default()
}

fn at<'a>(document: &'a Document, path: &str) -> Result<&'a Bson> {
    let mut keys = path.split('.');
    let first = keys.next().and_then(|key| document.get(key));
    let found = keys.fold(first, |value, key| match value? {
        Bson::Array(items) => items.get(key.parse::<usize>().ok()?),
        other => other.as_document()?.get(key),
    });
    Ok(found.ok_or_else(|| format!("a document lacks `{path}`"))?)
}

fn are_lists<'a>(outputs: &[Bson], expected: impl ExactSizeIterator<Item = &'a [Document]>) -> bool {
    let same = |(output, documents): (&Bson, &[Document])| {
        output.as_array().is_some_and(|list| list.iter().map(Bson::as_document).eq(documents.iter().map(Some)))
    };
    outputs.len() == expected.len() && outputs.iter().zip(expected).all(same)
}

/// Empties the collection, and gives what it held in the order of creation.
async fn take_all(collection: &Collection<Document>) -> Result<Vec<Bson>> {
    let found = collection.find(doc! {}).sort(doc! { "_id": 1 }).await?.map_ok(Bson::from).try_collect().await?;
    collection.delete_many(doc! {}).await?;
    Ok(found)
}

async fn holds_updates(collection: &Collection<Document>, path: &str, updates: &[Bson]) -> Result<bool> {
    let each = updates.iter().filter_map(Bson::as_array).map(|update| doc! { "_id": &update[0], path: &update[1] });
    let count = collection.count_documents(doc! { "$or": each.collect::<Vec<_>>() }).await?;
    Ok(count == updates.len() as u64)
}
