//! A running `mongod` and its data directory.

use std::{
    fs::{self, File},
    io,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use tempfile::TempDir;

use super::Error;
#[cfg(unix)]
use super::watchdog::Watchdog;

const LOG_FILE: &str = "mongod.log";

pub(super) struct Process {
    child: Child,
    directory: TempDir,
    // Last, so that it stays on guard until the directory is gone.
    #[cfg(unix)]
    _watchdog: Watchdog,
}

impl Process {
    pub fn spawn(program: &Path, arguments: &[String]) -> Result<Self, Error> {
        let directory =
            TempDir::with_prefix("odm-mongod-").map_err(Error::io("create a temporary directory for mongod"))?;
        Self::spawn_in(directory, program, arguments)
            .map_err(|error| Error::Start { program: program.to_owned(), reason: error.to_string() })
    }

    fn spawn_in(directory: TempDir, program: &Path, arguments: &[String]) -> io::Result<Self> {
        let log = File::create(directory.path().join(LOG_FILE))?;

        #[cfg(unix)]
        let watchdog = Watchdog::spawn(directory.path())?;
        #[cfg(unix)]
        let mut command: Command = watchdog.guarded(program)?;
        #[cfg(not(unix))]
        let mut command = Command::new(program);
        #[cfg(not(unix))]
        command.stdout(log.try_clone()?);

        let child =
            command.arg("--dbpath").arg(directory.path()).args(arguments).stdin(Stdio::null()).stderr(log).spawn()?;
        Ok(Self {
            child,
            directory,
            #[cfg(unix)]
            _watchdog: watchdog,
        })
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>, Error> {
        self.child.try_wait().map_err(Error::io("check on mongod"))
    }

    /// Everything the server has printed so far.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.directory.path().join(LOG_FILE)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The data is about to be deleted, so a clean shutdown would only be slower.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
