//! Chooses the `mongod` to run.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use super::{Error, cache::Cache};

pub(super) fn mongod() -> Result<PathBuf, Error> {
    match on_path().or_else(|| Cache::of_user()?.mongod()) {
        Some(program) => Ok(program),
        #[cfg(feature = "local-install")]
        None => super::install::install(),
        #[cfg(not(feature = "local-install"))]
        None => Err(Error::MongodNotFound),
    }
}

fn on_path() -> Option<PathBuf> {
    let name = format!("mongod{}", env::consts::EXE_SUFFIX);
    env::split_paths(&env::var_os("PATH")?)
        .filter_map(|directory| path::absolute(directory.join(&name)).ok())
        .find(|program| is_executable(program))
}

#[cfg(unix)]
fn is_executable(program: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;

    program.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_executable(program: &Path) -> bool {
    program.is_file()
}
