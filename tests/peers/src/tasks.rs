//! What each task does and how much of it, for all sides.

use serde::Serialize;

use crate::data::Shape::{self, Large, Linked, Nested, Small};

/// One call to a library. Each side implements them all.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Call {
    CreateSmall,
    /// `CreateSmall`, with `merge_inserts` on in odm-core.
    CreateMerged,
    CreateLarge,
    CreateNested,
    UpdateSmall,
    UpdateLarge,
    UpdateNested,
    Get,
    FindByOwner,
    FindByPart,
    FindByElement,
    ReadAll,
}

/// What a call takes and what it must do.
#[derive(Clone, Copy)]
pub enum Work {
    /// Stores the document that it is given.
    Create,
    /// Takes an id and a text, and stores the text at this path.
    Update(&'static str),
    /// Takes an id and gives its document.
    Get,
    /// Takes the value at this path and gives the list of matches, which is one document.
    Find(&'static str),
    /// Gives the list of all documents.
    ReadAll,
}

impl Call {
    pub fn work(self) -> (Shape, Work) {
        match self {
            Self::CreateSmall | Self::CreateMerged => (Small, Work::Create),
            Self::CreateLarge => (Large, Work::Create),
            Self::CreateNested => (Nested, Work::Create),
            Self::UpdateSmall => (Small, Work::Update("text1")),
            Self::UpdateLarge => (Large, Work::Update("text1")),
            Self::UpdateNested => (Nested, Work::Update("texts1.text1")),
            Self::Get => (Small, Work::Get),
            Self::FindByOwner => (Linked, Work::Find("owner")),
            Self::FindByPart => (Nested, Work::Find("texts1.key")),
            Self::FindByElement => (Nested, Work::Find("list.0.key")),
            Self::ReadAll => (Small, Work::ReadAll),
        }
    }
}

pub struct Task {
    pub name: &'static str,
    pub call: Call,
    /// The documents in the collection beforehand.
    pub stored: usize,
    /// The concurrent callers, which share a turn's calls.
    pub callers: usize,
    /// The calls in one side's turn. A turn is short, to keep the sides close in time, but outlasts its cold caches.
    pub calls: usize,
    /// The timed rounds, each a turn for every side. A fifth as many go before them, untimed.
    pub rounds: usize,
}

const fn task(name: &'static str, call: Call, stored: usize, callers: usize, calls: usize, rounds: usize) -> Task {
    Task { name, call, stored, callers, calls, rounds }
}

pub const TASKS: [Task; 14] = [
    task("Small: create", Call::CreateSmall, 0, 1, 50, 600),
    task("Small: update", Call::UpdateSmall, 10_000, 1, 50, 600),
    task("Small: find by id", Call::Get, 10_000, 1, 50, 600),
    task("Small: find by foreign key", Call::FindByOwner, 10_000, 1, 50, 600),
    task("Large: create", Call::CreateLarge, 0, 1, 1, 400),
    task("Large: update", Call::UpdateLarge, 10, 1, 5, 500),
    task("Nested: create", Call::CreateNested, 0, 1, 25, 400),
    task("Nested: update", Call::UpdateNested, 2_000, 1, 50, 600),
    task("Nested: find by a part's field", Call::FindByPart, 2_000, 1, 25, 400),
    task("Nested: find by an element's field", Call::FindByElement, 2_000, 1, 25, 400),
    task("Bulk: read 30,000 small", Call::ReadAll, 30_000, 1, 1, 10),
    task("64 callers: find by id", Call::Get, 10_000, 64, 1_280, 10),
    task("64 callers: create", Call::CreateSmall, 0, 64, 1_280, 10),
    task("64 callers: create, `merge_inserts`", Call::CreateMerged, 0, 64, 1_280, 10),
];
