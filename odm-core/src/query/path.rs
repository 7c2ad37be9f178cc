use std::{borrow::Cow, fmt, sync::Arc};

use super::Condition;
use crate::{
    Result,
    bson::{Bson, doc},
    codec::form::{ATTRIBUTE_KEY, ATTRIBUTE_VALUE},
    schema::{EnumShape, FieldShape, ListKind, Shape, ShapeFn, order},
};

/// A way from a root value to a value inside it, with what is declared at each step.
#[derive(Clone)]
pub struct Path {
    pub(crate) root: ShapeFn,
    pub(crate) steps: Arc<[Step]>,
}

#[derive(Clone)]
pub(crate) enum Step {
    Field(&'static FieldShape),
    /// The content of an enum's variant.
    Variant(&'static EnumShape, usize),
    Key {
        key: Arc<str>,
        value: ShapeFn,
    },
    Index {
        index: usize,
        item: ShapeFn,
    },
    /// The element of an array of attributes that has this stored key.
    Attribute {
        key: Arc<Bson>,
        item: ShapeFn,
    },
    /// Every element of an array that passes the filter.
    Each {
        item: ShapeFn,
        filter: Option<Arc<Condition>>,
    },
    /// Every value of a map.
    Values {
        value: ShapeFn,
    },
}

impl Step {
    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        match self {
            Step::Field(field) => (field.shape)(),
            Step::Variant(shape, index) => shape.variants[*index].content_shape(),
            Step::Key { value: shape, .. }
            | Step::Index { item: shape, .. }
            | Step::Attribute { item: shape, .. }
            | Step::Each { item: shape, .. }
            | Step::Values { value: shape } => shape(),
        }
    }

    /// The keys that a read tries, in order. None if the step stays in its parent's place.
    pub(crate) fn keys(&self) -> Vec<&str> {
        match self {
            Step::Field(field) if !field.flatten => field.keys().collect(),
            Step::Variant(shape, index) => shape.variants[*index].content_keys().to_vec(),
            Step::Key { key, .. } => vec![key],
            _ => Vec::new(),
        }
    }

    /// The key that a write uses.
    #[inline(always)]
    fn key(&self) -> Option<&str> {
        match self {
            Step::Field(field) => (!field.flatten).then_some(field.key),
            other => other.keys().first().copied(),
        }
    }

    pub(crate) fn fans_out(&self) -> bool {
        matches!(self, Step::Each { .. } | Step::Values { .. })
    }

    fn read<'a>(&self, parent: &'a Bson) -> Option<Cow<'a, Bson>> {
        match self {
            Step::Field(field) if field.flatten => (!field.is_flattened_none(parent)).then_some(Cow::Borrowed(parent)),
            Step::Field(field) => field.read(parent.as_document()?),
            Step::Variant(shape, index) if shape.variant_of(parent) != Some(*index) => None,
            Step::Variant(..) | Step::Key { .. } => match self.keys().as_slice() {
                [] => Some(parent),
                keys => keys.iter().find_map(|key| parent.as_document()?.get(key)),
            }
            .map(Cow::Borrowed),
            Step::Index { index, .. } => parent.as_array()?.get(*index).map(Cow::Borrowed),
            Step::Attribute { key, .. } => parent.as_array()?.iter().find(|item| has_key(item, key)).map(Cow::Borrowed),
            Step::Each { .. } | Step::Values { .. } => None,
        }
    }
}

fn has_key(attribute: &Bson, key: &Bson) -> bool {
    attribute.as_document().and_then(|fields| fields.get(ATTRIBUTE_KEY)).is_some_and(|own| order::same(own, key))
}

/// A stored value as a read takes it: nothing for `None`, and an array for a lone element.
pub(crate) fn present(shape: Shape, value: Cow<'_, Bson>) -> Option<Cow<'_, Bson>> {
    match (shape.required(), &*value) {
        _ if shape.is_none(&value) => None,
        (_, Bson::Array(_)) => Some(value),
        (Shape::List { kind: ListKind::OneOrMany, .. }, _) => Some(Cow::Owned(vec![value.into_owned()].into())),
        _ => Some(value),
    }
}

pub(crate) fn follow<'a>(shape: Shape, steps: &[Step], value: Cow<'a, Bson>) -> Option<Cow<'a, Bson>> {
    steps.iter().try_fold(present(shape, value)?, |parent, step| {
        let child = match parent {
            Cow::Borrowed(parent) => step.read(parent)?,
            Cow::Owned(parent) => Cow::Owned(step.read(&parent)?.into_owned()),
        };
        present(step.shape(), child)
    })
}

