//! Finds a student's work on each exercise, however it was packed and named.

pub mod download;
mod kinds;
mod label;
mod likeness;
mod listing;
mod search;
mod sorting;

use crate::course::{Exercise, Language, Source};
use anyhow::{Context, Result, bail};
use download::Part;
use likeness::Catalogue;
use search::Search;
use sorting::{Piece, Sorted};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Contents {
    /// What is wrong with the submission as a whole.
    pub problem: Option<String>,
    /// Which copy was taken, where there were several.
    pub remarks: Vec<String>,
    /// For each exercise that is marked, the work on each track.
    pub work: Vec<Vec<Work>>,
    /// Two folders or files side by side that have the same exercise, as two students' would.
    pub rivals: Option<[String; 2]>,
}

impl Contents {
    /// Leaves every exercise unmarked, for this reason.
    pub fn withhold(&mut self, why: &str) {
        for work in &mut self.work {
            work.retain(|it| matches!(it, Work::Unclear(_)));
            work.push(Work::Unclear(why.to_owned()));
        }
        self.problem = Some(why.to_owned());
    }
}

pub enum Work {
    Found(Found),
    /// It is too large, or is behind a link.
    Refused(String),
    /// A person has to say what is to be marked.
    Unclear(String),
}

impl Work {
    pub fn found(&self) -> Option<&Found> {
        match self {
            Self::Found(found) => Some(found),
            _ => None,
        }
    }
}

pub struct Found {
    pub language: &'static Language,
    /// A copy in the scratch folder, so that memory stays flat.
    pub folder: PathBuf,
    pub digest: String,
    pub is_the_starter: bool,
    /// The names of the loose files that were sent; `None` if the whole program was.
    pub sent: Option<Vec<String>>,
}

/// Reads submissions.
pub struct Reader<'a> {
    /// All that a file could be from, which may be more than is marked.
    known: Vec<Exercise>,
    /// Made only if some file has to be known by its contents.
    catalogue: OnceCell<Catalogue>,
    scratch: &'a Path,
}

impl<'a> Reader<'a> {
    pub fn new(known: Vec<Exercise>, scratch: &'a Path) -> Self {
        Self { known, catalogue: OnceCell::new(), scratch }
    }

    /// Whatever is wrong with it becomes part of the student's row. An error is the machine's fault.
    /// `marked` has the starters of each exercise, with the preferred track's first.
    pub fn read(&self, parts: &[Part], marked: &[(&Exercise, &[Source])]) -> Result<Contents> {
        let unpacked =
            tempfile::tempdir_in(self.scratch).context("no scratch folder can be made")?;
        let slugs = Vec::from_iter(self.known.iter().map(|exercise| exercise.slug.clone()));
        let search = Search::of(parts, &slugs, unpacked.path())?;
        let catalogue = || self.catalogue.get_or_init(|| Catalogue::of(&self.known));
        let wanted = Vec::from_iter(marked.iter().map(|(exercise, _)| exercise.slug.clone()));
        let sorted = sorting::sort(&search, catalogue, &slugs, &wanted);

        let mut contents = Contents { rivals: sorted.rivals(&slugs), ..Contents::default() };
        for (exercise, starters) in marked {
            let work = self.work_on(&exercise.slug, starters, &sorted, &mut contents.remarks)?;
            contents.work.push(work);
        }
        let missing = contents.work.iter().filter(|work| work.is_empty()).count();
        let example = marked[0].0;
        contents.problem = match (search.unread.first(), search.links.first()) {
            (Some(why), _) => Some(why.clone()),
            (_, Some(link)) if missing > 0 => Some(is_a_link(link)),
            _ if missing == marked.len() => Some(format!(
                "no exercise was found in it; expected files such as {}, or folders such as {:02}_{}",
                example.language.entry_file, example.number, example.slug
            )),
            _ => None,
        };
        Ok(contents)
    }

