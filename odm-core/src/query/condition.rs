//! Untyped filters, and their meaning on a value in memory.

use std::{borrow::Cow, cmp::Ordering};

use super::{Path, Step, path::follow};
use crate::{
    Error, Result,
    bson::{Bson, Document},
    codec::{Tag, value::with_raw},
    schema::{
        EnumShape, Shape,
        order::{self, Number},
        pattern::Pattern,
    },
};

/// A filter without its model.
#[derive(Clone)]
pub struct Condition(pub(crate) Node);

#[derive(Clone)]
pub(crate) enum Node {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Test(Path, Test),
    /// A fragment that goes to the server as it is.
    Raw(Document),
    /// Building the filter failed; the call that uses it returns this.
    Invalid(Error),
}

/// A test of one value. Apart from `Sorts`, none holds for `None`.
#[derive(Clone)]
pub(crate) enum Test {
    IsSome,
    /// The key is in the document, whatever it holds.
    IsStored,
    /// The stored value itself, not an element of it, has this type.
    Type(Tag),
    /// The stored value is one of these.
    In(Vec<Bson>),
    Range(Comparison, Bson),
    /// The value's place in a sort, where `None` and every other type have a place too.
    Sorts(Comparison, Bson),
    Remainder {
        divisor: i64,
        remainder: i64,
    },
    Matches(Pattern),
    Length(Comparison, usize),
    AnyItem(Box<Condition>),
    AnyValue(Box<Condition>),
    Variant(&'static EnumShape, usize),
    Geo(&'static str, Bson),
    Near {
        center: [f64; 2],
        meters: f64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    Gt,
    Gte,
    Lt,
    Lte,
}

impl Comparison {
    pub fn operator(self) -> &'static str {
        match self {
            Comparison::Eq => "$eq",
            Comparison::Gt => "$gt",
            Comparison::Gte => "$gte",
            Comparison::Lt => "$lt",
            Comparison::Lte => "$lte",
        }
    }

    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Comparison::Eq => order.is_eq(),
            Comparison::Gt => order.is_gt(),
            Comparison::Gte => order.is_ge(),
            Comparison::Lt => order.is_lt(),
            Comparison::Lte => order.is_le(),
        }
    }
}

pub(crate) fn is_nan(value: &Bson) -> bool {
    matches!(Number::of(value), Some(Number::Float(number)) if number.is_nan())
}

