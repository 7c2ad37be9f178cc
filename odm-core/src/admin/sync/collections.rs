//! Collections: their kind, their options and their validators.

use std::collections::HashMap;

use futures_util::TryStreamExt;

use super::{SyncAction, SyncNote, SyncPlan, Work};
use crate::{
    Error, Result,
    admin::catalogue::Catalogue,
    bson::{Bson, Document, doc},
    schema::{declaration::Role, link::LinkedModel, model::BucketShape, order, validator},
    store::{rule::Need, tasks},
};

const HOUR: i64 = 3_600_000;

/// The options that only `create` takes, the first of which marks the kind, and the kind's name.
pub(super) fn kind_of(model: &LinkedModel) -> Option<(Document, &'static str)> {
    if let Some((bytes, max)) = model.shape.capped {
        let mut options = doc! { "capped": true, "size": bytes };
        options.extend(max.map(|max| ("max".to_owned(), max.into())));
        return Some((options, "capped"));
    }
    let bucket = model.shape.bucket.as_ref().filter(|bucket| bucket.native)?;
    let name = |field: usize| model.root.member(field).dotted();
    // The server's buckets span an hour, a day or 30 days.
    let granularity = match bucket.window_millis.unwrap_or(0) {
        ..=HOUR => "seconds",
        window if window <= 24 * HOUR => "minutes",
        _ => "hours",
    };
    let series =
        doc! { "timeField": name(bucket.time), "metaField": name(*bucket.key.first()?), "granularity": granularity };
    Some((doc! { "timeseries": series }, "a time-series collection"))
}

/// The options that `create` and `collMod` both take, the validator aside.
pub(super) fn settings_of(model: &LinkedModel) -> Document {
    let retention =
        model.shape.bucket.as_ref().filter(|bucket| bucket.native).and_then(|bucket| bucket.retention_millis);
    let mut settings: Document =
        retention.map(|millis| ("expireAfterSeconds".to_owned(), (millis / 1000).into())).into_iter().collect();
    // Only the image of a deleted document tells a change stream whose it was.
    if model.role(Role::Tenant).is_some() {
        settings.insert("changeStreamPreAndPostImages", doc! { "enabled": true });
    }
    settings
}

impl SyncAction {
    /// The options of each collection that exists, by name.
    pub(super) async fn collections(&self) -> Result<HashMap<String, Document>> {
        let listed: Vec<Document> =
            self.odm.database().run_cursor_command(doc! { "listCollections": 1 }).await?.try_collect().await?;
        let entry = |listed: &Document| {
            Some((listed.get_str("name").ok()?.to_owned(), listed.get_document("options").ok()?.clone()))
        };
        Ok(listed.iter().filter_map(entry).collect())
    }

    /// A transaction across shards cannot create the collection that it records a task in.
    pub(super) fn plan_own_collections(&self, listed: &HashMap<String, Document>, plan: &mut SyncPlan) {
        let name = format!("{}{}", self.odm.site().prefix, tasks::COLLECTION);
        let needs = |plan: &crate::store::ModelPlan| plan.watches.iter().any(|watch| watch.update == Need::Transaction);
        if !listed.contains_key(&name) && self.odm.engine().plans.iter().any(needs) {
            let command = doc! { "createIndexes": &name, "indexes": [{ "key": { "rule": 1 }, "name": "rule_1" }] };
            plan.push(&name, "create the collection", Work::Command(command), Vec::new());
        }
    }

