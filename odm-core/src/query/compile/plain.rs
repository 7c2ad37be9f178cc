//! Comparisons, sorts and assignments on scalars that are stored just as they are declared, which need no compiling.
//!
//! Most calls are of this kind. Their code runs on cold caches, where the general way costs a tenth of a short call.

use crate::{
    bson::{Bson, Document},
    query::{
        Condition, Path, Step,
        condition::{Node, Test},
        sort::SortKey,
        update::{Action, Operation},
    },
    schema::{FieldShape, Shape},
};

impl Path {
    /// The shape at the end, if the path leads through required structs by fields that have one key and pass `test`.
    #[inline(always)]
    fn fixed_shape(&self, test: impl Fn(&FieldShape) -> bool) -> Option<Shape> {
        let (mut shape, mut is_required) = ((self.root)(), true);
        for step in self.steps.iter() {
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

    /// Adds to `filter` an operator on the path, if the path is plain and has no such operator or value there yet.
    fn add_operator(&self, operator: &str, operand: impl FnOnce() -> Bson, filter: &mut Document) -> Option<()> {
        self.is_plain().then_some(())?;
        let operators = filter.entry(self.dotted()).or_insert_with(|| Document::new().into()).as_document_mut()?;
        operators.insert(operator, operand()).is_none().then_some(())
    }
}

/// The server would take a document for operators, a regular expression for a pattern, and null for a missing value.
#[inline]
fn is_literal(value: &Bson) -> bool {
    !matches!(value, Bson::Document(_) | Bson::RegularExpression(_) | Bson::Null)
}

impl Condition {
    /// The filter, if the condition only gives plain paths a value, a choice of values or a range each.
    #[inline]
    pub(crate) fn plain_filter(&self) -> Option<Document> {
        let parts = if let Node::All(parts) = &self.0 { parts } else { std::slice::from_ref(self) };
        let mut filter = Document::new();
        for part in parts {
            match &part.0 {
                Node::Test(path, Test::In(values)) if let [value] = &values[..] => {
                    path.add_equality(value, &mut filter)?
                }
                Node::Test(path, Test::In(values)) if values.iter().all(is_literal) => {
                    path.add_operator("$in", || Bson::Array(values.clone()), &mut filter)?
                }
                Node::Test(path, Test::Range(comparison, bound)) if is_literal(bound) => {
                    path.add_operator(comparison.operator(), || bound.clone(), &mut filter)?
                }
                _ => return None,
            }
        }
        Some(filter)
    }
}

/// The sort, if its keys are plain paths.
#[inline]
pub(crate) fn plain_sort(keys: &[SortKey]) -> Option<Document> {
    let mut sort = Document::new();
    for key in keys {
        match key {
            SortKey::Field { path, descending } if path.is_plain() => {
                sort.entry(path.dotted()).or_insert(Bson::Int32(if *descending { -1 } else { 1 }));
            }
            _ => return None,
        }
    }
    Some(sort)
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
