//! Each exercise and each solution is a cargo package too, for editors and for `cargo run -p SLUG`.

use super::tools::Tools;
use crate::course::{Exercise, LOCK_FILE, Language, PACKAGE_FILE, RUST, Workbook, case};
use crate::run::track::Template;
use anyhow::{Context, Result};
use files::Tree;
use std::process::Command;
use toml_edit::{DocumentMut, Item, Table};

const STARTER: &str = include_str!("../../../templates/main.rs");
/// What makes that into the solution.
const FIX: [(&str, &str); 2] = [
    ("losses.push(loss);", "losses.push(loss.item()?);"),
    ("losses.iter().map(|loss| loss.item()).sum::<Result<_>>()?;", "losses.iter().sum();"),
];
/// Cargo refuses these as the name of a package or of a program.
const RESERVED: &str = "alloc build core deps examples incremental proc_macro std test abstract as async await become box \
    break const continue crate do dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut \
    override priv pub ref return self static struct super trait true try type typeof unsafe unsized use virtual where \
    while yield con prn aux nul analysis files grader kindling lab leaklings profiler record standin cases mystery";

fn solution_package(slug: &str) -> String {
    format!("{slug}_solution")
}

pub(super) fn template(slug: &str) -> Template {
    let file = |name: &str, text: &str| (name.to_owned(), text.to_owned());
    let [own, solutions] = manifests(slug).map(|text| file(PACKAGE_FILE, &text));
    let entry = RUST.path_of(RUST.entry_file);
    let solution = FIX.iter().fold(STARTER.to_owned(), |text, (bug, fix)| text.replace(bug, fix));
    Template {
        manifest: include_str!("../../../templates/exercise.toml"),
        exercise: vec![own, file(&entry, STARTER)],
        solution: vec![
            solutions,
            file(&entry, &solution),
            file("attempts.toml", include_str!("../../../templates/attempts.toml")),
            file("explanation.md", include_str!("../../../templates/explanation.md")),
        ],
    }
}

/// The package files of an exercise and of its solution.
pub fn manifests(slug: &str) -> [String; 2] {
    let text = include_str!("../../../templates/Cargo.toml.in");
    [slug, &solution_package(slug)].map(|name| text.replace("NAME", name))
}

/// For an exercise and its solution that have no Rust: the workspace takes each folder for a package.
pub fn placeholders(slug: &str) -> [String; 2] {
    let text = include_str!("../../../templates/placeholder.toml.in");
    [slug, &solution_package(slug)].map(|name| text.replace("NAME", name))
}

/// `cargo run -p SLUG` must be unambiguous.
pub fn is_name_taken(workbook: &Workbook, slug: &str) -> bool {
    let lock = files::read_text(&workbook.root.join(LOCK_FILE)).unwrap_or_default();
    let lock: DocumentMut = lock.parse().unwrap_or_default();
    let is_locked = |name: &str| {
        let packages = lock.get("package").and_then(Item::as_array_of_tables);
        packages.into_iter().flatten().any(|package| name_of(package) == name)
    };
    // The lock file may still list an exercise that has been removed.
    let is_a_dependency = is_locked(slug) && !is_locked(&solution_package(slug));
    is_a_dependency
        || RESERVED.split_whitespace().any(|word| word == slug)
        || slug.ends_with("_solution")
}

/// Whether the grader or the engine is built from the file with this path.
pub fn is_built_from(path: &str) -> bool {
    let ending = path.rsplit('.').next().unwrap_or_default();
    match path.split('/').collect::<Vec<_>>()[..] {
        ["crates", _, "tests" | "examples", ..] | ["grader", "tests", ..] => false,
        // The grader needs only the library, and the command's list of lessons gives answers away.
        ["crates", "profiler", "src", "bin", ..] => false,
        ["grader", "templates", ..] => {
            ["rs", "py", "toml", "in", "md", "css", "sh"].contains(&ending) || !path.contains('.')
        }
        [.., PACKAGE_FILE | "build.rs"] => true,
        ref parts => {
            let is_source = parts.contains(&"src") || parts.contains(&"driver");
            is_source && ["rs", "cu", "ptx", "cpp", "h", "css"].contains(&ending)
        }
    }
}

