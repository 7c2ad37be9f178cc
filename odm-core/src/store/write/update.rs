//! Updates: one statement where operators can say it, and otherwise a job.

use std::sync::Arc;

use mongodb::options::ReturnDocument;

use super::{Intent, Job, Outcome, for_all_matching, in_batches};
use crate::{
    Error, Result, Violation,
    bson::{Bson, Document, doc},
    codec::{Raw, to_bytes},
    query::{
        Condition, Path,
        apply::apply,
        compile::{Match, operators::Operators, plain::plain_sets},
        update::{Action, Operation},
    },
    schema::{constraint, order, version::overlaps},
    store::{read::Query, rule::Need, target::Target, wire::collation_document},
};

/// With more unusual documents than this, the whole of an `update_many` is done in memory.
const MAX_SET_APART: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Image {
    Neither,
    Old,
    New,
}

#[derive(Clone)]
pub(crate) struct UpdateRequest {
    /// Already scoped.
    pub query: Query,
    pub actions: Vec<Action>,
    pub expected: Vec<(Path, Bson)>,
}

/// An update of one document, as it goes to the server.
pub(super) struct Rendered {
    pub filter: Document,
    pub update: Document,
    pub array_filters: Vec<Document>,
    pub sort: Option<Document>,
    /// Whether the filter holds more than the caller asked for.
    pub is_guarded: bool,
}

/// An update that needs no rule.
pub(super) struct Statement {
    operators: Operators,
    filter: Match,
    sort: Option<Document>,
    guards: Match,
    /// The versions on which the operators are right.
    versions: Match,
}

impl Error {
    /// Whether the server refused an operator on an unusual document. The job gives the right result or a typed error.
    pub(crate) fn met_unusual_document(&self) -> bool {
        matches!(self.server_code(), Some(2 | 14 | 28 | 40))
    }
}

impl UpdateRequest {
    fn intent(self) -> Intent {
        Intent::Update { actions: self.actions, expected: self.expected }
    }
}

