//! Memory snapshots. These tests need no Python.

use super::{Project, case, holders_add_up, read_json, says, text_of};
use crate::workbook::{Output, Workbook};
use serde_json::{Value, json};

fn ask(project: &Project, name: &str) -> Value {
    let mut command = project.command(&format!("why {name} --json"));
    Output::of(command.env("PATH", "")).expect(0, &[]).json()
}

fn with_cases() -> Project {
    let project = Project::new();
    for name in ["leak.pickle", "no_optimizer.pickle", "fragmented.pickle"] {
        project.copy(&case("snapshots").join(name), name);
    }
    project
}

#[test]
fn a_snapshot_and_its_export_give_pytorchs_own_figures() {
    let project = with_cases();
    for (name, figures) in read_json(&case("snapshots/expect.json")).as_object().unwrap() {
        project.run(&format!("export {name}.pickle --out copy.pickle")).expect(0, &[]);
        for file in [&format!("{name}.pickle"), "copy.pickle"] {
            let answer = ask(&project, file);
            for (figure, bytes) in figures.as_object().unwrap() {
                assert_eq!(&answer["summary"][figure], bytes, "{figure} of {name}");
            }
            assert_eq!(answer["summary"]["peak_allocated"], Value::Null);
            says(&answer, &["It cannot name what holds it"]);
            holders_add_up(&answer);
        }
    }
}

#[test]
fn it_names_the_users_line_that_piles_up_or_pins() {
    let project = with_cases();
    let leak = ask(&project, "leak.pickle");
    assert_eq!(leak["summary"]["growth_per_step"], 128 * 512 * 4);
    says(&leak, &["✗ grows", "8 steps", "record.py:27, 8 × 256 KiB", "made by backward's thread"]);
    assert!(!text_of(&leak).contains("site-packages"));
    says(
        &ask(&project, "no_optimizer.pickle"),
        &["✓ steady", "7 steps", "record.py:37, 2 × 4 MiB"],
    );
    let pinned =
        ["✗ out_of_memory", "in pieces", "each pinned by 2 MiB from fragmented() at record.py:50"];
    says(&ask(&project, "fragmented.pickle"), &pinned);
}

fn summary_of_loop(name: &str) -> (Value, Value) {
    let project = Project::new();
    project.copy(&case(&format!("snapshots/loops/{name}.pickle")), "loop.pickle");
    let answer = ask(&project, "loop.pickle");
    (answer["verdict"].clone(), answer["summary"].clone())
}

#[test]
fn layers_tokens_and_parameters_are_not_steps() {
    for (name, steps) in [
        ("one_forward_pass", None),
        ("one_pass_with_a_scalar_in_each_layer_without_stacks", None),
        ("one_pass_through_a_sequential", None),
        ("layers_called_by_the_script", None),
        ("one_backward_pass", None),
        ("one_generation", None),
        ("tokens_decoded_by_the_script", None),
        ("parameters_made", None),
        ("parameters_moved", None),
        ("parameters_updated_by_the_script", None),
        ("an_optimizer_for_each_parameter", Some(1)),
    ] {
        let (verdict, summary) = summary_of_loop(name);
        assert_eq!(summary["steps"].as_u64(), steps, "{name}");
        assert_ne!(verdict, "grows", "{name}");
    }
}

#[test]
fn a_leak_in_a_loop_with_no_optimizer_is_found() {
    let (logits, activation) = (32 * 100 * 4, 32 * 64 * 4);
    // The tokens, the embedding, and each block's ReLU and sum.
    let graph = |blocks: u64| 32 * 8 + activation + blocks * 5 * activation;
    for (name, steps, growth) in [
        ("outputs_kept", 8, logits),
        ("outputs_kept_of_one_input", 8, activation),
        ("graphs_kept_of_one_input", 8, graph(4) - 32 * 8 + logits),
        ("losses_summed", 8, graph(1)),
        ("outputs_scored_and_kept_without_stacks", 8, logits),
        ("replies_kept", 8, 3 * logits),
        ("many_outputs_kept_without_stacks", 130, logits),
    ] {
        let (verdict, summary) = summary_of_loop(name);
        assert_eq!(verdict, "grows", "{name}");
        assert_eq!([&summary["steps"], &summary["growth_per_step"]], [steps, growth], "{name}");
    }
}

#[test]
fn an_old_snapshot_has_its_frames_in_a_history_and_its_text_stays_text() {
    let frames = json!([{ "filename": "C:\\work\\<b>\u{1b}[2J.py", "line": 7, "name": "step" }]);
    let used = json!({ "size": 1024, "state": "active_allocated", "history": [{ "real_size": 1000, "frames": frames }] });
    let blocks = json!([used, { "size": 3072, "state": "inactive" }]);
    let old = json!({ "segments": [{ "device": 0, "address": 4096, "total_size": 4096, "blocks": blocks }] });
    let project = Project::new();
    project.write("old.pickle", serde_pickle::to_vec(&old, Default::default()).unwrap());

    let summary = &ask(&project, "old.pickle")["summary"];
    assert_eq!([&summary["end_allocated"], &summary["end_reserved"]], [1024, 4096]);
    assert_eq!(summary["peak_requested"], Value::Null);
    let printed = project.run("why old.pickle").expect(0, &["no history", "1000 B", ".py:7"]);
    assert!(!printed.stdout.contains('\x1b'));
    project.run("report old.pickle --out page.html").expect(0, &[]);
    let page = std::fs::read_to_string(project.root.join("page.html")).unwrap();
    assert!(page.contains("&#60;b&#62;") && !page.contains("<b>"));
}

#[test]
fn an_exercises_export_can_be_asked_about() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.run("export 1 --out run.pickle").expect(0, &[]);
    workbook.run("why run.pickle").expect(0, &["30 steps", "grows 321 KiB a step", "main.rs:49"]);
}

#[test]
fn a_damaged_foreign_or_oversized_file_is_refused_and_nothing_in_it_is_run() {
    let project = with_cases();
    let whole = std::fs::read(project.root.join("leak.pickle")).unwrap();
    let deep = [&b"\x80\x04"[..], &b"]".repeat(100), &b"a".repeat(99), b"."].concat();
    for (bytes, cause) in [
        (&b""[..], "it is empty"),
        (&whole[..whole.len() / 2], "cut short"),
        (b"PK\x03\x04", "`torch.save`"),
        (b"\x1f\x8b\x08", "gunzip"),
        (b"step,loss\n", "not a pickle"),
        (b"\x80\x04K\x07.", "no `segments`"),
        (b"\x80\x02cos\nmkdir\nX\x03\0\0\0ran\x85R.", "Nothing in it was run"),
        (&deep, "limit of 32 levels"),
    ] {
        project.write("bad.pickle", bytes);
        project.run("why bad.pickle").expect(2, &["bad.pickle", cause, "_dump_snapshot"]);
    }
    assert!(!project.root.join("ran").exists());

    // The file has a hole, so it takes no space.
    #[cfg(unix)]
    {
        std::fs::File::create(project.root.join("bad.pickle")).unwrap().set_len(3 << 30).unwrap();
        project.run("why bad.pickle").expect(2, &["larger than the limit of 2 GiB"]);
    }
    project.run("why leak.pickle --steps 3").expect(2, &["are for a script"]);
}
