//! `check` and `compare`.

use crate::project::{Output, Project, repository};
use needs::needs;
use serde_json::{Value, json};

const MIB: i64 = 1 << 20;
/// What `--save-baseline` wrote in format 1. Never renew it: every later release must read it.
const STORED: &str = include_str!("../stored/baseline-1.json");

/// It has no optimizer, whose imports would double the time of each run.
const SCRIPT: &str = r#"import torch
from torch import nn

model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()
queue = torch.zeros(4096, 1024, device="cuda")
for _ in range(5):
    batch = torch.randn(8192, 1024, device="cuda")
    loss = model(batch).square().mean()
    loss.backward()
"#;

/// The same job in another file, with its lines moved, cut up and edited, and a queue four times as long.
const EDITED: &str = r#""""Trains a model."""

import torch
from torch import nn

QUEUE = 16384

net = nn.Sequential(
    nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)
).cuda()
queue = torch.ones(QUEUE, 1024, device='cuda')  # Negatives.
for _ in range(5):
    batch = torch.randn( 8192, 1024, device='cuda', )
    loss = net(batch).square().mean()
    loss.backward()  # Frees the graph.
"#;

/// A job for `--gpus 2 -- sh ranks.sh`, whose `body` is from line 6 on. `torchrun` would import PyTorch once more.
pub fn with_two_ranks(body: &str) -> Project {
    let project = Project::new();
    let start = "import torch\nimport torch.distributed as dist\n\n\
        dist.init_process_group('nccl')\ntorch.cuda.set_device(rank := dist.get_rank())";
    project.write("train.py", format!("{start}\n{body}\n"));
    project.write(
        "ranks.sh",
        "export MASTER_ADDR=localhost MASTER_PORT=29500 WORLD_SIZE=2\n\
         for rank in 0 1; do RANK=$rank LOCAL_RANK=$rank python train.py & done\nwait\n",
    );
    project
}

/// For a command that runs no job.
fn ask(project: &Project, arguments: &str) -> Output {
    Output::of(&mut project.command(arguments))
}

fn read(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.root.join(file)).unwrap()
}

fn with_snapshots() -> Project {
    let project = Project::new();
    for (name, file) in [
        ("steady", "no_optimizer"),
        ("leak", "leak"),
        ("oom", "fragmented"),
        ("short", "loops/one_forward_pass"),
    ] {
        let path = repository().join(format!("pytorch/test_scripts/snapshots/{file}.pickle"));
        project.write(&format!("{name}.pickle"), std::fs::read(path).unwrap());
    }
    project
}

/// Each changed holder's path and change, but for the allocator's rounding. Checks that all add up.
#[track_caller]
fn changes(peak: &Value) -> Vec<(&str, i64)> {
    let rows = peak["holders"].as_array().unwrap();
    let change = |it: &Value| it["change"].as_i64().unwrap();
    assert_eq!(rows.iter().map(change).sum::<i64>(), change(peak), "{peak:#}");
    let held = rows.iter().filter(|it| it["holder"]["kind"] != "rounding");
    held.map(|it| (it["holder"]["path"].as_str().unwrap_or(""), change(it))).collect()
}

#[needs(pytorch)]
#[test]
fn a_baseline_names_the_holder_that_grew_in_a_script_that_was_rewritten() {
    let project = Project::new();
    project.write("train.py", SCRIPT);
    project
        .run("check ./train.py --gpu t4 --max-peak 1GiB --save-baseline ci/memory.json")
        .expect(0, &["✓ steady", "✓ fit", "✓ max-peak", "Wrote ci/memory.json"]);
    let saved = read(&project, "ci/memory.json");
    assert!(saved.lines().count() < 40 && !saved.contains("Zoë") && !saved.contains("\"line\""));
    refuses_other_setups(&project, &serde_json::from_str(&saved).unwrap());

    std::fs::remove_file(project.root.join("train.py")).unwrap();
    project.write("main.py", EDITED);
    let failed = project.run("check main.py --gpu t4 --baseline ci/memory.json --json").expect(
        1,
        &[
            "+48 MiB queue, from ones at main.py:11",
            "1 × float32 [16384, 1024]; was 1 × float32 [4096, 1024]",
            "main.py:11 queue = torch.ones(QUEUE, 1024, device='cuda')",
            "main.py has its lines",
        ],
    );
    let answer = failed.json();
    assert_eq!(changes(&answer["comparison"][0]), [("queue", 48 * MIB)]);
    assert_eq!(answer["comparison"][0]["moved"], false);
    let results = answer["conditions"].as_array().unwrap().iter().map(|it| &it["result"]);
    assert_eq!(Vec::from_iter(results), ["pass", "pass", "fail"]);
}

