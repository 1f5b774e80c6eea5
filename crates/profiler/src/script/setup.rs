//! What a probe will run, and on what, in a form that is the same in any checkout of the project.

use super::Probe;
use analysis::gate::Setup;
use std::path::Path;

impl Probe {
    /// As far as it is known before the run.
    pub fn setup(&self) -> Setup {
        let words = Vec::from_iter(self.program.words.iter().map(|word| from_here(word)));
        let (mut launcher, script, arguments) = match &self.program.script {
            Some(_) => (Vec::new(), Some(from_here(&self.program.name)), words),
            None => match words.iter().position(|word| word.ends_with(".py")) {
                Some(at) => {
                    (words[..at].to_vec(), Some(words[at].clone()), words[at + 1..].to_vec())
                }
                None => (words, None, Vec::new()),
            },
        };
        if let Some(program) = launcher.first_mut() {
            *program = files::name_of(Path::new(program));
        }
        let without_a_root = |script: String| match Path::new(&script) {
            path if path.has_root() => files::name_of(path),
            _ => script.replace(std::path::MAIN_SEPARATOR, "/"),
        };
        Setup {
            launcher,
            script: script.map(without_a_root),
            arguments,
            pytorch: Some(self.python.pytorch().to_owned()),
            simulated: self.is_simulated,
            card: self.request.gpu.map(|card| card.name.to_owned()),
            gpu_memory: self.request.gpu_memory,
            gpus: self.request.gpus,
            steps: self.request.steps,
            ranks: None,
        }
    }
}

/// `./data` and `$PWD/data` are both `data`, and so they are after `--data=`.
fn from_here(word: &str) -> String {
    let (option, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
    let value = files::shown(Path::new(value));
    format!("{option}{}", value.strip_prefix("./").unwrap_or(&value))
}
