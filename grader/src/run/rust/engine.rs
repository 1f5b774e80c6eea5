//! Keeps a build of the engine and the lab for each state of their inputs.
//!
//! An exercise is then one call of rustc against these libraries. That saves cargo's start-up on
//! every save, needs no lock, so that many can build at once, and never trusts a file's time.

use super::cargo;
use super::inputs::Inputs;
use super::tools::{self, Tools, joined};
use crate::course::Workbook;
use crate::run::track::{Care, Toolchain};
use anyhow::{Context, Result};
use files::shown;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

/// Another grader may still be using one of the last few.
const BUILDS_KEPT: usize = 4;
/// It is written last, so a build that has one is complete.
const INDEX: &str = "engine.json";

#[derive(Serialize, Deserialize)]
pub struct Engine {
    rustc: PathBuf,
    parts: Vec<Part>,
    /// Its name is the key of the inputs.
    #[serde(skip)]
    folder: PathBuf,
}

/// Our own copy of a file that cargo made, since cargo may replace its own while we use it.
#[derive(Serialize, Deserialize)]
struct Part {
    crate_name: String,
    file: String,
    modified: Option<SystemTime>,
    digest: String,
}

impl Engine {
    /// The CUDA back end doubles the time of the build, so it is left out unless it will be used.
    pub fn get(workbook: &Workbook, with_cuda: bool, care: Care) -> Result<Self> {
        let tools = Tools::find()?;
        let inputs = Inputs::read(workbook, &tools, with_cuda)?;
        let engines = workbook.cache_folder().join("engines");
        let load = || Self::load(engines.join(inputs.key(workbook)), care);
        if let Some(engine) = load() {
            return Ok(engine);
        }
        let _lock = files::lock(&engines.join("lock"))
            .context("the grader needs a folder to build in; CARGO_TARGET_DIR can name another")?;
        if let Some(engine) = load() {
            return Ok(engine);
        }

        workbook.note("Building the engine. This happens once.");
        let artifacts = cargo::build(workbook, &tools, &inputs)?;
        let rustc = tools.real_rustc(workbook)?;
        let engine = Self::store(engines.join(inputs.key(workbook)), rustc, artifacts)?;

        let mut builds = files::entries(&engines)?;
        builds.retain(|path| path.is_dir());
        builds.sort_by_key(|path| std::cmp::Reverse(files::modified(path)));
        builds.iter().skip(BUILDS_KEPT).for_each(|old| drop(fs::remove_dir_all(old)));
        Ok(engine)
    }

    /// `None` if there is no such build, or any of it is missing or damaged.
    fn load(folder: PathBuf, care: Care) -> Option<Self> {
        let engine: Self = serde_json::from_slice(&fs::read(folder.join(INDEX)).ok()?).ok()?;
        let is_whole = |part: &Part| {
            let path = folder.join(&part.file);
            let is_untouched = care == Care::Quick && files::modified(&path) == part.modified;
            is_untouched || digest_of(&path).is_ok_and(|digest| digest == part.digest)
        };
        let has_compiler = engine.rustc.is_relative() || engine.rustc.is_file();
        (has_compiler && engine.parts.iter().all(is_whole)).then_some(Self { folder, ..engine })
    }

    fn store(folder: PathBuf, rustc: PathBuf, artifacts: Vec<cargo::Artifact>) -> Result<Self> {
        let _ = fs::remove_dir_all(&folder);
        files::create_folder(&folder)?;
        let mut parts = Vec::new();
        for cargo::Artifact { crate_name, path, .. } in artifacts {
            let file = files::name_of(&path);
            let own = folder.join(&file);
            fs::copy(&path, &own).with_context(|| format!("{} cannot be written", shown(&own)))?;
            let modified = files::modified(&own);
            parts.push(Part { crate_name, file, modified, digest: digest_of(&own)? });
        }
        let engine = Self { rustc, parts, folder };
        files::write(&engine.folder.join(INDEX), serde_json::to_string(&engine)?)?;
        Ok(engine)
    }

    pub fn into_toolchain(self) -> Toolchain {
        let mut arguments = vec!["-L".into(), joined("dependency=", &self.folder, "")];
        for Part { crate_name, file, .. } in &self.parts {
            if ["lab", "kindling"].contains(&crate_name.as_str()) {
                arguments.push("--extern".into());
                arguments.push(joined(&format!("{crate_name}="), &self.folder.join(file), ""));
            }
        }
        let gpu_probe = self.folder.join(format!("lab-probe{}", env::consts::EXE_SUFFIX));
        let key = files::name_of(&self.folder);
        // All the builds, since a damaged one may be replaced in the middle of a marking.
        let mut parts = vec![self.folder.with_file_name("")];
        parts.extend(tools::installed_with(&self.rustc));
        parts.extend(tools::installed_with(Path::new("cc")));
        Toolchain {
            key,
            program: self.rustc.clone(),
            binary: self.rustc,
            arguments,
            gpu_probe,
            parts,
            is_pinned: true,
        }
    }
}

fn digest_of(path: &Path) -> std::io::Result<String> {
    Ok(files::digest([fs::read(path)?.as_slice()]))
}