impl Path {
    #[inline]
    pub(crate) fn root(root: ShapeFn) -> Self {
        Self { root, steps: Arc::default() }
    }

    #[inline(always)]
    pub(crate) fn join(&self, step: Step) -> Self {
        let steps = match &*self.steps {
            [] => Arc::from([step]),
            before => before.iter().cloned().chain([step]).collect(),
        };
        Self { root: self.root, steps }
    }

    /// The path of the first `len` steps.
    pub(crate) fn prefix(&self, len: usize) -> Self {
        Self { root: self.root, steps: self.steps[..len].into() }
    }

    pub(crate) fn parent(&self) -> Self {
        self.prefix(self.steps.len().saturating_sub(1))
    }

    pub(crate) fn extended(&self, steps: &[Step]) -> Self {
        Self { root: self.root, steps: self.steps.iter().chain(steps).cloned().collect() }
    }

    /// The `index`th field or variant of the type at this path.
    #[inline(always)]
    pub(crate) fn member(&self, index: usize) -> Self {
        match self.shape().required() {
            Shape::Struct(shape) => self.join(Step::Field(&shape.fields[index])),
            Shape::Enum(shape) => self.join(Step::Variant(shape, index)),
            _ => self.clone(),
        }
    }

    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        self.steps.last().map_or_else(self.root, Step::shape)
    }

    /// The declaration of the field that the path ends on.
    pub(crate) fn field(&self) -> Option<&'static FieldShape> {
        match self.steps.last() {
            Some(Step::Field(field)) => Some(field),
            _ => None,
        }
    }

    pub(crate) fn fans_out(&self) -> bool {
        self.steps.iter().any(Step::fans_out)
    }

    /// Whether a read can find no value here.
    pub(crate) fn may_be_absent(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Step::Field(_)) || step.shape().is_optional())
    }

    /// The stored keys joined by dots, without array positions: the path as an index names it.
    pub(crate) fn dotted(&self) -> String {
        let mut dotted = String::with_capacity(32);
        for (at, key) in self.steps.iter().filter_map(Step::key).enumerate() {
            dotted.push_str(if at == 0 { "" } else { "." });
            dotted.push_str(key);
        }
        dotted
    }

    /// The dotted path down to the first map, below which keys are data.
    pub(crate) fn declared_prefix(&self) -> String {
        let len = self.steps.iter().position(|step| matches!(step, Step::Key { .. } | Step::Values { .. }));
        len.map_or_else(|| self.dotted(), |len| self.prefix(len).dotted())
    }

    /// The top-level keys that a read of this path needs. The empty key stands for all of them.
    pub(crate) fn top_keys(&self) -> Vec<String> {
        let keys = self.steps.first().map(Step::keys).filter(|keys| !keys.is_empty());
        keys.unwrap_or(vec![""]).into_iter().map(str::to_owned).collect()
    }

    /// The stored value that a read would decode, unless it is `None` or lies below one.
    pub(crate) fn value<'a>(&self, root: &'a Bson) -> Option<Cow<'a, Bson>> {
        follow((self.root)(), &self.steps, Cow::Borrowed(root))
    }

    /// The natural form of [`value`](Self::value), with null for `None`.
    pub(crate) fn natural(&self, root: &Bson) -> Bson {
        self.value(root).map_or(Bson::Null, |value| self.shape().natural(&value))
    }

    /// One path for each element or entry that this path stands for in `root`.
    pub(crate) fn expand(&self, root: &Bson) -> Vec<Path> {
        let Some(at) = self.steps.iter().position(Step::fans_out) else {
            return vec![self.clone()];
        };
        let container = self.prefix(at);
        let steps: Vec<_> = match (&self.steps[at], container.value(root).as_deref()) {
            (Step::Each { item, filter }, Some(Bson::Array(items))) => (0..items.len())
                .filter(|index| filter.as_ref().is_none_or(|filter| filter.holds(&items[*index])))
                .map(|index| Step::Index { index, item: *item })
                .collect(),
            (Step::Values { value }, Some(Bson::Document(entries))) => {
                entries.keys().map(|key| Step::Key { key: key.as_str().into(), value: *value }).collect()
            }
            _ => Vec::new(),
        };
        let rest = &self.steps[at + 1..];
        steps.into_iter().flat_map(|step| container.join(step).extended(rest).expand(root)).collect()
    }

    /// Lets `change` replace or remove the value at a path that does not fan out.
    /// Below a `None` or another variant there is no value, and nothing happens.
    pub(crate) fn edit(&self, root: &mut Bson, mut change: impl FnMut(&mut Option<Bson>) -> Result<()>) -> Result<()> {
        let mut slot = Some(std::mem::take(root));
        let result = edit((self.root)(), &self.steps, &mut slot, &mut change);
        *root = slot.unwrap_or_default();
        result
    }
}

