//! The fields of a `facet`.

use std::marker::PhantomData;

use super::{
    Aggregate,
    stage::{self, Stage, in_slot},
};
use crate::{
    Result,
    query::{Field, Path, kind::List},
};

/// The source of a pipeline inside a [`facet`](Aggregate::facet), which cannot be awaited by itself.
#[derive(Clone)]
#[non_exhaustive]
pub struct Branch;

/// How [`facet`](Aggregate::facet) fills one list of an `Out`.
#[must_use]
pub struct Facet<Out> {
    output: Path,
    stages: Vec<Stage>,
    row: PhantomData<fn() -> Out>,
}

impl<Out, T, I, G, O, A> Field<Out, T, List<I, G>, O, A> {
    /// The rows that `branch` gives.
    pub fn rows_of(&self, branch: Aggregate<I, Branch>) -> Facet<Out> {
        Facet { output: self.path.clone(), stages: branch.stages, row: PhantomData }
    }
}

pub(super) fn stages<Out>(facets: Vec<Facet<Out>>) -> Result<Vec<Stage>> {
    let split = |(at, facet): (usize, Facet<Out>)| (facet.stages, (facet.output, in_slot(at)));
    let (branches, outputs) = facets.into_iter().enumerate().map(split).unzip();
    Ok(vec![Stage::Facet(branches), stage::outputs(outputs)?])
}
