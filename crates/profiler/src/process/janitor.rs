//! Cleans up after other people's code, however this program ends.

use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A process is known by this variable, even if it has left its process group.
const MARK: &str = "LEAKLINGS_SCRATCH";

/// A process may still be writing as the first round removes its folder, so there are several.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
read line
for round in 1 2 3 4 5; do
  for file in $(grep -lzxF -e "$0" /proc/[0-9]*/environ); do
    process=${file%/environ}
    kill -s KILL "${process#/proc/}"
    found=$round
  done
  rm -rf -- "$@" || { chmod -R u+rwx -- "$@"; found=$round; }
  [ "$found" = "$round" ] || break
  sleep 0.1
done"#;

/// A shell that waits for its input to close, as it does even if this program gets SIGKILL. It then
/// kills the marked processes, and removes the folders. Dropping it waits for that.
pub struct Janitor {
    mark: String,
    shell: Option<Child>,
}

impl Janitor {
    pub fn of(folders: &[&Path]) -> io::Result<Self> {
        let mark = format!("{:x}", files::random());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, &format!("{MARK}={mark}")]).args(folders);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Out of the reach of Ctrl-C.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        Ok(Self { mark, shell: cfg!(unix).then(|| shell.spawn()).transpose()? })
    }

    /// Has it kill this command's process too, and all that inherit its environment.
    pub fn mark(&self, command: &mut Command) {
        command.env(MARK, &self.mark);
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // `wait` closes the input first.
        self.shell.as_mut().map(Child::wait);
    }
}
