//! The folder for an exercise's files, and what it wrote there.

use inner_loops::projection::{self, Projections};
use kindling::nn::StateDict;
use kindling::{Device, Result, inspect};
use record::Written;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

#[derive(Default)]
pub struct Scratch {
    folder: OnceCell<TempDir>,
    before_the_steps: RefCell<BTreeMap<String, Contents>>,
}

#[derive(PartialEq)]
struct Contents {
    bytes: u64,
    /// Empty unless the file is a saved state.
    projections: Vec<f64>,
}

impl Scratch {
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder.path().join(name));
        }
        let folder = TempDir::with_prefix("leaklings-")?;
        Ok(self.folder.get_or_init(|| folder).path().join(name))
    }

    pub fn note_start(&self) {
        self.before_the_steps.replace(self.files());
    }

    /// The files that are not as they were before the first step.
    pub fn written(&self) -> BTreeMap<String, Written> {
        let mut earlier = self.before_the_steps.take();
        let mut written = BTreeMap::new();
        for (name, after) in self.files() {
            let before = earlier.remove(&name);
            if before.as_ref() != Some(&after) {
                let before = before.map(|before| before.projections).unwrap_or_default();
                written.insert(name, Written { before, after: after.projections });
            }
        }
        written
    }

    /// The same as one entry, which does not depend on how ranks have shared the numbers out among files.
    pub fn written_together(&self) -> BTreeMap<String, Written> {
        let names = Vec::from_iter(self.written().into_keys());
        let Some(folder) = self.folder.get().filter(|_| !names.is_empty()) else {
            return BTreeMap::new();
        };
        let (mut magnitudes, mut squares) = (0.0, 0.0);
        for name in names {
            let state =
                inspect::uncounted(|| StateDict::load(folder.path().join(name), &Device::host()));
            for (_, tensor) in state.iter().flat_map(StateDict::iter) {
                let values = tensor.to_vec().unwrap_or_default();
                magnitudes += values.iter().map(|value| f64::from(value.abs())).sum::<f64>();
                squares += projection::sum_of_squares(&values);
            }
        }
        let after = [magnitudes, squares].map(record::finite).to_vec();
        BTreeMap::from([(record::ALL_FILES.to_owned(), Written { before: Vec::new(), after })])
    }

    fn files(&self) -> BTreeMap<String, Contents> {
        let listing = self.folder.get().and_then(|folder| folder.path().read_dir().ok());
        let mut files = BTreeMap::new();
        for entry in listing.into_iter().flatten().flatten() {
            let bytes =
                entry.metadata().ok().filter(|file| file.is_file()).map_or(0, |file| file.len());
            if bytes > 0 {
                let projections =
                    inspect::uncounted(|| project_file(&entry.path())).unwrap_or_default();
                files.insert(
                    entry.file_name().display().to_string(),
                    Contents { bytes, projections },
                );
            }
        }
        files
    }
}

fn project_file(path: &Path) -> Result<Vec<f64>> {
    let mut totals = Projections::default();
    for (_, tensor) in StateDict::load(path, &Device::host())?.iter() {
        let values = match tensor.to_indices() {
            Ok(indices) => indices.into_iter().map(|index| index as f32).collect(),
            Err(_) => tensor.to_vec()?,
        };
        projection::add(&mut totals, projection::project(&values, tensor.shape()));
    }
    Ok(totals.map(record::finite).to_vec())
}