type Editor<'a> = &'a mut dyn FnMut(&mut Option<Bson>) -> Result<()>;

fn edit(shape: Shape, steps: &[Step], slot: &mut Option<Bson>, change: Editor<'_>) -> Result<()> {
    let [step, rest @ ..] = steps else {
        return change(slot);
    };
    let Some(parent) = slot.as_mut().filter(|parent| !shape.is_none(parent)) else {
        return Ok(());
    };
    if matches!(step, Step::Variant(shape, index) if shape.variant_of(parent) != Some(*index)) {
        return Ok(());
    }
    if !rest.is_empty() && matches!(step, Step::Field(field) if field.is_flattened_none(parent)) {
        return Ok(());
    }
    if let Step::Index { index, .. } = step {
        let item = match parent {
            Bson::Array(items) => items.get_mut(*index),
            only => (*index == 0).then_some(only),
        };
        let Some(item) = item else { return Ok(()) };
        let mut child = Some(std::mem::take(item));
        let result = edit(step.shape(), rest, &mut child, change);
        *item = child.unwrap_or_else(|| step.shape().none());
        return result;
    }
    if let (Step::Attribute { key, .. }, Bson::Array(items)) = (step, &mut *parent) {
        let at = items.iter().position(|item| has_key(item, key)).unwrap_or(items.len());
        let stored = (at < items.len()).then(|| items.remove(at));
        let mut child = stored.or_else(|| (!rest.is_empty()).then(|| doc! { ATTRIBUTE_KEY: &**key }.into()));
        let result = edit(step.shape(), rest, &mut child, change);
        // An attribute without a value is none.
        let has_value = |item: &Bson| {
            item.as_document()
                .and_then(|fields| fields.get(ATTRIBUTE_VALUE))
                .is_some_and(|value| *value != Bson::Null || rest.is_empty())
        };
        items.splice(at..at, child.filter(has_value));
        return result;
    }
    let keys = step.keys();
    let Some(key) = keys.first() else {
        return edit(step.shape(), rest, slot, change);
    };
    // A value that comes from an alias or a default is stored under the field's own key once it changes.
    let is_stored = parent.as_document().is_some_and(|fields| fields.contains_key(key));
    let implied = (!is_stored).then(|| step.read(parent).map(Cow::into_owned));
    let Some(fields) = parent.as_document_mut() else { return Ok(()) };
    let mut child = implied.clone().unwrap_or_else(|| fields.get_mut(key).map(std::mem::take));
    let result = edit(step.shape(), rest, &mut child, change);
    if implied.as_ref() != Some(&child) {
        let stale = if child.is_some() { &keys[1..] } else { &keys };
        stale.iter().filter(|_| !is_stored || child.is_none()).for_each(|key| drop(fields.remove(key)));
        if let Some(child) = child {
            fields.insert(*key, child);
        }
    }
    result
}

/// The dotted path with array positions, as errors print it.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |step: &Step| match step {
            Step::Index { index, .. } => Some(index.to_string()),
            other => other.key().map(str::to_owned),
        };
        f.write_str(&self.steps.iter().filter_map(name).collect::<Vec<_>>().join("."))
    }
}
