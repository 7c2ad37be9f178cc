//! Validators as files, for build scripts.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::Schema;
use crate::bson::Bson;

/// Why validators could not be written or compared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The declarations do not fit together.
    #[error(transparent)]
    Schema(#[from] crate::Error),
    /// A file could not be read or written.
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    /// These files differ from the models.
    #[error("validators are out of date: {0:?}; write them again with `Schema::write_validators`")]
    Stale(Vec<PathBuf>),
}

impl Schema {
    /// Writes `<collection>.json` for each collection into `directory`.
    ///
    /// The output depends on the models alone, and a file that is already right is not touched.
    pub fn write_validators(&self, directory: impl AsRef<Path>) -> Result<(), ExportError> {
        let directory = directory.as_ref();
        fs::create_dir_all(directory).map_err(|error| ExportError::Io(directory.into(), error))?;
        for (file, text) in self.stale_files(directory)? {
            fs::write(&file, text).map_err(|error| ExportError::Io(file, error))?;
        }
        Ok(())
    }

    /// Fails if [`write_validators`](Self::write_validators) would change a file in `directory`.
    pub fn check_validators(&self, directory: impl AsRef<Path>) -> Result<(), ExportError> {
        match self.stale_files(directory.as_ref())? {
            stale if stale.is_empty() => Ok(()),
            stale => Err(ExportError::Stale(stale.into_iter().map(|(file, _)| file).collect())),
        }
    }

    fn stale_files(&self, directory: &Path) -> Result<Vec<(PathBuf, String)>, ExportError> {
        let mut stale = Vec::new();
        for (collection, validator) in self.validators()? {
            let file = directory.join(format!("{}.json", collection.replace(['/', '\\'], "_")));
            let text = format!("{:#}\n", to_json(&validator.into()));
            // By lines, since a checkout may have changed the line endings.
            if !fs::read_to_string(&file).is_ok_and(|old| old.lines().eq(text.lines())) {
                stale.push((file, text));
            }
        }
        Ok(stale)
    }
}

/// Relaxed Extended JSON, for the few types that a validator holds.
fn to_json(value: &Bson) -> serde_json::Value {
    match value {
        Bson::Document(fields) => fields.iter().map(|(key, value)| (key.clone(), to_json(value))).collect(),
        Bson::Array(items) => items.iter().map(to_json).collect(),
        Bson::String(text) => text.as_str().into(),
        Bson::Boolean(flag) => (*flag).into(),
        Bson::Int32(number) => (*number).into(),
        Bson::Int64(number) => (*number).into(),
        Bson::Double(number) if number.is_finite() => (*number).into(),
        Bson::Double(number) => {
            serde_json::json!({ "$numberDouble": number.to_string().replace("inf", "Infinity") })
        }
        _ => serde_json::Value::Null,
    }
}
