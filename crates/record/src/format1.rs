//! The record as the lab of release 0.1 writes it. It has the engine's own error text and whole
//! backtraces, so the words and the type names here are those of that release, and never change.

use crate::{Aftermath, Event, HeapBlock, Origin, Sample, Training, backtrace};
use serde::Deserialize;

/// The events that have changed since. All others are read as they are.
#[derive(Deserialize)]
enum OldEvent {
    End {
        sample: Sample,
        training: Training,
        failure: Option<Failure>,
    },
    Aftermath {
        last_words: Vec<(Origin, String)>,
        cycles: Vec<Cycle>,
        survivors: Vec<u64>,
        heap: Vec<(u64, String)>,
    },
}

#[derive(Deserialize)]
struct Failure {
    out_of_memory: bool,
    message: String,
}

#[derive(Deserialize)]
struct Cycle {
    role: String,
    type_name: String,
    origin: Origin,
    held_its_owner: bool,
    freed: Vec<u64>,
}

/// One line of such a record, as today's lab would have written it.
pub fn event(line: &str) -> Option<Event> {
    match serde_json::from_str(line) {
        Ok(OldEvent::End { failure: Some(failure), .. }) if failure.is_the_devices() => {
            Some(Event::NoDevice(failure.message))
        }
        Ok(OldEvent::End { sample, training, failure }) => {
            Some(Event::End { sample, training, failure: failure.map(Failure::upgrade) })
        }
        Ok(OldEvent::Aftermath { last_words, cycles, survivors, heap }) => {
            let holder = |(origin, trace): (Origin, String)| {
                (origin, backtrace::holder_types(&trace, engine_names))
            };
            let block = |(bytes, trace): (u64, String)| HeapBlock {
                bytes,
                lines: backtrace::own_lines(&trace),
            };
            Some(Event::Aftermath(Aftermath {
                whereabouts: Vec::new(),
                held_in: last_words.into_iter().map(holder).collect(),
                cycles: cycles.into_iter().map(Cycle::upgrade).collect(),
                survivors,
                heap: heap.into_iter().map(block).collect(),
            }))
        }
        Err(_) => Event::from_line(line),
    }
}

impl Failure {
    fn is_the_devices(&self) -> bool {
        let words =
            ["the machine's capacity used up", "the CUDA driver could not", "cuBLAS failed"];
        words.iter().any(|words| self.message.contains(words))
    }

    fn upgrade(self) -> crate::Failure {
        let shortage = self.out_of_memory.then(|| self.message.replacen(" out of memory:", "", 1));
        crate::Failure { message: self.message, shortage, failed_request: None }
    }
}

impl Cycle {
    fn upgrade(self) -> crate::Cycle {
        let Self { role, type_name, origin, held_its_owner, freed } = self;
        let name = backtrace::code_name(&type_name, engine_names);
        crate::Cycle { role, name, origin, held_its_owner, freed }
    }
}

fn engine_names(name: &str) -> Option<&str> {
    const PRIVATE: &str = "Tensor Variable Kind Edge Slot Custom Callback HookList State Parameter";
    if name == "Node" {
        return Some("a graph node");
    }
    (!PRIVATE.split(' ').any(|private| private == name)).then_some(name)
}
