//! A running `mongod` or `mongos`, and its directory.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use tempfile::TempDir;

use super::Error;
#[cfg(unix)]
use super::watchdog::Watchdog;

const LOG_FILE: &str = "mongod.log";

pub(super) struct Process {
    launch: Launch,
    /// Last, so that its watchdog stays on guard until the directory is gone.
    running: Running,
}

/// What it takes to start the process again.
struct Launch {
    program: PathBuf,
    arguments: Vec<String>,
    has_data: bool,
    directory: TempDir,
}

struct Running {
    child: Child,
    #[cfg(unix)]
    _watchdog: Watchdog,
}

impl Launch {
    fn run(&self) -> Result<Running, Error> {
        self.try_run().map_err(|error| Error::Start { program: self.program.clone(), reason: error.to_string() })
    }

    fn try_run(&self) -> io::Result<Running> {
        let log = File::create(self.directory.path().join(LOG_FILE))?;
        #[cfg(unix)]
        let watchdog = Watchdog::spawn(self.directory.path())?;
        #[cfg(unix)]
        let mut command: Command = watchdog.guarded(&self.program)?;
        #[cfg(not(unix))]
        let mut command = Command::new(&self.program);
        #[cfg(not(unix))]
        command.stdout(log.try_clone()?);
        if self.has_data {
            command.arg("--dbpath").arg(self.directory.path());
        }
        Ok(Running {
            child: command.args(&self.arguments).stdin(Stdio::null()).stderr(log).spawn()?,
            #[cfg(unix)]
            _watchdog: watchdog,
        })
    }
}

impl Process {
    pub fn spawn(program: &Path, arguments: Vec<String>, has_data: bool) -> Result<Self, Error> {
        let directory =
            TempDir::with_prefix("odm-mongod-").map_err(Error::io("create a temporary directory for mongod"))?;
        let launch = Launch { program: program.to_owned(), arguments, has_data, directory };
        Ok(Self { running: launch.run()?, launch })
    }

    pub fn program(&self) -> &Path {
        &self.launch.program
    }

    pub fn kill(&mut self) {
        let _ = self.running.child.kill();
        let _ = self.running.child.wait();
    }

    /// Starts it again, on the same data and port.
    pub fn restart(&mut self) -> Result<(), Error> {
        self.kill();
        self.running = self.launch.run()?;
        Ok(())
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>, Error> {
        self.running.child.try_wait().map_err(Error::io("check on mongod"))
    }

    /// Everything the server has printed so far.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.launch.directory.path().join(LOG_FILE)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The data is about to be deleted, so a clean shutdown would only be slower.
        self.kill();
    }
}
