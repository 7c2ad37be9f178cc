use std::{fmt, marker::PhantomData, ops};

use super::{Condition, compile::Match, condition::Node};
use crate::{
    Model, Result,
    bson::{Document, doc},
};

/// A condition on an `M`. Combine filters with `&`, `|` and `!`.
#[must_use]
pub struct Filter<M> {
    pub(crate) condition: Condition,
    model: PhantomData<fn(M)>,
}

impl<M> Filter<M> {
    pub(crate) fn new(condition: Condition) -> Self {
        Self { condition, model: PhantomData }
    }

    /// Every one of `filters` holds. With none it matches everything, so an `Option` makes an optional filter.
    pub fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Condition::all(filters.into_iter().map(|filter| filter.condition)))
    }

    /// At least one of `filters` holds. With none it matches nothing.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Condition::any(filters.into_iter().map(|filter| filter.condition)))
    }

    /// Both filters hold: `self & other`.
    pub fn and(self, other: Self) -> Self {
        Self::new(self.condition.and(other.condition))
    }

    /// Either filter holds: `self | other`.
    pub fn or(self, other: Self) -> Self {
        Self::new(self.condition.or(other.condition))
    }

    #[doc(hidden)]
    pub fn into_condition(self) -> Condition {
        self.condition
    }
}

impl<M: Model> Filter<M> {
    /// A query document that goes to the server as it is. Never build one from user input.
    pub fn raw(fragment: Document) -> Self {
        Self::new(Condition(Node::Raw(fragment)))
    }

    /// Full-text search on the model's text index: any of the words in `words`.
    ///
    /// Quotes and minus signs are separators here. [`search`](Self::search) gives them their meaning.
    pub fn text(words: &str) -> Self {
        Self::search(&words.replace(['"', '-', '\\', '\0'], " "))
    }

    /// Full-text search in the server's syntax, where `"a b"` is a phrase and `-a` excludes a word.
    pub fn search(query: &str) -> Self {
        Self::raw(doc! { "$text": { "$search": query } })
    }

    /// The query document that the driver would be given, for documents of the current version.
    pub fn to_document(&self) -> Result<Document> {
        Ok(Match::of(&self.condition)?.render())
    }
}

impl<M> ops::BitAnd for Filter<M> {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.and(other)
    }
}

impl<M> ops::BitOr for Filter<M> {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.or(other)
    }
}

impl<M> ops::Not for Filter<M> {
    type Output = Self;
    fn not(self) -> Self {
        Self::new(self.condition.negated())
    }
}

impl<M> Clone for Filter<M> {
    fn clone(&self) -> Self {
        Self::new(self.condition.clone())
    }
}

/// Shows the paths and not the operands, which may be secrets.
impl<M> fmt::Debug for Filter<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.condition.paths().iter().map(|path| path.declared_prefix()).collect();
        f.debug_tuple("Filter").field(&paths).finish()
    }
}
