//! Every field of a model, for the tools that describe it.

use std::any::TypeId;

use super::{
    FieldShape, Shape,
    constraint::Constraint,
    declaration::Declaration,
    link::{LinkedModel, fields_of},
};
use crate::query::{Path, Step};

/// A newtype that contains itself has no id to recognise it by.
const MAX_STEPS: usize = 32;

impl LinkedModel {
    /// The path of each field, through lists, maps and variants, parents first. A recursive type is entered once.
    pub fn outline(&self) -> Vec<Path> {
        fn visit(path: &Path, enclosing: &[TypeId], found: &mut Vec<Path>) {
            let shape = path.shape().required();
            found.extend(path.field().map(|_| path.clone()));
            if path.steps.len() > MAX_STEPS || shape.type_id().is_some_and(|id| enclosing.contains(&id)) {
                return;
            }

            let enclosing: Vec<_> = enclosing.iter().copied().chain(shape.type_id()).collect();
            shape.steps().into_iter().for_each(|step| visit(&path.join(step), &enclosing, found));
        }
        let mut found = Vec::new();
        visit(&self.root, &[], &mut found);
        found
    }
}

impl FieldShape {
    /// The most elements that the declarations let a list or a map have.
    pub(crate) fn bound(&self) -> Option<usize> {
        let declared = self.declared.iter().filter_map(|declared| match declared {
            Declaration::Constraint(Constraint::Length { max, .. }) => *max,
            Declaration::KeepLast(len) | Declaration::Outlier { max: len, .. } => Some(*len),
            Declaration::Subset(subset) => Some(subset.max),
            _ => None,
        });
        match (self.shape)().required() {
            Shape::List { kind: super::ListKind::Fixed(len), .. } => Some(len),
            Shape::List { .. } | Shape::Map { .. } => declared.min(),
            _ => None,
        }
    }
}

impl Shape {
    /// The ways into a value: its elements, values, variants or fields.
    pub(super) fn steps(self) -> Vec<Step> {
        match self {
            Shape::List { item, .. } => vec![Step::Each { item, filter: None }],
            Shape::Map { value, .. } => vec![Step::Values { value }],
            Shape::Enum(shape) => (0..shape.variants.len()).map(|index| Step::Variant(shape, index)).collect(),
            other => fields_of(other).iter().map(Step::Field).collect(),
        }
    }

    /// The shape inside any `Option`s, lists and maps.
    pub(crate) fn innermost(self) -> Shape {
        let inner = |shape: Shape| match shape.required() {
            Shape::List { item: inner, .. } | Shape::Map { value: inner, .. } => inner().required(),
            other => other,
        };
        (0..MAX_STEPS).fold(self, |shape, _| inner(shape))
    }
}