impl Target<'_> {
    /// Checks the operands, and gives what the update needs and its statement if it is only that.
    pub(super) async fn prepare_update(self, request: &UpdateRequest) -> Result<(Need, Option<Statement>)> {
        let plan = self.plan();
        if self.model.has_unlisted_constraints || !plan.constrained.is_empty() {
            let mut violations = Vec::new();
            let mut undecided = Vec::new();
            for action in &request.actions {
                let before = violations.len();
                action.check(&mut violations);
                if violations.len() == before && !matches!(action.operation, Operation::Set(_)) {
                    undecided.push(action);
                }
            }
            if !violations.is_empty() && !undecided.is_empty() {
                violations.extend(Box::pin(self.violations_after(&request.query, undecided)).await.unwrap_or_default());
            }
            self.model.refuse_violations(violations)?;
        }
        let stamps = self.stamps();
        let stamped = if stamps.is_empty() {
            std::borrow::Cow::Borrowed(&request.actions)
        } else {
            std::borrow::Cow::Owned([&request.actions[..], &stamps].concat())
        };
        let need = plan.update_need(stamped.iter().map(|action| action.path.declared_prefix()));
        // A collation is for the filter and the sort, and the server would apply it to the operators too.
        let is_collated = self.options.collation.is_some() && request.actions.iter().any(Action::compares);
        let operators = (need == Need::Nothing && !request.actions.is_empty() && !is_collated)
            .then(|| Operators::of(&stamped))
            .flatten();
        let read = |(path, value): &(Path, Bson)| {
            let parent = Condition::test(&path.parent(), crate::query::condition::Test::IsSome);
            Match::of(&Condition::equals(path, value.clone()).and(parent)).ok()
        };
        let (Some(mut operators), Some(expected)) =
            (operators, request.expected.iter().map(read).collect::<Option<Vec<_>>>())
        else {
            return Ok((need, None));
        };
        let planned = self.plan_query(&request.query).await?;
        // A write that lacks the shard key can miss a document whose chunk is moving, so it first reads the key.
        let moves = |key: &Path| stamped.iter().any(|action| overlaps(&key.dotted(), &action.path.declared_prefix()));
        if !self.is_routed(&planned.filter) || self.model.shard_key.iter().any(moves) {
            return Ok((need, None));
        }
        let guards = operators.guards(&planned.filter).and(Match::all(expected));
        let versions = &self.model.shape.versions;
        let is_stable = |version: &u32| {
            let unstable = versions.unstable(*version);
            stamped
                .iter()
                .all(|action| unstable.iter().all(|changed| !overlaps(changed, &action.path.declared_prefix())))
        };
        let stable: Vec<_> = self.other_versions().filter(is_stable).chain([versions.current]).collect();
        // Guards must not make the server pass over the document that sorts first.
        let is_first = planned.sort.is_none() || guards == Match::TRUE && stable.len() > self.other_versions().count();
        let statement = Statement {
            operators,
            filter: planned.filter,
            sort: planned.sort,
            guards,
            versions: versions.is_one_of(stable),
        };
        Ok((need, (is_first && planned.computed.is_empty() && planned.snapshot.is_none()).then_some(statement)))
    }

    /// What `actions` would break in the query's first document, to complete the report of an update that is refused anyway.
    async fn violations_after(self, query: &Query, actions: Vec<&Action>) -> Option<Vec<Violation>> {
        let stored = self.open(&Query { limit: Some(1), ..query.clone() }).await.ok()?.all().await.ok()?.pop()?;
        let before = Raw::document(&self.model.shape.current_form(&stored).ok()?).to_bson().ok()?;
        let (mut after, mut violations) = (before.clone(), Vec::new());
        apply(&actions.into_iter().cloned().collect::<Vec<_>>(), &mut after).ok()?;
        constraint::check(self.model.root.shape(), None, (&after, Some(&before)), "", &mut violations);
        Some(violations)
    }

    /// The filter and the operators of an update by id that needs no compiling, no guard and no rule.
    pub fn plain_update(self, id: &Bson, actions: &[Action]) -> Option<(Document, Document)> {
        if actions.is_empty() || !self.guards_version_by_pop() || !self.model.shard_key.is_empty() {
            return None;
        }
        let (filter, stamps, key) = (self.plain_filter_by_id(id)?, self.stamps(), self.model.shape.versions.key);
        let stamped = || actions.iter().chain(&stamps);
        let update = doc! { "$set": plain_sets(stamped())?, "$pop": { key: 1 } };
        let need = self.plan().update_need(stamped().map(|action| action.path.declared_prefix()));
        (need == Need::Nothing).then_some((filter, update))
    }

    /// A model that has only ever had one version stores none. `$pop` does nothing to a missing field and fails
    /// on a number, which guards against later versions and leaves the filter as the caller wrote it.
    #[inline]
    fn guards_version_by_pop(self) -> bool {
        !self.in_transaction() && self.model.shape.versions.known() == (1..=1)
    }

    /// Updates the first document of the query, and returns the image that was asked for.
    pub async fn update_first(self, request: UpdateRequest, image: Image) -> Result<(Outcome, Option<Vec<u8>>)> {
        let (need, statement) = self.prepare_update(&request).await?;
        if let Some(statement) = statement {
            match self.within_timeout(self.update_in_place(statement, &request.actions, image)).await {
                Ok(Some(done)) => return Ok(done),
                Err(error) if self.in_transaction() || !error.met_unusual_document() => return Err(error),
                _ => {}
            }
        }
        let query = Query { limit: Some(1), ..request.query.clone() };
        let outcome = Job::ChangeFirst(Arc::new((query, request.intent()))).run(self, &[], need).await?;
        let wanted = outcome.images.first().and_then(|delta| match image {
            Image::Neither => None,
            Image::Old => delta.before.as_deref(),
            Image::New => delta.after.as_deref(),
        });
        let wanted = wanted.map(to_bytes).transpose()?;
        Ok((outcome, wanted))
    }

    pub(super) fn render(self, statement: Statement) -> Rendered {
        let Statement { operators: Operators { mut update, array_filters, .. }, filter, sort, mut guards, versions } =
            statement;
        if !self.guards_version_by_pop() {
            guards = guards.and(versions);
        } else if let Bson::Document(pops) = update.entry("$pop".to_owned()).or_insert_with(|| Document::new().into()) {
            pops.insert(self.model.shape.versions.key, 1);
        }
        let (is_guarded, filter) = (guards != Match::TRUE, filter.and(guards).render());
        Rendered { filter, update, array_filters, sort, is_guarded }
    }

    /// `None` if nothing matched and a guard may be the reason.
    async fn update_in_place(
        self,
        statement: Statement,
        actions: &[Action],
        image: Image,
    ) -> Result<Option<(Outcome, Option<Vec<u8>>)>> {
        let Rendered { filter, update, array_filters, sort, is_guarded } = self.render(statement);
        let (matched, modified, document) = if image == Image::Neither && sort.is_none() {
            let result = self.update(filter, update, array_filters, false).await?;
            (result.matched_count, result.modified_count, None)
        } else {
            let returned = if image == Image::New { ReturnDocument::After } else { ReturnDocument::Before };
            let document = self.update_and_get(filter, update, array_filters, sort, returned).await?;
            let modified = match &document {
                Some(before) if image == Image::Neither => self.would_change(before, actions),
                found => found.is_some(),
            };
            (document.is_some().into(), modified.into(), document.filter(|_| image != Image::Neither))
        };
        Ok((matched > 0 || !is_guarded).then(|| (Outcome { matched, modified, ..Outcome::default() }, document)))
    }

    /// `findAndModify` does not say whether it changed the document.
    fn would_change(self, stored: &[u8], actions: &[Action]) -> bool {
        let differs = || -> Result<bool> {
            let before = Raw::document(&self.model.shape.current_form(stored)?).to_bson()?;
            let mut after = before.clone();
            apply(actions, &mut after).map(|()| !order::same(&before, &after))
        };
        !self.stamps().is_empty() || differs().unwrap_or(true)
    }

    pub async fn update_all(self, request: UpdateRequest) -> Result<Outcome> {
        let (_, statement) = self.prepare_update(&request).await?;
        let job = Job::Change(Arc::new((request.query.filter.clone(), request.clone().intent())));
        if let Some(Statement { operators, filter, guards, versions, .. }) =
            statement.filter(|_| self.model.shard_key.is_empty())
        {
            let usual = guards.and(versions);
            let unusual = filter.clone().and(usual.clone().negated());
            let update = |filter: Match| {
                self.multi_statement(filter.and(usual.clone()), operators.update.clone(), &operators.array_filters)
            };
            // The first statement fails on any unusual document, before the second has changed one: one round trip.
            if !self.in_transaction() {
                let tripwire = self.multi_statement(unusual.clone(), doc! { "$pop": { "_id": 1 } }, &[])?;
                match self.within_timeout(self.update_each(vec![tripwire, update(filter.clone())?])).await {
                    Ok((matched, modified)) => return Ok(Outcome { matched, modified, ..Outcome::default() }),
                    Err(error) if !error.is_first_statement() => return Err(error),
                    Err(_) => {}
                }
            }
            let apart = self.ids(unusual, None, MAX_SET_APART + 1).await?;
            // Under a collation, leaving out an id would leave out its neighbours too.
            if apart.is_empty() || apart.len() <= MAX_SET_APART && self.options.collation.is_none() {
                let others = filter.and(Match::one_of("_id", apart.clone()).negated());
                let mut outcome = in_batches(self, apart, &job).await?;
                let earlier = if self.in_transaction() { 0 } else { outcome.matched };
                let (matched, modified) = self
                    .within_timeout(self.update_each(vec![update(others)?]))
                    .await
                    .map_err(|error| error.after(earlier))?;
                outcome.add(Outcome { matched, modified, ..Outcome::default() });
                return Ok(outcome);
            }
        }
        for_all_matching(self, &Match::of(&request.query.filter)?, &job, &mut |_| ()).await
    }

    fn multi_statement(self, filter: Match, update: Document, array_filters: &[Document]) -> Result<Document> {
        let mut statement = doc! { "q": filter.render(), "u": update, "multi": true };
        if !array_filters.is_empty() {
            statement.insert("arrayFilters", array_filters.to_vec());
        }
        if let Some(collation) = &self.options.collation {
            statement.insert("collation", collation_document(collation));
        }
        if let Some(mongodb::options::Hint::Name(index)) = &self.options.hint {
            statement.insert("hint", index);
        }
        Ok(statement)
    }
}
