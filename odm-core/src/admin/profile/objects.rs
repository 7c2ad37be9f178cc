//! All the documents that were seen at one place, and which of their keys are fields and which are data.

use std::collections::{HashMap, HashSet};

use super::{MAX_FIELDS, VERSION_KEY, Values, Visit};
use crate::{
    codec::{CodecError, Raw},
    schema::BOOKKEEPING,
    schema::order::fnv,
};

/// How many fields one place can have. Further keys are data.
const MAX_KEYS: usize = 400;
/// How many different keys that are data are counted.
const MAX_COUNTED: usize = 1_000;
/// A key is rare if at most one document in this many has it.
const RARE: u64 = 5;
/// This many rare keys with values of one type are data.
const MANY_RARE: usize = 20;
/// A model has optional fields by the dozen more often than an embedded type does.
const MANY_RARE_AT_TOP: usize = 100;

#[derive(Clone, Default)]
pub(in crate::admin) struct Objects {
    pub count: u64,
    /// In the order in which they were first seen.
    fields: Vec<Field>,
    positions: HashMap<String, usize>,
    /// The values under all keys that are not among the fields.
    others: Values,
    /// Digests of those of their keys that are data, as against names that no field can have.
    data_keys: HashSet<u64>,
    /// Whether keys went to `others` for lack of room.
    is_full: bool,
    is_top: bool,
}

#[derive(Clone)]
pub(in crate::admin) struct Field {
    pub key: String,
    /// How many documents have it.
    pub present: u64,
    pub values: Values,
    /// The number of the last document that had it, since a document can repeat a key.
    last: u64,
}

/// The documents at one place, as a struct with a flattened map.
pub(in crate::admin) struct Split<'a> {
    pub fields: Vec<&'a Field>,
    /// The values under every other key.
    pub others: Option<Values>,
    /// How many different keys are data, at least.
    pub data_keys: usize,
}

/// A number, a date, an id or an address.
fn is_data(key: &str) -> bool {
    let only = |allowed: fn(char) -> bool| key.chars().all(allowed) && key.contains(|c: char| c.is_ascii_digit());
    only(|c| c.is_ascii_digit() || "-/:.,+ ".contains(c))
        || key.len() >= 10 && only(|c| c.is_ascii_digit() || "-:.+TZ".contains(c))
        || key.len() >= 16 && only(|c| c.is_ascii_hexdigit() || c == '-')
        || key.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'))
}

/// Whether a query could name the key, which a declared field needs.
fn can_be_named(key: &str) -> bool {
    !key.is_empty() && !key.starts_with('$') && !key.contains('.')
}

fn are_alike<'a>(values: impl Iterator<Item = &'a Values>) -> bool {
    values.flat_map(Values::families).collect::<HashSet<_>>().len() <= 1
}

impl Objects {
    pub(super) fn add(&mut self, document: Raw<'_>, depth: u32, visit: &mut Visit<'_>) -> Result<(), CodecError> {
        (self.count, self.is_top) = (self.count + 1, depth == 0);
        let mut outcome = Ok(());
        for element in document.elements()? {
            let element = element?;
            let added = match element.name() {
                Ok(BOOKKEEPING) if self.is_top => Ok(()),
                Ok(key) => self.values_of(key, visit).add(element.value, depth + 1, visit),
                Err(error) => Err(error).inspect_err(|_| self.others.is_unreadable = true),
            };
            outcome = outcome.and(added);
        }
        outcome
    }

    fn values_of(&mut self, key: &str, visit: &mut Visit<'_>) -> &mut Values {
        let has_room = self.fields.len() < MAX_KEYS && *visit.fields < MAX_FIELDS || self.is_reserved(key);
        let at = match self.positions.get(key) {
            Some(at) => *at,
            None if is_data(key) => return self.data_under(key),
            None if !can_be_named(key) => return &mut self.others,
            None if !has_room => {
                self.is_full = true;
                return self.data_under(key);
            }
            None => {
                *visit.fields += 1;
                self.push(key)
            }
        };
        let field = &mut self.fields[at];
        field.present += u64::from(std::mem::replace(&mut field.last, self.count) != self.count);
        &mut field.values
    }

    /// Whether a model has to know about the key, however rare it is.
    fn is_reserved(&self, key: &str) -> bool {
        self.is_top && (key == "_id" || key.starts_with(VERSION_KEY))
    }

    fn data_under(&mut self, key: &str) -> &mut Values {
        self.data_keys.extend((self.data_keys.len() < MAX_COUNTED).then(|| fnv(key.as_bytes())));
        &mut self.others
    }

    fn push(&mut self, key: &str) -> usize {
        self.positions.insert(key.to_owned(), self.fields.len());
        self.fields.push(Field { key: key.to_owned(), present: 0, values: Values::default(), last: 0 });
        self.fields.len() - 1
    }

    pub(super) fn merge(&mut self, other: &Objects) {
        for field in &other.fields {
            let at = self.positions.get(&field.key).copied().unwrap_or_else(|| self.push(&field.key));
            self.fields[at].present += field.present;
            self.fields[at].values.merge(&field.values);
        }
        self.count += other.count;
        self.others.merge(&other.others);
        self.data_keys.extend(other.data_keys.iter().take(MAX_COUNTED.saturating_sub(self.data_keys.len())));
        self.is_full |= other.is_full || self.fields.len() > MAX_KEYS;
        // One side's field may lie among the other side's `others`, so no field is known in full.
        if self.is_full {
            self.positions.clear();
            for field in std::mem::take(&mut self.fields) {
                self.data_under(&field.key).merge(&field.values);
            }
        }
    }

    pub fn field(&self, key: &str) -> Option<&Field> {
        self.positions.get(key).map(|at| &self.fields[*at])
    }

    pub fn split(&self) -> Split<'_> {
        let is_rare = |field: &&Field| field.present * RARE <= self.count && !self.is_reserved(&field.key);
        let (mut data, mut fields): (Vec<_>, Vec<_>) = self.fields.iter().partition(is_rare);
        let many = if self.is_top { MANY_RARE_AT_TOP } else { MANY_RARE };
        if !self.is_full && (data.len() < many || !are_alike(data.iter().map(|field| &field.values))) {
            (data, fields) = (Vec::new(), self.fields.iter().collect());
        } else if !self.is_top && are_alike(self.fields.iter().map(|field| &field.values).chain([&self.others])) {
            // A map has common keys too, as `en` is among languages.
            data.append(&mut fields);
        }
        let mut others = self.others.clone();
        data.iter().for_each(|field| others.merge(&field.values));
        let others = (others.total() > 0 || others.is_unreadable).then_some(others);
        Split { fields, others, data_keys: self.data_keys.len() + data.len() }
    }
}
