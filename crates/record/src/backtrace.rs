//! Reads holders and lines out of Rust's printed backtraces. The lab does so as it writes a record.

use crate::{CRATE_NAME, Place};

/// What the engine calls one of its types in a holder's path; `None` to leave it out.
pub type EngineNames = fn(&str) -> Option<&str>;

/// The standard library's types that are a detail of a container, and would only lengthen a path.
const CONTAINER_DETAILS: [&str; 12] = [
    "RawTable",
    "RawTableInner",
    "UnsafeCell",
    "Dropper",
    "DropGuard",
    "RcInner",
    "ManuallyDrop",
    "MaybeUninit",
    "IntoIter",
    "Node",
    "State",
    "Weak",
];
const MAIN_FILE: &str = "src/main.rs";

struct Frame<'a> {
    function: &'a str,
    /// With `/` between folders on every system.
    place: Option<Place>,
}

/// The innermost frame is first.
fn frames(backtrace: &str) -> Vec<Frame<'_>> {
    let mut frames: Vec<Frame<'_>> = Vec::new();
    for line in backtrace.lines().map(str::trim) {
        if let (Some(place), Some(frame)) = (line.strip_prefix("at "), frames.last_mut()) {
            frame.place = parse_place(place);
            continue;
        }
        // A function that was inlined has no number of its own.
        let numbered = line.split_once(": ").filter(|(number, _)| number.parse::<u32>().is_ok());
        let function = numbered.map_or(line, |(_, function)| function);
        frames.push(Frame { function, place: None });
    }
    frames
}

/// `./src/main.rs:41:9` or `C:\work\src\main.rs:41`: the column may be missing.
fn parse_place(place: &str) -> Option<Place> {
    let place = place.replace('\\', "/");
    let (rest, last) = place.trim_start_matches("./").rsplit_once(':')?;
    let (file, line) = match rest.rsplit_once(':') {
        Some((file, line)) if line.parse::<u32>().is_ok() => (file, line),
        _ => (rest, last),
    };
    Some(Place { file: file.to_owned(), line: line.parse().ok()? })
}

/// The lines of the student's own code on the stack, innermost first, as `src/…`. The outermost is
/// always in `main`, so it is left out unless it is the only one.
pub fn own_lines(backtrace: &str) -> Vec<Place> {
    let frames = frames(backtrace);
    // Paths are relative on some systems and absolute on others. That of `main` shows which.
    let main = format!("{CRATE_NAME}::main");
    let main_file =
        frames.iter().find(|frame| frame.function == main).and_then(|frame| frame.place.as_ref());
    let root = main_file.and_then(|place| place.file.strip_suffix(MAIN_FILE)).unwrap_or_default();

    let mut lines = Vec::new();
    // A derived `clone` has the line of its `#[derive]`. The line that calls it says more.
    let frames = frames.iter().filter(|frame| !frame.function.ends_with("Clone>::clone"));
    for place in frames.filter_map(|frame| frame.place.as_ref()) {
        if let Some(file) = place.file.strip_prefix(root).filter(|file| file.starts_with("src/")) {
            lines.push(Place { file: file.to_owned(), line: place.line });
        }
    }
    lines.dedup();
    if lines.len() > 1 {
        lines.pop();
    }
    lines
}

/// The types that were being dropped when a handle died, outermost first: `Meter`, `Vec`.
pub fn holder_types(backtrace: &str, engine_names: EngineNames) -> Vec<String> {
    let mut types = Vec::new();
    let mut in_engine = false;
    for frame in frames(backtrace).iter().rev() {
        let dropped = dropped_type(frame.function);
        let owner = dropped.unwrap_or(frame.function).trim_start_matches('<');
        if is_engines(owner) || is_own(owner) {
            in_engine = is_engines(owner);
        }
        // The containers in which the engine keeps things are not the student's concern.
        if is_engines(owner) || !in_engine {
            types.extend(dropped.and_then(|path| short_name(path, engine_names)));
        }
    }
    types.dedup();
    types
}

/// Whether the variable that was dropped is one of the engine's own functions', not the program's.
pub fn was_dropped_by_engine(backtrace: &str) -> bool {
    let frames = frames(backtrace);
    let outermost_drop = frames.iter().rposition(|frame| dropped_type(frame.function).is_some());
    let mut callers = frames.iter().skip(outermost_drop.map_or(frames.len(), |index| index + 1));
    // In `<Type as Trait>::method`, the type says whose code it is.
    let owner = callers.find_map(|frame| {
        Some(frame.function.trim_start_matches('<')).filter(|path| is_engines(path) || is_own(path))
    });
    owner.is_some_and(is_engines)
}

/// The name of a hook's or a `Function`'s type. A closure has none.
pub fn code_name(path: &str, engine_names: EngineNames) -> Option<String> {
    short_name(path, engine_names).filter(|_| !path.contains("{closure"))
}

