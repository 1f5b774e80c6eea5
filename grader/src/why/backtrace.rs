//! Reads what `why` needs out of a printed backtrace.

/// Types that are a detail of a container or of the engine, and would only lengthen a path.
const INTERNALS: [&str; 20] = [
    "Tensor",
    "RawTable",
    "RawTableInner",
    "UnsafeCell",
    "Dropper",
    "DropGuard",
    "RcInner",
    "ManuallyDrop",
    "MaybeUninit",
    "IntoIter",
    "Variable",
    "Kind",
    "Edge",
    "Slot",
    "Custom",
    "Callback",
    "HookList",
    "State",
    "Parameter",
    "Weak",
];

/// Each frame's function, with its file and line where those are known. The innermost is first.
fn frames(backtrace: &str) -> Vec<(&str, Option<(&str, u32)>)> {
    let mut frames: Vec<(&str, _)> = Vec::new();
    for line in backtrace.lines().map(str::trim) {
        match (line.strip_prefix("at "), frames.last_mut()) {
            (Some(place), Some(frame)) => frame.1 = parse_place(place),
            _ => {
                let numbered =
                    line.split_once(": ").filter(|(number, _)| number.parse::<u32>().is_ok());
                frames.push((numbered.map_or(line, |(_, function)| function), None));
            }
        }
    }
    frames
}

/// `./src/main.rs:41:9`, where the column may be missing.
fn parse_place(place: &str) -> Option<(&str, u32)> {
    let (rest, last) = place.trim_start_matches("./").rsplit_once(':')?;
    let with_column =
        rest.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
    with_column.or_else(|| Some((rest, last.parse().ok()?)))
}

/// The lines of the student's own code on the stack, innermost first.
pub fn own_lines(backtrace: &str) -> Vec<(String, u32)> {
    let places = frames(backtrace).into_iter().filter_map(|(_, place)| place);
    let mut lines: Vec<_> = places
        .map(|(file, line)| (file.replace('\\', "/"), line))
        .filter(|(file, _)| file.starts_with("src/"))
        .collect();
    lines.dedup();
    lines
}

/// The types that were being dropped when a handle died, outermost first: `Meter`, `Vec`.
pub fn holder_types(backtrace: &str) -> Vec<String> {
    let (mut types, mut in_engine) = (Vec::new(), false);
    for (function, _) in frames(backtrace).into_iter().rev() {
        let dropped = dropped_type(function);
        let owner = dropped.unwrap_or(function).trim_start_matches('<');
        let is_engines = owner.starts_with("kindling::");
        // The containers in which the engine keeps things are not the student's concern.
        in_engine = is_engines || (in_engine && !owner.starts_with("exercise::"));
        types.extend(dropped.filter(|_| is_engines || !in_engine).and_then(short_name));
    }
    types.dedup();
    types
}

/// Legacy symbols read `drop_in_place<T>`, v0 ones `drop_in_place::<T>`, and newer compilers say `drop_glue`.
fn dropped_type(function: &str) -> Option<&str> {
    let (_, rest) =
        function.split_once("drop_in_place").or_else(|| function.split_once("drop_glue"))?;
    rest.trim_start_matches("::").strip_prefix('<')?.strip_suffix('>')
}

/// `Vec` for `alloc::vec::Vec<T>`; `None` for a type that says nothing about the holder.
pub fn short_name(path: &str) -> Option<String> {
    if path.starts_with(['[', '(']) || path.starts_with("dyn ") {
        return None;
    }
    // Only what stands outside all angle brackets names the type itself.
    let mut depth = 0;
    let unarrowed = path.replace("->", "");
    let outside = unarrowed.chars().filter(|&c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>'
    });
    let outside: String = outside.collect();
    let name = outside.rsplit("::").find(|part| !part.is_empty())?;
    let is_own = outside.starts_with("exercise");
    match name {
        _ if name.contains("{closure") => Some("a closure".to_owned()),
        "Node" if !is_own => Some("a graph node".to_owned()),
        _ if !is_own && (INTERNALS.contains(&name) || name.len() == 1) => None,
        _ => Some(name.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(holder_types(backtrace), ["a closure", "State", "Vec"]);
            assert_eq!(own_lines(backtrace), [("src/main.rs".to_owned(), 41)]);
        }
        assert!(holder_types("0: <unknown>\n1: <unknown>").is_empty());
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
        assert_eq!(holder_types(&backtrace.join("\n")), ["Option", "Sequential", "Block", "Vec"]);
    }
}
