//! Writes that need no rule, sent as one `bulkWrite` command that answers for each.

use std::{error::Error as _, sync::Arc};

use mongodb::{
    Namespace,
    error::{BulkWriteError, CommandError, ErrorKind, PartialBulkWriteResult},
    options::{DeleteOneModel, InsertOneModel, UpdateOneModel, WriteModel},
    results::VerboseBulkWriteResult,
};
use tracing::Instrument;

use super::{InsertMode, UpdateRequest};
use crate::{
    Error, Result,
    bson::{Bson, Document},
    codec::{from_bytes, to_bytes},
    query::Condition,
    schema::{declaration::Role, order::Key},
    store::{
        DriverError, Written,
        action::Updated,
        driver_error::{Refusal, UNAUTHORIZED},
        rule::Need,
        target::{Call, Target},
    },
};

/// The bytes of a bundle, far below what makes the driver split it or the server refuse it whole.
const MAX_BYTES: usize = 8 << 20;

/// One write, as its part of a bundle.
pub(crate) struct Part {
    call: Call,
    model: WriteModel,
    size: usize,
    /// The collection and the id, if the statement names one document and sending it twice would do no harm.
    pub document: Option<(Namespace, Key)>,
    /// Whether a guard may be the reason that it matches nothing.
    is_guarded: bool,
}

/// What became of a part.
pub(crate) enum Answer {
    Done(Result<Written>),
    /// It changed nothing, and has to be made by itself.
    Alone,
    /// An ordered bundle stopped before it.
    Untried,
}

impl Target<'_> {
    fn part(self, model: impl Into<WriteModel>, size: usize, id: Option<&Bson>, is_guarded: bool) -> Part {
        let document = id.map(|id| (self.collection().namespace(), Key::of(id)));
        Part { call: self.to_call(), model: model.into(), size, document, is_guarded }
    }

    /// `None`, here and below, if the write has to be made by itself, if only to get its error.
    pub fn insert_part(self, encode: impl FnOnce() -> Option<Vec<u8>>, mode: InsertMode) -> Option<Part> {
        let mut bytes = (self.needs_no_plan() && self.plan().insert == Need::Nothing).then(encode)??;
        self.complete(&mut bytes, mode).and_then(|_| self.check_encoded(&bytes)).ok()?;
        let document: Document = from_bytes(&bytes).ok()?;
        let id = document.get("_id").cloned();
        let model = InsertOneModel::builder().namespace(self.collection().namespace()).document(document).build();
        Some(self.part(model, bytes.len(), id.as_ref(), false))
    }

    pub fn plain_update_part(self, id: &Bson, (filter, update): (Document, Document)) -> Option<Part> {
        let (model, size) = self.update_model(filter, update, Vec::new())?;
        Some(self.part(model, size, Some(id), false))
    }

    pub async fn update_part(self, request: &UpdateRequest) -> Option<Part> {
        self.needs_no_plan().then_some(())?;
        let statement = self.render(self.prepare_update(request).await.ok()?.1?);
        statement.sort.is_none().then_some(())?;
        let (model, size) = self.update_model(statement.filter, statement.update, statement.array_filters)?;
        Some(self.part(model, size, None, statement.is_guarded))
    }

    fn update_model(
        self,
        filter: Document,
        update: Document,
        array_filters: Vec<Document>,
    ) -> Option<(UpdateOneModel, usize)> {
        let size = array_filters.iter().chain([&filter, &update]).map(size).sum::<Option<usize>>()?;
        let array_filters = (!array_filters.is_empty()).then(|| array_filters.into_iter().map(Bson::from).collect());
        let model = UpdateOneModel::builder().namespace(self.collection().namespace()).filter(filter).update(update);
        Some((model.array_filters(array_filters).build(), size))
    }

    pub async fn delete_part(self, id: &Bson, filter: &Condition) -> Option<Part> {
        (self.needs_no_plan() && self.model.role(Role::DeletedAt).is_none()).then_some(())?;
        let filter = self.delete_filter(filter, false).await.ok()??;
        let size = size(&filter)?;
        let model = DeleteOneModel::builder().namespace(self.collection().namespace()).filter(filter).build();
        Some(self.part(model, size, Some(id), false))
    }
}

