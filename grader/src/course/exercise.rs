//! One exercise, and where its parts are.

use super::manifest::Text;
use super::words::{command, command_in};
use super::{LANGUAGES, Language, Manifest, PYTORCH, RUST, Source};
use anyhow::{Context, Result, bail};
use files::shown;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Exercise {
    pub number: u32,
    pub slug: String,
    pub path: PathBuf,
    pub manifest: Manifest,
    /// Handouts have none.
    pub solution: Option<PathBuf>,
    pub language: &'static Language,
}

impl Exercise {
    /// One that has no folder, for running a program that is not in the course.
    pub fn unwritten(slug: &str, manifest: Manifest, language: &'static Language) -> Self {
        let slug = slug.to_owned();
        Self { number: 0, slug, path: PathBuf::new(), manifest, solution: None, language }
    }

    /// `01 lost_detach`
    pub fn label(&self) -> String {
        format!("{:02} {}", self.number, self.slug)
    }

    /// `01_lost_detach`
    pub fn folder_name(&self) -> String {
        files::name_of(&self.path)
    }

    /// The same exercise on another track, whether or not it has been written there.
    pub fn in_language(&self, language: &'static Language) -> Self {
        Self { language, ..self.clone() }
    }

    /// One for each track that has it. With none left, it is a Rust exercise that has lost its files.
    pub fn versions(&self) -> Vec<Self> {
        let mut versions = Vec::from(LANGUAGES.map(|language| self.in_language(language)));
        versions.retain(|it| it.source_folder().exists() || it.starter_folder().exists());
        if versions.is_empty() {
            versions.push(self.in_language(&RUST));
        }
        versions
    }

    pub fn version(&self, language: &Language) -> Option<Self> {
        self.versions().into_iter().find(|version| version.language == language)
    }

    pub fn symptom(&self) -> &str {
        let own = self.manifest.pytorch.as_ref().filter(|_| *self.language == PYTORCH);
        &own.and_then(|own| own.symptom.as_ref()).unwrap_or(&self.manifest.symptom).0
    }

    pub fn hints(&self) -> &[Text] {
        let own = self.manifest.pytorch.as_ref().filter(|_| *self.language == PYTORCH);
        &own.map_or(&self.manifest.hints, |own| &own.hints).0
    }

    /// The student's folder.
    pub fn source_folder(&self) -> PathBuf {
        self.path.join(self.language.source_folder)
    }

    /// The student's program, as it now is.
    pub fn source(&self) -> Result<Source> {
        Source::read(self.language, &self.source_folder())
    }

    pub fn reference_folder(&self) -> PathBuf {
        self.path.join(self.language.reference_folder)
    }

    pub fn starter_folder(&self) -> PathBuf {
        self.path.join(self.language.starter_folder())
    }

    pub fn starter(&self) -> Result<Source> {
        let entry = self.starter_folder().join(self.language.entry_file);
        if !entry.is_file() {
            bail!("{} is missing. {}", shown(&entry), self.how_to_restore_references());
        }
        Source::read(self.language, &self.starter_folder())
    }

    pub fn how_to_restore_references(&self) -> String {
        let bless = command_in(self.language, &format!("bless {}", self.slug));
        format!(
            "Restore the reference/ folder from git or from a fresh copy. An instructor records it with `{bless}`."
        )
    }

    pub fn solution_folder(&self) -> Result<&Path> {
        self.solution.as_deref().with_context(|| {
            format!(
                "there is no solution to {} in solutions/{}.\n\
                 A students' copy has none, and `{}` helps there. An instructor needs the full workbook.",
                self.slug,
                self.folder_name(),
                command(&format!("hint {}", self.slug))
            )
        })
    }

    /// Why the solution works.
    pub fn explanation_file(&self) -> Result<PathBuf> {
        Ok(self.solution_folder()?.join(self.language.file_name("explanation", "md")))
    }

    pub fn attempts_file(&self) -> Result<PathBuf> {
        Ok(self.solution_folder()?.join(self.language.file_name("attempts", "toml")))
    }

    pub fn solution_source_folder(&self) -> Result<PathBuf> {
        Ok(self.solution_folder()?.join(self.language.source_folder))
    }

    pub fn solution_source(&self) -> Result<Source> {
        Source::read(self.language, &self.solution_source_folder()?)
    }
}
