//! Updates as the server's operators, in one statement.
//!
//! An operator does what [`apply`](crate::query::apply) does only on a document in the usual form: the
//! parent is there, the number will not overflow, the array has room. Guards in the filter demand that form.
//! A document that fails them, like an update that has no operators, is changed in memory instead.

use super::{Match, is_plain_key, join, matcher::Place};
use crate::{
    bson::{Bson, Document, doc},
    query::{
        Condition, Path, Step,
        condition::Comparison,
        update::{Action, Operation},
    },
    schema::{
        EXACT_DOUBLE, FieldShape, ListKind, Shape,
        constraint::Constraint,
        order::{self, Number},
        validator,
        version::overlaps,
    },
};

#[derive(Default)]
pub(crate) struct Operators {
    pub update: Document,
    pub array_filters: Vec<Document>,
    guards: Vec<Match>,
}

/// The value that an action has reached so far.
#[derive(Clone, Copy)]
struct Target<'a> {
    /// Its path in the update, with `$[..]` for elements.
    path: &'a str,
    /// Its place in the guard, relative to the nearest element.
    place: Place<'a>,
    shape: Shape,
    field: Option<&'static FieldShape>,
    /// Whether a valid document may lack the value.
    may_be_missing: bool,
}

impl Operators {
    pub fn of(actions: &[Action]) -> Option<Self> {
        let mut operators = Self::default();
        if actions.iter().any(|action| action.path.steps.is_empty()) {
            return None;
        }
        // The server refuses two changes where one path lies on the other.
        if actions.len() > 1 {
            let mut paths: Vec<_> = actions.iter().map(|action| action.path.dotted().replace('.', "\0")).collect();
            paths.sort_unstable();
            if paths.windows(2).any(|pair| overlaps(&pair[0].replace('\0', "."), &pair[1].replace('\0', "."))) {
                return None;
            }
        }
        for action in actions {
            let place = Place { key: "", is_object: true };
            let root = Target { path: "", place, shape: (action.path.root)(), field: None, may_be_missing: false };
            let guard = operators.descend(root, &action.path.steps, &action.operation)?;
            operators.guards.push(guard);
        }
        Some(operators)
    }

    /// The guards that `filter` does not already imply.
    pub fn guards(&mut self, filter: &Match) -> Match {
        let guards = Match::all(std::mem::take(&mut self.guards));
        let needed =
            guards.conjuncts().iter().filter(|guard| !filter.conjuncts().iter().any(|known| implies(known, guard)));
        Match::all(needed.cloned())
    }

    fn descend(&mut self, parent: Target<'_>, steps: &[Step], operation: &Operation) -> Option<Match> {
        let [step, rest @ ..] = steps else {
            return self.leaf(parent, operation);
        };
        let keeps_length = matches!(step, Step::Each { .. } | Step::Index { .. });
        if parent.constraints().any(|constraint| !(keeps_length && matches!(constraint, Constraint::Length { .. }))) {
            return None;
        }
        let (shape, field) = (step.shape(), if let Step::Field(field) = step { Some(*field) } else { None });
        let (key, mut guard) = match step {
            Step::Each { filter, .. } => return self.each(parent, shape, filter.as_deref(), rest, operation),
            // No operator both changes an attribute that is there and adds one that is not.
            Step::Attribute { key, item } if !matches!(operation, Operation::Remove | Operation::Set(Bson::Null)) => {
                let has_key = Condition::equals(&Path::root(*item).member(0), Bson::clone(key));
                let is_there = Match::op(parent.place.key, "$elemMatch", Match::on_element(shape, &has_key)?);
                return Some(is_there.and(self.each(parent, shape, Some(&has_key), rest, operation)?));
            }
            Step::Attribute { .. } | Step::Index { .. } | Step::Values { .. } => return None,
            Step::Key { key, .. } if !is_plain_key(key) => return None,
            Step::Variant(variants, index) => (step.keys().first().copied(), parent.place.is_variant(variants, *index)),
            _ => (step.keys().first().copied(), Match::TRUE),
        };
        let Some(key) = key else {
            // Setting what shares its parent's document has to leave the parent's other fields alone.
            let child = Target { shape, field, ..parent };
            return if rest.is_empty() || shape.is_optional() {
                None
            } else {
                Some(guard.and(self.descend(child, rest, operation)?))
            };
        };
        if parent.may_be_missing || parent.shape.is_optional() {
            guard = guard.and(parent.place.is_document());
        }
        for alias in &step.keys()[1..] {
            guard = guard.and(Match::exists(&join(parent.place.key, alias)).negated());
        }
        let child = Target {
            path: &join(parent.path, key),
            place: Place { key: &join(parent.place.key, key), is_object: false },
            shape,
            field,
            may_be_missing: field.is_none_or(FieldShape::may_be_missing),
        };
        Some(guard.and(self.descend(child, rest, operation)?))
    }

