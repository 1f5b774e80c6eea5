//! How to let go of what `del` does not free, in a process that is still running.

use crate::why::live::{DeviceHolders, Prompt};
use record::script::{Reach, Variable};

/// A holder with less than this share of the memory gets no advice.
const NOTABLE_SHARE: u64 = 100;
const MOST_COMMANDS: usize = 6;
const LAST_ERROR: &str = "The last error is kept for the debugger, with its traceback. \
    To let go, raise another, as with `1/0`, and then run `gc.collect()`.";
const CYCLES: &str =
    "Asking has not run Python's collector. To free the cycles that it can, run `gc.collect()`.";
const LAST_RESULT: &str =
    "The prompt keeps its last result in `_`. To let go, enter any other value, such as `0`.";

pub(super) fn ways(devices: &[DeviceHolders], prompt: Option<Prompt>) -> Vec<String> {
    let holders = Vec::from_iter(devices.iter().flat_map(|device| {
        let holders = device.explanation.holders.iter();
        holders.filter(|holder| holder.bytes >= device.requested() / NOTABLE_SHARE)
    }));
    let variables = Vec::from_iter(holders.iter().filter_map(|holder| holder.variable.as_ref()));
    // What a variable holds outlasts `del` if a cell has shown it too.
    let shared = holders.iter().flat_map(|it| &it.parts).filter_map(|it| it.shared_path.as_deref());
    let mut paths = variables.iter().map(|variable| variable.path.as_str()).chain(shared);

    let of_results = match prompt {
        Some(Prompt::IPython) => of_ipythons_results(paths),
        Some(Prompt::Python) => paths.any(|it| first_name(it) == "_").then(|| LAST_RESULT.into()),
        None => None,
    };
    let is_the_last_error =
        |it: &&Variable| it.reach == Reach::Exception && it.path.starts_with("sys.last_");
    let of_errors = variables.iter().any(is_the_last_error).then(|| LAST_ERROR.into());
    let of_cycles = variables.iter().any(|it| it.is_kept_by_a_cycle()).then(|| CYCLES.into());
    [of_results, of_errors, of_cycles].into_iter().flatten().collect()
}

/// `%reset out` is not offered, since it leaves the last three results alive.
fn of_ipythons_results<'a>(paths: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut commands = Vec::new();
    for command in paths.filter_map(command_that_drops) {
        if !commands.contains(&command) && commands.len() < MOST_COMMANDS {
            commands.push(command);
        }
    }
    (!commands.is_empty()).then(|| {
        format!(
            "IPython keeps each cell's result in `Out[n]`, `_n` and `_`, even after `del`. \
             To let go, run `{}`. End a cell with `;` to keep nothing.",
            commands.join("` and `")
        )
    })
}

fn command_that_drops(path: &str) -> Option<String> {
    let name = first_name(path);
    if let Some((number, _)) = path.strip_prefix("Out[").and_then(|rest| rest.split_once(']')) {
        return Some(format!("%xdel _{}", number.parse::<usize>().ok()?));
    }
    if let Some(rest) = path.strip_prefix("get_ipython().user_ns_hidden['") {
        return Some(format!("del get_ipython().user_ns_hidden['{}']", first_name(rest)));
    }
    if let Some(rest) = path.strip_prefix("get_ipython().displayhook.") {
        return Some(format!("get_ipython().displayhook.{} = None", first_name(rest)));
    }
    let is_a_result = name.starts_with('_') && name.chars().all(|c| c == '_' || c.is_ascii_digit());
    is_a_result.then(|| format!("%xdel {name}"))
}

/// `batch` for `batch['image'].grad`.
fn first_name(path: &str) -> &str {
    path.split(|c: char| c != '_' && !c.is_alphanumeric()).next().unwrap_or_default()
}
