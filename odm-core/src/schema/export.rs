//! Validators and indexes as files, for build scripts.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use super::Schema;
use crate::{
    bson::{Bson, Document, doc},
    codec::to_bytes,
};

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

/// The path and the text of each file.
type Files = Vec<(PathBuf, String)>;

impl Schema {
    /// Writes `<collection>.json` for each collection into `directory`.
    ///
    /// The output depends on the models alone, and a file that is already right is not touched.
    pub fn write_validators(&self, directory: impl AsRef<Path>) -> Result<(), ExportError> {
        write(directory.as_ref(), stale(self.validator_files(directory.as_ref())?)).map(drop)
    }

    /// Fails if [`write_validators`](Self::write_validators) would change a file in `directory`.
    pub fn check_validators(&self, directory: impl AsRef<Path>) -> Result<(), ExportError> {
        match stale(self.validator_files(directory.as_ref())?) {
            stale if stale.is_empty() => Ok(()),
            stale => Err(ExportError::Stale(stale.into_iter().map(|(file, _)| file).collect())),
        }
    }

    /// Like [`write_validators`](Self::write_validators), and also writes every collection's indexes to
    /// `_indexes.json`. It gives the files that it changed.
    pub fn export(&self, directory: impl AsRef<Path>) -> Result<Vec<PathBuf>, ExportError> {
        write(directory.as_ref(), self.stale_exports(directory.as_ref())?)
    }

    /// What [`export`](Self::export) would write.
    pub(crate) fn stale_exports(&self, directory: &Path) -> Result<Files, ExportError> {
        let mut indexes = BTreeMap::<String, Vec<Bson>>::new();
        for model in self.link()?.models {
            let specifications = model.indexes.into_iter().map(|index| {
                Bson::Document(
                    doc! { "key": index.keys, "name": index.name }.into_iter().chain(index.options).collect(),
                )
            });
            let listed = indexes.entry(model.collection).or_default();
            // Models that share a collection may declare the same index.
            specifications.for_each(|index| listed.extend((!listed.contains(&index)).then_some(index)));
        }
        let indexes = indexes.into_iter().map(|(collection, indexes)| (collection, indexes.into())).collect();
        let mut files = self.validator_files(directory)?;
        files.push(file(directory, "_indexes", indexes));
        Ok(stale(files))
    }

    fn validator_files(&self, directory: &Path) -> Result<Files, ExportError> {
        Ok(self
            .validators()?
            .into_iter()
            .map(|(collection, validator)| file(directory, &collection, validator))
            .collect())
    }
}

fn file(directory: &Path, name: &str, content: Document) -> (PathBuf, String) {
    (directory.join(format!("{}.json", name.replace(['/', '\\'], "_"))), format!("{:#}\n", to_json(&content.into())))
}

fn stale(mut files: Files) -> Files {
    // By lines, since a checkout may have changed the line endings.
    files.retain(|(file, text)| !fs::read_to_string(file).is_ok_and(|old| old.lines().eq(text.lines())));
    files
}

fn write(directory: &Path, files: Files) -> Result<Vec<PathBuf>, ExportError> {
    fs::create_dir_all(directory).map_err(|error| ExportError::Io(directory.into(), error))?;
    let write = |(file, text): (PathBuf, String)| match fs::write(&file, text) {
        Ok(()) => Ok(file),
        Err(error) => Err(ExportError::Io(file, error)),
    };
    files.into_iter().map(write).collect()
}

/// Relaxed Extended JSON. It goes by way of bson 2, since bson 3 has that behind a feature.
pub(crate) fn to_json(value: &Bson) -> serde_json::Value {
    let bytes = to_bytes(&doc! { "v": value }).ok();
    let value = bytes.and_then(|bytes| bson2::Document::from_reader(bytes.as_slice()).ok()?.remove("v"));
    value.map_or(serde_json::Value::Null, bson2::Bson::into_relaxed_extjson)
}
