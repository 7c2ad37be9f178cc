//! What attributes declare, as the data that the derives emit.
#![allow(missing_docs, reason = "hidden: only generated code names these")]

use super::{constraint::Constraint, model::ModelShape};
use crate::{
    bson::Bson,
    codec::CodecError,
    query::{Condition, Path},
};

pub type ModelFn = fn() -> &'static ModelShape;
pub type PathFn = fn() -> Path;

/// One attribute's effect on one field.
pub enum Declaration {
    Constraint(Constraint),
    /// `#[embed(keep_last = n)]`.
    KeepLast(usize),
    Reference(Reference),
    /// A rule that another declaration names fills the field, as a sibling's `#[extended_ref]` does.
    Copied,
    Function(Function),
    Total(Total),
    Subset(Subset),
    Role(Role),
    /// `#[bucket(min, max, sum)]` on a field.
    Statistic(Statistic),
    Attributes,
    /// `flag` is the sibling that says whether there is any overflow, by position.
    Outlier {
        max: usize,
        flag: usize,
    },
    Tree {
        link: TreeLink,
        is_graph: bool,
    },
    /// The library fills the field, so builders need a value to put there meanwhile.
    Owned {
        has_placeholder: fn() -> bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    CreatedAt,
    UpdatedAt,
    DeletedAt,
    Revision,
    Tenant,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum OnDelete {
    Restrict,
    Cascade,
    Unset,
    Keep,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum TreeLink {
    Parent,
    Children,
    Ancestors,
    Path,
}

pub struct Reference {
    pub target: ModelFn,
    /// The target's key, if it is not the id.
    pub to: Option<PathFn>,
    pub on_delete: OnDelete,
    pub mirror: Option<PathFn>,
    pub copies: &'static [Copy],
}

pub struct Copy {
    /// The sibling that holds the copy, by position.
    pub field: usize,
    pub source: PathFn,
    pub frozen: bool,
}

pub struct Function {
    /// The siblings that are its arguments, by position.
    pub inputs: &'static [usize],
    pub call: fn(&[Bson]) -> Result<Bson, Failure>,
}

/// Why a user's function gave no value.
pub enum Failure {
    Codec(CodecError),
    Returned(String),
}

impl From<CodecError> for Failure {
    fn from(error: CodecError) -> Self {
        Failure::Codec(error)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Failure::Codec(error) => error.fmt(f),
            Failure::Returned(reason) => reason.fmt(f),
        }
    }
}

/// The documents of another model that refer to this one.
pub struct Children {
    pub model: ModelFn,
    pub by: PathFn,
    pub when: Option<fn() -> Condition>,
}

pub struct Total {
    pub children: Children,
    pub operation: Operation,
    pub value: Option<PathFn>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operation {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

pub struct Subset {
    pub children: Children,
    /// Each key, and whether it is descending.
    pub sort: &'static [(PathFn, bool)],
    pub max: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Min,
    Max,
    Sum,
}

impl Statistic {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Statistic::Min => "min",
            Statistic::Max => "max",
            Statistic::Sum => "sum",
        }
    }
}

impl super::FieldShape {
    /// Whether rules rebuild the field from other data.
    pub(crate) fn is_derived(&self) -> bool {
        self.declared.iter().any(|declaration| {
            matches!(
                declaration,
                Declaration::Copied | Declaration::Function(_) | Declaration::Total(_) | Declaration::Subset(_)
            )
        })
    }

    pub(crate) fn is_owned(&self) -> bool {
        self.declared.iter().any(|declaration| matches!(declaration, Declaration::Owned { .. }))
    }

    pub(crate) fn constraints(&self) -> impl Iterator<Item = &'static Constraint> + use<> {
        self.declared.iter().filter_map(|declaration| match declaration {
            Declaration::Constraint(constraint) => Some(constraint),
            _ => None,
        })
    }

    pub(crate) fn keep_last(&self) -> Option<usize> {
        self.declared.iter().find_map(|declaration| match declaration {
            Declaration::KeepLast(len) => Some(*len),
            _ => None,
        })
    }
}