fn size(document: &Document) -> Option<usize> {
    to_bytes(document).ok().map(|bytes| bytes.len())
}

/// Parts that go through one client, with one write concern.
#[derive(Default)]
pub(crate) struct Bundle {
    calls: Vec<(Call, bool)>,
    models: Vec<WriteModel>,
    size: usize,
}

impl Bundle {
    pub fn len(&self) -> usize {
        self.models.len()
    }

    pub fn admits(&self, part: &Part) -> bool {
        self.calls.first().is_none_or(|(first, _)| {
            let (first, next) = (&first.odm, &part.call.odm);
            Arc::ptr_eq(first.engine(), next.engine())
                && first.database().write_concern() == next.database().write_concern()
        })
    }

    /// Adds a part that it admits, and says whether there was room.
    pub fn add(&mut self, part: Part) -> bool {
        let fits = self.size + part.size <= MAX_BYTES;
        if fits {
            self.size += part.size;
            self.calls.push((part.call, part.is_guarded));
            self.models.push(part.model);
        }
        fits
    }

    /// An answer for each part, or `None` if the server would not start on the command.
    pub async fn send(self, ordered: bool) -> Option<Vec<Answer>> {
        let (first, _) = self.calls.first()?;
        let mut command = first.odm.client().bulk_write(self.models).ordered(ordered).verbose_results();
        if let Some(concern) = first.odm.database().write_concern() {
            command = command.write_concern(concern.clone());
        }
        let (results, failure, is_cut_off) = match command.into_future().instrument(first.span("bulk")).await {
            Ok(results) => (results, BulkWriteError::default(), false),
            Err(error) if is_refused_whole(&error) => return None,
            Err(error) => {
                let ErrorKind::BulkWrite(failure) = &*error.kind else {
                    let error = Error::from_driver(error, None, true).of_many_writes();
                    return Some(self.calls.iter().map(|_| Answer::Done(Err(error.clone()))).collect());
                };
                let mut failure = failure.clone();
                let results = match failure.partial_result.take() {
                    Some(PartialBulkWriteResult::Verbose(results)) => results,
                    _ => VerboseBulkWriteResult::default(),
                };
                (results, failure, error.source().is_some())
            }
        };
        let unknown = |why| Answer::Done(Err(Error::OutcomeUnknown(DriverError::plain(why))));
        let mut has_stopped = false;
        let answer = |(at, (call, is_guarded)): (usize, &(Call, bool))| {
            if let Some(refused) = failure.write_errors.get(&at) {
                let error = Refusal::from(refused).into_error(call.odm.engine().model(call.shape).ok(), None);
                has_stopped = ordered && !is_cut_off && !matches!(error, Error::OutcomeUnknown(_));
                return if error.met_unusual_document() { Answer::Alone } else { Answer::Done(Err(error)) };
            }
            match written(&results, at) {
                None if has_stopped => Answer::Untried,
                None => unknown("the server did not answer for this write of a bulk"),
                Some(Written::Updated(Updated { matched: 0, .. })) if *is_guarded => Answer::Alone,
                Some(_) if !failure.write_concern_errors.is_empty() => unknown("the write concern was not met"),
                Some(written) => Answer::Done(Ok(written)),
            }
        };
        Some(self.calls.iter().enumerate().map(answer).collect())
    }
}

fn written(results: &VerboseBulkWriteResult, at: usize) -> Option<Written> {
    let updated = results.update_results.get(&at).map(|result| Written::Updated(Updated::of(result)));
    let deleted = || results.delete_results.get(&at).map(|result| Written::Deleted(result.deleted_count));
    updated.or_else(deleted).or_else(|| results.insert_results.get(&at).map(|_| Written::Inserted))
}

/// The command is new in MongoDB 8.0, needs the privileges of all its parts, and has its BSON checked as a whole.
fn is_refused_whole(error: &mongodb::error::Error) -> bool {
    const UNKNOWN_COMMAND: [i32; 2] = [59, 115];
    const BAD_BSON: [i32; 2] = [22, 378];
    match &*error.kind {
        ErrorKind::Command(CommandError { code, .. }) => {
            *code == UNAUTHORIZED || UNKNOWN_COMMAND.contains(code) || BAD_BSON.contains(code)
        }
        other => matches!(other, ErrorKind::IncompatibleServer { .. }),
    }
}
