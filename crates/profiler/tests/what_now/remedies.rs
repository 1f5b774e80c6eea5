//! `fit` with no `--vary`. A run takes seconds and `fit` makes a dozen, so most of these are marked slow.

use crate::project::{Output, Project, python};
use needs::needs;
use serde_json::{Value, json};

/// Its update needs the most memory. Its `scale` is in no module, which rules sharding out.
const RUNNER: &str = r#""""Trains a small network."""

from __future__ import annotations

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(1024, 2048), nn.Linear(2048, 1024)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(x)))


class Runner:
    def __init__(self):
        with torch.device("cuda"):
            self.net = nn.Sequential(Block(), Block(), Block(), nn.Linear(1024, 1024))
            self.scale = nn.Parameter(torch.ones(1024))
        self.optimizer = torch.optim.AdamW([*self.net.parameters(), self.scale])

    def run(self):
        checkpoint = "last.pt"
        for _ in range(4):
            (self.net(torch.randn(1024, 1024, device="cuda")) * self.scale).square().mean().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        print(checkpoint.upper())


Runner().run()
"#;

/// To fit 330 MiB on two GPUs, it takes shards and more. Its list of weights must be made after them.
const CLIPPED: &str = r#"import torch
from torch import nn


def main():
    layers = [nn.Sequential(nn.Linear(1024, 2048), nn.GELU(), nn.Linear(2048, 1024)) for _ in range(6)]
    model = nn.Sequential(*layers)
    model.cuda()
    weights = [parameter for parameter in model.parameters()]
    optimizer = torch.optim.AdamW(weights, fused=True)
    for _ in range(4):
        model(torch.randn(1024, 1024, device="cuda")).square().mean().backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    main()
"#;

const LIGHTNING: &str = r#"import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        layers = [nn.Sequential(nn.Linear(1024, 2048), nn.GELU(), nn.Linear(2048, 1024)) for _ in range(6)]
        self.net = nn.Sequential(*layers)

    def training_step(self, batch, index):
        return self.net(batch.expand(-1, 4096, -1)).square().mean()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


model = Regressor()
trainer = lightning.Trainer(max_epochs=1, accelerator="gpu", logger=False, enable_checkpointing=False)
trainer.fit(model, DataLoader(torch.randn(32, 1, 1024)))
"#;

/// Compiling takes as long as all the other remedies together.
fn without_compiling(project: &Project, arguments: &str) -> Output {
    let mut command = project.command("--device cpu --python");
    command.arg(python()).args(arguments.split_whitespace()).env("TORCHDYNAMO_DISABLE", "1");
    Output::of(&mut command)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    items(list).iter().find(|it| it["name"] == name).unwrap_or_else(|| panic!("no {name}: {list}"))
}

#[track_caller]
fn expect_skipped(answer: &Value, name: &str, status: &str, words: &str) {
    let skipped = named(&answer["skipped"], name);
    let reason = skipped["reason"].as_str().unwrap();
    assert!(skipped["status"] == status && reason.contains(words), "{skipped}");
}

/// Each piece goes above its line, with that line's indentation.
fn pasted<'a>(source: &str, insertions: impl DoubleEndedIterator<Item = &'a Value>) -> String {
    let mut lines = Vec::from_iter(source.lines().map(String::from));
    for insertion in insertions.rev() {
        let at = insertion["line"].as_u64().unwrap() as usize - 1;
        let indent = String::from_iter(lines[at].chars().take_while(|it| it.is_whitespace()));
        let code = insertion["code"].as_str().unwrap().lines();
        lines.splice(at..at, code.map(|line| format!("{indent}{line}")));
    }
    lines.join("\n") + "\n"
}

#[track_caller]
fn expect_the_promise(why: &Value, remedy: &Value) {
    for figure in ["peak_allocated", "peak_reserved", "steps"] {
        assert_eq!(why["summary"][figure], remedy["summary"][figure], "{figure} of {remedy}");
    }
    assert_eq!((&why["fit"], &why["verdict"]), (&remedy["fit"], &remedy["verdict"]), "{remedy}");
}

