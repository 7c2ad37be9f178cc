//! Conditions in the query language, which can use indexes. What it cannot say falls back to `$expr`.

use super::{Match, expression, is_plain_key, join};
use crate::{
    Error, Result,
    bson::{Bson, Document, doc},
    codec::Tag,
    codec::form::ATTRIBUTE_KEY,
    query::{
        Condition, Step,
        condition::{Comparison, Node, Test},
    },
    schema::{EnumShape, FieldShape, ListKind, Shape, Tagging, validator},
};

/// The server refuses filters that nest much deeper.
const MAX_NESTING: usize = 64;

impl Match {
    pub fn of(condition: &Condition) -> Result<Self> {
        whole_document(condition, 0)
    }

    /// A condition on the value at `key`, if the query language can say it.
    pub fn at(key: &str, condition: &Condition) -> Option<Self> {
        Place { key, is_object: false }.condition(condition)
    }

    /// The operand of an `$elemMatch` or `$pull` that tests one element of shape `item`.
    pub fn on_element(item: Shape, condition: &Condition) -> Option<Document> {
        Place::element(item)?.condition(condition)?.element_operand(item)
    }

    /// `self`, built from [`Place::element`], holds for some element of the array at `key`.
    pub(super) fn for_some_element(self, key: &str, item: Shape) -> Option<Self> {
        match self {
            Match::Or(options) => options
                .into_iter()
                .map(|option| option.for_some_element(key, item))
                .collect::<Option<Vec<_>>>()
                .map(Self::any),
            always if always == Self::TRUE => Some(Self::exists(&join(key, "0"))),
            other => Some(Self::op(key, "$elemMatch", other.element_operand(item)?)),
        }
    }

    fn element_operand(self, item: Shape) -> Option<Document> {
        fn has_only(tree: &Match, test: fn(&str) -> bool) -> bool {
            match tree {
                Match::And(parts) | Match::Or(parts) => {
                    !parts.is_empty() && parts.iter().all(|part| has_only(part, test))
                }
                Match::Op { key, .. } | Match::Near { key, .. } => test(key),
                Match::Raw { .. } => false,
            }
        }
        if is_object(item) {
            return has_only(&self, |key| !key.is_empty() && !key.starts_with('$')).then(|| self.render());
        }
        let mut rendered = has_only(&self, str::is_empty).then(|| self.render())?;
        match (rendered.remove(""), rendered.is_empty()) {
            (Some(Bson::Document(operators)), true) => Some(operators),
            _ => None,
        }
    }
}

fn whole_document(condition: &Condition, depth: usize) -> Result<Match> {
    if depth > MAX_NESTING {
        return Err(Error::TooLarge(format!("a filter may nest {MAX_NESTING} levels deep")));
    }
    let each =
        |parts: &[Condition]| parts.iter().map(|part| whole_document(part, depth + 1)).collect::<Result<Vec<_>>>();
    Ok(match &condition.0 {
        Node::All(parts) => Match::all(each(parts)?),
        Node::Any(parts) => Match::any(each(parts)?),
        Node::Not(inner) => whole_document(inner, depth + 1)?.negated(),
        Node::Raw(fragment) => Match::raw(fragment.clone()),
        Node::Invalid(error) => return Err(error.clone()),
        Node::Test(..) => match (Place { key: "", is_object: true }).condition(condition) {
            Some(matched) => matched,
            None => Match::raw(doc! { "$expr": expression::condition(condition, &expression::root())? }),
        },
    })
}

fn is_object(shape: Shape) -> bool {
    match shape {
        Shape::Struct(_) | Shape::Map { .. } => true,
        Shape::Enum(shape) => shape.variants.iter().all(|variant| variant.tag_key().is_some()),
        _ => false,
    }
}

/// Where a stored value is.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub key: &'a str,
    /// Whether the value is known to be a document.
    pub is_object: bool,
}