    /// Students hand in both tracks' folders. One that is still the starter is marked only for want of another.
    fn work_on(
        &self,
        slug: &str,
        starters: &[Source],
        sorted: &Sorted,
        remarks: &mut Vec<String>,
    ) -> Result<Vec<Work>> {
        let (mut touched, mut untouched) = (Vec::new(), Vec::new());
        for starter in starters {
            let is_of_it =
                |piece: &&Piece| piece.slug == slug && piece.language == starter.language;
            let pieces = Vec::from_iter(sorted.pieces.iter().filter(is_of_it));
            if pieces.is_empty() {
                continue;
            }
            let sent = pieces.iter().map(|piece| piece.file.clone()).collect();
            match assemble(&pieces, starter, remarks) {
                Ok(Ok(source)) if source == *starter => {
                    untouched.push(self.keep(&source, true, sent)?)
                }
                Ok(Ok(source)) => touched.push(self.keep(&source, false, sent)?),
                Ok(Err(why)) => touched.push(Work::Unclear(why)),
                Err(error) => touched.push(Work::Refused(format!("{error:#}"))),
            }
        }
        // What could be anything is taken for this exercise only if nothing else is.
        let doubt = sorted.doubts.iter().find(|doubt| {
            doubt.slugs.iter().any(|it| it == slug) || doubt.slugs.is_empty() && touched.is_empty()
        });
        touched.extend(doubt.map(|doubt| Work::Unclear(doubt.why.clone())));
        untouched.truncate(1);
        Ok(if touched.is_empty() { untouched } else { touched })
    }

    fn keep(
        &self,
        source: &Source,
        is_the_starter: bool,
        sent: Option<Vec<String>>,
    ) -> Result<Work> {
        let digest = source.digest();
        let folder = self.scratch.join(&digest);
        if !folder.exists() {
            files::create_folder(&folder)?;
            files::write_new_tree(&folder, &source.files)?;
        }
        Ok(Work::Found(Found { language: source.language, folder, digest, is_the_starter, sent }))
    }
}

fn is_a_link(name: &str) -> String {
    format!("{name} is a link, and links are not followed")
}

/// One program from these pieces, or what keeps them from being one. Loose files take the place of
/// the starter's, or of those in a folder that was sent before them.
fn assemble(
    pieces: &[&Piece],
    starter: &Source,
    remarks: &mut Vec<String>,
) -> Result<Result<Source, String>> {
    // The versions of each file that differ from the starter's. A folder has a version of every file.
    let mut folders = Vec::new();
    let mut loose: BTreeMap<&String, Vec<_>> = BTreeMap::new();
    for &piece in pieces {
        let source = match &piece.file {
            _ if piece.place.path.is_symlink() => bail!(is_a_link(&piece.place.shown)),
            Some(file) => starter.with_file(file, &piece.place.path)?,
            None => Source::read_without_links(piece.language, &piece.place.path)?,
        };
        if source != *starter {
            piece
                .file
                .as_ref()
                .map_or(&mut folders, |file| loose.entry(file).or_default())
                .push((piece, source));
        }
    }
    let folder = match latest(folders, remarks) {
        Ok(folder) => folder,
        Err(why) => return Ok(Err(why)),
    };
    let mut program = folder.as_ref().map_or(starter, |(_, source)| source).clone();
    for (file, mut versions) in loose {
        if let Some((piece, source)) = &folder {
            let mut alone = starter.clone();
            alone.files.extend(source.files.get(file).map(|own| (file.clone(), own.clone())));
            versions.extend((alone != *starter).then_some((*piece, alone)));
        }
        match latest(versions, remarks) {
            Ok(latest) => {
                program.files.extend(latest.and_then(|(_, mut it)| it.files.remove_entry(file)))
            }
            Err(why) => return Ok(Err(why)),
        }
    }
    Ok(Ok(program))
}

type Version<'a> = (&'a Piece, Source);

/// Versions that are alike are no riddle, and a later upload replaces an earlier one. Between any
/// others, the grader does not guess.
fn latest<'a>(
    mut versions: Vec<Version<'a>>,
    remarks: &mut Vec<String>,
) -> Result<Option<Version<'a>>, String> {
    versions.sort_by_key(|(piece, _)| piece.place.arrival);
    let Some((last, source)) = versions.pop() else { return Ok(None) };
    if let Some((other, _)) = versions.iter().rfind(|(_, other)| *other != source) {
        let (earlier, later) = (&other.place.shown, &last.place.shown);
        if other.place.arrival == last.place.arrival {
            return Err(format!(
                "there are two different copies, {earlier} and {later}; remove one, or mark each student's folder"
            ));
        }
        remarks.push(format!("{}: {later} was sent after {earlier}, and was marked", last.slug));
    }
    Ok(Some((last, source)))
}
