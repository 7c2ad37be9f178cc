//! Deleting and upgrading events. Each bucket is rewritten by compare-and-swap.

use mongodb::options::FindOptions;

use super::{Buckets, join, summary::Summary};
use crate::{
    Result,
    bson::{Bson, Document},
    codec::{Raw, Tag, Writer, from_bytes, splice, value::with_raw},
    query::{Condition, compile::Match},
    schema::{BOOKKEEPING, model::BucketShape, order},
    store::{patience::Patience, target::Target},
};

/// What becomes of one event.
enum Fate {
    Kept,
    Deleted,
    Replaced(Vec<u8>),
}

type Judge<'a> = &'a (dyn Fn(&[u8]) -> Result<Fate> + Sync);

impl Buckets {
    pub(super) async fn delete_events(&self, target: Target<'_>, filter: &Condition) -> Result<u64> {
        filter.check_local()?;
        let judge = |event: &[u8]| {
            let image = Raw::document(&target.model.shape.current_form(event)?).to_bson()?;
            Ok(if filter.holds(&image) { Fate::Deleted } else { Fate::Kept })
        };
        self.rewrite_all(target, self.candidates(&Match::of(filter)?), &judge, false).await
    }

    pub(super) async fn convert_events(&self, target: Target<'_>, ids: &[Bson], dry_run: bool) -> Result<u64> {
        let model = target.model.shape;
        let judge = |event: &[u8]| {
            Ok(match model.version_of(event)? {
                version if version == model.versions.current => Fate::Kept,
                version => Fate::Replaced(
                    self.split(model.convert(event, version, model.versions.current)?.into_owned(), &mut Vec::new())?,
                ),
            })
        };
        let converted = self.rewrite_all(target, Match::one_of("_id", ids.to_vec()), &judge, dry_run).await;
        converted.map_err(crate::Error::without_progress)
    }

    pub(super) async fn rebuild_summaries(
        &self,
        target: Target<'_>,
        ids: &[Bson],
        dry_run: bool,
    ) -> Result<Vec<(Bson, String)>> {
        let mut batches = target.find(Match::one_of("_id", ids.to_vec()).render(), FindOptions::default()).await?;
        let mut wrong = Vec::new();
        while let Some(batch) = batches.next().await? {
            for bucket in batch.documents()? {
                let bucket = bucket?;
                let Some(path) = self.first_wrong_path(bucket)? else { continue };
                wrong.push((stored(bucket, "_id")?, path));
                if !dry_run {
                    self.rewrite(
                        target,
                        bucket.to_vec(),
                        &|event| Ok(Fate::Replaced(self.split(event.to_vec(), &mut Vec::new())?)),
                        false,
                    )
                    .await?;
                }
            }
        }
        Ok(wrong)
    }

    fn first_wrong_path(&self, bucket: &[u8]) -> Result<Option<String>> {
        let (events, _) = self.judged(bucket, &|_| Ok(Fate::Kept))?;
        for (path, _, value) in self.rewritten_summary(&events)?.into_iter().filter(|_| !events.is_empty()) {
            let found = stored(bucket, &path)?;
            // The server adds doubles in the order of arrival.
            let is_close =
                |(left, right): (f64, f64)| (left - right).abs() <= 1e-9 * left.abs().max(right.abs()).max(1.0);
            if !order::same(&found, &value) && !found.as_f64().zip(value.as_f64()).is_some_and(is_close) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// A window stays what it is, since the unique index knows the bucket by it.
    fn rewritten_summary(&self, events: &[Vec<u8>]) -> Result<Summary> {
        let mut summary = self.summarise(events)?;
        let bounds = [self.shape.start_key, self.shape.end_key];
        summary.retain(|(path, ..)| self.shape.window_millis.is_none() || !bounds.contains(&path.as_str()));
        Ok(summary)
    }

    /// Returns how many events were not kept as they were.
    async fn rewrite_all(&self, target: Target<'_>, buckets: Match, judge: Judge<'_>, dry_run: bool) -> Result<u64> {
        let mut changed = 0;
        let rewrite = async || {
            let mut batches = target.find(buckets.render(), FindOptions::default()).await?;
            while let Some(batch) = batches.next().await? {
                for bucket in batch.documents()? {
                    changed += self.rewrite(target, bucket?.to_vec(), judge, dry_run).await?;
                }
            }
            Ok::<_, crate::Error>(())
        };
        let result = rewrite().await;
        result.map(|()| changed).map_err(|error| error.after(if target.in_transaction() { 0 } else { changed }))
    }

    async fn rewrite(&self, target: Target<'_>, mut bucket: Vec<u8>, judge: Judge<'_>, dry_run: bool) -> Result<u64> {
        let mut patience = Patience::new(target.odm, target.options);
        loop {
            let (kept, changed) = self.judged(&bucket, judge)?;
            if changed == 0 || dry_run || self.swap(target, &bucket, &kept).await? {
                return Ok(changed);
            }
            patience.wait().await?;
            let by_id = Match::op("_id", "$eq", stored(&bucket, "_id")?).render();
            match target.find(by_id, FindOptions::default()).await?.all().await?.pop() {
                Some(now) => bucket = now,
                None => return Ok(0),
            }
        }
    }

    fn judged(&self, bucket: &[u8], judge: Judge<'_>) -> Result<(Vec<Vec<u8>>, u64)> {
        let ((key, events), mut kept, mut changed) = (self.parts(bucket)?, Vec::new(), 0);
        for event in events {
            let (event, mut whole) = (event?, Writer::default());
            join(&key, event, &[], &mut whole)?;
            let fate = judge(whole.bytes())?;
            changed += u64::from(!matches!(fate, Fate::Kept));
            match fate {
                Fate::Kept => kept.push(event.bytes.to_vec()),
                Fate::Replaced(event) => kept.push(event),
                Fate::Deleted => {}
            }
        }
        Ok((kept, changed))
    }

    /// Makes the bucket hold `events`, unless another writer has changed it.
    async fn swap(&self, target: Target<'_>, bucket: &[u8], events: &[Vec<u8>]) -> Result<bool> {
        // An append raises the count, and a rewrite this counter.
        let touch = format!("{BOOKKEEPING}.touch");
        let as_read = |path: &str| Ok(Match::op(path, "$eq", stored(bucket, path)?));
        let unchanged =
            Match::all(["_id", self.shape.count_key, &touch].into_iter().map(as_read).collect::<Result<Vec<_>>>()?);
        if events.is_empty() {
            return Ok(target.delete(unchanged.render(), false).await? > 0);
        }
        let list = splice::array(events.iter().map(|event| Raw::document(event)))?;
        let mut new =
            splice::with(splice::EMPTY.bytes, self.shape.events_key, Some(Raw { tag: Tag::ARRAY, bytes: &list }))?;
        new = splice::with(&new, BucketShape::STATISTICS, Some(splice::EMPTY))?;
        for (path, _, value) in &self.rewritten_summary(events)? {
            new = with_raw(value, |value| splice::with(&new, path, Some(value)))??;
        }
        let update = crate::bson::doc! { "$set": from_bytes::<Document>(&new)?, "$inc": { touch: 1i64 } };
        Ok(target.update(unchanged.render(), update, Vec::new(), false).await?.matched_count > 0)
    }
}

fn stored(bucket: &[u8], path: &str) -> Result<Bson> {
    Ok(splice::lookup(Raw::document(bucket), path)?.map_or(Ok(Bson::Null), Raw::to_bson)?)
}
