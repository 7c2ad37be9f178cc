//! `#[computed(count | sum | avg | min | max, by = ..)]`.

use std::collections::HashMap;

use futures_util::future::BoxFuture;

use super::{
    accumulator::{FloatSum, add_exact},
    children::{Family, Shift, Summarised, Summary},
};
use crate::{
    Error, Result,
    bson::{Bson, Document},
    codec::decimal::Parts,
    query::{Condition, Path, Step, arithmetic, condition::Test},
    schema::{
        BOOKKEEPING, Shape,
        declaration::Operation,
        link::{self, Linked},
        order::{self, Number},
    },
    store::write::{EntryId, Link, Work},
};

/// Where, inside the bookkeeping, a float sum or an average keeps its exact state.
const STATES: &str = "totals";

pub(super) struct Total {
    field: Path,
    operation: Operation,
    value: Option<Path>,
    /// How many steps the value's path shares with the reference's, if both lie in the same array element.
    shared: Option<usize>,
}

pub(super) fn rule(total: link::Total, linked: &Linked) -> Summarised<Total> {
    let shared = total.value.as_ref().and_then(|value| {
        let ids = &total.children.by.ids;
        (1..=value.steps.len().min(ids.steps.len())).rev().find(|len| {
            value.steps[len - 1].fans_out()
                && ids.steps[len - 1].fans_out()
                && value.prefix(*len).dotted() == ids.prefix(*len).dotted()
        })
    });
    let summary = Total { field: total.children.field.clone(), operation: total.operation, value: total.value, shared };
    Summarised::new("total", total.children, summary, linked)
}

/// A total in the making.
#[derive(Clone)]
enum Running {
    Exact(Parts),
    Float(FloatSum),
    Extreme(Bson),
}

impl Total {
    fn empty(&self) -> Running {
        match (self.operation, self.field.shape().required()) {
            (Operation::Min | Operation::Max, _) => Running::Extreme(Bson::Null),
            (_, Shape::Float { .. }) => Running::Float(FloatSum::default()),
            _ => Running::Exact(Parts::whole(0)),
        }
    }

    fn overflow(&self) -> Error {
        Error::Overflow { path: self.field.to_string() }
    }

    /// Puts a value in, or takes it out if `sign` is -1.
    fn add(&self, running: &mut Running, value: &Bson, sign: i64) -> Result<()> {
        let number = || {
            Number::of(value).ok_or_else(|| Error::Computed {
                path: self.field.to_string(),
                reason: "a child holds no number".into(),
            })
        };
        match running {
            Running::Exact(sum) => *sum = add_exact(*sum, number()?, sign).ok_or_else(|| self.overflow())?,
            Running::Float(sum) => sum.add(number()?, sign),
            Running::Extreme(best) => {
                let wanted = if self.operation == Operation::Min {
                    std::cmp::Ordering::Less
                } else {
                    std::cmp::Ordering::Greater
                };
                if sign > 0 && (*best == Bson::Null || order::compare(value, best) == wanted) {
                    *best = value.clone();
                }
            }
        }
        Ok(())
    }

    fn result(&self, running: &Running) -> Option<Bson> {
        let shape = self.field.shape();
        match running {
            Running::Extreme(best) => Some(best.clone()),
            Running::Exact(sum) if matches!(shape, Shape::Decimal) => sum.pack().map(Bson::Decimal128),
            Running::Exact(sum) => arithmetic::integer(shape, sum.trimmed().scaled_to(0)?),
            Running::Float(sum) if self.operation == Operation::Sum => arithmetic::float(shape, sum.rounded()),
            Running::Float(sum) if sum.count == 0 => Some(Bson::Null),
            Running::Float(sum) => arithmetic::float(shape, sum.rounded() / sum.count as f64),
        }
    }

    /// The stored total, unless it was never built or another program has changed it.
    fn stored(&self, parent: &Bson) -> Option<Running> {
        if !Condition::test(&self.field, Test::IsStored).holds(parent) {
            return None;
        }
        let value = self.field.natural(parent);
        match self.empty() {
            Running::Extreme(_) => Some(Running::Extreme(value)),
            Running::Exact(_) => Some(Running::Exact(Number::of(&value)?.exact()?)),
            Running::Float(_) => {
                let states = parent.as_document()?.get_document(BOOKKEEPING).ok()?.get_document(STATES).ok()?;
                let running = Running::Float(FloatSum::from_bson(states.get(self.field.dotted())?)?);
                order::same(&self.result(&running)?, &value).then_some(running)
            }
        }
    }

