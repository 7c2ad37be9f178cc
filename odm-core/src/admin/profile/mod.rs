//! What the documents of a collection hold, summed up in bounded memory. `infer` and `doctor` both start here.

mod objects;
mod source;
mod values;

pub(super) use objects::{Field, Objects, Split};
pub(crate) use source::list;
pub(super) use source::{Listed, Reading, named};
pub(super) use values::{Arrays, Values, family};

use crate::{codec::Raw, error::show_id};

/// Where the library keeps a document's version, unless its model names another field.
pub(super) const VERSION_KEY: &str = "_schema_v";
/// Below this many levels, values are not looked into.
const MAX_LEVELS: u32 = 12;
/// How many fields of one collection are told apart, at all levels together.
const MAX_FIELDS: usize = 50_000;

#[derive(Default)]
pub(super) struct Profile {
    pub root: Objects,
    /// Whether the collection has documents that were not read.
    pub is_sample: bool,
    pub largest: Largest,
    fields: usize,
}

/// The largest document.
#[derive(Default)]
pub(super) struct Largest {
    pub id: String,
    pub bytes: usize,
    /// The key and the size of its largest field.
    pub field: (String, usize),
}

/// The state of adding one document.
struct Visit<'a> {
    document: Raw<'a>,
    fields: &'a mut usize,
}

impl Visit<'_> {
    fn id(&self) -> String {
        show_id(self.document.get("_id").ok().flatten().and_then(|id| id.to_bson().ok()).as_ref())
    }
}

impl Profile {
    fn add(&mut self, bytes: &[u8]) {
        let document = Raw::document(bytes);
        let visit = &mut Visit { document, fields: &mut self.fields };
        // What cannot be read is marked in the field that holds it.
        let _ = self.root.add(document, 0, visit);
        if bytes.len() > self.largest.bytes {
            let field = document.elements().into_iter().flatten().flatten().max_by_key(|field| field.whole.len());
            let field = field.map(|field| (String::from_utf8_lossy(field.key).into_owned(), field.whole.len()));
            self.largest = Largest { id: visit.id(), bytes: bytes.len(), field: field.unwrap_or_default() };
        }
    }
}
