//! What an update means, on a document in memory. The server's operators are a shortcut for this.

use std::collections::HashSet;

use super::{
    Step, arithmetic,
    update::{Action, Operation},
};
use crate::{
    Error, Result,
    bson::Bson,
    codec::CodecError,
    schema::{
        Shape,
        order::{self, Key},
        version::overlaps,
    },
};

pub(crate) fn apply(actions: &[Action], document: &mut Bson) -> Result<()> {
    // As on the server, elements are chosen by what they held before the update, unless it reshapes their array.
    let mut targets: Vec<_> = actions.iter().map(|action| action.path.expand(document)).collect();
    for (at, action) in actions.iter().enumerate() {
        if let Some(depth) = action.path.steps.iter().rposition(Step::fans_out) {
            let array = action.path.prefix(depth).dotted();
            let reshapes =
                |earlier: &Action| earlier.path.steps.len() <= depth && overlaps(&earlier.path.dotted(), &array);
            if actions[..at].iter().any(reshapes) {
                targets[at] = action.path.expand(document);
            }
        }
        for path in &targets[at] {
            path.edit(document, |slot| action.operation.apply(path, slot))?;
        }
    }
    Ok(())
}

impl Operation {
    fn apply(&self, path: &super::Path, slot: &mut Option<Bson>) -> Result<()> {
        let shape = path.shape();
        let current = slot.as_ref().filter(|value| !shape.is_none(value));
        let number = |result: Option<Bson>| {
            result.ok_or_else(|| match current.is_some_and(|value| order::Number::of(value).is_none()) {
                true => CodecError::invalid("a stored number").at(path).into(),
                false => Error::Overflow { path: path.to_string() },
            })
        };
        let replaces = |operand, order| current.is_none_or(|value| order::compare(operand, value) == order);
        *slot = match self {
            Operation::Set(value) if let (true, Some(Bson::Document(shared))) = (path.is_flattened(), &*slot) => {
                Some(path.set_flattened(shared, value).into())
            }
            Operation::Set(value) => Some(slot.as_ref().map_or_else(|| value.clone(), |old| shape.merge(old, value))),
            Operation::Remove => None,
            Operation::Inc(by) => Some(number(arithmetic::add(shape, current.unwrap_or(&Bson::Int32(0)), by))?),
            Operation::Mul(by) if let Some(value) = current => Some(number(arithmetic::mul(shape, value, by))?),
            Operation::Min(value) if replaces(value, std::cmp::Ordering::Less) => Some(value.clone()),
            Operation::Max(value) if replaces(value, std::cmp::Ordering::Greater) => Some(value.clone()),
            Operation::Mul(_) | Operation::Min(_) | Operation::Max(_) => return Ok(()),
            Operation::Pull(_) | Operation::Pop { .. } if current.is_none() => return Ok(()),
            Operation::Push(_) | Operation::AddToSet(_) | Operation::Pull(_) | Operation::Pop { .. } => {
                let mut items = match slot.take().filter(|value| !shape.is_none(value)) {
                    Some(Bson::Array(items)) => items,
                    only => only.into_iter().collect(),
                };
                self.apply_to_list(shape.required(), &mut items);
                Some(items.into())
            }
        };
        let is_computed = matches!(self, Operation::Inc(_) | Operation::Mul(_) | Operation::Min(_) | Operation::Max(_));
        if is_computed && slot.as_ref().is_some_and(|result| shape.is_none(result)) {
            return Err(CodecError::invalid("a result that `none_as` does not list").at(path).into());
        }
        Ok(())
    }

    fn apply_to_list(&self, list: Shape, items: &mut Vec<Bson>) {
        match (self, list) {
            (Operation::Push(more), _) => items.extend_from_slice(more),
            (Operation::AddToSet(more), Shape::List { item, .. }) => {
                let key = |value: &Bson| Key::of(&item().natural(value));
                let mut held: HashSet<_> = items.iter().map(key).collect();
                items.extend(more.iter().filter(|value| held.insert(key(value))).cloned());
            }
            (Operation::Pull(filter), _) => items.retain(|item| !filter.holds(item)),
            (Operation::Pop { first: true }, _) => drop(items.drain(..items.len().min(1))),
            (Operation::Pop { first: false }, _) => drop(items.pop()),
            _ => {}
        }
    }
}
