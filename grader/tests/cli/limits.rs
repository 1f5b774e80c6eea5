//! Programs that go wrong.

use crate::workbook::Workbook;

#[track_caller]
fn assert_verdict(
    code: &str,
    flags: &str,
    verdict: &str,
    words: &[&str],
) -> Option<serde_json::Value> {
    let workbook = Workbook::with(&[1])?;
    let entry = workbook.check(&workbook.solution_with(code), flags);
    let text = format!("{} {} {}", entry["findings"], entry["compiler_message"], entry["output"]);
    assert!(
        entry["verdict"] == verdict && words.iter().all(|word| text.contains(word)),
        "{}: {text}",
        entry["verdict"]
    );
    Some(entry)
}

#[test]
fn a_syntax_error_shows_rustcs_message() {
    assert_verdict("let x = ;", "", "compile_error", &["expected expression", "main.rs:57:13"]);
}

#[test]
fn a_panic_shows_its_message_and_line_and_keeps_its_curve() {
    let entry = assert_verdict(
        "if STEPS > 0 { panic!(\"too hot\") }",
        "",
        "crashed",
        &["too hot", "main.rs:57"],
    );
    let Some(entry) = entry else { return };
    assert_eq!(entry["curve"]["samples"].as_array().unwrap().len(), 31);
}

#[test]
fn an_error_an_exit_and_a_stack_overflow_are_crashes() {
    assert_verdict(
        "response.matmul(&response)?;",
        "",
        "crashed",
        &["matmul: cannot multiply [64, 1] by [64, 1]", "main.rs:57"],
    );
    assert_verdict("if STEPS > 0 { std::process::exit(0) }", "", "crashed", &["ended before"]);
    assert_verdict(
        "fn down(n: u64) -> u64 { down(n + 1) + 1 } down(0);",
        "",
        "crashed",
        &["overflowed its stack"],
    );
}

#[test]
fn endless_printing_times_out_and_is_cut_to_its_head_and_tail() {
    let endless = "for n in 0_u64.. { println!(\"line {n} of many\") }";
    let entry = assert_verdict(
        endless,
        "--timeout 3",
        "timeout",
        &["after 3 s", "--timeout", "line 0 of many", "left out"],
    );
    let Some(entry) = entry else { return };
    assert!(entry["output"].as_str().unwrap().len() < 40_000);
}

#[test]
fn printing_and_reading_stdin_change_no_verdict() {
    let chatty = "println!(\"{{\\\"End\\\": 1}} hello\"); dbg!(&response); std::io::stdin().read_line(&mut String::new())?;";
    assert_verdict(chatty, "", "fixed", &["hello", "Tensor([64, 1], f32, cpu:0)"]);
}

#[test]
fn eating_host_memory_is_stopped_at_the_limit() {
    let hoard = "let mut hoard = Vec::new(); while STEPS > 0 { hoard.push(vec![1_u8; 1 << 20]) }";
    assert_verdict(hoard, "--memory-limit 100MiB", "out_of_memory", &["100 MiB of host memory"]);
    if cfg!(target_os = "linux") {
        let Some(workbook) = Workbook::with(&[1]) else { return };
        let without_the_lab = workbook.check(
            &format!("const STEPS: u8 = 1; fn main() {{ {hoard} }}"),
            "--memory-limit 100MiB",
        );
        assert_eq!(without_the_lab["verdict"], "out_of_memory");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_process_outlives_the_grader_even_when_it_is_killed() {
    use crate::workbook::{MAIN, eventually};
    use std::fs;
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let ids = workbook.scratch.path().join("ids");
    let start_a_child = format!(
        "let child = std::process::Command::new(\"sleep\").arg(\"600\").spawn()?;
         std::fs::write({ids:?}, format!(\"{{}} {{}}\", child.id(), std::process::id()))?;"
    );
    let is_running = |id: &str| {
        fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
    };
    let listed = || fs::read_to_string(&ids).unwrap_or_default();
    let all_gone = || {
        eventually(listed, || {
            listed().split(' ').count() == 2 && !listed().split(' ').any(is_running)
        })
    };

    assert_eq!(workbook.check(&workbook.solution_with(&start_a_child), "")["verdict"], "fixed");
    all_gone();

    fs::remove_file(&ids).unwrap();
    workbook.write(
        MAIN,
        workbook
            .solution_with(&format!("{start_a_child} while STEPS > 0 {{ std::thread::park() }}")),
    );
    let mut grader = workbook.command(&["check", "--timeout", "600"]).spawn().unwrap();
    eventually(listed, || listed().contains(' '));
    assert!(listed().split(' ').all(is_running));
    grader.kill().and_then(|()| grader.wait()).unwrap();
    all_gone();
}