/// Pastes the remedy into `train.py`, starts that as the remedy says, and asks `why`.
#[track_caller]
fn follow(project: &Project, source: &str, remedy: &Value, options: &str) {
    project.write("train.py", pasted(source, items(&remedy["insertions"]).iter()));
    let job = remedy["command"].as_str().map_or("train.py".to_owned(), |it| format!("-- {it}"));
    let why = project.run(&format!("why --json {options} {job}")).expect(0, &[]).json();
    expect_the_promise(&why, remedy);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn pasting_a_remedy_gives_the_peak_that_was_promised() {
    let project = Project::new();
    project.write("train.py", RUNNER);
    let output = without_compiling(&project, "fit train.py --json --gpu l4");
    let answer = output.expect(0, &["Trying checkpointing."]).json();
    assert_eq!(std::fs::read_to_string(project.root.join("train.py")).unwrap(), RUNNER);
    assert_eq!((&answer["fit"]["answer"], &answer["answer"]), (&json!("fits"), &Value::Null));
    expect_skipped(&answer, "torch.compile", "not_tried", "TORCHDYNAMO_DISABLE");
    expect_skipped(&answer, "sharding over 8 GPUs", "not_tried", "would not average");

    let remedies = &answer["remedies"];
    assert_eq!(items(remedies).len(), 6, "{answer}");
    for name in ["fused update", "per-parameter update", "update in backward"] {
        assert_eq!(named(remedies, name)["effect"], "better", "{name}");
    }
    let checkpointing = named(remedies, "checkpointing");
    assert!(checkpointing["change"].as_str().unwrap().contains("for block in self.net[0:3]:"));
    for remedy in items(remedies) {
        assert_eq!(remedy["fit"]["answer"], "fits", "{remedy}");
        follow(&project, RUNNER, remedy, "--gpu l4");
    }
}

#[needs(pytorch)]
#[test]
fn a_job_that_fails_and_a_snapshot_get_no_remedies() {
    let project = Project::new();
    project.write("train.py", "raise ValueError('no data')\n");
    project.run("fit train.py").expect(1, &["train.py fails as it is", "ValueError: no data"]);
    let answer = project.run("fit train.py --json --gpu t4").expect(1, &[]).json();
    assert_eq!((&answer["remedies"], &answer["verdict"]), (&json!([]), &json!("crashed")));
    Output::of(&mut project.command("fit run.pickle")).expect(2, &["a snapshot cannot be run"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn remedies_are_combined_until_the_job_fits() {
    let project = Project::new();
    project.write("train.py", CLIPPED);
    let options = "--gpu-memory 330MiB";
    let job = format!("fit --json {options} -- python train.py");
    let answer = without_compiling(&project, &job).expect(0, &[]).json();
    assert_eq!(answer["fit"]["answer"], "does_not_fit");
    expect_skipped(&answer, "fused update", "already_done", "fused already");
    expect_skipped(&answer, "update in backward", "not_tried", "clips");

    let best = named(&answer["remedies"], answer["answer"].as_str().unwrap());
    assert!(items(&best["parts"]).len() > 1 && best["fit"]["answer"] == "fits", "{answer}");
    assert_eq!(best["command"], format!("torchrun --nproc-per-node {} train.py", best["gpus"]));
    follow(&project, CLIPPED, best, options);
}

#[needs(lightning)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn lightning_takes_its_switches_from_the_lines() {
    let project = Project::new();
    project.write("train.py", LIGHTNING);
    let answer = without_compiling(&project, "fit train.py --json --gpu l4").expect(0, &[]).json();
    for name in ["bf16 autocast", "sharding over 2 GPUs"] {
        let remedy = named(&answer["remedies"], name);
        assert!(remedy["change"].as_str().unwrap().contains("PL_TRAINER_"), "{remedy}");
        assert_eq!(remedy["effect"], "better", "{remedy}");
        follow(&project, LIGHTNING, remedy, "--gpu l4");
    }
}

#[needs(IPython)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_notebook_is_compiled_by_a_line_in_a_cell() {
    let model = "import torch\nfrom torch import nn\n\
                 model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Tanh()).cuda()";
    let loop_ = "%%time\nwith torch.no_grad():\n    for _ in range(5):\n        \
                 model(torch.randn(4096, 512, device='cuda'))";
    let project = Project::new();
    let write = |cells: [&str; 2]| {
        let cells = cells.map(|source| json!({ "cell_type": "code", "source": source }));
        project.write("infer.ipynb", json!({ "nbformat": 4, "cells": cells }).to_string());
    };
    write([model, loop_]);
    let answer = project.run("fit infer.ipynb --json").expect(0, &[]).json();
    expect_skipped(&answer, "fused update", "not_tried", "no optimizer");
    expect_skipped(&answer, "sharding over 2 GPUs", "not_tried", "a notebook is one process");

    let remedy = named(&answer["remedies"], "torch.compile");
    assert!(remedy["fit"].is_null() && remedy["insertions"][0]["cell"] == 2, "{remedy}");
    write([model, &pasted(loop_, items(&remedy["insertions"]).iter())]);
    expect_the_promise(&project.run("why infer.ipynb --json").expect(0, &[]).json(), remedy);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn no_remedy_mends_a_leak() {
    let project = Project::new();
    project.write(
        "train.py",
        "import torch\nkept = []\nfor _ in range(100_000):\n    kept.append(torch.ones(1 << 22, device='cuda'))\n",
    );
    let words = ["train.py leaks.", "No remedy mends a leak", "No remedy that was tried makes"];
    project.run("fit train.py --gpu t4").expect(1, &words);
}
