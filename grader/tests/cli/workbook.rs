//! A workbook in a temporary folder.

use crate::stock;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

pub const GRADER: &str = env!("CARGO_BIN_EXE_grader");
pub const MAIN: &str = "exercises/01_lost_detach/src/main.rs";
pub const SOLUTION: &str = "solutions/01_lost_detach/src/main.rs";

pub struct Workbook {
    pub root: PathBuf,
    pub scratch: tempfile::TempDir,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// Checks the exit status, and that these words were printed, however the lines were broken.
    #[track_caller]
    pub fn expect(self, code: i32, words: &[&str]) -> Self {
        let printed = format!("{}\n{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{printed}");
        let flat = printed.split_whitespace().collect::<Vec<_>>().join(" ").replace('\\', "/");
        words.iter().for_each(|word| assert!(flat.contains(word), "no {word:?} in:\n{printed}"));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

fn real_target() -> &'static Path {
    Path::new(GRADER).ancestors().nth(2).unwrap()
}

/// In the real target folder, where cargo has most of what it needs already.
fn build_engine(device: &str, libraries: Option<&Path>) {
    let mut command = Command::new(GRADER);
    command.args(["doctor", "--device", device]).env("CARGO_TARGET_DIR", real_target());
    command.envs(libraries.map(|folder| ("LD_LIBRARY_PATH", folder)));
    Output::of(command.current_dir(env!("CARGO_MANIFEST_DIR"))).expect(0, &[]);
}

/// The CUDA stand-in's folder, once the engine that uses it has been built.
pub fn stand_in() -> &'static Path {
    static ENGINE: Once = Once::new();
    ENGINE.call_once(|| build_engine("cuda", Some(standin::folder())));
    standin::folder()
}

impl Workbook {
    /// With only the exercises of these numbers, if the course still has them.
    pub fn with(numbers: &[u32]) -> Option<Self> {
        let folders = Vec::from_iter(numbers.iter().map(|&number| stock::folder_of(number)));
        let is_wanted = |name: &str| folders.iter().any(|folder| folder == name);
        numbers.iter().all(|&number| stock::has(number)).then(|| Self::keeping(is_wanted))
    }

    pub fn whole() -> Self {
        Self::keeping(|_| true)
    }

    /// With the exercises whose folders' names pass.
    pub fn keeping(is_wanted: impl Fn(&str) -> bool) -> Self {
        Self::made_by(|root| {
            Output::of(Command::new(GRADER).arg("init").arg(root)).expect(0, &[]);
            for folder in ["exercises", "solutions"]
                .iter()
                .flat_map(|parent| fs::read_dir(root.join(parent)).unwrap())
            {
                let path = folder.unwrap().path();
                if !is_wanted(path.file_name().unwrap().to_str().unwrap()) {
                    fs::remove_dir_all(path).unwrap();
                }
            }
        })
    }

    /// `fill` is given a folder that does not exist yet.
    pub fn made_by(fill: impl FnOnce(&Path)) -> Self {
        static ENGINE: Once = Once::new();
        ENGINE.call_once(|| build_engine("cpu", None));
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join(if cfg!(unix) {
            "Zoë's \"work\" book"
        } else {
            "Zoë's work book"
        });
        fill(&root);
        // Each copy has its own builds and runs, and all share the one built engine.
        #[cfg(unix)]
        {
            fs::create_dir_all(root.join("target/leaklings")).unwrap();
            std::os::unix::fs::symlink(
                real_target().join("leaklings/engines"),
                root.join("target/leaklings/engines"),
            )
            .unwrap();
        }
        Self { root, scratch }
    }

    pub fn target(&self) -> PathBuf {
        if cfg!(unix) { self.root.join("target") } else { real_target().to_owned() }
    }

    /// On the CPU, unless the arguments name a device.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(GRADER);
        command.args(arguments).current_dir(&self.root).env("CARGO_TARGET_DIR", self.target());
        command.args(if arguments.contains(&"--device") { &[][..] } else { &["--device", "cpu"] });
        let marks = arguments.first() == Some(&"grade")
            && !["--wrap", "--no-sandbox"].iter().any(|option| arguments.contains(option));
        command.args((marks && sandbox::Confinement::check().is_err()).then_some("--no-sandbox"));
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    /// The arguments are separated by spaces.
    pub fn run(&self, arguments: &str) -> Output {
        Output::of(&mut self.command(&arguments.split_whitespace().collect::<Vec<_>>()))
    }

    /// The first exercise's JSON entry, with this as its `main.rs`.
    pub fn check(&self, source: &str, flags: &str) -> Value {
        self.write(MAIN, source);
        self.run(&format!("check 1 --json {flags}")).json()["exercises"][0].take()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// The `main.rs` that the exercise of this number began with.
    pub fn starter(&self, number: u32) -> String {
        let start = format!("exercises/{number:02}_");
        let is_it = |path: &PathBuf| {
            let name = path.strip_prefix(&self.root).unwrap().to_str().unwrap().replace('\\', "/");
            name.starts_with(&start) && name.ends_with("starter/main.rs")
        };
        let files = files_in(&self.root.join("exercises"));
        fs::read_to_string(files.into_iter().find(is_it).unwrap()).unwrap()
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "no {from:?} in {path}");
        self.write(path, text.replace(from, to));
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.root.join(from), self.root.join(to)).unwrap();
    }

    /// The first exercise's solution, with this code at the end of `train`.
    pub fn solution_with(&self, code: &str) -> String {
        self.read(SOLUTION).replace("    lab.report(", &format!("    {code}\n    lab.report("))
    }

    /// Code that counts each time it runs, in [`runs`](Self::runs).
    pub fn count_run(&self) -> String {
        let file = format!(
            "std::fs::File::options().create(true).append(true).open({:?})?",
            self.scratch.path().join("runs")
        );
        format!("std::io::Write::write_all(&mut {file}, b\"x\")?;")
    }

    pub fn runs(&self) -> usize {
        fs::read(self.scratch.path().join("runs")).map_or(0, |bytes| bytes.len())
    }
}

/// Waits for something to come true. The limit is only there to end a test that has failed.
#[cfg(unix)]
#[track_caller]
pub fn eventually(what: impl Fn() -> String, mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 120, "{}", what());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Every file below a folder.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// A zip of these files.
pub fn zipped(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut archive, contents.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A student's part of the JSON from `grade`.
#[track_caller]
pub fn row<'a>(marks: &'a Value, name: &str) -> &'a Value {
    let mut students = marks["students"].as_array().unwrap().iter();
    students.find(|student| student["student"] == name).unwrap_or_else(|| panic!("{marks}"))
}
