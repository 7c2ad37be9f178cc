//! Equalities and assignments on scalars that are stored just as they are declared, which need no compiling.
//!
//! Most calls are of this kind. Their code runs on cold caches, where the general way costs a tenth of a short call.

use crate::{
    bson::{Bson, Document},
    query::{
        Condition, Path, Step,
        condition::{Node, Test},
        update::{Action, Operation},
    },
    schema::{FieldShape, Shape},
};

impl Path {
    /// The shape at the end, if the path leads through required structs by fields that have one key and pass `test`.
    #[inline(always)]
    fn fixed_shape(&self, test: impl Fn(&FieldShape) -> bool) -> Option<Shape> {
        let (mut shape, mut is_required) = ((self.root)(), true);
        for step in &self.steps {
            let Step::Field(field @ FieldShape { aliases: [], flatten: false, .. }) = step else { return None };
            if !(is_required && matches!(shape, Shape::Struct(_)) && test(field)) {
                return None;
            }
            (shape, is_required) = ((field.shape)(), field.default.is_none());
        }
        (!self.steps.is_empty()).then_some(shape)
    }

    /// Whether the path ends on a scalar that every document stores under one key.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        self.fixed_shape(|field| field.default.is_none()).is_some_and(Shape::is_plain_scalar)
    }

    /// Adds to `filter` that the path holds `value`, if the path is plain and not there yet.
    #[inline(always)]
    pub(crate) fn add_equality(&self, value: &Bson, filter: &mut Document) -> Option<()> {
        (self.is_plain() && is_literal(value) && filter.insert(self.dotted(), value.clone()).is_none()).then_some(())
    }
}

/// The server would take a document for operators, a regular expression for a pattern, and null for a missing value.
#[inline]
fn is_literal(value: &Bson) -> bool {
    !matches!(value, Bson::Document(_) | Bson::RegularExpression(_) | Bson::Null)
}

impl Condition {
    /// The filter, if the condition only gives plain paths a value each.
    #[inline]
    pub(crate) fn plain_filter(&self) -> Option<Document> {
        let parts = if let Node::All(parts) = &self.0 { parts } else { std::slice::from_ref(self) };
        let mut filter = Document::new();
        for part in parts {
            let Node::Test(path, Test::In(values)) = &part.0 else { return None };
            let [value] = &values[..] else { return None };
            path.add_equality(value, &mut filter)?;
        }
        Some(filter)
    }
}

/// The operand of a `$set`, if the actions only give unconstrained scalars a value each.
#[inline]
pub(crate) fn plain_sets<'a>(actions: impl Iterator<Item = &'a Action>) -> Option<Document> {
    let mut sets = Document::new();
    for Action { path, operation } in actions {
        let shape = path.fixed_shape(|field| field.constraints().next().is_none())?;
        match operation {
            Operation::Set(value)
                if shape.required().is_plain_scalar() && sets.insert(path.dotted(), value.clone()).is_none() => {}
            _ => return None,
        }
    }
    Some(sets)
}
