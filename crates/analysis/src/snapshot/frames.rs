//! Makes a snapshot's frames into the user's own lines, and the name of the op that they called.

use super::roles::{self, Role};
use super::unpickle::{Id, Pickle};
use record::{Origin, Place};
use std::collections::HashMap;

/// The characters that are kept of a file's or a function's name.
const LONGEST_NAME: usize = 300;
const UNREAD: u32 = u32::MAX;
/// The numbers of two stacks with no frames: that of a block from before the recording began, and
/// that of a request from a thread with no Python on it.
pub const UNRECORDED: usize = 0;
pub const WITHOUT_PYTHON: usize = 1;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    pub function: String,
}

#[derive(Default)]
pub struct Stack {
    pub op: String,
    /// Innermost first.
    pub own_frames: Vec<Frame>,
    pub role: Role,
    /// See `roles::module_calls`.
    pub module_calls: Vec<u64>,
}

impl Frame {
    fn is_python(&self) -> bool {
        self.file.ends_with(".py")
            || self.file.starts_with("<ipython-input")
            || record::cell::split(&self.file).is_some()
            || self.file == "<stdin>"
    }

    /// In the profiler's kit, or installed by pip.
    fn is_the_probes(&self) -> bool {
        ["/leaklings_probe/", "-packages/leaklings/"].iter().any(|it| self.file.contains(it))
    }

    /// A snapshot that the engine has written has Rust's files.
    fn is_code(&self) -> bool {
        (self.is_python() || self.file.ends_with(".rs")) && !self.is_the_probes()
    }

    fn is_own(&self) -> bool {
        const NOT_OWN: [&str; 6] = [
            "/site-packages/",
            "/dist-packages/",
            "/lib/python3",
            "/Lib/",
            "/torchinductor_",
            "/torch/nn/",
        ];
        self.is_code() && !NOT_OWN.iter().any(|folder| self.file.contains(folder))
    }

    /// `addmm` for `at::_ops::addmm::call(…)`.
    fn op(&self) -> Option<&str> {
        let name = self.function.strip_prefix("at::_ops::")?.split("::").next()?;
        // The name of an overload follows that of its op, as in `add_Tensor`.
        name.split(char::is_uppercase).next()
    }
}

impl Stack {
    fn of(frames: &[&Frame]) -> Self {
        let own_frames =
            Vec::from_iter(frames.iter().copied().filter(|frame| frame.is_own()).cloned());
        // What the innermost of those called.
        let inner = frames.split(|frame| frame.is_own()).next().unwrap_or_default();
        let is_backward = inner
            .iter()
            .any(|frame| frame.function.contains("autograd::Engine::evaluate_function"));
        let op = inner.iter().rev().find_map(|frame| frame.op());
        let library = inner.iter().find(|frame| frame.is_python() && !frame.is_the_probes());
        let op = match (op, library) {
            _ if is_backward => "backward".to_owned(),
            (Some(op), _) => op.trim_matches('_').to_owned(),
            (None, Some(frame)) if frame.function == "forward" => module_of(&frame.file).to_owned(),
            (None, Some(frame)) => frame.function.clone(),
            (None, None) => match own_frames.first() {
                Some(frame) if frame.function.starts_with('<') => "the script".to_owned(),
                Some(frame) => format!("{}()", frame.function),
                None => "code that was not recorded".to_owned(),
            },
        };
        let code = Vec::from_iter(frames.iter().copied().filter(|frame| frame.is_code()));
        Self { op, own_frames, role: roles::role(&code), module_calls: roles::module_calls(&code) }
    }

    pub fn origin(&self) -> Origin {
        let frame = self.own_frames.first();
        let file = frame.map(|frame| frame.file.clone()).unwrap_or_default();
        Origin { file, line: frame.map_or(0, |frame| frame.line), op: self.op.clone() }
    }

