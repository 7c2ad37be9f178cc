//! The fields of a `project`.

use std::marker::PhantomData;

use super::stage::{self, Stage, in_slot};
use crate::{
    Model, Result,
    bson::{Bson, doc},
    query::{
        Field, FieldRef, Fields, Path,
        kind::{List, Readable},
    },
    schema::model::ModelShape,
};

/// How [`project`](super::Aggregate::project) fills one field of an `Out` from an `In`.
#[must_use]
pub struct Assignment<In, Out> {
    output: Path,
    input: Result<Bson>,
    operation: Operation,
    types: PhantomData<fn(In) -> Out>,
}

enum Operation {
    Copy,
    Unwind,
    Lookup(&'static ModelShape, Path),
}

impl<Out, T, K, O, A> Field<Out, T, K, O, A> {
    fn assignment<In>(&self, operation: Operation, input: Result<Bson>) -> Assignment<In, Out> {
        Assignment { output: self.path.clone(), input, operation, types: PhantomData }
    }

    /// The value of `input`.
    pub fn copy_of<F: FieldRef<Value = T, Access: Readable>>(&self, input: F) -> Assignment<F::Model, Out> {
        self.assignment(Operation::Copy, stage::moved(&input.as_field().path, &self.path))
    }

    /// Each element of `list`, in a row of its own. An empty list gives no row.
    pub fn unwind<F, G, const GROWS: bool>(&self, list: F) -> Assignment<F::Model, Out>
    where
        F: FieldRef<Kind = List<T, G, GROWS>, Access: Readable>,
    {
        self.assignment(Operation::Unwind, stage::moved(&list.as_field().path, &self.path))
    }
}

impl<Out, T, Foreign: Model, G, O, A> Field<Out, T, List<Foreign, G>, O, A> {
    /// The documents whose field `on` equals `key`, in no particular order. `None` matches nothing.
    ///
    /// They are within the handle's tenant, and not soft-deleted.
    pub fn lookup<F, On>(&self, key: F, on: impl FnOnce(&Fields<Foreign>) -> On) -> Assignment<F::Model, Out>
    where
        F: FieldRef<Access: Readable>,
        On: FieldRef<Model = Foreign, Value = F::Value, Access: Readable>,
    {
        let on = on(&Foreign::fields()).as_field().path.clone();
        let key = &key.as_field().path;
        let key = stage::same_form(key, &on).and(stage::key(&on)).and(stage::key(key));
        self.assignment(Operation::Lookup(Foreign::model(), on), key)
    }
}

pub(super) fn stages<In, Out>(assignments: Vec<Assignment<In, Out>>) -> Result<Vec<Stage>> {
    let (mut inputs, mut between, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for (at, Assignment { output, input, operation, .. }) in assignments.into_iter().enumerate() {
        inputs.push(input?);
        outputs.push((output, in_slot(at)));
        between.extend(match operation {
            Operation::Copy => None,
            Operation::Unwind => Some(Stage::Plain(doc! { "$unwind": in_slot(at) })),
            Operation::Lookup(model, on) => Some(Stage::Lookup { at, model, on }),
        });
    }
    Ok([vec![Stage::Inputs(inputs)], between, vec![stage::outputs(outputs)?]].concat())
}