    fn each(
        &mut self,
        list: Target<'_>,
        item: Shape,
        filter: Option<&Condition>,
        rest: &[Step],
        operation: &Operation,
    ) -> Option<Match> {
        let place = Place::element(item)?;
        let (mut name, mut chosen) = (String::new(), Match::TRUE);
        if let Some(filter) = filter {
            name = format!("e{}", self.array_filters.len());
            chosen = place.condition(filter)?;
            // An array filter can say no more than an `$elemMatch` can.
            chosen.clone().for_some_element(list.place.key, item)?;
            let array_filter =
                Match::at(&name, filter).filter(|filter| *filter != Match::TRUE && *filter != Match::FALSE)?;
            self.array_filters.push(array_filter.render());
        }
        let element = Target {
            path: &format!("{}.$[{name}]", list.path),
            place,
            shape: item,
            field: None,
            may_be_missing: false,
        };
        let unusual = chosen.and(self.descend(element, rest, operation)?.negated());
        Some(unusual.for_some_element(list.place.key, item)?.negated().and(list.is_array()))
    }

    fn leaf(&mut self, target: Target<'_>, operation: &Operation) -> Option<Match> {
        // The result must not become a sentinel, which only the change in memory can tell.
        let has_reserved_number = || target.shape.sentinels().iter().any(|none| Number::of(none).is_some());
        let (operator, operand, guard) = match operation {
            Operation::Inc(_) | Operation::Mul(_) if has_reserved_number() => return None,
            Operation::Min(value) | Operation::Max(value) if target.shape.is_none(value) => return None,
            Operation::Set(value) => ("$set", value.clone(), target.loses_nothing()?),
            Operation::Remove => ("$unset", "".into(), Match::TRUE),
            Operation::Inc(by) => ("$inc", by.clone(), target.can_add(by)?),
            Operation::Mul(by)
                if target.is_unchecked() && matches!(target.shape.required(), Shape::Float { single: false }) =>
            {
                ("$mul", by.clone(), target.holds_value())
            }
            Operation::Mul(by) if target.is_unchecked() => ("$mul", by.clone(), target.can_multiply(by)?),
            Operation::Min(value) if target.is_unchecked() => ("$min", value.clone(), target.holds_value()),
            Operation::Max(value) if target.is_unchecked() => ("$max", value.clone(), target.holds_value()),
            Operation::Mul(_) | Operation::Min(_) | Operation::Max(_) => return None,
            _ => target.change_list(operation)?,
        };
        let operands = self.update.entry(operator.to_owned()).or_insert_with(|| Document::new().into());
        operands.as_document_mut()?.insert(target.path, operand);
        Some(guard)
    }
}

