use std::{marker::PhantomData, ops};

use super::{Condition, Path, Step};
use crate::{
    Error, Result, Violation,
    bson::Bson,
    schema::{Shape, constraint},
};

/// Changes to an `M`, applied together. Combine updates with `&`.
#[must_use]
pub struct Update<M> {
    pub(crate) actions: Result<Vec<Action>>,
    model: PhantomData<fn(M)>,
}

/// A set of optional changes. `#[odm(patch)]` derives one for a type.
pub trait Patch {
    /// The type that it changes.
    type Of;

    /// A `set` for each field that is present.
    fn into_update(self) -> Update<Self::Of>;
}

#[derive(Clone)]
pub(crate) struct Action {
    pub path: Path,
    pub operation: Operation,
}

/// Operands are in their stored form.
#[derive(Clone)]
pub(crate) enum Operation {
    Set(Bson),
    Remove,
    Inc(Bson),
    Mul(Bson),
    Min(Bson),
    Max(Bson),
    Push(Vec<Bson>),
    AddToSet(Vec<Bson>),
    Pull(Condition),
    Pop { first: bool },
}

impl Action {
    /// Makes the value at `path` read as `value`, whose `None` is null.
    #[inline]
    pub fn set(path: &Path, value: Bson) -> Self {
        let operation = if matches!(value, Bson::Null) { Self::to_none(path) } else { Operation::Set(value) };
        Self { path: path.clone(), operation }
    }

    fn to_none(path: &Path) -> Operation {
        let shape = path.shape();
        let left_out = match path.steps.last() {
            Some(Step::Field(field)) => !field.flatten && (field.omits_none)() && field.default_value().is_none(),
            Some(Step::Key { .. }) => !shape.is_optional() && !matches!(shape, Shape::Any),
            _ => false,
        };
        if left_out { Operation::Remove } else { Operation::Set(shape.none()) }
    }

    /// Whether the action's effect depends on comparing stored values with an operand.
    pub fn compares(&self) -> bool {
        matches!(self.operation, Operation::Min(_) | Operation::Max(_) | Operation::AddToSet(_) | Operation::Pull(_))
            || self
                .path
                .steps
                .iter()
                .any(|step| matches!(step, Step::Each { filter: Some(_), .. } | Step::Attribute { .. }))
    }

    /// Collects the constraints that the operand breaks by itself.
    pub fn check(&self, found: &mut Vec<Violation>) {
        let (shape, field) = (self.path.shape(), self.path.field());
        let mut check =
            |shape, field, value| constraint::check(shape, field, (value, None), &self.path.to_string(), found);
        match (&self.operation, shape.required()) {
            // A list that keeps its last elements is judged once it has been cut.
            (Operation::Set(value), _) => check(shape, field.filter(|field| field.keep_last().is_none()), value),
            (Operation::Push(items) | Operation::AddToSet(items), Shape::List { item, .. }) => {
                items.iter().for_each(|value| check(item(), None, value));
            }
            _ => {}
        }
    }
}

impl<M> Update<M> {
    #[inline]
    pub(crate) fn new(action: Result<Action>) -> Self {
        let checked = action.and_then(|action| {
            for step in action.path.steps.iter() {
                match step {
                    Step::Each { filter: Some(filter), .. } => filter.check_local()?,
                    Step::Key { key, .. } if key.contains('\0') => {
                        return Err(Error::Usage(
                            "a map key cannot hold a NUL character, or name a field beside a flattened map".into(),
                        ));
                    }
                    _ => {}
                }
            }
            if let Operation::Pull(filter) = &action.operation {
                filter.check_local()?;
            }
            match action.path.steps.is_empty() {
                true => Err(Error::Usage("an update names a field; use `replace` for a whole document".into())),
                false => Ok(vec![action]),
            }
        });
        Self { actions: checked, model: PhantomData }
    }

    /// All of `updates`, in order. An `Option` makes an optional update.
    pub fn all(updates: impl IntoIterator<Item = Self>) -> Self {
        updates.into_iter().fold(Self { actions: Ok(Vec::new()), model: PhantomData }, Self::and)
    }

    /// This update, then `next`: `self & next`.
    #[inline]
    pub fn and(mut self, next: Self) -> Self {
        match (&mut self.actions, next.actions) {
            (Ok(actions), Ok(more)) if actions.is_empty() => *actions = more,
            (Ok(actions), Ok(more)) => actions.extend(more),
            (Ok(_), Err(error)) => self.actions = Err(error),
            (Err(_), _) => {}
        }
        self
    }
}

impl<M> ops::BitAnd for Update<M> {
    type Output = Self;
    fn bitand(self, next: Self) -> Self {
        self.and(next)
    }
}

impl<M> Clone for Update<M> {
    fn clone(&self) -> Self {
        Self { actions: self.actions.clone(), model: PhantomData }
    }
}