fn refuses_other_setups(project: &Project, saved: &Value) {
    let refused = |command: &str, words: &[&str]| {
        let output = project.run(&format!("check --baseline other.json {command}"));
        assert!(!output.expect(2, words).stderr.contains("Running"), "{command}");
    };
    project.write("other.json", saved.to_string());
    project.write("evaluate.py", SCRIPT);
    refused("train.py --gpu h100", &["the card: Tesla T4 before, and NVIDIA H100"]);
    refused("train.py --gpu t4 --gpu-memory 8GiB", &["capacity", "none before, and 8 GiB now"]);
    refused("train.py --gpu t4 -- --batch 8", &["arguments: none before, and `--batch 8` now"]);
    refused("--gpu t4 -- torchrun --nproc-per-node 2 train.py", &["`torchrun --nproc-per-node 2`"]);
    refused("evaluate.py --gpu t4", &["another job: train.py, and not evaluate.py"]);

    let mut other = saved.clone();
    other["setup"]["pytorch"] = json!("2.7.1");
    project.write("other.json", other.to_string());
    refused("train.py --gpu t4", &["PyTorch: 2.7.1 before", "--save-baseline other.json"]);

    // That a script is gone does not make any other its heir.
    project.write("other.json", saved.to_string().replace("train.py", "gone.py"));
    project.write("evaluate.py", "import torch\ntorch.ones(1).cuda()\n");
    refused("evaluate.py --gpu t4", &["another job: gone.py"]);
}

#[needs(pytorch)]
#[test]
fn every_rank_counts_whichever_is_explained() {
    let project = with_two_ranks(
        "table = torch.ones(1 + 3 * rank, 1 << 24, device='cuda')\nrow = torch.ones(1, device='cuda')",
    );
    let job = "--rank 0 --gpus 2 -- sh ranks.sh";
    project.run(&format!("check --max-peak 100MiB --save-baseline memory.json {job}")).expect(
        1,
        &[
            "This is rank 0",
            "256 MiB table, from ones at train.py:6",
            "✗ max-peak The peak on rank 1's GPU 1 is 256 MiB: 156 MiB over",
            "memory.json was not written",
        ],
    );
    assert!(!project.root.join("memory.json").exists());
}

#[needs(pytorch)]
#[test]
fn the_json_of_why_has_the_peak_of_a_job_that_leaks() {
    let project = Project::new();
    project.write(
        "train.py",
        r#"import torch

model, history = torch.nn.Linear(1024, 1024).cuda(), []
for _ in range(100):
    model(torch.ones(256, 1024, device="cuda")).sum().backward()
    loss = model(torch.ones(256, 1024, device="cuda")).sum()
    history.append(loss)
"#,
    );
    let why = project.run("why train.py --gpu l4 --steps 6 --json -- --epochs 2").json();
    assert_eq!(why["explanation"]["moment"], "after_step");
    assert_eq!(why["setup"]["card"], "NVIDIA L4");
    assert_eq!(why["setup"]["arguments"], json!(["--epochs", "2"]));

    let holders = why["peaks"][0]["holders"].as_array().unwrap();
    let bytes = |it: &Value| it["bytes"].as_u64().unwrap();
    assert_eq!(holders.iter().map(bytes).sum::<u64>(), why["summary"]["peak_allocated"]);
    for (kind, due) in why["peak_split"].as_object().unwrap() {
        assert_eq!(holders.iter().filter(|it| it["kind"] == *kind).map(bytes).sum::<u64>(), *due);
    }
    let history = holders.iter().find(|it| it["path"] == "history[*]").unwrap();
    assert_eq!(history["set_at"]["code"], "history.append(loss)");
}

#[test]
fn the_exit_status_is_pass_fail_or_cannot_tell() {
    let project = with_snapshots();
    let check = |arguments: &str| ask(&project, &format!("check {arguments}"));
    check("steady.pickle --max-peak 17MiB").expect(0, &["✓ steady", "under the limit of 17 MiB"]);
    check("steady.pickle --max-peak 15MiB").expect(1, &["largest holders", "1 MiB over the limit"]);
    check("leak.pickle").expect(1, &["✗ steady grows", "leak() at record.py:27"]);
    check("oom.pickle --max-peak 1GiB").expect(1, &["out_of_memory", "? max-peak", "at least"]);
    let unknown = check("short.pickle --max-peak 1GiB --json").expect(2, &["cannot tell"]).json();
    assert_eq!(unknown["result"], "unknown");
    // What has failed for certain outweighs what is unknown.
    check("short.pickle --max-peak 1MiB").expect(1, &["? steady", "✗ max-peak"]);
}

