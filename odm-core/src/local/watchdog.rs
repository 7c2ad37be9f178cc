//! Cleans up after a process that ends without running destructors.
//!
//! A shell reads a pipe that this process holds open. The kernel closes the pipe however the
//! process ends, and the shell then kills the server and removes its directory.

use std::{
    io::{self, PipeWriter},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

const WATCH: &str = r#"
trap '' HUP INT TERM
PATH=/usr/bin:/bin:$PATH
read -r server && { read -r _; kill -KILL "$server"; }
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"#;

// The server reports its own id before it lets go of the pipe, so it never runs unwatched.
// Each collection and index is an open file, and the usual soft limit is 1,024 or less.
const LAUNCH: &str = r#"
echo $$
for files in 64000 "$(ulimit -H -n)" 10240; do
    ulimit -S -n "$files" 2>/dev/null && break
done
exec "$@" >&2
"#;

pub(super) struct Watchdog {
    shell: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    pub fn spawn(directory: &Path) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let shell = shell(WATCH)
            .arg(directory)
            .stdin(reader)
            // Whoever reads this process's output would wait for the shell as well.
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { shell, pipe })
    }

    /// A command that becomes `program`, with all of its output on the command's stderr.
    pub fn guarded(&self, program: &Path) -> io::Result<Command> {
        let mut command = shell(LAUNCH);
        command.arg(program).stdout(self.pipe.try_clone()?);
        Ok(command)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Before the pipe closes: the server's id may belong to another process by now.
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    // Ctrl-C and test runners signal our whole process group.
    command.args(["-c", script, "odm-local"]).process_group(0);
    command
}
