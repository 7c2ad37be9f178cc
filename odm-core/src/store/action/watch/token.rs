use std::{fmt, str::FromStr};

use mongodb::change_stream::event::ResumeToken as DriverToken;
use serde_json::json;

use crate::{Error, Result};

/// A place in a change stream. Store it with `to_string`, and read it back with `parse`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResumeToken(String);

fn damaged() -> Error {
    Error::Usage("this is not a resume token; use the text of `Changes::resume_token`".into())
}

impl ResumeToken {
    pub(super) fn from_driver(token: &DriverToken) -> Option<Self> {
        Some(Self(serde_json::to_value(token).ok()?.get("_data")?.as_str()?.to_owned()))
    }

    /// Serde is the driver's only way to make one.
    pub(super) fn for_driver(&self) -> Result<DriverToken> {
        serde_json::from_str(&json!({ "_data": self.0 }).to_string()).map_err(|_| damaged())
    }
}

impl fmt::Display for ResumeToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for ResumeToken {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_hex =
            !text.is_empty() && text.len().is_multiple_of(2) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hex.then(|| Self(text.to_owned())).ok_or_else(damaged)
    }
}
