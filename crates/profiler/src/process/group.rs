//! A child process that cannot outlive this program.

use std::io;
use std::process::{Child, Command};

/// A child and all that it starts. Dropping the group kills them.
pub struct Group {
    pub child: Child,
    /// Leads the process group, and kills it when its input closes. The system closes that however
    /// this program ends, even by SIGKILL, when no code of ours could run.
    #[cfg(unix)]
    watchdog: Child,
}

impl Group {
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_with(command, Command::spawn)
    }

    /// `start` does what `Command::spawn` does, in a way of its own.
    #[cfg(unix)]
    pub fn spawn_with(
        mut command: Command,
        start: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        use std::process::Stdio;
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        match start(command.process_group(watchdog.id() as i32)) {
            Ok(child) => Ok(Self { child, watchdog }),
            Err(error) => watchdog.wait().and(Err(error)),
        }
    }

    #[cfg(not(unix))]
    pub fn spawn_with(
        mut command: Command,
        start: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<Self> {
        Ok(Self { child: start(&mut command)? })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // `wait` closes the watchdog's input first.
        #[cfg(unix)]
        let _ = self.watchdog.wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
