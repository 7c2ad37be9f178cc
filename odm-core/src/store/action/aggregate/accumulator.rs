//! The fields of a `group`.

use std::marker::PhantomData;

use super::{
    guard,
    stage::{self, Stage, in_slot, slot},
};
use crate::{
    Result,
    bson::{Bson, Document, bson, doc},
    query::{
        Field, FieldRef, Path,
        compile::expression,
        kind::{Comparable, Decimal, Equatable, Float, Integer, List, Numeric, Readable},
    },
    schema::Shape,
};

/// How [`group`](super::Aggregate::group) fills one field of an `Out` from a group of `In`s.
#[must_use]
pub struct Accumulator<In, Out> {
    output: Path,
    /// None for a key.
    operator: Option<&'static str>,
    input: Result<Bson>,
    types: PhantomData<fn(In) -> Out>,
}

impl<Out, T, K, O, A> Field<Out, T, K, O, A> {
    fn accumulator<In>(&self, operator: Option<&'static str>, input: Result<Bson>) -> Accumulator<In, Out> {
        Accumulator { output: self.path.clone(), operator, input, types: PhantomData }
    }

    fn accumulate<F: FieldRef>(&self, operator: &'static str, input: F) -> Accumulator<F::Model, Out> {
        self.accumulator(Some(operator), stage::moved(&input.as_field().path, &self.path))
    }

    /// Groups by `input`, which must be a scalar. `None` is a group of its own.
    pub fn group_by<F>(&self, input: F) -> Accumulator<F::Model, Out>
    where
        F: FieldRef<Value = T, Kind: Equatable, Access: Readable>,
    {
        let input = &input.as_field().path;
        self.accumulator(None, stage::same_form(input, &self.path).and(stage::key(input)))
    }

    /// The sum of `input`, in which `None` counts as zero. This field may be of a wider type;
    /// an integer sum that does not fit it is [`Overflow`](crate::Error::Overflow).
    pub fn sum_of<F: FieldRef<Kind = K, Access: Readable>>(&self, input: F) -> Accumulator<F::Model, Out>
    where
        K: Numeric,
    {
        let value = stage::read(&input.as_field().path);
        // One integer that is stored as a double would make the whole sum a double.
        let is_integer = matches!(self.path.shape().required(), Shape::Integer { .. });
        self.accumulator(Some("$sum"), Ok(if is_integer { bson!({ "$toLong": value }) } else { value }))
    }

    /// The least `input` that is not `None`.
    pub fn min_of<F>(&self, input: F) -> Accumulator<F::Model, Out>
    where
        F: FieldRef<Value = T, Kind: Comparable, Access: Readable>,
    {
        self.accumulate("$min", input)
    }

    /// The greatest `input` that is not `None`.
    pub fn max_of<F>(&self, input: F) -> Accumulator<F::Model, Out>
    where
        F: FieldRef<Value = T, Kind: Comparable, Access: Readable>,
    {
        self.accumulate("$max", input)
    }

    /// The `input` of the group's first row, in the order of the last sort.
    pub fn first_of<F: FieldRef<Value = T, Access: Readable>>(&self, input: F) -> Accumulator<F::Model, Out> {
        self.accumulate("$first", input)
    }

    /// The `input` of the group's last row, in the order of the last sort.
    pub fn last_of<F: FieldRef<Value = T, Access: Readable>>(&self, input: F) -> Accumulator<F::Model, Out> {
        self.accumulate("$last", input)
    }
}

impl<Out, T, O, A> Field<Out, T, Integer, O, A> {
    /// The number of rows in the group.
    pub fn count_rows<In>(&self) -> Accumulator<In, Out> {
        self.accumulator(Some("$sum"), Ok(expression::literal(1)))
    }
}

impl<Out, O, A> Field<Out, f64, Float, O, A> {
    /// The mean of the `input`s that are not `None`.
    pub fn avg_of<F: FieldRef<Kind: Numeric, Access: Readable>>(&self, input: F) -> Accumulator<F::Model, Out> {
        self.accumulator(Some("$avg"), Ok(bson!({ "$toDouble": stage::read(&input.as_field().path) })))
    }
}

impl<Out, T, O, A> Field<Out, T, Decimal, O, A> {
    /// The mean of the `input`s that are not `None`, as a decimal.
    pub fn avg_of<F: FieldRef<Kind: Numeric, Access: Readable>>(&self, input: F) -> Accumulator<F::Model, Out> {
        self.accumulator(Some("$avg"), Ok(bson!({ "$toDecimal": stage::read(&input.as_field().path) })))
    }
}

impl<Out, T, I, G, O, A> Field<Out, T, List<I, G>, O, A> {
    /// The `input` of every row of the group that has one: a `$push`.
    pub fn list_of<F: FieldRef<Value = I, Access: Readable>>(&self, input: F) -> Accumulator<F::Model, Out> {
        let value = stage::moved(&input.as_field().path, &self.path);
        self.accumulator(Some("$push"), value.map(|value| bson!({ "$ifNull": [value, "$$REMOVE"] })))
    }
}

pub(super) fn stages<In, Out>(accumulators: Vec<Accumulator<In, Out>>) -> Result<Vec<Stage>> {
    let (mut inputs, mut keys, mut group, mut outputs) = (Vec::new(), Document::new(), Document::new(), Vec::new());
    for (at, Accumulator { output, operator, input, .. }) in accumulators.into_iter().enumerate() {
        inputs.push(input?);
        if let Some(operator) = operator {
            group.insert(slot(at), doc! { operator: in_slot(at) });
            let value = if operator == "$sum" { guard::fitting(in_slot(at), &output) } else { in_slot(at) };
            outputs.push((output, value));
        } else {
            keys.insert(slot(at), in_slot(at));
            outputs.push((output, format!("$_id.{}", slot(at)).into()));
        }
    }
    group.insert("_id", keys);
    Ok(vec![Stage::Inputs(inputs), Stage::Plain(doc! { "$group": group }), stage::outputs(outputs)?])
}
