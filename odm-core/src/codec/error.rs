use std::fmt;

use super::{MAX_DEPTH, Tag};

/// Why a value could not be read or written, and where. It never holds the value.
#[derive(Clone, Debug, PartialEq)]
pub struct CodecError(Box<Located>);

#[derive(Clone, Debug, PartialEq)]
struct Located {
    path: String,
    problem: Problem,
}

/// The cause of a [`CodecError`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The value has another BSON type.
    #[error("expected {expected}, found {found:?}")]
    WrongType {
        /// What the Rust type accepts.
        expected: &'static str,
        /// What is stored.
        found: Tag,
    },
    /// The value has a suitable type, but is out of range or badly formed.
    #[error("expected {expected}")]
    Invalid {
        /// What the Rust type accepts.
        expected: &'static str,
    },
    /// A conversion or a serde implementation failed. Its message is left out, as it may quote the value.
    #[error("the conversion of `{type_name}` failed")]
    Conversion {
        /// The Rust type.
        type_name: &'static str,
    },
    /// A required field is absent.
    #[error("the field is missing")]
    Missing,
    /// A struct with `deny_unknown_fields` met a field that it does not declare.
    #[error("the field is not declared, and the type denies unknown fields")]
    UnknownField,
    /// The value is none of an enum's variants.
    #[error("not a variant of `{name}`")]
    UnknownVariant {
        /// The enum.
        name: &'static str,
    },
    /// The bytes are not BSON.
    #[error("malformed BSON")]
    Malformed,
    /// Documents and arrays nest deeper than [`MAX_DEPTH`].
    #[error("nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

impl CodecError {
    /// The value is not what `expected` describes, such as `"a number from 0 to 100"`.
    #[cold]
    pub fn invalid(expected: &'static str) -> Self {
        Problem::Invalid { expected }.into()
    }

    /// The value has the type `found` where `expected` is wanted.
    #[cold]
    pub fn wrong_type(expected: &'static str, found: Tag) -> Self {
        Problem::WrongType { expected, found }.into()
    }

    /// Converting to or from `T` failed.
    #[cold]
    pub fn conversion<T>() -> Self {
        let type_name = std::any::type_name::<T>();
        Problem::Conversion { type_name }.into()
    }

    /// The dotted path of the value inside its document.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// What is wrong with the value.
    pub fn problem(&self) -> &Problem {
        &self.0.problem
    }

    /// Puts a step in front of the path, as the error travels outwards.
    #[cold]
    pub(crate) fn at(mut self, step: impl fmt::Display) -> Self {
        let step = step.to_string();
        let step = step.trim_matches('\0');
        self.0.path = match self.0.path.as_str() {
            "" => step.to_owned(),
            inner => format!("{step}.{inner}"),
        };
        self
    }
}

impl From<Problem> for CodecError {
    #[cold]
    fn from(problem: Problem) -> Self {
        let path = String::new();
        Self(Box::new(Located { path, problem }))
    }
}

impl fmt::Display for CodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => self.problem().fmt(f),
            path => write!(f, "at `{path}`: {}", self.problem()),
        }
    }
}

impl std::error::Error for CodecError {}