/// The folder of a crate directly in `crates/`, if this is its manifest.
pub fn crate_of_manifest(path: &str) -> Option<&str> {
    let folder = path.strip_suffix("/Cargo.toml")?;
    (!folder.strip_prefix("crates/")?.contains('/')).then_some(folder)
}

/// Makes a copy of the workbook build, though it has only these exercises and solutions.
pub fn fit_copy(
    copy: &mut Tree,
    workbook: &Workbook,
    exercises: &[Exercise],
    with_solutions: bool,
) -> Result<()> {
    let is_left_out = |member: &str| {
        let folder = member.trim_start_matches("./").split('/').next();
        folder == Some(case::FOLDER) || folder == Some("solutions") && !with_solutions
    };
    // Each crate is named. An earlier release's `update` leaves the empty folder of a crate that is
    // gone, and if a pattern matched that, cargo would build nothing.
    let crates =
        Vec::from_iter(copy.keys().filter_map(|name| crate_of_manifest(name)).map(String::from));
    edit(copy, PACKAGE_FILE, |manifest| {
        if let Some(members) = manifest["workspace"]["members"].as_array_mut() {
            members.retain(|member| !member.as_str().is_some_and(is_left_out));
            let pattern = members.iter().position(|member| member.as_str() == Some("crates/*"));
            if let Some(pattern) = pattern {
                members.remove(pattern);
                members.extend(&crates);
                members.fmt();
            }
        }
    })?;

    // Cargo would drop the absent packages from the lock file itself, except under `--locked`.
    let mut absent = vec![case::FOLDER.to_owned()];
    for folder in &workbook.folders {
        let is_kept = exercises.iter().any(|exercise| exercise.slug == folder.slug);
        if !is_kept {
            absent.push(folder.slug.clone());
        }
        if !is_kept || !with_solutions {
            absent.push(solution_package(&folder.slug));
        }
    }
    let is_absent = |package: &Table| {
        !package.contains_key("source") && absent.iter().any(|name| name == name_of(package))
    };
    edit(copy, LOCK_FILE, |lock| {
        if let Some(packages) = lock.get_mut("package").and_then(Item::as_array_of_tables_mut) {
            packages.retain(|package| !is_absent(package));
        }
    })
}

/// Makes a copy's commands take this track where `--track` is not given.
pub fn name_the_track(copy: &mut Tree, language: &Language) -> Result<()> {
    edit(copy, PACKAGE_FILE, |manifest| {
        manifest["workspace"]["metadata"]["leaklings"]["track"] = toml_edit::value(language.name);
    })
}

/// Adds an exercise that the workbook itself does not have to the lock file of a copy.
pub fn lock_in(copy: &mut Tree, slug: &str, has_rust: bool) -> Result<()> {
    let manifest = parse(PACKAGE_FILE, &String::from_utf8_lossy(&copy[PACKAGE_FILE]))?;
    let mut package = Table::new();
    package["name"] = toml_edit::value(slug);
    package["version"] =
        toml_edit::value(manifest["workspace"]["package"]["version"].as_str().unwrap_or_default());
    if has_rust {
        package["dependencies"] =
            toml_edit::value(toml_edit::Array::from_iter(["kindling", "lab"]));
    }
    edit(copy, LOCK_FILE, |lock| {
        if let Some(packages) = lock.get_mut("package").and_then(Item::as_array_of_tables_mut) {
            packages.push(package.clone());
        }
    })
}

/// Has cargo list the workbook's own packages in the lock file, as `--locked` needs. If it cannot,
/// its next build will.
pub fn update_lock_file(workbook: &Workbook) {
    if let Ok(tools) = Tools::find() {
        let mut command = Command::new(tools.cargo);
        command.args(["update", "--workspace", "--offline"]).current_dir(&workbook.root);
        let _ = command.output();
    }
}

fn name_of(package: &Table) -> &str {
    package.get("name").and_then(Item::as_str).unwrap_or_default()
}

/// Changes a TOML file, and keeps its comments and its layout.
fn edit(tree: &mut Tree, name: &str, change: impl Fn(&mut DocumentMut)) -> Result<()> {
    files::edit_text(tree, name, |text| {
        let mut document = parse(name, text)?;
        change(&mut document);
        Ok(document.to_string())
    })
}

pub fn parse(name: &str, text: &str) -> Result<DocumentMut> {
    text.parse().with_context(|| format!("the workbook's {name} is damaged; restore it from git"))
}