    pub fn callers(&self) -> Vec<Place> {
        let place = |frame: &Frame| Place { file: frame.file.clone(), line: frame.line };
        let mut callers = Vec::from_iter(self.own_frames.iter().take(5).map(place));
        callers.dedup();
        callers.into_iter().skip(1).collect()
    }
}

/// With `/` between folders, and without `folder/..`.
fn tidy(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        if part == ".." && parts.last().is_some_and(|last| !["", ".."].contains(last)) {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// `linear` for `…/torch/nn/modules/linear.py`.
fn module_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or_default().trim_end_matches(".py")
}

/// Gives each distinct stack a number.
pub struct Stacks<'a> {
    pickle: &'a Pickle<'a>,
    /// For each object that is a frame or a list of frames, its number once it has been read.
    frame_of: Vec<u32>,
    stack_of: Vec<u32>,
    frames: Vec<Frame>,
    frame_numbers: HashMap<Frame, u32>,
    stack_numbers: HashMap<Vec<u32>, u32>,
    all: Vec<Stack>,
}

impl<'a> Stacks<'a> {
    pub fn new(pickle: &'a Pickle<'a>) -> Self {
        Self {
            pickle,
            frame_of: vec![UNREAD; pickle.len()],
            stack_of: vec![UNREAD; pickle.len()],
            frames: Vec::new(),
            frame_numbers: HashMap::new(),
            stack_numbers: [(Vec::new(), UNRECORDED as u32)].into(),
            all: vec![Stack::of(&[]), Stack::of(&[])],
        }
    }

    /// The stack of an event or a block.
    pub fn number_of(&mut self, owner: Id) -> usize {
        let pickle = self.pickle;
        let Some(list) = pickle.get(owner, "frames") else { return UNRECORDED };
        if self.stack_of[list as usize] == UNREAD {
            let frames = pickle.list(list).unwrap_or_default().iter().take(1000);
            let numbers = Vec::from_iter(frames.map(|&frame| self.frame_number(frame)));
            self.stack_of[list as usize] =
                *self.stack_numbers.entry(numbers).or_insert_with_key(|numbers| {
                    self.all.push(Stack::of(&Vec::from_iter(
                        numbers.iter().map(|&it| &self.frames[it as usize]),
                    )));
                    self.all.len() as u32 - 1
                });
        }
        self.stack_of[list as usize] as usize
    }

    fn frame_number(&mut self, id: Id) -> u32 {
        if self.frame_of[id as usize] == UNREAD {
            let pickle = self.pickle;
            let text = |key| {
                let bytes =
                    pickle.get(id, key).and_then(|value| pickle.text(value)).unwrap_or_default();
                String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]).into_owned()
            };
            let line = pickle.get(id, "line").and_then(|line| pickle.number(line)).unwrap_or(0);
            let frame =
                Frame { file: tidy(&text("filename")), line: line as u32, function: text("name") };
            self.frame_of[id as usize] =
                *self.frame_numbers.entry(frame).or_insert_with_key(|frame| {
                    self.frames.push(frame.clone());
                    self.frames.len() as u32 - 1
                });
        }
        self.frame_of[id as usize]
    }

    /// The folders that all the user's files have in common are left off.
    pub fn finish(mut self) -> Vec<Stack> {
        // Unless no stacks were recorded at all.
        if !self.frames.is_empty() {
            self.all[WITHOUT_PYTHON].op = "backward's thread".to_owned();
        }
        let mut files =
            self.frames.iter().filter(|frame| frame.is_own()).map(|frame| frame.file.as_str());
        let first = files.next().unwrap_or_default();
        let files = Vec::from_iter(files);
        let folders = first.rmatch_indices('/').map(|(end, _)| &first[..=end]);
        let mut common = folders.filter(|folder| files.iter().all(|file| file.starts_with(folder)));
        let length = common.next().map_or(0, str::len);
        for frame in self.all.iter_mut().flat_map(|stack| &mut stack.own_frames) {
            frame.file.drain(..length);
        }
        self.all
    }
}
