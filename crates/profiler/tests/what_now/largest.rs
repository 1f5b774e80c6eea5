//! `fit --vary`. The search's own rules are tested in `analysis`, on made-up jobs.

use crate::project::{Output, Project, python, repository};
use needs::needs;
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

fn with_the_scripts() -> Project {
    let project = Project::new();
    for file in files::entries(&repository().join("pytorch/test_scripts/largest")).unwrap() {
        project.write(&files::name_of(&file), std::fs::read(&file).unwrap());
    }
    project
}

/// Checks the answer against `why`, which shares no process with the search. Returns its text too.
#[track_caller]
fn why_agrees(range: &str, job: &str) -> (Value, String) {
    let project = with_the_scripts();
    let answer = project.run(&format!("fit --json --vary N={range} {job}")).expect(0, &[]).json();
    let text = answer["text"].to_string();
    let largest = answer["largest"].as_u64().unwrap();
    let step = range.split_once(':').map_or(1, |(_, step)| step.parse().unwrap());
    let why = |value: u64| {
        project.run(&format!("why --json {}", job.replace("{N}", &value.to_string()))).json()
    };
    let fitting = why(largest);
    assert_eq!(fitting["fit"]["answer"], "fits", "{job}: {text}");
    if fitting["verdict"] == "steady" {
        assert_eq!(fitting["summary"]["peak_allocated"], answer["summary"]["peak_allocated"]);
    }
    assert_ne!(why(largest + step)["fit"]["answer"], "fits", "{job}: {text}");
    (answer, text)
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_late_peak_decides_and_no_run_sees_the_files_of_another() {
    let (answer, text) = why_agrees("1..512", "late_evaluation.py --gpu-memory 1GiB -- {N}");
    assert!(answer["is_monotonic"] == true && text.contains("runs out"), "{text}");
}

#[needs(pytorch)]
#[test]
fn a_crash_at_one_value_is_named_and_passed() {
    let (_, text) = why_agrees("1..512", "--gpu t4 -- python convolutions.py {N}");
    for words in ["With N = 1 the job fails", "more than 1 value per channel", "convolutions.py:13"]
    {
        assert!(text.contains(words), "{text}");
    }
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn why_agrees_for_other_kinds_of_job() {
    for (range, job) in [
        ("1..512", "encoder.py --gpu l4 -- {N} 256"),
        ("128..16384:128", "encoder.py --gpu rtx4090 -- 16 {N}"),
        ("16..65536", "attention.py --gpu h100 -- {N}"),
        ("256..32768", "width.py --gpu-memory 8GiB -- {N}"),
        ("1..512", "leak.py --gpu t4 -- {N}"),
        ("1..512", "retry.py --gpu-memory 1GiB -- {N}"),
        ("1..512", "generation.py --gpu-memory 8GiB -- {N}"),
        ("1..512", "--gpu a100-40gb -- torchrun --nproc-per-node 8 sharded.py {N}"),
    ] {
        why_agrees(range, job);
    }
}

/// Forks of one interpreter would all have the first rank's `COPIES`.
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_library_that_reads_its_rank_as_it_is_imported_is_not_shared() {
    let project = Project::new();
    project.write("site-packages/by_rank.py", "import os\nCOPIES = 1 + int(os.environ['RANK'])");
    let script = "import by_rank, os, sys, torch\n\
                  torch.cuda.set_device(int(os.environ['LOCAL_RANK']))\n\
                  for _ in range(3):\n    \
                  torch.empty(by_rank.COPIES * int(sys.argv[1]) << 26, device='cuda')";
    project.write("train.py", script);
    let mut command = project.command("fit --json --gpu-memory 900MiB --vary N=1..3 --python");
    command.arg(python()).args("-- torchrun --nproc-per-node 2 train.py {N}".split(' '));
    command.env("PYTHONPATH", project.root.join("site-packages"));
    assert_eq!(Output::of(&mut command).expect(0, &[]).json()["largest"], 1);
}

#[needs(pytorch)]
#[test]
fn there_is_no_answer_where_nothing_fits_or_the_job_keeps_failing() {
    let project = Project::new();
    let script = "import sys, torch\ntorch.empty(int(sys.argv[1]) << 20, device='cuda')\nassert not 3 <= int(sys.argv[1]) <= 100";
    project.write("train.py", script);
    let fit = |range| project.run(&format!("fit train.py --gpu-memory 1GiB --vary {range}"));

    let output = fit("N=300..400 --json -- {N}")
        .expect(1, &["No N that was tried fits 1 GiB, not even 300"]);
    assert!(output.json()["largest"].is_null());
    let words = ["The largest N that fits 1 GiB is unknown", "AssertionError", "train.py:3"];
    fit("N=1..100 -- {N}").expect(1, &words);
    project.run("fit train.py --vary N=1..9 -- {N}").expect(2, &["there is no card to fit"]);
}

#[needs(pytorch)]
#[test]
fn a_fit_that_is_not_monotonic_is_said_to_be() {
    let project = Project::new();
    let script = "import sys, torch\nn = int(sys.argv[1])\ntorch.empty((n if n < 300 else n // 8) << 20, device='cuda')";
    project.write("train.py", script);
    let output = project.run("fit train.py --gpu-memory 1GiB --vary N=1..512 -- {N}");
    output.expect(0, &["fits 1 GiB is 512", "top of the range", "not monotonic"]);
}

#[needs(pytorch)]
#[test]
fn ctrl_c_gives_what_is_known_and_no_answer() {
    let project = with_the_scripts();
    let mut command = project.command("fit attention.py --gpu t4 --vary N=16..65536 --python");
    command.arg(python()).args(["--", "{N}"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut search = command.spawn().unwrap();
    let mut progress = BufReader::new(search.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().starts_with("N = 16")));
    Command::new("sh").args(["-c", &format!("kill -INT {}", search.id())]).status().unwrap();

    let output = search.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(2) && text.contains("The search was stopped"), "{text}");
}

#[test]
fn bad_usage_is_told_before_anything_runs() {
    let run = |arguments| Output::of(&mut Project::new().command(arguments));
    run("fit --vary B=1..8 train.py -- --batch {N}")
        .expect(2, &["`{B}` is not in the job's arguments"]);
    run("fit --vary B=8..1 train.py -- {B}").expect(2, &["the lower end comes first"]);
    run("fit --vary 1..8 train.py -- {B}").expect(2, &["expected NAME=LOW..HIGH"]);
}
