//! Equalities and assignments on scalars that are stored just as they are declared, which need no compiling.
//!
//! Most calls are of this kind. Their code runs on cold caches, where the general way costs a tenth of a short call.

use std::borrow::Cow;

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
    /// The dotted key and the shape, if the path leads through required structs by fields that have one key and pass `test`.
    #[inline(always)]
    fn fixed(&self, test: impl Fn(&FieldShape) -> bool) -> Option<(Cow<'static, str>, Shape)> {
        let (mut key, mut shape, mut is_required) = (Cow::Borrowed(""), (self.root)(), true);
        for step in &self.steps {
            let Step::Field(field @ FieldShape { aliases: [], flatten: false, .. }) = step else { return None };
            if !(is_required && matches!(shape, Shape::Struct(_)) && test(field)) {
                return None;
            }
            key = if key.is_empty() { field.key.into() } else { [&key, ".", field.key].concat().into() };
            (shape, is_required) = ((field.shape)(), field.default.is_none());
        }
        (!key.is_empty()).then_some((key, shape))
    }

    /// The dotted key of a scalar that every document stores under that key alone.
    #[inline(always)]
    pub(crate) fn plain_key(&self) -> Option<Cow<'static, str>> {
        let (key, shape) = self.fixed(|field| field.default.is_none())?;
        shape.is_plain_scalar().then_some(key)
    }

    /// Adds to `filter` that the path holds `value`, if it has a plain key that is not there yet.
    #[inline(always)]
    pub(crate) fn add_equality(&self, value: &Bson, filter: &mut Document) -> Option<()> {
        // The server would take a document for operators, and a regular expression for a pattern.
        let is_literal = !matches!(value, Bson::Document(_) | Bson::RegularExpression(_) | Bson::Null);
        filter.insert(self.plain_key().filter(|_| is_literal)?, value.clone()).is_none().then_some(())
    }
}

impl Condition {
    /// The filter, if the condition only gives plain keys a value each.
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
        let (key, shape) = path.fixed(|field| field.constraints().next().is_none())?;
        match operation {
            Operation::Set(value)
                if shape.required().is_plain_scalar() && sets.insert(key, value.clone()).is_none() => {}
            _ => return None,
        }
    }
    Some(sets)
}
