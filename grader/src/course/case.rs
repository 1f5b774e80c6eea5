//! A case: a healthy program in `cases/NAME/`, with the faults and the harmless changes that a draw
//! may make to it.

use super::edit::{self, Edit};
use super::manifest::Text;
use super::toml_file;
use super::{LANGUAGES, Language, PYTORCH, RUST, Source, Workbook};
use anyhow::{Result, bail, ensure};
use files::shown;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

pub const FOLDER: &str = "cases";
const FILE: &str = "case.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    folder: PathBuf,
    /// Those in which it is drawn.
    #[serde(skip)]
    pub languages: Vec<&'static Language>,
    #[serde(rename = "format")]
    _format: u32,
    /// Neither this nor the story may hint at a fault.
    pub title: Text,
    pub story: Text,
    /// By the name of a constant in the program.
    pub sizes: BTreeMap<String, Range>,
    #[serde(rename = "fault")]
    pub faults: Vec<Change>,
    #[serde(default, rename = "change")]
    pub changes: Vec<Change>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Range {
    from: u64,
    to: u64,
    #[serde(default = "one")]
    step: u64,
}

fn one() -> u64 {
    1
}

impl Range {
    /// How many values it has.
    pub fn count(&self) -> u64 {
        (self.to - self.from) / self.step + 1
    }

    pub fn value(&self, index: u64) -> u64 {
        self.from + index * self.step
    }
}

/// A fault, or a harmless change, which needs neither a hint nor an explanation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub name: String,
    #[serde(default)]
    pub hint: String,
    #[serde(default)]
    pub explanation: String,
    #[serde(default)]
    edit: Vec<Edit>,
    #[serde(default)]
    pytorch: Vec<Edit>,
}

impl Change {
    pub fn edits(&self, language: &Language) -> &[Edit] {
        if *language == PYTORCH { &self.pytorch } else { &self.edit }
    }
}

/// The names of the workbook's cases.
pub fn names(workbook: &Workbook) -> Vec<String> {
    let folders = files::entries(&workbook.root.join(FOLDER)).unwrap_or_default();
    let names =
        folders.iter().filter(|path| path.join(FILE).is_file()).map(|it| files::name_of(it));
    names.filter(|name| !files::is_clutter(name)).collect()
}

/// The cases of these names. With no names, all that are written for the workbook's track, if any is.
pub fn select(workbook: &Workbook, wanted: &[String]) -> Result<Vec<Case>> {
    let mut chosen = names(workbook);
    if let Some(absent) = wanted.iter().find(|name| !chosen.contains(name)) {
        bail!("there is no case {absent:?} in {FOLDER}/. It has: {}.", chosen.join(", "));
    }
    let folder = |name: &str| workbook.root.join(FOLDER).join(name);
    let has = |name: &str, language: &Language| folder(name).join(language.source_folder).is_dir();
    if !wanted.is_empty() {
        chosen.retain(|name| wanted.contains(name));
    } else if chosen.iter().any(|name| has(name, workbook.language)) {
        chosen.retain(|name| has(name, workbook.language));
    }
    let mut cases = Vec::new();
    for name in chosen {
        // PyTorch is needed only where it is asked for, or the case has nothing else.
        let needed = if has(&name, &RUST) { workbook.language } else { &PYTORCH };
        ensure!(has(&name, needed), "the case {name} has no {}/", needed.source_folder);
        let mut languages = Vec::from(LANGUAGES);
        languages.retain(|&it| it == needed || *it == RUST && has(&name, it));
        cases.push(Case::load(folder(&name), languages)?);
    }
    ensure!(
        !cases.is_empty(),
        "this workbook has no case to draw from in {FOLDER}/. A handout has none; `grader init DIR` writes a workbook that does."
    );
    Ok(cases)
}

