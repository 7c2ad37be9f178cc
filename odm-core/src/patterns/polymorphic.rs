//! Queries on one variant of a polymorphic model.

use crate::{
    Model,
    codec::{CodecError, Problem, Raw, Stored},
    query::{Condition, FieldRef, Fields, condition::Test, view::read_at},
    store::Find,
};

impl<M: Model> Find<M> {
    /// Keeps the documents of one variant, and gives the value that the variant holds: `narrow(|p| p.book())`.
    ///
    /// For common fields beside it, filter on the variant and select a [view](crate::View).
    pub fn narrow<F: FieldRef<Model = M, Value: Stored + Send>>(
        mut self,
        variant: impl FnOnce(&Fields<M>) -> F,
    ) -> Find<M, F::Value> {
        let field = variant(&M::fields());
        let (path, read) = (field.as_field().path.clone(), field.as_field().read);
        self.query.filter = self.query.filter.and(Condition::test(&path, Test::IsSome));
        self.decoded_by(move |document| {
            let current = M::model().current_form(document)?;
            let value = read_at(M::shape(), &path.steps, Raw::document(&current), &read);
            let value = value.and_then(|value| value.ok_or_else(|| CodecError::from(Problem::Missing).at(&path)));
            value.map_err(|cause| M::model().unreadable(document, cause))
        })
    }
}