#[test]
fn a_rise_within_the_tolerance_passes() {
    let project = with_snapshots();
    let why = ask(&project, "why steady.pickle --json").json();
    let check = |share: f64, options: &str| {
        let mut before = why.clone();
        let peak = &mut before["peaks"][0]["bytes"];
        *peak = json!((peak.as_f64().unwrap() * share) as u64);
        project.write("why.json", before.to_string());
        ask(&project, &format!("check steady.pickle --baseline why.json {options}"))
    };
    check(1.0, "--tolerance 0").expect(0, &["as in the baseline", "does not record its job"]);
    check(0.995, "").expect(0, &["over the baseline's"]);
    check(0.995, "--tolerance 0").expect(1, &["where 0 B is allowed"]);
    check(0.98, "").expect(1, &["that no holder accounts for", "--save-baseline why.json"]);
    check(0.98, "--tolerance 2.5%").expect(0, &[]);
    check(0.98, "--tolerance 1MiB").expect(0, &[]);
    check(1.5, "").expect(0, &["The peak has fallen"]);
    for wrong in ["5", "nan%", "much"] {
        check(1.0, &format!("--tolerance {wrong}")).expect(2, &["such as 2%"]);
    }
}

#[test]
fn a_bad_baseline_is_refused_with_its_cause() {
    let project = with_snapshots();
    let check = || ask(&project, "check steady.pickle --baseline memory.json");
    check().expect(2, &["there is no baseline memory.json", "--save-baseline memory.json"]);
    let of_a_leak = ask(&project, "why leak.pickle --json").stdout;
    let mut of_a_leaking_rank = ask(&project, "why steady.pickle --json").json();
    of_a_leaking_rank["ranks"] = json!([{ "verdict": "steady" }, { "verdict": "grows" }]);
    for (text, cause) in [
        ("", "is empty"),
        (&STORED[..700], "is cut short"),
        ("peak = 3", "is not JSON"),
        ("[1]", "neither a baseline nor"),
        (&format!("<<<<<<< HEAD\n{STORED}"), "merge conflict"),
        (&format!("Running train.py on the GPU.\n{STORED}"), "Leave out `2>&1`"),
        (&STORED.replace("\"format\": 1", "\"format\": 2"), "in format 2"),
        (&STORED.replace("\"bytes\":4,", "\"bytes\":-4,"), "is damaged"),
        (&STORED.replace("\"bytes\":4,", "\"bytes\":18446744073709551615,"), "no GPU has such"),
        (&STORED.replace("steady", "crashed"), "verdict was `crashed`"),
        (&of_a_leak, "verdict was `grows`"),
        (&of_a_leaking_rank.to_string(), "verdict was `grows`"),
        (STORED, "a job that was run before, and a snapshot now"),
    ] {
        project.write("memory.json", text);
        assert_eq!(check().expect(2, &["memory.json", cause]).stdout, "");
    }
}

#[test]
fn saving_a_baseline_replaces_nothing_else() {
    let project = with_snapshots();
    let save = |job: &str| ask(&project, &format!("check {job} --save-baseline memory.json"));
    let newer = STORED.replace("\"format\": 1", "\"format\": 2");
    for (text, cause) in [("{\"batch\": 8}", "is no baseline"), (&newer, "Upgrade Leaklings")] {
        project.write("memory.json", text);
        save("steady.pickle").expect(2, &[cause]);
        assert_eq!(read(&project, "memory.json"), text);
    }
    project.write("memory.json", &STORED[..700]);
    save("steady.pickle").expect(0, &["Wrote memory.json"]);
    save("leak.pickle").expect(1, &["was not written"]);
    save("steady.pickle").expect(0, &["is up to date"]);
}

