//! Replacing a stored value without losing what its type does not declare.

use std::collections::{HashMap, VecDeque};

use super::{Shape, declaration::Declaration, order::Key};
use crate::bson::{Bson, Document};

impl Shape {
    /// `new`, with the undeclared fields of `stored`. Parts that read the same keep their stored bytes.
    pub(crate) fn merge(self, stored: &Bson, new: &Bson) -> Bson {
        if self.reads_same(Some(stored), Some(new)) {
            return stored.clone();
        }
        match (self.required(), stored, new) {
            (Shape::List { item, .. }, Bson::Array(old), Bson::Array(new)) => merge_items(item(), old, new),
            (Shape::Tuple(shapes), Bson::Array(old), Bson::Array(new)) if old.len() == new.len() => {
                shapes.iter().zip(old).zip(new).map(|((shape, old), new)| shape().merge(old, new)).collect()
            }
            (shape, _, _) => shape.merge_members(stored, new).map_or_else(|| new.clone(), Bson::Document),
        }
    }

    fn merge_members(self, stored: &Bson, new: &Bson) -> Option<Document> {
        let (old_members, new_members) = (self.members(stored)?, self.members(new)?);
        let (stored, new) = (stored.as_document()?, new.as_document()?);
        let mut dropped: HashMap<&str, _> = old_members.iter().map(|member| (member.key, member)).collect();
        let mut merged = stored.clone();
        let mut gone = Vec::new();
        for member in &new_members {
            let old = dropped.remove(member.key).and_then(|old| old.read(stored));
            // A key that the old variant did not declare may be one that the new variant reads.
            let is_new = |value: Option<&Bson>| member.shape.reads_same(value, member.read(new).as_deref());
            let unchanged = is_new(old.as_deref()) && (old.is_some() || is_new(member.read(stored).as_deref()));
            if unchanged && (member.field.is_some() || old.is_some()) {
                continue;
            }
            gone.extend(member.keys().skip(1));
            match (old, new.get(member.key)) {
                (Some(old), Some(value)) => drop(merged.insert(member.key, member.shape.merge(&old, value))),
                (None, Some(value)) => drop(merged.insert(member.key, value.clone())),
                (_, None) => gone.push(member.key),
            }
        }
        gone.extend(dropped.values().flat_map(|member| member.keys()));
        gone.sort_unstable();
        Some(merged.into_iter().filter(|(key, _)| gone.binary_search(&key.as_str()).is_err()).collect())
    }
}

/// An element continues the stored one that is equal, or else has the same ids, or else the same place.
fn merge_items(item: Shape, old: &[Bson], new: &[Bson]) -> Bson {
    if !item.contains(|shape| matches!(shape, Shape::Struct(_))) {
        return new.to_vec().into();
    }
    let whole = |value: &Bson| Some(Key::of(&item.natural(value)));
    let ids = |value: &Bson| {
        let (document, members) = (value.as_document()?, item.members(value)?);
        let identifies = |field: &super::FieldShape| {
            matches!(field.key, "id" | "_id")
                || field.declared.iter().any(|rule| matches!(rule, Declaration::Reference(_)))
        };
        let ids = members.iter().filter(|member| member.field.is_some_and(identifies));
        let ids: Vec<_> =
            ids.map(|id| id.read(document).map_or(Bson::Null, |value| id.shape.natural(&value))).collect();
        (!ids.is_empty()).then(|| Key::of(&ids.into()))
    };
    let mut pairs = Pairs::new(old.len(), new.len());
    pairs.by(old, new, whole);
    pairs.by(old, new, ids);
    pairs.by_likeness(old, new, item, |value| ids(value).is_none());
    let merged = |(value, partner): (&Bson, Option<usize>)| {
        partner.map_or_else(|| value.clone(), |at| item.merge(&old[at], value))
    };
    new.iter().zip(pairs.partners).map(merged).collect()
}

/// Pairs the elements of a new list with those of the list that it replaces.
pub(crate) struct Pairs {
    /// For each new element, the old one that it continues.
    pub partners: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Pairs {
    pub fn new(old: usize, new: usize) -> Self {
        Self { partners: vec![None; new], taken: vec![false; old] }
    }

    /// Pairs what is still single and has equal keys, by occurrence.
    pub fn by<T>(&mut self, old: &[T], new: &[T], key: impl Fn(&T) -> Option<Key>) {
        let mut waiting: HashMap<Key, VecDeque<usize>> = HashMap::new();
        for (at, value) in old.iter().enumerate().filter(|(at, _)| !self.taken[*at]) {
            if let Some(key) = key(value) {
                waiting.entry(key).or_default().push_back(at);
            }
        }
        for (partner, value) in self.partners.iter_mut().zip(new).filter(|(partner, _)| partner.is_none()) {
            *partner = key(value).and_then(|key| waiting.get_mut(&key)?.pop_front());
            if let Some(at) = *partner {
                self.taken[at] = true;
            }
        }
    }

    /// Pairs elements without ids: by a field whose value only one of each side has, then in order.
    fn by_likeness(&mut self, old: &[Bson], new: &[Bson], item: Shape, anonymous: impl Fn(&Bson) -> bool) {
        let fields = match item.required() {
            Shape::Struct(shape) => shape.fields,
            _ => &[],
        };
        for field in fields.iter().filter(|field| !field.flatten) {
            if self.partners.iter().all(Option::is_some) {
                return;
            }
            let key = |value: &Bson| {
                let read = field.read(value.as_document().filter(|_| anonymous(value))?)?;
                Some(Key::of(&(field.shape)().natural(&read)))
            };
            let mut counts: HashMap<Key, [usize; 2]> = HashMap::new();
            for (side, values) in [old, new].into_iter().enumerate() {
                values.iter().filter_map(key).for_each(|key| counts.entry(key).or_default()[side] += 1);
            }
            self.by(old, new, |value| key(value).filter(|key| counts[key] == [1, 1]));
        }
        self.by(old, new, |value| anonymous(value).then(|| Key::of(&Bson::Null)));
    }
}
