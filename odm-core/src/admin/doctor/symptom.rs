use std::fmt;

use serde::Serialize;

/// What an examination found.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The collections that were examined.
    pub collections: Vec<String>,
    /// How many documents were read.
    pub documents: u64,
    /// The faults, by collection and kind.
    pub symptoms: Vec<Symptom>,
    /// The checks that could not be made, and why.
    pub skipped: Vec<String>,
}

/// One fault. It quotes ids and the names of fields, and no other stored value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Symptom {
    /// What is wrong.
    pub kind: SymptomKind,
    /// The collection.
    pub collection: String,
    /// A stored path, with `*` for the keys of a map, or an index's name. It is empty for the documents as wholes.
    pub subject: String,
    /// What was seen.
    pub evidence: String,
    /// What to declare or to do.
    pub fix: String,
}

/// The faults that an examination looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SymptomKind {
    /// A document takes half of the 16 MB that it may.
    LargeDocument,
    /// An array has more than 1,000 elements, and more than its field declares.
    HugeArray,
    /// A list is declared without a bound.
    UnboundedArray,
    /// A field refers to other documents, and no index begins with it.
    UnindexedReference,
    /// The server has counted no use of an index.
    UnusedIndex,
    /// Another index serves every query that this one does.
    RedundantIndex,
    /// Ids, dates or other data are the keys of a document.
    DataAsKeys,
    /// A field holds values of types that do not compare with each other.
    MixedTypes,
    /// Documents of older schema versions remain.
    OldVersions,
}

impl Symptom {
    pub(super) fn identity(&self) -> (String, SymptomKind, String) {
        (self.collection.clone(), self.kind, self.subject.clone())
    }
}

/// The name in JSON and on the command line.
impl fmt::Display for SymptomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, collection, subject, evidence, fix } = self;
        let subject = if subject.is_empty() { String::new() } else { format!("`{}` of ", subject.escape_debug()) };
        write!(f, "{kind}: {subject}`{}`\n  seen: {evidence}\n  fix:  {fix}", collection.escape_debug())
    }
}