    /// Says whether the parent read as something else.
    fn store(&self, work: &mut Work, parent: EntryId, running: &Running) -> Result<bool> {
        let result = self.result(running).ok_or_else(|| self.overflow())?;
        let was_wrong = work.set(parent, &self.field, &result)?;
        let Some(fields) = work.edit(parent).and_then(Bson::as_document_mut) else { return Ok(was_wrong) };
        // A missing field means "never built", even where it would read as the right value.
        if !self.field.field().is_some_and(|field| field.keys().any(|key| fields.contains_key(key))) {
            fields.insert(self.field.dotted(), self.field.shape().stored(&result));
        }
        if let Running::Float(sum) = running {
            [BOOKKEEPING, STATES]
                .into_iter()
                .try_fold(fields, sub_document)
                .map(|states| states.insert(self.field.dotted(), sum.to_bson()));
        }
        Ok(was_wrong)
    }
}

fn sub_document<'a>(parent: &'a mut Document, key: &str) -> Option<&'a mut Document> {
    parent.entry(key.to_owned()).or_insert_with(|| Document::new().into()).as_document_mut()
}

impl Summary for Total {
    fn inputs(&self) -> Vec<&Path> {
        self.value.iter().collect()
    }

    fn describe(&self) -> String {
        format!("{:?} {}", self.operation, self.value.as_ref().map(Path::dotted).unwrap_or_default())
    }

    fn contributions(&self, family: &Family, child: &Bson) -> Vec<(Link, Bson)> {
        let Some(value) = &self.value else {
            return family.distinct_links(child).into_iter().map(|link| (link, Bson::Int32(1))).collect();
        };
        // A line's quantity goes to that line's product; a value outside the lines goes to each parent once.
        let scopes = value.prefix(self.shared.unwrap_or(0)).expand(child);
        let within = |scope: Path| {
            let mut links = family.children.clone();
            links.keys = scope.extended(&links.keys.steps[scope.steps.len()..]);
            let mut seen = std::collections::HashSet::new();
            let links: Vec<_> = links.of(child).into_iter().filter(|link| seen.insert(link.identity())).collect();
            let values = scope
                .extended(&value.steps[scope.steps.len()..])
                .expand(child)
                .into_iter()
                .map(|path| path.natural(child));
            values
                .filter(|value| *value != Bson::Null)
                .flat_map(move |value| links.clone().into_iter().map(move |link| (link, value.clone())))
        };
        scopes.into_iter().flat_map(within).collect()
    }

    fn clear(&self, work: &mut Work, parent: EntryId) -> Result<()> {
        self.store(work, parent, &self.empty()).map(drop)
    }

    fn adjust(&self, work: &mut Work, parent: EntryId, shift: &Shift) -> Result<bool> {
        let Some(mut running) = work.after(parent).and_then(|image| self.stored(image)) else { return Ok(false) };
        if matches!(&running, Running::Extreme(best) if shift.removed.iter().any(|gone| order::same(gone, best))) {
            return Ok(false);
        }
        for (values, sign) in [(&shift.removed, -1), (&shift.added, 1)] {
            values.iter().try_for_each(|value| self.add(&mut running, value, sign))?;
        }
        // A total that is out of range may only have been wrong; the children decide.
        if matches!(&running, Running::Float(sum) if !sum.is_exact()) || self.result(&running).is_none() {
            return Ok(false);
        }
        self.store(work, parent, &running).map(|_| true)
    }

    fn recompute<'a>(
        &'a self,
        family: &'a Family,
        work: &'a mut Work,
        parents: &'a [(EntryId, Link)],
    ) -> BoxFuture<'a, Result<Vec<EntryId>>> {
        Box::pin(async move {
            let mut totals: HashMap<_, _> = parents.iter().map(|(_, link)| (link.identity(), self.empty())).collect();
            let is_extreme = matches!(self.empty(), Running::Extreme(_));
            let by_index = self.value.as_ref().filter(|value| {
                is_extreme && parents.len() <= 16 && value.steps.iter().all(|step| matches!(step, Step::Field(_)))
            });
            let queries: Vec<_> = match by_index {
                Some(value) => {
                    let best = |(_, link): &(EntryId, Link)| {
                        let query = family.query([link], &[(value.clone(), self.operation == Operation::Max)], Some(1));
                        crate::store::read::Query {
                            filter: query.filter.and(Condition::test(value, Test::IsSome)),
                            ..query
                        }
                    };
                    parents.iter().map(best).collect()
                }
                None => vec![family.query(parents.iter().map(|(_, link)| link), &[], None)],
            };
            for query in queries {
                let mut count_in = |(link, value): (Link, Bson)| {
                    totals.get_mut(&link.identity()).map_or(Ok(()), |running| self.add(running, &value, 1))
                };
                family
                    .each_child(work, query, self.inputs(), |child| {
                        self.contributions(family, child).into_iter().try_for_each(&mut count_in)
                    })
                    .await?;
            }
            let mut wrong = Vec::new();
            for (parent, link) in parents {
                wrong.extend(self.store(work, *parent, &totals[&link.identity()])?.then_some(*parent));
            }
            Ok(wrong)
        })
    }
}
