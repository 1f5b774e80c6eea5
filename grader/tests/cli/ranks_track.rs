//! Distributed exercises on the PyTorch track.

use crate::pytorch_track::{MAIN, SOLUTION, marks, run};
use crate::workbook::Workbook;
use needs::needs;
use serde_json::Value;
use std::fs;

const SCHEMES: &str = include_str!("programs/ranks.py");
const COLLECTIVES: &str = include_str!("programs/collectives.py");

fn scheme(name: &str) -> String {
    format!("{SCHEMES}\nlab.run({name})\n")
}

/// Its third step runs this statement, which is on line 6.
fn with_a_step(statement: &str) -> String {
    format!(
        "import lab, os, sys, torch, torch.distributed as dist
def train():
    rank, x = dist.get_rank(), torch.ones(4, device='cuda')
    for step in lab.steps(range(4)):
        if step == 2:
            {statement}
        dist.all_reduce(x)
lab.run(train)
"
    )
}

/// Its first exercise leaks on the last rank. The budgets leave room for every scheme.
fn with_ranks(ranks: usize) -> Option<Workbook> {
    let workbook = Workbook::with(&[1])?;
    let settings = format!(
        "devices = {:?}\ndistributed = true\nbudget = \"16 MiB\"\n\
         [costs]\nextra_traffic = \"64 MiB\"\nextra_host_peak = \"8 MiB\"\narithmetic = 5",
        vec!["64 MiB"; ranks]
    );
    workbook.edit("exercises/01_lost_detach/exercise.toml", "devices = [\"1 GiB\"]", &settings);
    for (parent, folder) in [("exercises", "src"), ("solutions", "src"), ("exercises", "reference")]
    {
        fs::remove_dir_all(workbook.root.join(parent).join("01_lost_detach").join(folder)).unwrap();
    }
    workbook.write(MAIN, scheme("leaky"));
    workbook.write(SOLUTION, scheme("ddp"));
    run(&workbook, "bless 1 -j 1").expect(0, &["recorded"]);
    Some(workbook)
}

/// Each case is a program, its verdict, and words of its reason. A marking runs them in its sandbox.
#[track_caller]
fn expect_marks(workbook: &Workbook, cases: &[(String, &str, &str)]) {
    let programs = Vec::from_iter(cases.iter().map(|(program, ..)| program.clone()));
    for ((program, verdict, words), mark) in
        cases.iter().zip(marks(workbook, &programs, "--only 1 -j 1"))
    {
        let name = program.lines().last().unwrap();
        assert_eq!(mark["verdict"], *verdict, "{name} {words}: {mark}");
        assert!(mark["reason"].as_str().unwrap_or("").contains(words), "{name} {words}: {mark}");
    }
}

fn check(workbook: &Workbook, program: &str) -> Value {
    workbook.write(MAIN, program);
    run(workbook, "check 1 --json").json()["exercises"][0].take()
}