impl Place<'_> {
    /// An array's element, if `$elemMatch` sees every element of this shape.
    pub fn element(item: Shape) -> Option<Place<'static>> {
        let is_scalar =
            !item.may_be_array() && !item.contains(|shape| matches!(shape, Shape::Struct(_) | Shape::Map { .. }));
        (is_scalar || is_object(item)).then_some(Place { key: "", is_object: is_object(item) })
    }

    pub fn condition(self, condition: &Condition) -> Option<Match> {
        let each = |parts: &[Condition]| parts.iter().map(|part| self.condition(part)).collect::<Option<Vec<_>>>();
        match &condition.0 {
            Node::All(parts) => each(parts).map(Match::all),
            Node::Any(parts) => each(parts).map(Match::any),
            Node::Not(inner) => self.condition(inner).map(Match::negated),
            Node::Test(path, Test::Sorts(comparison, operand)) => self.sorts(path, *comparison, operand),
            Node::Test(path, test) => self.reach((path.root)(), &path.steps, test),
            Node::Raw(_) | Node::Invalid(_) => None,
        }
    }

    /// With one stored type besides `None`, a place in a sort is a range or a test for `None`.
    fn sorts(self, path: &crate::query::Path, comparison: Comparison, operand: &Bson) -> Option<Match> {
        let shape = path.shape().required();
        if !shape.is_plain_scalar() || matches!(shape, Shape::Float { .. } | Shape::Decimal) {
            return None;
        }
        let test = |test| self.reach((path.root)(), &path.steps, &test);
        let none = if path.may_be_absent() { test(Test::IsSome)?.negated() } else { Match::FALSE };
        let if_accepted = |order, part| if comparison.accepts(order) { part } else { Match::FALSE };
        Some(match operand {
            Bson::Null => if_accepted(std::cmp::Ordering::Equal, none.clone())
                .or(if_accepted(std::cmp::Ordering::Greater, none.negated())),
            _ => test(Test::Range(comparison, operand.clone()))?.or(if_accepted(std::cmp::Ordering::Less, none)),
        })
    }

    pub fn is_document(self) -> Match {
        if self.is_object { Match::TRUE } else { Match::op(self.key, "$type", "object") }
    }

    fn is_array(self) -> Match {
        Match::op(self.key, "$type", "array")
    }

    /// The value itself is none of `values`; the server would also look at an array's elements.
    pub fn is_none_of(self, shape: Shape, values: Vec<Bson>) -> Match {
        let other = Match::one_of(self.key, values).negated();
        if shape.may_be_array() { other.or(self.is_array()) } else { other }
    }

    /// There is a value at the end of `steps`, and it passes `test`.
    fn reach(self, shape: Shape, steps: &[Step], test: &Test) -> Option<Match> {
        if let Shape::Optional { inner, .. } = shape {
            return Some(self.reach(inner(), steps, test)?.and(self.is_none_of(shape, shape.sentinels())));
        }
        let [step, rest @ ..] = steps else {
            return self.leaf(shape, test);
        };
        let entered = match step {
            Step::Field(_) => Match::TRUE,
            Step::Attribute { key, item } => {
                let found = Place::element(item())?.reach(item(), rest, test)?;
                return Match::op(ATTRIBUTE_KEY, "$eq", Bson::clone(key)).and(found).for_some_element(self.key, item());
            }
            Step::Key { key, .. } if key.contains('\0') => return Some(Match::FALSE),
            Step::Key { key, .. } if is_plain_key(key) => Match::TRUE,
            Step::Variant(shape, index) if shape.variants[*index].tagging == Tagging::External => Match::TRUE,
            Step::Variant(shape, index) => self.is_variant(shape, *index),
            _ => return None,
        };
        let keys = step.keys();
        if keys.is_empty() {
            return Some(entered.and(self.reach(step.shape(), rest, test)?));
        }
        let (mut options, mut earlier_missing) = (Vec::new(), Match::TRUE);
        for (at, key) in keys.iter().enumerate() {
            let key = &join(self.key, key);
            let found = match (rest, test) {
                ([], Test::IsStored) => Match::exists(key),
                _ => Place { key, is_object: false }.reach(step.shape(), rest, test)?,
            };
            options.push(found.and(earlier_missing.clone()));
            if at + 1 < keys.len() || matches!(step, Step::Field(FieldShape { default: Some(_), .. })) {
                earlier_missing = earlier_missing.and(Match::exists(key).negated());
            }
        }
        if let Step::Field(field) = step
            && field.default_value().is_some_and(|default| test.holds_below(step.shape(), rest, &default))
        {
            options.push(earlier_missing.and(self.is_document()));
        }
        Some(Match::any(options).and(entered))
    }

    pub fn is_variant(self, shape: &EnumShape, index: usize) -> Match {
        let variant = &shape.variants[index];
        let names = || variant.names.iter().map(|name| Bson::from(*name)).collect();
        match (variant.tag_key(), variant.content) {
            _ if shape.other == Some(index) => {
                let others = (0..shape.variants.len()).filter(|other| *other != index);
                Match::any(others.map(|other| self.is_variant(shape, other)))
                    .negated()
                    .and(self.is_some(Shape::Scalar(Tag::STRING)))
            }
            _ if variant.tagging == Tagging::Untagged => Match::TRUE,
            (Some(tag), _) => Match::one_of(&join(self.key, tag), names()),
            (None, None) => Match::one_of(self.key, names()),
            (None, Some(_)) => Match::any(variant.names.iter().map(|name| Match::exists(&join(self.key, name)))),
        }
    }

    /// The variant would take the value, if no earlier one did.
    fn reads_as(self, shape: &EnumShape, index: usize) -> Option<Match> {
        let variant = &shape.variants[index];
        match variant.tagging {
            Tagging::Untagged => Some(Match::schema_at(self.key, validator::exact(variant.content_shape())?)),
            _ => Some(self.is_variant(shape, index).and(self.is_document())),
        }
    }

    fn is_some(self, shape: Shape) -> Match {
        if self.is_object { Match::TRUE } else { self.is_none_of(shape, vec![Bson::Null]) }
    }

    fn leaf(self, shape: Shape, test: &Test) -> Option<Match> {
        let key = self.key;
        let lone = matches!(shape, Shape::List { kind: ListKind::OneOrMany, .. })
            .then(|| self.is_array().negated().and(Match::one_of(key, vec![Bson::Null]).negated()));
        // The server would match a value that may be an array by its elements too.
        let not_inside = |test: Match| match shape {
            Shape::List { .. } => test,
            _ if shape.may_be_array() && key != "_id" && !self.is_object => test.and(self.is_array().negated()),
            _ => test,
        };
        Some(match (test, shape) {
            (Test::IsSome | Test::IsStored, _) => self.is_some(shape),
            (Test::In(values), Shape::Any) if values.iter().any(|value| matches!(value, Bson::Array(_))) => {
                return None;
            }
            (Test::In(values), _) => not_inside(Match::one_of(key, values.clone())),
            (Test::Range(comparison, operand), _) => Match::op(key, comparison.operator(), operand.clone()),
            (Test::Remainder { divisor, remainder }, _) => Match::op(key, "$mod", vec![*divisor, *remainder]),
            (Test::Matches(pattern), _) => Match::op(key, "$regex", pattern.for_server()),
            (Test::Type(tag), _) if self.is_object => {
                if *tag == Tag::DOCUMENT {
                    Match::TRUE
                } else {
                    Match::FALSE
                }
            }
            (Test::Type(Tag::ARRAY), _) => self.is_array(),
            (Test::Type(tag), _) => not_inside(Match::op(key, "$type", tag.alias())),
            (Test::Variant(shape, index), _) if shape.variants[*index].tagging == Tagging::Untagged => {
                Match::any((0..*index).map(|earlier| self.reads_as(shape, earlier)).collect::<Option<Vec<_>>>()?)
                    .negated()
            }
            (Test::Variant(shape, index), _) => not_inside(self.is_variant(shape, *index)),
            (Test::Geo(operator, operand), _) => Match::op(key, operator, operand.clone()),
            (Test::Near { center, meters }, _) => Match::Near { key: key.to_owned(), center: *center, meters: *meters },
            (Test::Length(comparison, len), Shape::List { item, .. }) if !item().may_be_array() => {
                let lone = lone.filter(|_| comparison.accepts(1.cmp(len)));
                self.has_length(item(), *comparison, *len)?.or(lone.unwrap_or(Match::FALSE))
            }
            (Test::AnyItem(inner), Shape::List { item, .. }) => {
                let among = Place::element(item())?.condition(inner)?.for_some_element(key, item())?;
                match lone {
                    Some(lone) => among.or(lone.and(self.condition(inner)?)),
                    None => among,
                }
            }
            _ => return None,
        })
    }

    pub fn has_length(self, item: Shape, comparison: Comparison, len: usize) -> Option<Match> {
        let len = len.min(i32::MAX as usize);
        let at_least = |len: usize| match len.checked_sub(1) {
            Some(last) => Match::exists(&join(self.key, &last.to_string())),
            None => self.is_array(),
        };
        Some(match comparison {
            Comparison::Eq => Match::op(self.key, "$size", len as i32),
            // `a.3` would also find the key "3" inside an element.
            _ if item.contains(Shape::has_free_keys) => return None,
            Comparison::Gte => at_least(len),
            Comparison::Gt => at_least(len + 1),
            Comparison::Lt => at_least(len).negated().and(self.is_array()),
            Comparison::Lte => at_least(len + 1).negated().and(self.is_array()),
        })
    }
}