impl Target<'_> {
    fn constraints(&self) -> impl Iterator<Item = &'static Constraint> + use<> {
        self.field.into_iter().flat_map(FieldShape::constraints)
    }

    fn is_unchecked(&self) -> bool {
        self.constraints().next().is_none()
    }

    fn holds_value(&self) -> Match {
        match self.may_be_missing || self.shape.is_optional() {
            true => self.place.is_none_of(self.shape, [vec![Bson::Null], self.shape.sentinels()].concat()),
            false => Match::TRUE,
        }
    }

    fn is_array(&self) -> Match {
        match self.shape {
            Shape::List { kind, .. } if kind != ListKind::OneOrMany && !self.may_be_missing => Match::TRUE,
            _ => Match::op(self.place.key, "$type", "array"),
        }
    }

    /// The stored value has no undeclared field for a `$set` to drop.
    fn loses_nothing(&self) -> Option<Match> {
        let cuts = |field: &FieldShape| field.keep_last().is_some();
        if self.field.is_some_and(cuts)
            || self.shape.contains(|shape| matches!(shape, Shape::Struct(shape) if shape.fields.iter().any(cuts)))
        {
            return None;
        }
        let declares_keys = |shape| match shape {
            Shape::Enum(shape) => shape.variants.iter().any(|variant| variant.tag_key().is_some()),
            other => matches!(other, Shape::Struct(_)),
        };
        if !self.shape.contains(declares_keys) {
            return Some(Match::TRUE);
        }
        let closed = validator::closed(self.shape).filter(|_| self.path == self.place.key)?;
        Some(Match::schema_at(self.path, closed))
    }

    fn between(&self, low: Option<i128>, high: Option<i128>) -> Match {
        let bound = |operator, bound: i128| {
            Match::op(self.place.key, operator, bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        };
        Match::all(low.map(|low| bound("$gte", low)).into_iter().chain(high.map(|high| bound("$lte", high))))
    }

    /// The range that the result must be in. Past 2^53 a number stored as a double would lose digits.
    fn integer_range(&self) -> Option<(i128, i128)> {
        let Shape::Integer { mut min, mut max, .. } = self.shape.required() else { return None };
        for constraint in self.constraints() {
            let Constraint::Range { min: low, max: high } = constraint else { return None };
            let whole = |bound: &Option<fn() -> Bson>| bound.map(|bound| Number::of(&bound())?.whole());
            (min, max) = (min.max(whole(low).unwrap_or(Some(min))?), max.min(whole(high).unwrap_or(Some(max))?));
        }
        Some((min.max(-EXACT_DOUBLE).into(), max.min(EXACT_DOUBLE).into()))
    }

    fn can_add(&self, by: &Bson) -> Option<Match> {
        let (stored, from_zero_fits) = match self.shape.required() {
            Shape::Float { single: false } if self.is_unchecked() => (Match::TRUE, true),

            Shape::Decimal if self.is_unchecked() => (Match::TRUE, true),
            _ => {
                let ((min, max), by) = (self.integer_range()?, i128::from(Number::of(by)?.whole()?));
                let stored = self.between((by <= 0).then_some(min - by), (by > 0).then_some(max - by));
                (stored, (min..=max).contains(&by))
            }
        };
        let starts_at_zero =
            self.field.and_then(FieldShape::default_value).is_none_or(|default| order::same(&default, &0.into()));
        let missing = match self.may_be_missing && starts_at_zero && from_zero_fits {
            true => Match::exists(self.place.key).negated(),
            false => Match::FALSE,
        };
        Some(if stored == Match::TRUE { self.holds_value() } else { stored }.or(missing))
    }

    fn can_multiply(&self, by: &Bson) -> Option<Match> {
        if let Shape::Decimal = self.shape.required() {
            return Some(self.holds_value());
        }
        let ((min, max), by) = (self.integer_range()?, i128::from(Number::of(by)?.whole()?));
        let largest = max / by.abs().max(1);
        Some(self.between(Some(if min < 0 { -largest } else { 0 }), Some(largest)).and(self.holds_value()))
    }

    fn change_list(&self, operation: &Operation) -> Option<(&'static str, Bson, Match)> {
        let Shape::List { item, .. } = self.shape.required() else { return None };
        let keep_last = self.field.and_then(FieldShape::keep_last);
        let mut guard = self.is_array();
        for constraint in self.constraints() {
            match (constraint, operation) {
                (Constraint::Length { max: Some(max), .. }, Operation::Push(items) | Operation::AddToSet(items)) => {
                    if keep_last.is_none_or(|kept| kept > *max) {
                        guard =
                            guard.and(self.place.has_length(item(), Comparison::Lte, max.checked_sub(items.len())?)?);
                    }
                }
                (Constraint::Length { min: Some(min), .. }, Operation::Pop { .. }) => {
                    guard = guard.and(self.place.has_length(item(), Comparison::Gt, *min)?);
                }
                (Constraint::Length { min: Some(_), .. }, Operation::Pull(_)) => return None,
                (Constraint::UniqueItems, Operation::Push(_)) => return None,
                (Constraint::Length { .. } | Constraint::UniqueItems, _) => {}
                _ => return None,
            }
        }
        let starts_empty =
            self.field.and_then(FieldShape::default_value).is_none_or(|default| default == Bson::Array(Vec::new()));
        if self.may_be_missing && starts_empty && matches!(operation, Operation::Push(_) | Operation::AddToSet(_)) {
            guard = guard.or(Match::exists(self.place.key).negated());
        }
        let cut_inside = item().contains(|shape| matches!(shape, Shape::Struct(shape) if shape.fields.iter().any(|field| field.keep_last().is_some())));
        Some(match operation {
            Operation::Push(items) if !cut_inside => {
                let mut push = doc! { "$each": items.clone() };
                push.extend(keep_last.map(|kept| ("$slice".to_owned(), Bson::Int64(-(kept as i64)))));
                ("$push", push.into(), guard)
            }
            Operation::AddToSet(items) if item().is_plain_scalar() && keep_last.is_none() => {
                ("$addToSet", doc! { "$each": items.clone() }.into(), guard)
            }
            Operation::Pull(filter) => ("$pull", Match::on_element(item(), filter)?.into(), guard),
            Operation::Pop { first } => ("$pop", if *first { -1 } else { 1 }.into(), guard),
            _ => return None,
        })
    }
}

/// Whether a bound in the caller's filter makes a bound in a guard needless.
fn implies(known: &Match, guard: &Match) -> bool {
    match (known, guard) {
        (
            Match::Op { key, operator, operand, negated: false },
            Match::Op { key: guarded, operator: needed, operand: bound, negated: false },
        ) if key == guarded && Number::of(operand).is_some() => match (*operator, *needed) {
            ("$eq" | "$gte" | "$gt", "$gte") => order::compare(operand, bound).is_ge(),
            ("$eq" | "$lte" | "$lt", "$lte") => order::compare(operand, bound).is_le(),
            _ => false,
        },
        _ => false,
    }
}
