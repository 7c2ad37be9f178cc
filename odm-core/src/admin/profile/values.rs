//! All the values that were seen at one place.

use std::{borrow::Borrow, collections::BTreeMap};

use super::{MAX_LEVELS, Objects, Visit};
use crate::{
    bson::{Bson, oid::ObjectId},
    codec::{CodecError, Plain, Raw, Reader, Stored, Tag},
    schema::Spelling,
};

/// How many different values a tally tells apart.
const MAX_TALLIED: usize = 32;
/// Longer text is no name of a variant.
const MAX_WORD: usize = 32;
/// How many ObjectIds are kept, to look for what they refer to.
const MAX_IDS: usize = 8;
/// Text that people store for "none", in any letter case.
const PLACEHOLDERS: [&str; 12] = ["", " ", "-", "?", "n/a", "na", "nan", "nil", "none", "null", "undefined", "unknown"];

#[derive(Clone, Default)]
pub(in crate::admin) struct Values {
    pub nulls: u64,
    /// How many values each other type has.
    pub types: Vec<(Tag, u64)>,
    /// Whether some value holds what no Rust type reads: broken UTF-8, or too many levels.
    pub is_unreadable: bool,
    /// Whether some value lay too deep to be looked into.
    pub is_cut: bool,
    /// Whether some number is not read by `i64`.
    pub has_fraction: bool,
    /// Whether some number is not read by `f64`.
    pub has_huge_long: bool,
    pub has_true: bool,
    pub wholes: Tally<i64>,
    pub words: Tally<String>,
    pub placeholders: BTreeMap<String, u64>,
    /// How many texts spell an ObjectId.
    pub id_texts: u64,
    /// How many texts spell a UUID.
    pub uuid_texts: u64,
    pub uuids: u64,
    pub generic_binaries: u64,
    pub ids: Vec<ObjectId>,
    pub arrays: Option<Box<Arrays>>,
    pub objects: Option<Box<Objects>>,
}

#[derive(Clone, Default)]
pub(in crate::admin) struct Arrays {
    pub count: u64,
    pub shortest: u64,
    pub longest: u64,
    /// The id of the document that holds the longest.
    pub longest_in: String,
    pub items: Values,
}

/// How often each value occurs, until there are too many different ones.
#[derive(Clone)]
pub(in crate::admin) struct Tally<T>(pub Option<BTreeMap<T, u64>>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(Some(BTreeMap::new()))
    }
}

impl<T: Ord + Clone> Tally<T> {
    fn add<Q: Ord + ToOwned<Owned = T> + ?Sized>(&mut self, value: &Q, times: u64)
    where
        T: Borrow<Q>,
    {
        let Some(counts) = &mut self.0 else { return };
        if let Some(count) = counts.get_mut(value) {
            *count += times;
        } else if counts.len() < MAX_TALLIED {
            counts.insert(value.to_owned(), times);
        } else {
            self.0 = None;
        }
    }

    fn merge(&mut self, other: &Self) {
        match &other.0 {
            Some(counts) => counts.iter().for_each(|(value, times)| self.add::<T>(value, *times)),
            None => self.0 = None,
        }
    }
}

/// One tag for the types that compare with each other on the server.
pub(in crate::admin) fn family(tag: Tag) -> Tag {
    if matches!(tag, Tag::INT32 | Tag::INT64 | Tag::DECIMAL) { Tag::DOUBLE } else { tag }
}

impl Values {
    /// Adds a value that lies `depth` levels inside its document.
    pub(super) fn add(&mut self, value: Raw<'_>, depth: u32, visit: &mut Visit<'_>) -> Result<(), CodecError> {
        match value.tag {
            Tag::NULL => self.nulls += 1,
            tag => self.count_type(tag, 1),
        }
        self.look_into(value, depth, visit).inspect_err(|_| self.is_unreadable = true)
    }

    fn look_into(&mut self, value: Raw<'_>, depth: u32, visit: &mut Visit<'_>) -> Result<(), CodecError> {
        let reader = &mut Reader::new(value.bytes, depth);
        match value.tag {
            Tag::DOCUMENT | Tag::ARRAY if depth > MAX_LEVELS => {
                self.is_cut = true;
                Bson::read(value.tag, reader)?;
            }
            Tag::DOCUMENT => self.objects.get_or_insert_default().add(value, depth, visit)?,
            Tag::ARRAY => self.arrays.get_or_insert_default().add(value, depth, visit)?,
            Tag::STRING => self.add_text(reader.text(value.tag)?),
            Tag::INT32 | Tag::INT64 | Tag::DOUBLE => {
                self.has_huge_long |= value.read::<Plain, f64>().is_err();
                match value.read::<Plain, i64>() {
                    Ok(whole) => self.wholes.add(&whole, 1),
                    Err(_) => self.has_fraction = true,
                }
            }
            Tag::BOOL => self.has_true |= bool::read(value.tag, reader)?,
            Tag::OBJECT_ID => self.keep_id(ObjectId::read(value.tag, reader)?),
            Tag::BINARY => match reader.binary(value.tag)? {
                (0, _) => self.generic_binaries += 1,
                (4, bytes) if bytes.len() == 16 => self.uuids += 1,
                _ => {}
            },
            tag => drop(Bson::read(tag, reader)?),
        }
        Ok(())
    }

