//! `memory`: the peak heap of the jobs that go through a whole collection, at two sizes.

use futures_util::TryStreamExt;
use mongodb::bson::doc;
use odm_core::prelude::*;

use crate::{Result, measure::ensure};

const SIZES: [u64; 2] = [50_000, 500_000];

/// Counting slows every allocation, so a run with it is not for times.
#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

#[derive(Model)]
#[odm(collection = "authors")]
struct Author {
    id: Id<Author>,
    name: String,
    #[computed(count(Post), by = author)]
    posts: i64,
}

#[derive(Model)]
#[odm(collection = "posts")]
#[schema_version(2)]
#[upgrade(to = 2, rename("text" => "body"))]
struct Post {
    id: Id<Post>,
    #[reference(on_delete = cascade)]
    #[extended_ref(author_name = name)]
    author: Id<Author>,
    author_name: String,
    body: String,
}

/// The result of `work`, and the most bytes that the heap held beyond those at its start.
pub async fn peak<T>(work: impl Future<Output = T>) -> (T, usize) {
    HEAP.reset_peak_usage();
    let held = HEAP.current_usage();
    let output = work.await;
    (output, HEAP.peak_usage().saturating_sub(held))
}

/// The peak of a job that says whether it did all that it should.
async fn megabytes(job: impl AsyncFnOnce() -> odm_core::Result<bool>) -> Result<String> {
    let (is_whole, bytes) = peak(Box::pin(job())).await;
    ensure(is_whole?, "a job gave another result than it should")?;
    Ok(format!("{:.1}", bytes as f64 / 1e6))
}

pub async fn memory(odm: &Odm) -> Result<String> {
    let mut lines =
        vec!["memory (peak MB: stream, migrate, verify, rename in every copy, cascading delete)".to_owned()];
    for size in SIZES {
        let db = Odm::new(odm.database().clone(), schema![Author, Post]).await?.with_prefix(&format!("n{size}_"));
        let (id, posts) = (ObjectId::new(), db.collection::<Post>());
        db.collection::<Author>().insert_one(doc! { "_id": id, "name": "Ada", "posts": size as i64 }).await?;
        posts
            .insert_many((0..size).map(|_| doc! { "author": id, "author_name": "Ada", "text": "x".repeat(200) }))
            .await?;
        db.sync().await?;
        let (id, count) = (Id::<Author>::new(id), async |filter| posts.count_documents(filter).await);
        let stream = || db.find::<Post>().stream().try_fold(0, async |seen, _| Ok(seen + 1));
        let peaks = [
            megabytes(async || Ok(stream().await? == size)).await?,
            megabytes(async || Ok(db.migrate().await?.upgraded == size)).await?,
            megabytes(async || Ok(db.verify().await?.is_clean())).await?,
            megabytes(async || {
                db.update::<Author>(id).set(|author| author.name().set("Grace")).await?;
                Ok(count(doc! { "author_name": "Grace" }).await? == size)
            })
            .await?,
            megabytes(async || Ok(db.delete(id).await? && count(doc! {}).await? == 0)).await?,
        ];
        lines.push(format!("  {size} documents: {}", peaks.join(", ")));
    }
    Ok(lines.join("\n"))
}
