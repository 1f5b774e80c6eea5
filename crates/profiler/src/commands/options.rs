//! How a script is to be run. A comment on an argument is its help.

use crate::DeviceChoice;
use crate::cards::Card;
#[cfg(feature = "full")]
use crate::script::Request;
use record::Size;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(120);
const MEMORY_LIMIT: Size = Size(16 << 30);

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Options for a PyTorch script")]
pub struct ScriptOptions {
    /// Simulate this card, such as t4, rtx4090 or h100, and see whether it fits
    #[arg(long, value_name = "NAME", value_parser = Card::find)]
    gpu: Option<&'static Card>,
    /// See whether it fits a GPU of this size, such as 24GiB [default: the card's, or 80 GiB]
    #[arg(long, value_name = "SIZE")]
    gpu_memory: Option<Size>,
    /// Simulate this many GPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    gpus: Option<u8>,
    /// The rank to explain [default: the fullest]
    #[arg(long, value_name = "N")]
    rank: Option<usize>,
    /// Stop after this many steps [default: when more would show nothing new]
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroUsize>,
    /// Let it change your files, though it may run several times and compute nonsense
    #[arg(long)]
    allow_writes: bool,
    /// Let it reach the network, though it may upload nonsense, and more than once
    #[arg(long)]
    allow_network: bool,
    /// Have `from_pretrained` build the model from its configuration, and download no weights
    #[arg(long)]
    no_weights: bool,
    /// The script's own arguments or, with no script, a command such as `torchrun --nproc-per-node 8 train.py`
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
}

/// The grader has these for every command, so it declares them itself.
#[derive(clap::Args)]
#[command(next_help_heading = "Options for a PyTorch script")]
pub struct RunOptions {
    /// The Python that has the script's packages, or its environment's folder
    #[arg(long, global = true, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// cuda is a real GPU, and cpu a simulated one [default: auto]
    #[arg(long, global = true)]
    pub device: Option<DeviceChoice>,
    /// Stop a run after this long, compiling aside [default: 120]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Stop a run at this much host memory [default: 16 GiB]
    #[arg(long, global = true, value_name = "SIZE")]
    pub memory_limit: Option<Size>,
}

impl ScriptOptions {
    #[cfg(feature = "full")]
    pub(super) fn request(&self, run: &RunOptions) -> Request {
        Request {
            python: run.python.clone(),
            device: run.device.unwrap_or(DeviceChoice::Auto),
            gpu: self.gpu,
            gpu_memory: self.gpu_memory.map(|size| size.0),
            gpus: self.gpus.map(usize::from),
            rank: self.rank,
            steps: self.steps.map(usize::from),
            allow_writes: self.allow_writes,
            allow_network: self.allow_network,
            no_weights: self.no_weights,
            timeout: run.timeout.unwrap_or(TIMEOUT),
            memory_limit: run.memory_limit.unwrap_or(MEMORY_LIMIT).0,
        }
    }

    /// For a command that is plainly `python FILE.py ARGS`: that file, and the options for it.
    pub(super) fn as_a_script(&self) -> Option<(PathBuf, Self)> {
        let [python, file, arguments @ ..] = &self.arguments[..] else { return None };
        let is_plain = ["python", "python3"].contains(&python.as_str()) && file.ends_with(".py");
        let script = (PathBuf::from(file), Self { arguments: arguments.to_vec(), ..self.clone() });
        Some(script).filter(|(file, _)| is_plain && file.is_file())
    }

    /// For an input that is no script.
    pub fn ensure_none_given(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            *self == Self::default(),
            "`--gpu`, `--gpu-memory`, `--gpus`, `--rank`, `--steps`, `--allow-writes`, `--allow-network`, `--no-weights` and `--` are for a script (.py), a notebook or a command"
        );
        Ok(())
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim_end_matches('s').trim().parse::<f64>().unwrap_or(0.0);
    match Duration::try_from_secs_f64(seconds) {
        Ok(duration) if seconds > 0.0 => Ok(duration),
        _ => Err("expected a number of seconds above zero".to_owned()),
    }
}
