//! The commands on one model's behalf. In a transaction each takes the session, and a failure ends the attempt.

use mongodb::{
    action::Action,
    error::{ErrorKind, WriteFailure},
    options::{
        AggregateOptions, CountOptions, DeleteOptions, DistinctOptions, FindOneAndUpdateOptions, FindOptions,
        InsertManyOptions, ReadPreference, ReturnDocument, SelectionCriteria, UpdateOptions,
    },
    results::UpdateResult,
};

use super::{driver_error::Refusal, read::Batches, target::Target};
use crate::{
    Error, Result,
    bson::{Bson, Document, RawDocumentBuf, doc},
    codec::{CodecError, Problem, Raw, Tag, splice, to_bytes},
};

/// Sends a single write outside a transaction, and gives the driver's result.
macro_rules! send_alone {
    ($target:expr, $action:expr) => {{
        let mut lease = $target.odm.engine().session.lend($target.odm.client()).await;
        let sent = $action.optional(lease.session.as_mut(), |action, session| action.session(session)).await;
        sent.inspect(|_| lease.give_back())
    }};
}

/// Sends a driver action, with the session if the target is in a transaction.
macro_rules! send {
    ($target:expr, $kind:ident, $action:expr $(, $then:ident, $plain:expr, $with_session:expr)?) => {{
        let (target, is_write) = ($target, stringify!($kind) == "write");
        let typed = |error| Error::from_driver(error, Some(target.model), is_write && !target.in_transaction());
        match &target.odm.0.turn {
            None => $action$(.$then())?.await$(.map($plain))?.map_err(typed),
            Some(turn) => {
                let mut session = turn.session().await?;
                if is_write {
                    turn.count_write();
                }
                let result = $action.session(&mut *session)$(.$then())?.await;
                result$(.map(|cursor| $with_session(cursor, turn.clone())))?.map_err(|error| turn.fail(typed(error)))
            }
        }
    }};
}

/// Copies the call's options onto the driver's. Concerns and read preferences belong to a transaction as a whole.
macro_rules! options {
    ($target:expr, $options:expr, [$($always:ident $(= $source:ident)?),*], [$($alone:ident = $from:ident),*]) => {{
        let mut options = $options;
        $(options.$always = options!(@get $target, $always $($source)?);)*
        if !$target.in_transaction() {
            $(options.$alone = $target.options.$from.clone();)*
        }
        options
    }};
    (@get $target:expr, $field:ident) => { $target.options.$field.clone() };
    (@get $target:expr, $field:ident $source:ident) => { $target.options.$source };
}

/// A batch of statements stays well under the 16 MB that a command may take.
const COMMAND_BYTES: usize = 8 << 20;

/// What a command of update statements did. Statements are named by their position in it.
pub(crate) struct Updates {
    pub matched: u64,
    pub modified: u64,
    pub upserted: Vec<usize>,
    pub refused: Vec<(usize, Error)>,
}

/// Splits encoded statements, in order, into batches that each fit a command.
pub(crate) fn commands(statements: Vec<Vec<u8>>) -> Vec<Vec<Vec<u8>>> {
    super::write::batches(statements, 50_000, COMMAND_BYTES)
}

pub(crate) fn raw(bytes: Vec<u8>) -> Result<RawDocumentBuf> {
    Ok(RawDocumentBuf::from_bytes(bytes).map_err(|_| CodecError::from(Problem::Malformed))?)
}

