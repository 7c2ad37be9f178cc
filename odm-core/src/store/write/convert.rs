//! Storing documents in the current version.

use std::borrow::Cow;

use futures_util::future::BoxFuture;
use mongodb::options::FindOptions;

use super::Job;
use crate::{
    Error, Result,
    bson::{Bson, doc},
    codec::{Raw, from_bytes, splice},
    query::compile::Match,
    schema::validator,
    store::{commands, rule::Need, target::Target},
};

/// How many documents share a transaction.
pub(crate) const CONVERSION_BATCH: usize = 1_000;

/// How many values were converted, and the documents that could not be.
#[derive(Default)]
pub(crate) struct Converted {
    pub count: u64,
    pub failures: Vec<(Bson, Error)>,
}

impl Target<'_> {
    /// The stored documents that hold a value of one of `versions`.
    pub fn holding(self, versions: impl IntoIterator<Item = u32>) -> Match {
        self.holders(self.model.shape.versions.is_one_of(versions))
    }

    /// The stored documents that can hold a value that passes `filter`.
    pub fn holders(self, filter: Match) -> Match {
        match &self.plan().layout {
            Some(layout) => layout.holders(&filter),
            None => self.model.of_own_kind(filter),
        }
    }

    /// Converts the documents with these ids. One that cannot be converted stays as it is, and holds up no other.
    ///
    /// In a caller's transaction a failure ends the attempt, and is returned as such.
    pub async fn convert_each(self, ids: &[Bson], dry_run: bool) -> Result<Converted> {
        // Each bucket is written by itself, so a larger batch would not fail as a whole.
        let size = if self.can_transact() && self.plan().layout.is_none() || dry_run { CONVERSION_BATCH } else { 1 };
        let (mut converted, mut batches): (_, Vec<_>) = (Converted::default(), ids.chunks(size).rev().collect());
        while let Some(batch) = batches.pop() {
            match (self.convert_batch(batch, dry_run).await, batch) {
                (Ok(count), _) => converted.count += count,
                (Err(Error::TooLarge(_)), [_, _, ..]) => batches.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
                (Err(error), _) if self.in_transaction() => return Err(error),
                (Err(error), _) if !error.concerns_a_document() => return Err(error.after(converted.count)),
                (Err(error), [id]) => converted.failures.push((id.clone(), error)),
                (Err(_), _) => batches.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
            }
        }
        Ok(converted)
    }

    fn convert_batch<'b>(self, ids: &'b [Bson], dry_run: bool) -> BoxFuture<'b, Result<u64>>
    where
        Self: 'b,
    {
        match &self.plan().layout {
            Some(layout) => layout.convert(self, ids, dry_run),
            None if dry_run => Box::pin(self.rehearse(ids)),
            None => Box::pin(async move { Ok(Job::Convert.run(self, ids, Need::Transaction).await?.matched) }),
        }
    }

    /// Within a transaction nobody else can have changed a document, so it is replaced without being decoded.
    pub(super) async fn replace_converted(self, ids: &[Bson]) -> Result<u64> {
        let statement = |document: Vec<u8>| {
            let filter = splice::with(splice::EMPTY.bytes, "q._id", Raw::document(&document).get("_id")?)?;
            Ok(splice::with(&filter, "u", Some(Raw::document(&document)))?)
        };
        let statements = self.converted(ids).await?.into_iter().map(statement).collect::<Result<Vec<_>>>()?;
        let count = statements.len() as u64;
        for command in commands(statements) {
            self.update_command(&command, true).await?;
        }
        Ok(count)
    }

    /// Those of these documents that have another version, in the current one.
    async fn converted(self, ids: &[Bson]) -> Result<Vec<Vec<u8>>> {
        let (model, mut results, mut bytes) = (self.model.shape, Vec::new(), 0);
        let options = FindOptions::builder().batch_size(ids.len() as u32 + 1).build();
        let mut batches = self.find(Match::one_of("_id", ids.to_vec()).render(), options).await?;
        while let Some(batch) = batches.next().await? {
            for document in batch.documents()? {
                let document = document?;
                if let Cow::Owned(result) =
                    model.convert(document, model.version_of(document)?, model.versions.current)?
                {
                    self.model.check_size(&result)?;
                    bytes += result.len();
                    results.push(result);
                }
            }
            if bytes > 8 << 20 && ids.len() > 1 {
                return Err(Error::TooLarge("the documents do not fit one command".into()));
            }
        }
        Ok(results)
    }

    /// Runs the steps, and has the server judge their results by the current validator. Nothing is stored.
    async fn rehearse(self, ids: &[Bson]) -> Result<u64> {
        let results = self.converted(ids).await?.into_iter().map(|result| Raw::document(&result).to_bson());
        let (model, results) = (self.model.shape, results.collect::<Result<Vec<_>, _>>()?);
        let count = results.len() as u64;
        if model.validation.action != "error" || model.validation.level != "strict" {
            return Ok(count);
        }
        let refused = vec![
            doc! { "$limit": 1 },
            doc! { "$replaceWith": { "results": { "$literal": results } } },
            doc! { "$unwind": "$results" },
            doc! { "$replaceWith": "$results" },
            doc! { "$match": { "$nor": [validator::render_versions(self.model, [])] } },
            doc! { "$limit": 1 },
        ];
        let Some(refused) = self.aggregate(refused, 2).await?.all().await?.pop() else { return Ok(count) };
        let mut violations = Vec::new();
        crate::schema::constraint::check(
            self.model.root.shape(),
            None,
            (&from_bytes(&refused)?, None),
            "",
            &mut violations,
        );
        if violations.is_empty() {
            violations.push(crate::Violation {
                path: String::new(),
                message: "is refused by the collection's validator".into(),
            });
        }
        Err(Error::Invalid { collection: self.model.collection.clone(), violations })
    }
}
