use std::marker::PhantomData;

use super::{
    Field, Path,
    kind::{Comparable, Readable},
};
use crate::{Error, Result};

/// An order of `M`s. `None` comes first when ascending.
#[must_use]
pub struct Sort<M> {
    pub(crate) keys: Vec<SortKey>,
    model: PhantomData<fn(M)>,
}

#[derive(Clone)]
pub(crate) enum SortKey {
    Field { path: Path, descending: bool },
    TextScore,
}

impl<M> Sort<M> {
    pub(crate) fn new(keys: Vec<SortKey>) -> Self {
        Self { keys, model: PhantomData }
    }

    /// Best match of a [full-text filter](super::Filter::text) first.
    pub fn text_score() -> Self {
        Self::new(vec![SortKey::TextScore])
    }

    /// Breaks this order's ties with `next`.
    pub fn then(mut self, next: Self) -> Self {
        self.keys.extend(next.keys);
        self
    }
}

impl<M> Clone for Sort<M> {
    fn clone(&self) -> Self {
        Self::new(self.keys.clone())
    }
}

/// The fields that a caller may sort by, under the names that the caller uses.
pub struct SortOptions<M> {
    allowed: Vec<(&'static str, Path)>,
    model: PhantomData<fn(M)>,
}

impl<M> SortOptions<M> {
    /// No field is allowed yet.
    pub fn new() -> Self {
        Self { allowed: Vec::new(), model: PhantomData }
    }

    /// Allows sorting by `field` as `name`.
    #[must_use]
    pub fn allow<T, K: Comparable, O, A: Readable>(mut self, name: &'static str, field: Field<M, T, K, O, A>) -> Self {
        self.allowed.push((name, field.path));
        self
    }

    /// Reads a list such as `-placed_at,total`, where a minus sign means descending.
    pub fn parse(&self, text: &str) -> Result<Sort<M>> {
        let key = |term: &str| {
            let name = term.strip_prefix(['-', '+']).unwrap_or(term);
            let (_, path) = self.allowed.iter().find(|(allowed, _)| *allowed == name).ok_or_else(|| {
                let names: Vec<_> = self.allowed.iter().map(|(name, _)| *name).collect();
                Error::Usage(format!("unknown sort key; use one of: {}", names.join(", ")))
            })?;
            Ok(SortKey::Field { path: path.clone(), descending: term.starts_with('-') })
        };
        text.split(',').map(str::trim).filter(|term| !term.is_empty()).map(key).collect::<Result<_>>().map(Sort::new)
    }
}

impl<M> Default for SortOptions<M> {
    fn default() -> Self {
        Self::new()
    }
}