fn is_engines(path: &str) -> bool {
    path.starts_with("kindling::")
}

fn is_own(path: &str) -> bool {
    path.strip_prefix(CRATE_NAME).is_some_and(|rest| rest.starts_with("::"))
}

/// Legacy symbols read `drop_in_place<T>`, v0 ones `drop_in_place::<T>`, and newer compilers say `drop_glue`.
fn dropped_type(function: &str) -> Option<&str> {
    let (_, rest) =
        function.split_once("drop_in_place").or_else(|| function.split_once("drop_glue"))?;
    rest.trim_start_matches("::").strip_prefix('<')?.strip_suffix('>')
}

/// `Vec` for `alloc::vec::Vec<T>`; `None` for a type that says nothing about the holder.
fn short_name(path: &str, engine_names: EngineNames) -> Option<String> {
    if path.starts_with(['[', '(']) || path.starts_with("dyn ") || path.starts_with("std::sys::") {
        return None;
    }
    let path = without_type_arguments(path);
    let name = path.rsplit("::").find(|part| !part.is_empty())?;
    let is_type_parameter = name.len() == 1;
    let name = match name {
        _ if name.contains("{closure") => "a closure",
        _ if is_own(&path) => name,
        _ if is_engines(&path) => engine_names(name)?,
        _ if is_type_parameter || CONTAINER_DETAILS.contains(&name) => return None,
        _ => name,
    };
    Some(name.to_owned())
}

fn without_type_arguments(path: &str) -> String {
    let mut outside = String::new();
    let mut depth = 0;
    for c in path.replace("->", "").chars() {
        match c {
            '<' => depth += 1,
            '>' => depth -= 1,
            _ if depth == 0 => outside.push(c),
            _ => {}
        }
    }
    outside
}

#[cfg(test)]
mod tests {
    use super::*;

    fn engine_names(name: &str) -> Option<&str> {
        (name != "Tensor").then_some(name)
    }

    fn lines(backtrace: &str) -> Vec<String> {
        own_lines(backtrace).iter().map(|place| format!("{}:{}", place.file, place.line)).collect()
    }

    #[test]
    fn legacy_and_v0_symbols_give_the_same_path() {
        let legacy =
            "0: core::ptr::drop_in_place<kindling::tensor::Tensor>\n at /rustc/a/ptr.rs:8:1
            1: core::ptr::drop_in_place<[kindling::tensor::Tensor]>
            2: core::ptr::drop_in_place<alloc::vec::Vec<kindling::tensor::Tensor>>
            3: core::ptr::drop_in_place<exercise::State>
            4: core::ptr::drop_in_place<exercise::train::{{closure}}>
            5: exercise::train\n at ./src/main.rs:41:9";
        let v0 = legacy.replace("place<", "place::<").replace("{{closure}}", "{closure#0}");
        for backtrace in [legacy, &v0, &v0.replace("drop_in_place", "drop_glue")] {
            assert_eq!(holder_types(backtrace, engine_names), ["a closure", "State", "Vec"]);
            assert_eq!(lines(backtrace), ["src/main.rs:41"]);
        }
        assert!(holder_types("0: <unknown>\n1: <unknown>", engine_names).is_empty());
    }

    #[test]
    fn the_engines_own_containers_are_left_out() {
        let outermost_last = [
            "alloc::vec::Vec<T>",
            "exercise::Block",
            "alloc::rc::Rc<T>",
            "kindling::nn::sequential::Sequential",
            "core::option::Option<T>",
        ];
        let backtrace = outermost_last.map(|path| format!("0: core::ptr::drop_in_place<{path}>"));
        let types = holder_types(&backtrace.join("\n"), engine_names);
        assert_eq!(types, ["Option", "Sequential", "Block", "Vec"]);
    }

    #[test]
    fn absolute_paths_give_the_lines_that_relative_ones_do() {
        let backtrace = "0: alloc::vec::Vec<T>::push\n at /rustc/1/library/alloc/src/vec/mod.rs:9:1
            1: kindling::data::DataLoader::epoch\n at ENGINE/src/data.rs:70:5
            2: exercise::data::load\n at ROOTsrc/data.rs:7:3
            3: exercise::train\n at ROOTsrc/main.rs:41:9
            4: lab::run\n at ENGINE/src/lib.rs:54:42
            5: exercise::main\n at ROOTsrc/main.rs:13:5";
        for root in ["", "./", "/home/a/src/book/target/bench-0/", "C:/Users/Zoë B/src/bench-0/"] {
            let unix = backtrace.replace("ROOT", root).replace("ENGINE", "C:/Users/Zoë B/crates/a");
            // Windows has no columns either.
            let windows = unix.replace('/', "\\").replace(":7:3", ":7").replace(":41:9", ":41");
            for backtrace in [unix, windows] {
                assert_eq!(lines(&backtrace), ["src/data.rs:7", "src/main.rs:41"], "{backtrace}");
            }
        }
    }
}
