//! What a job's figures cannot tell: why its script stopped, and what the run left out.

use super::job::Report;
use super::paths::quote;
use crate::render::excerpt;
use crate::render::{Line, Tone, count};
use crate::why::Input;
use record::Place;
use record::script::Ending;

const OUTPUT_LINES: usize = 24;

impl Report<'_> {
    /// Where a script stopped, what it had printed, and what may help.
    pub(super) fn failure(&self) -> Vec<Line> {
        let (Some(script), Input::Script { output, is_simulated, .. }) =
            (&self.diagnosis.script, &self.diagnosis.input)
        else {
            return Vec::new();
        };
        let (message, places) = match &script.ending {
            Ending::Raised { message, places } => (message.as_str(), places),
            Ending::TimedOut { places } => ("", places),
            _ => return Vec::new(),
        };
        let mut lines = self.quotes(places);
        let mentions =
            |words: &[&str]| words.iter().any(|word| message.to_lowercase().contains(word));
        let advice = match script.ending {
            _ if mentions(&["no module named"]) => {
                "`--python` names the Python that has the script's packages."
            }
            _ if mentions(&["this run has no keyboard"]) => {
                "Have the script take the answer from an argument, after `--`, or from the environment."
            }
            _ if mentions(&["bdbquit"]) => {
                "A debugger has no keyboard in this run. Take that line out."
            }
            _ if !is_simulated => "",
            _ if mentions(&["invalid device", "device ordinal", "you requested gpu"]) => {
                "`--gpus` sets how many GPUs are simulated."
            }
            _ if mentions(&["cuda error", "cuda driver", "died of"]) => {
                "CUDA code that is not PyTorch's own cannot be simulated. Switch that part off, or use a GPU."
            }
            _ if !script.has_read_made_up && self.has_ranks_that_were_not_run() => {
                "If it does not fail on GPUs: the ranks that were not run send what the last one that was run sends."
            }
            _ if !script.has_read_made_up => "",
            Ending::TimedOut { .. } => {
                "If it is waiting for a value: in a simulated run, whatever is computed from a large tensor is made up."
            }
            _ => {
                "If it does not fail on a GPU: in a simulated run, whatever is computed from a large tensor is made up."
            }
        };
        if !advice.is_empty() {
            lines.extend(self.text(Tone::Plain, advice));
        }
        if !output.trim().is_empty() {
            lines.push(Tone::Faint.line("It printed:"));
            lines.extend(excerpt(output, OUTPUT_LINES));
        }
        lines
    }

    fn has_ranks_that_were_not_run(&self) -> bool {
        self.diagnosis.ranks.as_ref().is_some_and(|ranks| ranks.all.len() < ranks.world)
    }

    /// Where the holders are missing, why; and then what the figures leave out.
    pub(super) fn limits(&self) -> Vec<Line> {
        let diagnosis = self.diagnosis;
        let mut lines = Vec::new();
        if diagnosis.script.is_some() && diagnosis.has_run() && diagnosis.explanation().is_none() {
            let text =
                "The second run, which looks for the holders, did not do what the first did.";
            lines.extend(Tone::Faint.wrapped("· ", text, self.width));
        }
        [lines, self.caveats()].concat()
    }

    pub(super) fn caveats(&self) -> Vec<Line> {
        let note = |text: &str| Tone::Faint.wrapped("· ", text, self.width);
        let (Some(script), Input::Script { is_simulated, .. }) =
            (&self.diagnosis.script, &self.diagnosis.input)
        else {
            return note(
                "A snapshot says where each block was made. It cannot name what holds it: for that, give `why` the script.",
            );
        };
        let mut lines = Vec::new();
        let died_of_it = usize::from(matches!(script.ending, Ending::OutOfMemory { .. }));
        if script.ooms > died_of_it {
            let caught = count(script.ooms - died_of_it, "time");
            lines.extend(Tone::Plain.wrapped(
                "· ",
                &format!("It ran out of memory {caught}, and went on."),
                self.width,
            ));
        }
        for caveat in &script.caveats {
            lines.extend(Tone::Plain.wrapped("· ", &caveat.text, self.width));
            lines.extend(self.quotes(&caveat.places));
        }
        if *is_simulated {
            lines.extend(note(
                "This run was simulated. The bytes are PyTorch's own, but for cuDNN's workspace and the CUDA context, \
                 which are estimates. Only small tensors have real values.",
            ));
        }
        lines
    }

    fn quotes(&self, places: &[Place]) -> Vec<Line> {
        places.iter().take(3).filter_map(|place| quote(self.code, place, 2)).collect()
    }
}