#[test]
fn a_baseline_reads_the_same_however_it_was_saved() {
    let project = Project::new();
    project.write("before.json", STORED);
    let crlf = format!("\u{feff}{}", STORED.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(crlf.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [STORED.as_bytes(), crlf.as_bytes(), &utf16] {
        project.write("after.json", bytes);
        let output = ask(&project, "compare before.json after.json");
        let output = output.expect(0, &["The peak stays at 613 MiB", "No holder has changed"]);
        assert!(!output.stdout.contains("differ"));
    }
}

#[test]
fn the_json_of_the_earlier_release_is_compared_but_is_no_baseline() {
    let project = with_snapshots();
    let mut why = ask(&project, "why steady.pickle --json").json();
    project.write("new.json", why.to_string());
    let old_fields = "format name verdict findings summary text explanation peak_split lesson simulated caveats curve output";
    why.as_object_mut().unwrap().retain(|field, _| old_fields.split(' ').any(|it| it == field));
    project.write("old.json", why.to_string());
    ask(&project, "compare old.json new.json")
        .expect(0, &["old.json is from an earlier release", "No holder has changed"]);
    ask(&project, "check steady.pickle --baseline old.json")
        .expect(2, &["did not record the job's arguments", "--save-baseline old.json"]);
}

/// A holder: its MiB, its variable, its op and its line's text.
type Row<'a> = (i64, &'a str, &'a str, &'a str);

/// The stored baseline, with a rank for each list of holders. The peak is in the last holder's op.
fn profile(ranks: &[&[Row<'_>]]) -> String {
    let peak = |(rank, rows): (usize, &&[Row<'_>])| {
        let holder = |(line, (mib, path, op, code)): (usize, &Row<'_>)| json!({ "bytes": mib * MIB, "kind": "rest", "path": path, "file": "a.py", "line": line + 1, "op": op, "code": code });
        let holders = Vec::from_iter(rows.iter().enumerate().map(holder));
        let bytes = rows.iter().map(|row| row.0 * MIB).sum::<i64>();
        json!({ "rank": rank, "device": rank, "bytes": bytes, "reserved": bytes, "during": holders.last(), "holders": holders })
    };
    let mut profile: Value = serde_json::from_str(STORED).unwrap();
    profile["setup"]["ranks"] = json!(ranks.len());
    profile["peaks"] = ranks.iter().enumerate().map(peak).collect();
    profile.to_string()
}

fn compare(before: &[&[Row<'_>]], after: &[&[Row<'_>]]) -> Output {
    let project = Project::new();
    project.write("before.json", profile(before));
    project.write("after.json", profile(after));
    ask(&project, "compare before.json after.json --json")
}

#[test]
fn holders_are_found_again_after_edits() {
    let changed = |before: &[Row<'_>], after: &[Row<'_>]| {
        let answer = compare(&[before], &[after]).json();
        let peak = &answer["comparison"][0];
        let line = |it: &Value| it["holder"]["line"].as_u64().unwrap();
        let lines = peak["holders"].as_array().unwrap().iter().map(line);
        Vec::from_iter(lines.zip(changes(peak).iter().map(|(_, bytes)| bytes / MIB)))
    };
    let relu = |mib| (mib, "loss", "relu", "x = F.relu(x)");
    let linear = |mib, code| (mib, "loss", "Linear", code);

    // Of lines that read the same, the one that grew.
    assert_eq!(changed(&[relu(4), relu(4), relu(2)], &[relu(4), relu(9), relu(2)]), [(2, 5)]);
    // One that a formatter has cut up, or joined, is one holder still.
    let whole = [linear(10, "x = self.down(self.up(x))")];
    let pieces = [linear(8, "x = self.down("), linear(2, "self.up(x)")];
    assert_eq!([changed(&whole, &pieces), changed(&pieces, &whole)], [[], []]);
    // A new line does not hide in an edited one that is like it.
    let after = [linear(10, "h = self.down(self.up(h))"), linear(3, "x = self.gate(x)")];
    assert_eq!(changed(&whole, &after), [(2, 3)]);
    // Each is known by its words, though one now has the size that the other had.
    let before = [linear(4, "k = self.keys(x)"), linear(2, "v = self.values(y)")];
    let after = [linear(4, "v = self.values(y, 2)"), linear(9, "k = self.keys(x, 2)")];
    assert_eq!(changed(&before, &after), [(2, 5), (1, 2)]);
    // A cell's number is no part of a variable's name.
    let cell = |mib, path, code| [(mib, path, "ones", code)];
    let [before, after] =
        [cell(1, "Out[2] (in cell 3)", "a()"), cell(5, "Out[7] (in cell 11)", "b()")];
    assert_eq!(changed(&before, &after), [(1, 4)]);
}

#[test]
fn a_peak_that_has_moved_is_said_to_have() {
    let weights = (8, "weights", "empty", "model.cuda()");
    compare(
        &[&[weights, (4, "loss", "backward", "loss.backward()")]],
        &[&[weights, (6, "scores", "softmax", "scores = evaluate(model)")]],
    )
    .expect(0, &["has moved, from backward at a.py:2 to softmax", "+6 MiB scores", "gone: 4 MiB"]);
}

#[test]
fn each_rank_is_compared_with_itself() {
    let table = |mib| [(mib, "table", "ones", "table = torch.ones(size)")];
    // The fullest rank stays as it is.
    let answer = compare(&[&table(9), &table(2)], &[&table(9), &table(7)]).json();
    assert_eq!(answer["comparison"][0]["rank"], 1);
    assert_eq!(changes(&answer["comparison"][0]), [("table", 5 * MIB)]);
    assert_eq!(changes(&answer["comparison"][1]), []);

    compare(&[&table(8)], &[&table(4), &table(5)])
        .expect(0, &["number of ranks: 1 before, and 2 now", "Only the fullest", "-3 MiB table"]);
}
