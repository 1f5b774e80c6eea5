//! What is known of the machine's GPU. It is kept in a file, since looking for cuBLAS and the
//! self-test each load hundreds of megabytes.

use crate::course::Workbook;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

/// A card can go wrong with no other change, so it is tested each day.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// These decide which card and which libraries a program gets.
const VARIABLES: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "LD_LIBRARY_PATH",
    "PATH",
    nvidia::CUBLAS_VARIABLE,
];

/// A driver and a cuBLAS that suits it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gpu {
    /// A digest of the driver's version, the card's kind and the variables. Another one voids all the rest.
    setup: String,
    pub cublas: PathBuf,
    pub passed: Option<SelfTest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SelfTest {
    /// The key of the engine's build.
    pub engine: String,
    pub card: String,
}

fn path(workbook: &Workbook) -> PathBuf {
    workbook.cache_folder().join("gpu.json")
}

impl Gpu {
    /// The error says what is missing.
    pub fn find(workbook: &Workbook) -> Result<Self, String> {
        let driver = nvidia::Driver::find().ok_or("no NVIDIA driver was found")?;
        let setup =
            (driver.cuda_version(), driver.compute_capability(), VARIABLES.map(env::var_os));
        let setup = files::digest([format!("{setup:?}").as_bytes()]);
        let age = files::modified(&path(workbook)).and_then(|time| time.elapsed().ok());
        let stored = fs::read(path(workbook)).unwrap_or_default();
        if let Ok(known) = serde_json::from_slice::<Self>(&stored)
            && known.setup == setup
            && age.is_some_and(|age| age < LIFETIME)
            && (known.cublas.is_relative() || known.cublas.is_file())
        {
            return Ok(known);
        }
        let (cublas, library) = nvidia::load_cublas()?;
        // Unloading is the part that can go wrong.
        std::mem::forget(library);
        Ok(Self { setup, cublas, passed: None })
    }

    /// Only a pass is kept, so a GPU that has been mended is used at once.
    pub fn remember(&self, workbook: &Workbook, passed: SelfTest) {
        // Only a cache: one that is missing or half written is simply not used.
        if let Ok(text) = serde_json::to_vec(&Self { passed: Some(passed), ..self.clone() }) {
            let _ = files::create_folder(&workbook.cache_folder());
            let _ = fs::write(path(workbook), text);
        }
    }

    /// Makes the next command look and test again.
    pub fn forget(workbook: &Workbook) {
        let _ = fs::remove_file(path(workbook));
    }
}
