//! The exercises that the tests were written for. An instructor may remove or renumber any of them,
//! and the tests that need it are then skipped.

use std::io::Write;
use std::path::Path;

const SLUGS: &str = "lost_detach stored_output lingering_scheduler model_churn loss_list kept_outputs \
    retained_graph hidden_state running_average replay_buffer eval_with_graph frozen_branch \
    shadowed_activations summed_microbatches late_zero_grad traced_replicas small_view \
    forgotten_hooks resumed_checkpoint hook_cycle growing_batches pinned_segments \
    crowded_device fit_the_budget large_vocabulary long_context long_evaluation long_reply \
    half_precision small_adapter first_update deep_finetune second_try small_gpt \
    two_replicas more_cards sharded_model long_accumulation first_and_last_minute four_stages \
    wide_head four_cards";

pub fn folder_of(number: u32) -> String {
    format!("{number:02}_{}", SLUGS.split(' ').nth(number as usize - 1).unwrap())
}

pub fn numbers() -> impl Iterator<Item = u32> {
    1..=SLUGS.split(' ').count() as u32
}

pub fn has(number: u32) -> bool {
    let folder = folder_of(number);
    let exercises = Path::new(env!("CARGO_MANIFEST_DIR")).join("../exercises");
    let is_there = exercises.join(&folder).exists();
    if !is_there {
        let reason = format!("the workbook has no {folder}");
        assert!(std::env::var_os("TEST_REQUIRE_ALL").is_none(), "{reason}");
        let thread = std::thread::current();
        // Not `eprintln!`, which the test harness would hide.
        let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap());
    }
    is_there
}

/// Of what is slow to try, every sixth is tried, unless `TEST_ALL` is set.
pub fn sample<T>(all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    all.into_iter().step_by(if std::env::var_os("TEST_ALL").is_some() { 1 } else { 6 })
}
