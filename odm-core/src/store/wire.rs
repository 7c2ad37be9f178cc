//! Every command that the store sends. In a transaction each takes the session, and a failure ends the attempt.

use mongodb::{
    options::{
        AggregateOptions, CountOptions, DeleteOptions, FindOneAndUpdateOptions, FindOptions, InsertManyOptions,
        ReadPreference, ReturnDocument, SelectionCriteria, UpdateOptions,
    },
    results::UpdateResult,
};

use super::{driver_error::Refusal, read::Batches, target::Target};
use crate::{
    Error, Result,
    bson::{Bson, Document, RawDocumentBuf, doc},
    codec::{CodecError, Problem, to_bytes},
};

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

pub(crate) fn raw(bytes: Vec<u8>) -> Result<RawDocumentBuf> {
    Ok(RawDocumentBuf::from_bytes(bytes).map_err(|_| CodecError::from(Problem::Malformed))?)
}

impl<'a> Target<'a> {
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
            mongodb::error::ErrorKind::InsertMany(failure) if failure.write_concern_error.is_none() => {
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

    pub async fn replace(self, filter: Document, replacement: Vec<u8>) -> Result<UpdateResult> {
        let options =
            options!(self, mongodb::options::ReplaceOptions::default(), [comment], [write_concern = write_concern]);
        send!(self, write, self.collection().replace_one(filter, raw(replacement)?).with_options(options))
    }

    pub async fn update_and_get(
        self,
        filter: Document,
        update: Document,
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
        let (mut totals, mut batch, mut size) = ((0, 0), Vec::new(), 0);
        let mut statements = statements.iter().map(to_bytes).peekable();
        while let Some(statement) = statements.next() {
            size += statement.as_ref().map_or(0, Vec::len);
            batch.push(raw(statement?)?);
            if statements.peek().is_none_or(|next| size + next.as_ref().map_or(0, Vec::len) > COMMAND_BYTES) {
                let (matched, modified) = self.update_command(std::mem::take(&mut batch)).await?;
                (totals, size) = ((totals.0 + matched, totals.1 + modified), 0);
            }
        }
        Ok(totals)
    }

    async fn update_command(self, statements: Vec<RawDocumentBuf>) -> Result<(u64, u64)> {
        let mut head = doc! { "update": self.collection().name() };
        head.extend(self.options.comment.clone().map(|comment| ("comment".to_owned(), comment)));
        if let Some(concern) =
            self.options.write_concern.as_ref().or(self.collection().write_concern()).filter(|_| !self.in_transaction())
        {
            head.insert("writeConcern", crate::codec::value::encode::<crate::codec::form::ViaSerde, _>(concern)?);
        }
        let statements = crate::codec::Writer::with_scratch(|out| {
            out.array::<crate::codec::Plain, _>(&statements)?;
            let list = crate::codec::Raw { tag: crate::codec::Tag::ARRAY, bytes: out.bytes() };
            crate::codec::splice::with(&to_bytes(&head)?, "updates", Some(list))
        })?;
        let reply = send!(self, write, self.odm.database().run_raw_command(raw(statements)?))?;
        if let Some(refused) = reply.get_array("writeErrors").ok().and_then(|all| all.first()?.as_document()) {
            let (code, message) =
                (refused.get_i32("code").unwrap_or_default(), refused.get_str("errmsg").unwrap_or_default().to_owned());
            let refusal =
                Refusal { code, name: String::new(), message, details: refused.get_document("errInfo").ok().cloned() };
            let error = refusal.into_error(Some(self.model), None).at_statement(refused.get_i32("index").unwrap_or(-1));
            return Err(self.odm.0.turn.as_ref().map_or(error.clone(), |turn| turn.fail(error)));
        }
        if reply.contains_key("writeConcernError") {
            return Err(Error::OutcomeUnknown(super::DriverError::plain("the write concern was not met")));
        }
        let count = |key| reply.get(key).and_then(|count| crate::codec::from_bson(count).ok()).unwrap_or(0);
        Ok((count("n"), count("nModified")))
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