    pub(super) async fn plan_collection(
        &self,
        model: &LinkedModel,
        existing: Option<&Document>,
        catalogue: &Catalogue,
        plan: &mut SyncPlan,
    ) -> Result<()> {
        let (kind, mut wanted) = (kind_of(model), self.sharing(model).flat_map(settings_of).collect::<Document>());
        let records = self.release_records(model, catalogue)?;
        if !self.indexes_only && !model.shape.is_time_series() {
            let schema = validator::render(&self.odm.engine().models, model, |model| catalogue.of(model).oldest);
            wanted.extend(self.validation(model, schema, existing, plan).await?);
        }

        if existing.is_some() && !records.is_empty() {
            self.refuse_other_windows(model).await?;
        }
        let name = self.odm.site().collection(model).name();
        let Some(existing) = existing else {
            let mut command = doc! { "create": name };
            command.extend(kind.into_iter().flat_map(|(options, _)| options).chain(wanted));
            plan.push(&model.collection, "create the collection", Work::Command(command), records);
            return Ok(());
        };
        wanted = wanted.into_iter().filter(|(key, value)| !has(existing, key, value)).collect();
        match kind {
            Some((options, kind)) if options.keys().take(1).all(|mark| !existing.contains_key(mark)) => {
                plan.notes.push(SyncNote::WrongKind { collection: model.collection.clone(), kind });
                wanted.remove("expireAfterSeconds");
            }
            _ if let Some((bytes, max)) = model.shape.capped => {
                let limits = [("size", "cappedSize", bytes), ("max", "cappedMax", max.unwrap_or(0))];
                let changed = limits.into_iter().filter(|(listed, _, limit)| !has(existing, listed, &(*limit).into()));
                wanted.extend(changed.map(|(_, key, limit)| (key.to_owned(), limit.into())));
            }
            _ => {}
        }
        if !wanted.is_empty() && !self.indexes_only {
            let summary = if wanted.contains_key("validator") { "replace the validator" } else { "change the options" };
            let command = doc! { "collMod": name }.into_iter().chain(wanted).collect();
            plan.push(&model.collection, summary, Work::Command(command), records);
        } else if !records.is_empty() {
            plan.push(&model.collection, "record this release", Work::Nothing, records);
        }
        Ok(())
    }

    /// A range of time selects buckets by their window, so it would miss one that reaches across two.
    async fn refuse_other_windows(&self, model: &LinkedModel) -> Result<()> {
        let Some(bucket @ BucketShape { window_millis: Some(window), native: false, .. }) = &model.shape.bucket else {
            return Ok(());
        };
        let index = |key: &str, before: i64| doc! { "$floor": { "$divide": [{ "$subtract": [{ "$toLong": format!("${key}") }, before] }, window] } };
        let spans_two = doc! { "$expr": { "$lt": [index(bucket.start_key, 0), index(bucket.end_key, 1)] } };
        match self.odm.site().collection(model).find_one(spans_two).projection(doc! { "_id": 1 }).await? {
            Some(_) => Err(Error::Schema(format!(
                "`{}` holds buckets that reach across the declared `window`; keep the old one or a multiple of it, or \
                 copy the events to a new collection",
                model.collection
            ))),
            None => Ok(()),
        }
    }

    /// The validator's options. A strict one would make the documents that break it unwritable.
    async fn validation(
        &self,
        model: &LinkedModel,
        schema: Document,
        existing: Option<&Document>,
        plan: &mut SyncPlan,
    ) -> Result<Document> {
        let declared = model.shape.validation;
        let mut options =
            doc! { "validator": &schema, "validationLevel": declared.level, "validationAction": declared.action };
        let is_new = existing.is_some_and(|existing| options.iter().any(|(key, value)| !has(existing, key, value)));
        if is_new && (declared.level, declared.action) == ("strict", "error") {
            let count = self.odm.site().collection(model).count_documents(doc! { "$nor": [schema] }).await?;
            if count > 0 {
                options.insert("validationLevel", "moderate");
                plan.notes.push(SyncNote::InvalidDocuments { collection: model.collection.clone(), count });
            }
        }
        Ok(options)
    }
}

/// Whether a listed option has this value. The server leaves out those that have their default.
fn has(options: &Document, key: &str, value: &Bson) -> bool {
    let default: Bson = match key {
        "validationLevel" => "strict".into(),
        "validationAction" => "error".into(),
        _ => 0.into(),
    };
    order::same(options.get(key).unwrap_or(&default), value)
}