impl Case {
    fn load(folder: PathBuf, languages: Vec<&'static Language>) -> Result<Self> {
        let file = folder.join(FILE);
        let name = files::name_of(&folder);
        let mut case = Self { name, folder, languages, ..toml_file::read_toml(&file)? };
        // With one program, `edit` can only mean that one.
        if !case.languages.contains(&&RUST) {
            for change in case.faults.iter_mut().chain(&mut case.changes) {
                if change.pytorch.is_empty() {
                    change.pytorch = std::mem::take(&mut change.edit);
                }
            }
        }
        let path = shown(&file);
        for (name, Range { from, to, step }) in &case.sizes {
            ensure!(
                from <= to && *step > 0,
                "{path}: {name} needs `from` no higher than `to`, and a `step` above zero"
            );
        }
        ensure!(case.faults.len() >= 2, "{path} needs at least two of `[[fault]]`");
        for Change { name, hint, explanation, .. } in &case.faults {
            ensure!(
                !hint.trim().is_empty() && !explanation.trim().is_empty(),
                "{path}: the fault {name:?} needs a `hint` and an `explanation`"
            );
        }
        // Every draw has to fit, so each fault must with all of the changes, and with none.
        let smallest = vec![0; case.sizes.len()];
        for language in &case.languages {
            let plain = case.program(language, &smallest)?;
            for change in &case.changes {
                case.changed(&plain, &[change])?;
            }
            let busy = case.changed(&plain, &Vec::from_iter(&case.changes))?;
            for fault in &case.faults {
                case.changed(&plain, &[fault])?;
                case.changed(&busy, &[fault])?;
            }
        }
        Ok(case)
    }

    /// The healthy program, with the value of each size that has this index in its range.
    pub fn program(&self, language: &'static Language, indices: &[u64]) -> Result<Source> {
        let folder = self.folder.join(language.source_folder);
        let mut source = Source::read(language, &folder)?;
        for ((name, range), &index) in self.sizes.iter().zip(indices) {
            let times = set_constant(&mut source, name, range.value(index));
            ensure!(
                times == 1,
                "{} must set {name} to a whole number on exactly one line, but does on {times}",
                shown(&folder)
            );
        }
        Ok(source)
    }

    /// Whether these faults apply together, on the tracks that are not drawn too. So a seed gives
    /// the same draw whatever the track.
    pub fn can_have(&self, sizes: &[u64], changes: &[&Change], faults: &[&Change]) -> bool {
        LANGUAGES.into_iter().all(|language| {
            let healthy = self.program(language, sizes).and_then(|it| self.changed(&it, changes));
            healthy.ok().is_none_or(|healthy| self.changed(&healthy, faults).is_ok())
        })
    }

    /// A program with these faults or changes made to it.
    pub fn changed(&self, program: &Source, changes: &[&Change]) -> Result<Source> {
        let path = self.folder.join(FILE);
        let mut program = program.clone();
        for change in changes {
            let owner = format!("{:?}", change.name);
            let edits = change.edits(program.language);
            ensure!(
                !edits.is_empty(),
                "{}: {owner} has no edit for {}",
                shown(&path),
                program.language.title
            );
            program =
                edit::apply(edits, &program).map_err(|it| it.error(&path, &owner, "program"))?;
        }
        Ok(program)
    }
}

/// Changes each line such as `const NAME: usize = 64;` or `NAME = 64`, and returns their number.
fn set_constant(source: &mut Source, name: &str, value: u64) -> usize {
    let mut times = 0;
    let mut set = |line: &str| {
        let (left, right) = line.split_once('=')?;
        let rest = right.trim_start().trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
        let before_a_comment = rest.split('#').next()?.split("//").next()?;
        let is_a_number =
            rest.len() < right.trim_start().len() && [";", ""].contains(&before_a_comment.trim());
        (is_a_number && left.split([' ', ':']).any(|word| word == name)).then(|| {
            times += 1;
            format!("{left}= {value}{rest}")
        })
    };
    let extension = source.language.extension;
    for (_, contents) in source.files.iter_mut().filter(|(file, _)| file.ends_with(extension)) {
        let text = String::from_utf8_lossy(contents).into_owned();
        let lines = text.split_inclusive('\n').map(|line| set(line).unwrap_or(line.to_owned()));
        *contents = lines.collect::<String>().into_bytes();
    }
    times
}
