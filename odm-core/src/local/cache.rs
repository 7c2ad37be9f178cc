//! Where an installed MongoDB lives.

use std::{env::consts, path::PathBuf};

pub(super) const VERSION: &str = "8.0.23";

/// The pinned version's place in the user's cache directory.
pub(super) struct Cache {
    pub root: PathBuf,
}

impl Cache {
    pub fn of_user() -> Option<Self> {
        // One home directory can be mounted on several kinds of machine.
        let name = format!("mongodb-{VERSION}-{}-{}", consts::OS, consts::ARCH);
        let root = dirs::cache_dir()?.join("odm").join(name);
        Some(Self { root })
    }

    /// The conda environment.
    pub fn prefix(&self) -> PathBuf {
        self.root.join("env")
    }

    /// Written last. Packages embed their path, so an install cannot be renamed into place.
    pub fn marker(&self) -> PathBuf {
        self.prefix().join(".complete")
    }

    /// The program, if an install has run to its end.
    pub fn mongod(&self) -> Option<PathBuf> {
        if !self.marker().is_file() {
            return None;
        }
        ["bin/mongod", "Library/bin/mongod.exe"]
            .into_iter()
            .map(|program| self.prefix().join(program))
            .find(|program| program.is_file())
    }
}