impl Condition {
    pub(crate) const ALWAYS: Self = Self(Node::All(Vec::new()));

    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self::ALWAYS, Self::and)
    }

    pub(crate) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self(Node::Any(Vec::new())), Self::or)
    }

    #[inline]
    pub(crate) fn is_always(&self) -> bool {
        matches!(&self.0, Node::All(parts) if parts.is_empty())
    }

    // Chains stay flat, so that a filter built in a loop does not nest as deep as it is long.
    #[inline]
    pub(crate) fn and(self, other: Self) -> Self {
        match self.0 {
            Node::All(parts) if parts.is_empty() => other,
            first if other.is_always() => Self(first),
            Node::All(mut parts) => {
                parts.push(other);
                Self(Node::All(parts))
            }
            first => Self(Node::All(vec![Self(first), other])),
        }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        match self.0 {
            Node::Any(parts) if parts.is_empty() => other,
            Node::Any(mut parts) => {
                parts.push(other);
                Self(Node::Any(parts))
            }
            first => Self(Node::Any(vec![Self(first), other])),
        }
    }

    pub(crate) fn negated(self) -> Self {
        match self.0 {
            Node::Not(inner) => *inner,
            other => Self(Node::Not(Box::new(Self(other)))),
        }
    }

    pub(crate) fn test(path: &Path, test: Test) -> Self {
        Self::on_flattened(path, &test).unwrap_or_else(|| Self(Node::Test(path.clone(), test)))
    }

    pub(crate) fn or_invalid(built: Result<Self>) -> Self {
        built.unwrap_or_else(|error| Self(Node::Invalid(error)))
    }

    /// The condition that `build` makes of a path, for any of the values that a path that fans out stands for.
    pub(crate) fn through(path: &Path, build: impl FnOnce(&Path) -> Self) -> Self {
        let Some(at) = path.steps.iter().position(Step::fans_out) else {
            return build(path);
        };
        let inner = |root| Box::new(Self::through(&Path::root(root).extended(&path.steps[at + 1..]), build));
        let test = match &path.steps[at] {
            Step::Values { value } => Test::AnyValue(inner(*value)),
            Step::Each { item, .. } => Test::AnyItem(inner(*item)),
            _ => Test::IsSome,
        };
        Self::test(&path.prefix(at), test)
    }

    /// Calls `visit` on every test, fragment and error, at any depth. The flag is set inside elements.
    fn leaves<'a>(&'a self, nested: bool, visit: &mut dyn FnMut(&'a Node, bool)) {
        match &self.0 {
            Node::All(parts) | Node::Any(parts) => parts.iter().for_each(|part| part.leaves(nested, visit)),
            Node::Not(inner) => inner.leaves(nested, visit),
            leaf => {
                visit(leaf, nested);
                if let Node::Test(_, Test::AnyItem(inner) | Test::AnyValue(inner)) = leaf {
                    inner.leaves(true, visit);
                }
            }
        }
    }

    /// The paths from the root that the condition reads.
    pub(crate) fn paths(&self) -> Vec<&Path> {
        let mut paths = Vec::new();
        self.leaves(false, &mut |leaf, nested| {
            if let (Node::Test(path, _), false) = (leaf, nested) {
                paths.push(path);
            }
        });
        paths
    }

    /// Fails unless [`holds`](Self::holds) can answer.
    pub(crate) fn check_local(&self) -> Result<()> {
        let mut result = Ok(());
        self.leaves(false, &mut |leaf, _| match leaf {
            Node::Invalid(error) => result = Err(error.clone()),
            Node::Raw(_) | Node::Test(_, Test::Geo(..) | Test::Near { .. }) => {
                result =
                    Err(Error::Usage("raw, full-text and geo filters work on whole documents in a query only".into()));
            }
            _ => {}
        });
        result
    }

    pub(crate) fn holds(&self, root: &Bson) -> bool {
        match &self.0 {
            Node::All(parts) => parts.iter().all(|part| part.holds(root)),
            Node::Any(parts) => parts.iter().any(|part| part.holds(root)),
            Node::Not(inner) => !inner.holds(root),
            Node::Test(path, test) => test.holds_below((path.root)(), &path.steps, root),
            Node::Raw(_) | Node::Invalid(_) => false,
        }
    }
}

impl Test {
    /// Whether the test holds for what `steps` lead to from `value`.
    pub(crate) fn holds_below(&self, shape: Shape, steps: &[Step], value: &Bson) -> bool {
        if let (Test::IsStored, [parents @ .., last]) = (self, steps) {
            let parent = follow(shape, parents, Cow::Borrowed(value));
            let fields = parent.as_deref().and_then(Bson::as_document);
            return fields.is_some_and(|fields| last.keys().iter().any(|key| fields.contains_key(key)));
        }
        match (follow(shape, steps, Cow::Borrowed(value)), self) {
            (value, Test::Sorts(comparison, operand)) => {
                comparison.accepts(order::compare(value.as_deref().unwrap_or(&Bson::Null), operand))
            }
            (value, _) => value.is_some_and(|value| self.holds_for(&value)),
        }
    }

    fn holds_for(&self, value: &Bson) -> bool {
        match (self, value) {
            (Test::IsSome, _) => true,
            (Test::Type(tag), _) => with_raw(value, |raw| raw.tag) == Ok(*tag),
            (Test::In(operands), _) => operands.iter().any(|operand| order::same(value, operand)),
            (Test::Range(comparison, operand), _) => {
                order::rank(value) == order::rank(operand)
                    && !is_nan(value)
                    && comparison.accepts(order::compare(value, operand))
            }
            (Test::Remainder { divisor, remainder }, _) => Number::of(value)
                .and_then(Number::whole)
                .is_some_and(|number| number.wrapping_rem(*divisor) == *remainder),
            (Test::Matches(pattern), Bson::String(text)) => pattern.is_match(text),
            (Test::Length(comparison, len), Bson::Array(items)) => comparison.accepts(items.len().cmp(len)),
            (Test::Length(comparison, len), Bson::Document(entries)) => comparison.accepts(entries.len().cmp(len)),
            (Test::AnyItem(inner), Bson::Array(items)) => items.iter().any(|item| inner.holds(item)),
            (Test::AnyValue(inner), Bson::Document(entries)) => entries.values().any(|value| inner.holds(value)),
            (Test::Variant(shape, index), _) => shape.variant_of(value) == Some(*index),
            _ => false,
        }
    }
}