#[needs(pytorch)]
#[test]
fn ranks_train_one_model_and_their_mistakes_get_their_lines() {
    let Some(workbook) = with_ranks(3) else { return };
    let crashes = [
        ("1 / (rank - 2)", "ZeroDivisionError on rank 2: division by zero (at pytorch/main.py:6)"),
        (
            "rank and dist.barrier()",
            "rank 0 is in `all_reduce` of SUM (at pytorch/main.py:7); \
             ranks 1 and 2 are in `barrier` (at pytorch/main.py:6)",
        ),
        (
            "dist.broadcast(x[rank:], 0)",
            "rank 0 gives 4 values of float32 (at pytorch/main.py:6), and rank 1 expects 3",
        ),
        ("rank == 1 and dist.recv(x, 0)", "rank 1 is in `recv` from rank 0 (at pytorch/main.py:6)"),
        ("rank == 1 and dist.isend(x, 0)", "which rank 0 never receives"),
        (
            "dist.send(x, (rank + 1) % 3); dist.recv(x, (rank - 1) % 3)",
            "rank 0 is in `send` to rank 1 (at pytorch/main.py:6); rank 1 is in `send` to rank 2",
        ),
        ("if rank == 0: break", "rank 0 is finished, after `all_reduce` (at pytorch/main.py:7)"),
        ("x.to('cuda:0')", "on rank 1: cuda:0 is another rank's GPU"),
    ];
    let mut cases = Vec::from_iter(crashes.map(|(it, words)| (with_a_step(it), "crashed", words)));
    cases.extend([
        (with_a_step("x.repeat(1 + rank * 2**24)"), "out_of_memory", "repeat on rank 1"),
        (scheme("fsdp_from_meta"), "fixed", ""),
        (scheme("one_forward_one_backward"), "fixed", ""),
        // Each rank trains on its own part of the batch, and they never compare notes.
        (
            scheme("alone").replace("(model), batches())", "(model), own_batches())"),
            "wrong_results",
            "",
        ),
        // It has other steps, but it has not raised.
        (format!("{COLLECTIVES}\nlab.run(all_of_them)\n"), "wrong_results", "step"),
    ]);
    expect_marks(&workbook, &cases);
    run(&workbook, "why 1").expect(0, &["device 2", "kept[*] (in leaky)"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn every_scheme_trains_as_one_process_does() {
    let Some(workbook) = with_ranks(4) else { return };
    let schemes = "alone ddp_with_views zero fsdp first_fsdp fsdp_from_meta hybrid gpipe \
                   one_forward_one_backward tensor_parallel";
    let mut cases = Vec::from_iter(schemes.split(' ').map(|name| (scheme(name), "fixed", "")));
    // Untying FSDP's own cycles must not free a model that the program keeps.
    cases.push((scheme("lambda: globals().update(kept=first_fsdp())"), "left_behind", ""));
    expect_marks(&workbook, &cases);

    // Half precision rounds differently, so these two are compared with each other.
    workbook
        .write(MAIN, scheme("leaky").replace(" fit(model, new", " fit(in_bfloat16(model), new"));
    workbook.write(SOLUTION, scheme("ddp_in_bfloat16"));
    run(&workbook, "bless 1").expect(0, &["recorded"]);
    expect_marks(&workbook, &[(scheme("fsdp_in_bfloat16"), "fixed", "")]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn traffic_is_counted_as_the_engine_counts_it() {
    let Some(workbook) = with_ranks(4) else { return };
    let traffic = |statement| {
        let entry = check(&workbook, &with_a_step(statement));
        entry["costs"]["traffic"]["spent"].as_u64().unwrap_or_else(|| panic!("{entry}"))
    };
    // `x` has 16 bytes.
    let usual = traffic("pass");
    assert_eq!(usual, 4 * (2 * 3 * 16));
    for (statement, bytes) in [
        ("dist.broadcast(x, 1)", 3 * 16),
        ("dist.all_gather_into_tensor(x, x[rank:][:1])", 3 * 16),
        ("dist.reduce_scatter_tensor(x[rank:][:1], x)", 3 * 16),
        ("rank < 2 and (dist.send if rank else dist.recv)(x, 1 - rank)", 16),
    ] {
        assert_eq!(traffic(statement) - usual, bytes, "{statement}");
    }
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_rank_that_never_ends_does_not_hide_the_one_that_failed() {
    let Some(workbook) = with_ranks(2) else { return };
    let beside_a_loop =
        |it| with_a_step(&format!("{it} if rank else __import__('signal').pause()"));
    let cases = [
        (beside_a_loop("1 / 0"), "crashed", "on rank 1: division by zero (at pytorch/main.py:6)"),
        (beside_a_loop("x.repeat(2**24)"), "out_of_memory", "repeat on rank 1"),
    ];
    expect_marks(&workbook, &cases);
    workbook.write(MAIN, beside_a_loop("x.repeat(2**24)"));
    run(&workbook, "why 1").expect(1, &["repeat on rank 1", "pytorch/main.py:6"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn timing_changes_nothing() {
    let Some(workbook) = with_ranks(3) else { return };
    let dawdle = "import time; time.sleep(os.urandom(1)[0] / 1000)";
    let programs = [
        with_a_step(&format!("{dawdle}; print(rank); assert not rank")),
        with_a_step(&format!("{dawdle}; x.repeat(1 + rank * 2**24)")),
    ];
    for program in programs {
        let marks = marks(&workbook, &vec![program; 20], "--only 1");
        assert!(marks[0]["reason"].as_str().unwrap().contains("on rank 1"), "{}", marks[0]);
        assert!(marks.iter().all(|mark| *mark == marks[0]), "{marks:?}");
    }
    workbook.write(MAIN, with_a_step(&format!("{dawdle}; print('I am', rank)")));
    run(&workbook, "check 1").expect(1, &["I am 0 [rank 1] I am 1 [rank 2] I am 2"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn second_runs_look_at_the_right_rank() {
    let Some(workbook) = with_ranks(2) else { return };
    run(&workbook, "report 1 --out page.html").expect(0, &[]);
    assert!(workbook.read("page.html").contains("kept[*] (in leaky)"));
    run(&workbook, "export 1 --out ranks.pickle").expect(0, &[]);
    workbook.run("why ranks.pickle").expect(0, &["main.py:"]);

    workbook.write(MAIN, scheme("ddp"));
    run(&workbook, "why 1").expect(0, &["DDP's buckets"]);
    workbook.write(MAIN, scheme("fsdp_from_meta"));
    let why = run(&workbook, "why 1").expect(0, &["a gathered block", "whole gradients"]);
    assert!(!why.stdout.contains("no optimizer"), "{}", why.stdout);
    workbook.write(MAIN, with_a_step("kept = [x.repeat(2**21) for _ in range(2 * rank)]"));
    run(&workbook, "why 1").expect(0, &["repeat on rank 1", "device 1", "32 MiB"]);
}
