//! The book's lesson on each cause, for someone who has no workbook to look in.
//!
//! The pages say what they teach, and a test of the grader holds this list to them.

use analysis::why::{Cause, Lesson};

const REPOSITORY: &str = env!("CARGO_PKG_REPOSITORY");

pub fn on(cause: Cause) -> Option<Lesson> {
    let (title, page) = match cause {
        Cause::ChainedGraph => ("01 A little more with every step", "exercises/lost_detach.md"),
        Cause::KeptGraphs => ("06 Sixteen numbers, 368 MiB", "exercises/kept_outputs.md"),
        Cause::KeptScalars => ("05 A slow drip", "exercises/loss_list.md"),
        Cause::RetainedGraph => ("07 Two heads, half a megabyte", "exercises/retained_graph.md"),
        Cause::SmallView => ("17 The sums do not add up", "exercises/small_view.md"),
        Cause::GraphCycle => ("02 Still there when training is over", "exercises/stored_output.md"),
        Cause::ObjectCycle => ("03 One stair for each fold", "exercises/lingering_scheduler.md"),
        Cause::Hooks => ("18 Each epoch costs more than the last", "exercises/forgotten_hooks.md"),
        Cause::Traceback => ("33 The second try fails too", "exercises/second_try.md"),
        Cause::Cache => ("Python's own traps: A cache that keeps its keys", "python.md"),
        Cause::AutocastCache => {
            ("29 Half the precision, more memory", "exercises/half_precision.md")
        }
        Cause::HostCache => {
            ("16 Killed, with both GPUs half empty", "exercises/traced_replicas.md")
        }
        Cause::NeedlessGraph => ("11 A spike at every validation", "exercises/eval_with_graph.md"),
        Cause::NamedActivation => {
            ("13 Inference that grows with depth", "exercises/shadowed_activations.md")
        }
        Cause::GrowingSizes => {
            ("21 Flat in the log, rising on the card", "exercises/growing_batches.md")
        }
        Cause::Fragmentation => {
            ("22 Out of memory, with room to spare", "exercises/pinned_segments.md")
        }
        Cause::TooLarge => ("04 Dead at the seventh candidate", "exercises/model_churn.md"),
        Cause::GradientsTwice => ("35 It fitted on one GPU", "exercises/two_replicas.md"),
        Cause::ReplicatedState => ("36 Four GPUs, and no more room", "exercises/more_cards.md"),
        Cause::LargeUnit => ("37 Small between steps", "exercises/sharded_model.md"),
        Cause::UnreducedGradients => {
            ("38 Smaller batches, and a higher peak", "exercises/long_accumulation.md")
        }
        Cause::WholeModel => {
            ("39 The steps fit, and the job does not", "exercises/first_and_last_minute.md")
        }
        Cause::ManyInFlight => {
            ("40 Small micro-batches, and no less memory", "exercises/four_stages.md")
        }
        Cause::GatheredLogits => ("41 The widest layer, split four ways", "exercises/wide_head.md"),
    };
    let page = format!("book/src/{page}");
    let address = match REPOSITORY.trim_end_matches('/').trim_end_matches(".git") {
        "" => format!("{page} of the Leaklings repository"),
        repository => format!("{repository}/blob/HEAD/{page}"),
    };
    Some(Lesson { cause, title: title.to_owned(), page, address })
}
