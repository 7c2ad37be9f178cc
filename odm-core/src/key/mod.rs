//! Hierarchical ids such as `org#acme#user#ada`, for models with `#[key]` that share a collection.

pub(crate) mod segment;

use std::{cmp::Ordering, fmt, hash::Hash, str::FromStr};

pub use segment::Segment;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Id, Identified,
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::{
        Condition, Field, Filter, Path,
        condition::{Comparison, Test},
        kind::{Ordered, Readable},
    },
    schema::{Shape, pattern::Pattern},
};

pub(crate) const SEPARATOR: char = '#';

/// A model with `#[key]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no hierarchical key",
    note = "put `#[key(name = String)]` on it"
)]
pub trait Keyed: Sized + 'static {
    /// The word before the model's own segment.
    const KIND: &'static str;
    /// The type of that segment.
    type Segment: Segment;
    /// The model that it is `under`, or `()`.
    type Parent: Above;
}

/// What a model can be `under`.
#[doc(hidden)]
pub trait Above {
    fn accepts(text: Option<&str>) -> bool;
}

impl Above for () {
    fn accepts(text: Option<&str>) -> bool {
        text.is_none()
    }
}

impl<M: Keyed> Above for M {
    fn accepts(text: Option<&str>) -> bool {
        text.and_then(segment_of::<M>).is_some()
    }
}

/// The parent's key if there is one, the kind and the segment.
fn split(text: &str) -> Option<(Option<&str>, &str, &str)> {
    let mut parts = text.rsplitn(3, SEPARATOR);
    let (segment, kind) = (parts.next()?, parts.next()?);
    Some((parts.next(), kind, segment))
}

fn segment_of<M: Keyed>(text: &str) -> Option<M::Segment> {
    let (_, _, segment) = split(text).filter(|(parent, kind, _)| *kind == M::KIND && M::Parent::accepts(*parent))?;
    // Two spellings of one segment would be two documents.
    M::Segment::parse(segment).filter(|parsed| parsed.print() == segment)
}

/// The key inside the id of a model with `#[key]`. `M::key(..)` makes such an id. Keys sort as their segments do.
pub struct Key<M: Keyed> {
    text: String,
    segment: M::Segment,
}

impl<M: Keyed> Key<M> {
    #[doc(hidden)]
    pub fn __new(parent: Option<&str>, segment: M::Segment) -> Self {
        let text: Vec<_> = parent.into_iter().map(str::to_owned).chain([M::KIND.to_owned(), segment.print()]).collect();
        Self { text: text.join(&SEPARATOR.to_string()), segment }
    }

    /// The key as it is stored.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The model's own part of the key.
    pub fn segment(&self) -> &M::Segment {
        &self.segment
    }

    /// The id that this key is under.
    pub fn parent<P: Keyed + Identified<Key = Key<P>>>(&self) -> Id<P>
    where
        M: Keyed<Parent = P>,
    {
        let parent = split(&self.text).and_then(|(parent, ..)| parent?.parse().ok());
        Id::new(parent.expect("a key is only made from, or parsed with, a valid key of its parent"))
    }

    /// This key and every key below it, at `path`.
    pub(crate) fn range(&self, path: &Path) -> Condition {
        let after = format!("{}{}", self.text, (SEPARATOR as u8 + 1) as char);
        Condition::range(path, Comparison::Gte, self.as_str().into()).and(Condition::range(
            path,
            Comparison::Lt,
            after.into(),
        ))
    }
}

impl<M, Target: Keyed + Identified, O, A: Readable> Field<M, Id<Target>, Ordered, O, A> {
    /// Is `ancestor`, or has it as its beginning. It is one range of the field's index.
    pub fn is_under<Ancestor: Keyed + Identified<Key = Key<Ancestor>>>(&self, ancestor: &Id<Ancestor>) -> Filter<M> {
        // Under a collation the range also holds other keys, and a pattern ignores collations.
        let exact = Pattern::new(&format!("^{}(?:{SEPARATOR}|$)", regex_syntax::escape(ancestor.key().as_str())));
        let exact = Condition::or_invalid(exact.map(|exact| Condition::test(&self.path, Test::Matches(exact))));
        Filter::new(ancestor.key().range(&self.path).and(exact))
    }
}

impl<M: Keyed> FromStr for Key<M> {
    type Err = CodecError;

    fn from_str(text: &str) -> Result<Self, CodecError> {
        let segment =
            segment_of::<M>(text).ok_or_else(|| CodecError::invalid("a key in the form of the model's `#[key]`"))?;
        Ok(Self { text: text.to_owned(), segment })
    }
}

impl<M: Keyed> Stored for Key<M> {
    type Kind = Ordered;

    fn shape() -> Shape {
        String::shape()
    }

    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
        input.text(tag)?.parse()
    }

    fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
        out.text(&self.text)
    }
}

impl<M: Keyed> Clone for Key<M> {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), segment: self.segment.clone() }
    }
}

impl<M: Keyed> PartialEq for Key<M> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<M: Keyed> Eq for Key<M> {}

impl<M: Keyed> PartialOrd for Key<M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<M: Keyed> Ord for Key<M> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl<M: Keyed> Hash for Key<M> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl<M: Keyed> fmt::Debug for Key<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl<M: Keyed> fmt::Display for Key<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl<M: Keyed> Serialize for Key<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de, M: Keyed> Deserialize<'de> for Key<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
