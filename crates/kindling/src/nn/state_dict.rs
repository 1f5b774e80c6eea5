//! Named tensors, and their file format.

use crate::array::Array;
use crate::error::{Error, ErrorKind, Result, invalid, require};
use crate::{DType, Device, Tensor, no_grad, origin};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// Tensors by name, saved as safetensors. PyTorch reads them with `safetensors.torch.load_file`.
///
/// ```
/// # use kindling::{nn::*, *};
/// # let device = Device::cpu();
/// # let rng = Generator::new(0, &device);
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let (trained, fresh) = (Linear::new(4, 2, &rng)?, Linear::new(4, 2, &rng)?);
/// trained.state_dict().save(&path)?;
/// fresh.load_state_dict(&StateDict::load(&path, &Device::host())?)?;
/// assert_eq!(fresh.weight.to_vec()?, trained.weight.to_vec()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct StateDict(BTreeMap<String, Tensor>);

fn file_error(path: &Path, problem: &str, cause: impl Display) -> Error {
    Error::new(ErrorKind::File, format!("{} {problem}: {cause}", path.display()))
}

/// Writes beside the file and then renames, so that it is never seen half written.
fn replace_file(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut partial = tempfile::Builder::new()
        .prefix(".partial-")
        .make_in(folder, |path| File::create_new(path))?;
    partial.write_all(contents)?;
    partial.persist(path)?;
    Ok(())
}

impl StateDict {
    /// No tensors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor, or replaces the one of this name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        self.0.insert(name.into(), tensor);
    }

    /// The tensor of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.get(name)
    }

    /// Takes the tensor of this name out.
    pub fn remove(&mut self, name: &str) -> Option<Tensor> {
        self.0.remove(name)
    }

    /// The tensors, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Copies of the tensors on `device`, which no later update changes.
    #[track_caller]
    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        origin::begin("StateDict::copy_to");
        let copy = |(name, tensor): (&str, &Tensor)| {
            Ok((name.to_owned(), Tensor::from_array(tensor.array().to_device(device)?)))
        };
        self.iter().map(copy).collect::<Result<_>>().map(Self)
    }

    /// Writes a safetensors file. An older one is replaced only once the new one is whole.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        origin::begin("StateDict::save");
        self.write(path.as_ref())
    }

    /// Reads a safetensors file onto `device`. Its tensors must be `f32`, `bf16`, `i64` or `bool`.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        origin::begin("StateDict::load");
        Self::read(path.as_ref(), device)
    }

    fn write(&self, path: &Path) -> Result<()> {
        let failed = |cause: &dyn Display| file_error(path, "cannot be written", cause);
        let contents = self.0.values().map(|tensor| tensor.array().note_crossing().to_bytes());
        let contents = contents.collect::<Result<Vec<_>>>()?;
        let mut views = Vec::new();
        for ((name, tensor), bytes) in self.iter().zip(&contents) {
            require!(name != "__metadata__", "safetensors keeps the name {name} for itself");
            let dtype = match tensor.dtype() {
                DType::F32 => Dtype::F32,
                DType::BF16 => Dtype::BF16,
                DType::I64 => Dtype::I64,
                DType::Bool => Dtype::BOOL,
            };
            let view = TensorView::new(dtype, tensor.shape().to_vec(), bytes);
            views.push((name, view.map_err(|cause| failed(&cause))?));
        }
        let metadata = [("format".to_owned(), "pt".to_owned())].into();
        let bytes =
            safetensors::serialize(views, Some(metadata)).map_err(|cause| failed(&cause))?;

        replace_file(path, &bytes).map_err(|cause| failed(&cause))
    }

    fn read(path: &Path, device: &Device) -> Result<Self> {
        let bytes =
            std::fs::read(path).map_err(|cause| file_error(path, "cannot be read", cause))?;
        let file = SafeTensors::deserialize(&bytes)
            .map_err(|cause| file_error(path, "is damaged, or is not a safetensors file", cause))?;
        // In the order of their names: the order of allocation shows in the counters.
        let mut state = Self::new();
        for (name, view) in BTreeMap::from_iter(file.iter()) {
            let dtype = match view.dtype() {
                Dtype::F32 => DType::F32,
                Dtype::BF16 => DType::BF16,
                Dtype::I64 => DType::I64,
                Dtype::BOOL => DType::Bool,
                other => {
                    let cause = format!("{name} is {other:?}; save it as F32, BF16, I64 or BOOL");
                    return Err(file_error(path, "has a type that the engine lacks", cause));
                }
            };
            let array = Array::from_bytes(view.data(), view.shape(), dtype, device)?;
            state.insert(name, Tensor::from_array(array));
        }
        Ok(state)
    }

    pub(super) fn copy_into(&self, model: &[(String, &Tensor)]) -> Result<()> {
        for (name, own) in model {
            let given =
                self.get(name).ok_or_else(|| invalid(format!("the state has no {name}")))?;
            let are_floats = given.dtype().is_float() && own.dtype().is_float();
            let fits = given.shape() == own.shape() && (are_floats || given.dtype() == own.dtype());
            require!(fits, "{name} is {given:?} in the state, but {own:?} in the model");
        }
        if let Some(extra) = self.0.keys().find(|name| model.iter().all(|(own, _)| own != *name)) {
            return Err(invalid(format!("the model has no {extra}")));
        }
        let _guard = no_grad();
        model.iter().try_for_each(|(name, own)| own.copy_(&self.0[name]))
    }
}