    fn add_text(&mut self, text: &str) {
        match text.len() {
            24 if let Some(Bson::ObjectId(id)) = Spelling::ObjectIdAsText.parse(text) => {
                self.id_texts += 1;
                self.keep_id(id);
            }
            36 if Spelling::UuidAsText.parse(text).is_some() => self.uuid_texts += 1,
            _ if PLACEHOLDERS.iter().any(|none| none.eq_ignore_ascii_case(text)) => {
                *self.placeholders.entry(text.to_owned()).or_default() += 1;
            }
            _ => {}
        }
        if text.len() > MAX_WORD { self.words.0 = None } else { self.words.add(text, 1) }
    }

    fn keep_id(&mut self, id: ObjectId) {
        if self.ids.len() < MAX_IDS && !self.ids.contains(&id) {
            self.ids.push(id);
        }
    }

    fn count_type(&mut self, tag: Tag, times: u64) {
        match self.types.iter_mut().find(|(own, _)| *own == tag) {
            Some((_, count)) => *count += times,
            None => self.types.push((tag, times)),
        }
    }

    /// Becomes what it would be had it also seen the values of `other`.
    pub fn merge(&mut self, other: &Values) {
        other.types.iter().for_each(|(tag, times)| self.count_type(*tag, *times));
        self.nulls += other.nulls;
        self.is_unreadable |= other.is_unreadable;
        self.is_cut |= other.is_cut;
        self.has_fraction |= other.has_fraction;
        self.has_huge_long |= other.has_huge_long;
        self.has_true |= other.has_true;
        self.wholes.merge(&other.wholes);
        self.words.merge(&other.words);
        for (text, times) in &other.placeholders {
            *self.placeholders.entry(text.clone()).or_default() += times;
        }
        self.id_texts += other.id_texts;
        self.uuid_texts += other.uuid_texts;
        self.uuids += other.uuids;
        self.generic_binaries += other.generic_binaries;
        other.ids.iter().for_each(|id| self.keep_id(*id));
        other.arrays.iter().for_each(|arrays| self.arrays.get_or_insert_default().merge(arrays));
        other.objects.iter().for_each(|objects| self.objects.get_or_insert_default().merge(objects));
    }

    pub fn count(&self, tag: Tag) -> u64 {
        self.types.iter().find(|(own, _)| *own == tag).map_or(0, |(_, count)| *count)
    }

    pub fn has(&self, tag: Tag) -> bool {
        self.count(tag) > 0
    }

    /// How many values there are, nulls included.
    pub fn total(&self) -> u64 {
        self.nulls + self.types.iter().map(|(_, count)| count).sum::<u64>()
    }

    /// The [`family`] of each type, once and in a fixed order.
    pub fn families(&self) -> Vec<Tag> {
        let mut families: Vec<_> = self.types.iter().map(|(tag, _)| family(*tag)).collect();
        families.sort_by_key(|tag| tag.0);
        families.dedup();
        families
    }

    /// These values without those that evidently stand for "none", and each of those as a Rust literal.
    pub fn without_sentinels(&self) -> Option<(Values, Vec<String>)> {
        let (mut rest, placeholders) = (self.clone(), self.placeholders.values().sum::<u64>());
        let mut sentinels = Vec::new();
        let are_ids = self.id_texts + placeholders == self.count(Tag::STRING);
        if placeholders > 0 && are_ids {
            let mut texts: Vec<_> = self.placeholders.iter().collect();
            // The first is the one that is written.
            texts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            sentinels.extend(texts.into_iter().map(|(text, _)| format!("{text:?}")));
            rest.types.retain(|(tag, _)| *tag != Tag::STRING);
            rest.types.extend((self.id_texts > 0).then_some((Tag::STRING, self.id_texts)));
            rest.placeholders.clear();
        }
        if rest.has(Tag::BOOL) && !rest.has_true && rest.types.len() > 1 {
            sentinels.push("false".to_owned());
            rest.types.retain(|(tag, _)| *tag != Tag::BOOL);
        }
        (!sentinels.is_empty() && !rest.types.is_empty()).then_some((rest, sentinels))
    }

    /// The elements and the lone values together, if these are arrays and values that could be their elements.
    pub fn as_one_or_many(&self) -> Option<Values> {
        let (items, mut lone) = (&self.arrays.as_ref().filter(|_| !self.is_cut)?.items, self.clone());
        (lone.nulls, lone.arrays) = (0, None);
        lone.types.retain(|(tag, _)| *tag != Tag::ARRAY);
        let families = |values: &Values| {
            let are_ids = values.id_texts == values.count(Tag::STRING);
            values
                .families()
                .into_iter()
                .map(|tag| if tag == Tag::STRING && are_ids { Tag::OBJECT_ID } else { tag })
                .collect()
        };
        let (own, theirs): (Vec<_>, Vec<_>) = (families(&lone), families(items));
        let fits = !own.is_empty() && (theirs.is_empty() || own.iter().all(|tag| theirs.contains(tag)));
        (fits && !items.has(Tag::ARRAY)).then(|| {
            lone.merge(items);
            lone
        })
    }
}

impl Arrays {
    fn add(&mut self, array: Raw<'_>, depth: u32, visit: &mut Visit<'_>) -> Result<(), CodecError> {
        let mut len = 0;
        for item in array.elements()? {
            self.items.add(item?.value, depth + 1, visit)?;
            len += 1;
        }
        if len > self.longest {
            (self.longest, self.longest_in) = (len, visit.id());
        }
        self.shortest = if self.count == 0 { len } else { self.shortest.min(len) };
        self.count += 1;
        Ok(())
    }

    fn merge(&mut self, other: &Arrays) {
        if other.longest > self.longest {
            (self.longest, self.longest_in) = (other.longest, other.longest_in.clone());
        }
        self.shortest = if self.count == 0 { other.shortest } else { self.shortest.min(other.shortest) };
        self.count += other.count;
        self.items.merge(&other.items);
    }
}