impl<'a> Target<'a> {
    #[inline(always)]
    pub fn collection(self) -> &'a mongodb::Collection<RawDocumentBuf> {
        self.odm.site().collection(self.model)
    }

    fn selection(self) -> Option<SelectionCriteria> {
        match self.is_callers_read {
            _ if self.in_transaction() => None,
            true => self.options.selection.clone(),
            false => Some(ReadPreference::Primary.into()),
        }
    }

    pub async fn find(self, filter: Document, mut options: FindOptions) -> Result<Batches> {
        options.selection_criteria = self.selection();
        let options =
            options!(self, options, [hint, collation, comment, max_time = timeout], [read_concern = read_concern]);
        send!(
            self,
            read,
            self.collection().find(filter).with_options(options),
            batch,
            Batches::plain,
            Batches::in_session
        )
    }

    /// [`find`](Self::find) for a caller's [default](Self::is_default) read, without the cost of options and turns.
    #[inline]
    pub fn find_by_default(self, filter: Document, options: FindOptions) -> impl Future<Output = Result<Batches>> {
        let sent = Box::pin(self.collection().find(filter).with_options(options).batch());
        async move { sent.await.map(Batches::plain).map_err(|error| Error::from_driver(error, Some(self.model), false)) }
    }

    pub async fn aggregate(self, pipeline: Vec<Document>, batch_size: u32) -> Result<Batches> {
        let options = AggregateOptions::builder().batch_size(batch_size).selection_criteria(self.selection()).build();
        let options =
            options!(self, options, [hint, collation, comment, max_time = timeout], [read_concern = read_concern]);
        send!(
            self,
            read,
            self.collection().aggregate(pipeline).with_options(options),
            batch,
            Batches::plain,
            Batches::in_session
        )
    }

    pub async fn count(self, filter: Document, mut options: CountOptions) -> Result<u64> {
        options.selection_criteria = self.selection();
        let options =
            options!(self, options, [hint, collation, comment, max_time = timeout], [read_concern = read_concern]);
        send!(self, read, self.collection().count_documents(filter).with_options(options))
    }

    pub async fn distinct_values(self, key: &str, filter: Document) -> Result<Vec<Bson>> {
        let options = DistinctOptions::builder().selection_criteria(self.selection()).build();
        let options = options!(self, options, [hint, comment, max_time = timeout], [read_concern = read_concern]);
        send!(self, read, self.collection().distinct(key, filter).with_options(options))
    }

    /// Inserts in order unless told otherwise. On failure, says which documents the server refused.
    pub async fn insert(self, documents: Vec<RawDocumentBuf>, ordered: bool) -> Result<Vec<(usize, Error)>> {
        let options = options!(
            self,
            InsertManyOptions::builder().ordered(ordered).build(),
            [comment],
            [write_concern = write_concern]
        );
        let insert = self.collection().insert_many(documents).with_options(options);
        if self.in_transaction() {
            return send!(self, write, insert).map(|_| Vec::new());
        }
        let Err(error) = insert.await else { return Ok(Vec::new()) };
        match &*error.kind {
            ErrorKind::InsertMany(failure) if failure.write_concern_error.is_none() => {
                let typed = |refused: &mongodb::error::IndexedWriteError| {
                    let (name, message) = (refused.code_name.clone().unwrap_or_default(), refused.message.clone());
                    let refusal = Refusal { code: refused.code, name, message, details: refused.details.clone() };
                    (refused.index, refusal.into_error(Some(self.model), None))
                };
                Ok(failure.write_errors.iter().flatten().map(typed).collect())
            }
            _ => Err(Error::from_driver(error, Some(self.model), true)),
        }
    }

    /// [`insert`](Self::insert) of one document for a [default](Self::is_default) call.
    #[inline]
    pub async fn insert_by_default(self, document: RawDocumentBuf) -> Result<()> {
        send_alone!(self, self.collection().insert_one(document)).map(drop).map_err(|error| match &*error.kind {
            ErrorKind::Write(WriteFailure::WriteError(refused)) => {
                Refusal::from(refused).into_error(Some(self.model), None)
            }
            _ => Error::from_driver(error, Some(self.model), true),
        })
    }

    pub async fn update(
        self,
        filter: Document,
        update: Document,
        array_filters: Vec<Document>,
        many: bool,
    ) -> Result<UpdateResult> {
        let mut options =
            options!(self, UpdateOptions::default(), [hint, collation, comment], [write_concern = write_concern]);
        options.array_filters = (!array_filters.is_empty()).then_some(array_filters);
        let update = if many {
            self.collection().update_many(filter, update)
        } else {
            self.collection().update_one(filter, update)
        };
        send!(self, write, update.with_options(options))
    }

    /// [`update`](Self::update) for a [default](Self::is_default) call, without the cost of options and turns.
    #[inline]
    pub async fn update_by_default(self, (filter, update): (Document, Document)) -> Result<UpdateResult> {
        send_alone!(self, self.collection().update_one(filter, update))
            .map_err(|error| Error::from_driver(error, Some(self.model), true))
    }

    pub async fn replace(self, filter: Document, replacement: Vec<u8>) -> Result<UpdateResult> {
        let options =
            options!(self, mongodb::options::ReplaceOptions::default(), [comment], [write_concern = write_concern]);
        send!(self, write, self.collection().replace_one(filter, raw(replacement)?).with_options(options))
    }

    pub async fn update_and_get(
        self,
        filter: Document,
        update: impl Into<mongodb::options::UpdateModifications>,
        array_filters: Vec<Document>,
        sort: Option<Document>,
        image: ReturnDocument,
    ) -> Result<Option<Vec<u8>>> {
        let options = FindOneAndUpdateOptions::builder().sort(sort).return_document(image).build();
        let mut options = options!(self, options, [hint, collation, comment], [write_concern = write_concern]);
        options.array_filters = (!array_filters.is_empty()).then_some(array_filters);
        let document = send!(self, write, self.collection().find_one_and_update(filter, update).with_options(options))?;
        Ok(document.map(RawDocumentBuf::into_bytes))
    }

    pub async fn delete(self, filter: Document, many: bool) -> Result<u64> {
        let options =
            options!(self, DeleteOptions::default(), [hint, collation, comment], [write_concern = write_concern]);
        let delete = if many { self.collection().delete_many(filter) } else { self.collection().delete_one(filter) };
        Ok(send!(self, write, delete.with_options(options))?.deleted_count)
    }

    /// Runs update statements in order, in as few commands as fit, and returns how many documents matched and changed.
    /// The driver has no call for this that also works on 7.0.
    pub async fn update_each(self, statements: Vec<Document>) -> Result<(u64, u64)> {
        let mut totals = (0, 0);
        for batch in commands(statements.iter().map(to_bytes).collect::<Result<_, _>>()?) {
            let reply = self.update_command(&batch, true).await?;
            if let Some((at, error)) = reply.refused.into_iter().next() {
                return Err(error.at_statement(at as i32));
            }
            totals = (totals.0 + reply.matched, totals.1 + reply.modified);
        }
        Ok(totals)
    }

    /// Sends one of the batches that [`commands`] makes of encoded update statements.
    pub async fn update_command(self, statements: &[Vec<u8>], ordered: bool) -> Result<Updates> {
        let mut head = doc! { "update": self.collection().name(), "ordered": ordered };
        head.extend(self.options.comment.clone().map(|comment| ("comment".to_owned(), comment)));
        if let Some(concern) =
            self.options.write_concern.as_ref().or(self.collection().write_concern()).filter(|_| !self.in_transaction())
        {
            head.insert("writeConcern", crate::codec::value::encode::<crate::codec::form::ViaSerde, _>(concern)?);
        }
        let list = splice::array(statements.iter().map(|statement| Raw::document(statement)))?;
        let command = splice::with(&to_bytes(&head)?, "updates", Some(Raw { tag: Tag::ARRAY, bytes: &list }))?;
        let reply = send!(self, write, self.odm.database().run_raw_command(raw(command)?))?;
        let listed = |key| reply.get_array(key).into_iter().flatten().filter_map(Bson::as_document);
        let index = |entry: &Document| entry.get_i32("index").unwrap_or_default() as usize;
        let typed = |refused: &Document| {
            let (code, message) =
                (refused.get_i32("code").unwrap_or_default(), refused.get_str("errmsg").unwrap_or_default().to_owned());
            let refusal =
                Refusal { code, name: String::new(), message, details: refused.get_document("errInfo").ok().cloned() };
            (index(refused), refusal.into_error(Some(self.model), None))
        };
        let refused: Vec<_> = listed("writeErrors").map(typed).collect();
        if let (Some((_, error)), Some(turn)) = (refused.first(), &self.odm.0.turn) {
            return Err(turn.fail(error.clone()));
        }
        if reply.contains_key("writeConcernError") {
            return Err(Error::OutcomeUnknown(super::DriverError::plain("the write concern was not met")));
        }
        let count = |key| reply.get(key).and_then(|count| crate::codec::from_bson(count).ok()).unwrap_or(0);
        Ok(Updates {
            matched: count("n"),
            modified: count("nModified"),
            upserted: listed("upserted").map(index).collect(),
            refused,
        })
    }

    /// Raises the counters of these names, so that transactions which raise the same one conflict.
    pub async fn contend(self, names: impl IntoIterator<Item = String>) -> Result<()> {
        let raise = |name| doc! { "q": { "_id": name }, "u": { "$inc": { "touch": 1i64 } }, "upsert": true };
        let (locks, updates) =
            (self.odm.site().named::<Document>(super::LOCKS), Vec::from_iter(names.into_iter().map(raise)));
        let command = doc! { "update": locks.name(), "updates": updates };
        let reply = send!(self, write, self.odm.database().run_command(command))?;
        // Only two first uses of one name can be refused.
        if reply.contains_key("writeErrors") { Err(Error::raced()) } else { Ok(()) }
    }

    /// Adds a document to one of the library's own collections.
    pub async fn record(self, collection: &str, document: Document) -> Result<()> {
        let collection = self.odm.site().named::<Document>(collection);
        send!(self, write, collection.insert_one(document)).map(drop)
    }

    /// Looks in one of the library's own collections.
    pub async fn look_up(self, collection: &str, filter: Document) -> Result<Option<Document>> {
        let collection = self.odm.site().named::<Document>(collection);
        send!(self, read, collection.find_one(filter))
    }
}

/// A collation as it stands in a command. The driver does not make its own rendering public.
pub(crate) fn collation_document(collation: &mongodb::options::Collation) -> Document {
    let word = |word: Option<String>| word.map(Bson::from);
    let options = [
        ("strength", collation.strength.map(|strength| Bson::from(u32::from(strength)))),
        ("caseLevel", collation.case_level.map(Bson::from)),
        ("caseFirst", word(collation.case_first.map(|first| first.to_string()))),
        ("numericOrdering", collation.numeric_ordering.map(Bson::from)),
        ("alternate", word(collation.alternate.map(|alternate| alternate.to_string()))),
        ("maxVariable", word(collation.max_variable.map(|variable| variable.to_string()))),
        ("normalization", collation.normalization.map(Bson::from)),
        ("backwards", collation.backwards.map(Bson::from)),
    ];
    let mut document = doc! { "locale": &collation.locale };
    document.extend(options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    document
}
