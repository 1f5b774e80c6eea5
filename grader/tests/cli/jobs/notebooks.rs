//! Notebooks, which run as in a kernel. A place is a cell and a line.

use super::{Project, has_no_caveats, holders_add_up, says, text_of};
use crate::workbook::Output;
use needs::needs;
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

/// A cell that begins with `# Notes` is Markdown.
fn notebook(cells: &[&str]) -> Value {
    let cell = |source: &&str| {
        let kind = if source.starts_with("# Notes") { "markdown" } else { "code" };
        json!({ "cell_type": kind, "source": Vec::from_iter(source.split_inclusive('\n')) })
    };
    json!({ "nbformat": 4, "metadata": {}, "cells": Vec::from_iter(cells.iter().map(cell)) })
}

fn why(project: &Project, cells: &[&str], flags: &str) -> Output {
    project.write("train.ipynb", notebook(cells).to_string());
    project.run(&format!("why train.ipynb --json {flags}"))
}

fn holder<'a>(answer: &'a Value, path: &str) -> &'a Value {
    let holders = answer["explanation"]["holders"].as_array().unwrap();
    let found = holders.iter().find(|holder| holder["variable"]["path"] == path);
    found.unwrap_or_else(|| panic!("no {path} in:\n{}", text_of(answer)))
}

#[needs(IPython)]
#[test]
fn magics_work_and_a_timed_loop_has_the_steps() {
    let project = Project::with_the_pinned_pytorch();
    project.write("work/layers.py", "an older version\nof this\nfile\n");
    let cells = [
        "# Notes",
        "%load_ext autoreload\n%autoreload 2\n%env WIDTH=1024\n%cd work",
        "%%writefile layers.py\ndef activate(x):\n    # It saves its result.\n    return x.exp()",
        "import asyncio, os, torch, layers\nawait asyncio.sleep(0)\nwidth = !echo $WIDTH",
        "%time x = torch.ones(256, int(width[0]), device='cuda')",
        "\n%%time\n\n!echo one \\\n  two\nkept = []\nfor step in range(8):\n    print(step)\n    kept.append(layers.activate(x))",
    ];
    let answer = why(&project, &cells, "").expect(0, &[]).json();
    assert_eq!(answer["summary"]["growth_per_step"], MIB);
    says(
        &answer,
        &[
            "8 steps, each an iteration of the loop at train.ipynb cell 6",
            "work/layers.py:3  return x.exp()",
            "train.ipynb cell 6, line 9  kept.append(layers.activate(x))",
        ],
    );
    assert_eq!(
        holder(&answer, "kept[*]")["variable"]["set_at"],
        json!([{ "file": "train.ipynb", "cell": 6, "line": 9 }])
    );
    assert_eq!(answer["findings"].as_array().unwrap().len(), 1, "{}", text_of(&answer));
    assert!(answer["output"].as_str().unwrap().contains("one two"));
    let on_disk = std::fs::read_to_string(project.root.join("work/layers.py")).unwrap();
    assert!(on_disk.starts_with("an older version"));
}

#[needs(IPython)]
#[test]
fn an_oom_ends_the_run_and_what_the_kernel_keeps_is_named() {
    let project = Project::with_the_pinned_pytorch();
    let cells = [
        "import torch\ndef mib(n): return torch.ones(n << 18, device='cuda')",
        "# Notes",
        "model = torch.nn.Linear(1024, 1024, bias=False).cuda()\nmodel",
        "del model\nx = mib(2)\nx.add(1)",
        "mib(64);",
        "x",
        "%%capture\n\nmib(1024)",
        "print('after the end')",
    ];
    let answer = why(&project, &cells, "--gpu-memory 512MiB").json();
    assert_eq!(answer["verdict"], "out_of_memory");
    holders_add_up(&answer);
    has_no_caveats(&answer);
    assert_eq!(answer["explanation"]["counters"]["requested"], 8 * MIB);
    assert_eq!(holder(&answer, "Out[2].parameters() (in cell 3)")["bytes"], 4 * MIB);
    assert_eq!(holder(&answer, "Out[3] (in cell 4)")["bytes"], 2 * MIB);
    assert_eq!(holder(&answer, "x")["bytes"], 2 * MIB);
    says(
        &answer,
        &[
            "also held by Out[5] (in cell 6)",
            "A notebook keeps the value of each cell's last line",
            "train.ipynb cell 7, line 3  mib(1024)",
        ],
    );
    assert!(!answer["output"].as_str().unwrap().contains("after the end"));
}

#[needs(IPython)]
#[test]
fn an_error_ends_the_run_at_its_cell_and_line() {
    let project = Project::with_the_pinned_pytorch();
    project.write("other.py", "1 / 0\n");
    for (cell, cause, place) in [
        ("\n\nx = = 1", "SyntaxError", "line 3  x = = 1"),
        ("%%time\nif True:\n    x = 1\n  y = 2", "IndentationError", "line 4  y = 2"),
        ("%%capture\n%%time\nx = 1\n1 / 0", "ZeroDivisionError", "line 4  1 / 0"),
        ("x = 1\n%absent", "`%absent` not found", "line 2  %absent"),
        ("%run other.py", "other.py:1  1 / 0", "line 1  %run other.py"),
        ("%reset -f\nfor i in [0]: 1 / i", "ZeroDivisionError", "line 2  for i in"),
    ] {
        let answer = why(&project, &["# Notes", cell, "print('later')"], "").expect(1, &[]).json();
        says(&answer, &["✗ crashed", cause, &format!("train.ipynb cell 2, {place}")]);
        assert!(!answer["output"].as_str().unwrap().contains("later"));
    }
}

#[needs(IPython)]
#[test]
fn installers_are_skipped_and_other_commands_run() {
    let project = Project::with_the_pinned_pytorch();
    // Stand-ins, which `python -m` and the shell find before the real ones.
    project.write("pip.py", "print('INSTALLED')");
    project.write("bin/pip", "#!/bin/sh\necho INSTALLED");
    let cells = [
        "import os, sys\nos.environ['PATH'] = 'bin:' + os.environ['PATH']\n!chmod +x bin/pip",
        "%pip install -q 'absent>=1'\n!cd . && pip -q install absent && echo first\n!'{sys.executable}' -m pip install absent",
        "%%bash\nA=1 pip install \\\n  absent\necho second",
        "!echo pip install third\n!read answer\n!python -c 'print(4 * 111)'",
        "import absent",
    ];
    let answer = why(&project, &cells, "").expect(1, &[]).json();
    let output = answer["output"].as_str().unwrap();
    assert!(!output.contains("INSTALLED"), "{output}");
    for printed in ["first", "second", "pip install third", "444"] {
        assert!(output.contains(printed), "{output}");
    }
    says(
        &answer,
        &[
            "No module named 'absent'",
            "installs or removes packages was skipped",
            "train.ipynb cell 2, line 1  %pip install",
            "A shell command failed",
            "train.ipynb cell 4, line 2  !read answer",
        ],
    );
}

#[needs(IPython)]
#[test]
fn every_way_of_saving_gives_the_same_answer() {
    let project = Project::with_the_pinned_pytorch();
    let cells = ["# Notes", "name = 'Zoë'\n\nraise ValueError(name)"];
    let plain = why(&project, &cells, "").json();
    says(&plain, &["ValueError: Zoë", "train.ipynb cell 2, line 3  raise ValueError(name)"]);

    let picture =
        json!({ "output_type": "display_data", "data": { "image/png": "A".repeat(17 << 20) } });
    let from_colab = json!({
        "nbformat": 4,
        "metadata": { "colab": { "provenance": [] }, "kernelspec": { "name": "python3" } },
        "cells": [
            { "cell_type": "raw", "source": "1 / 0" },
            { "cell_type": "code", "source": cells[1].replace('\n', "\r\n"), "outputs": [picture] },
        ],
    });
    project.write("train.ipynb", format!("\u{feff}{from_colab:#}").replace('\n', "\r\n"));
    assert_eq!(project.run("why train.ipynb --json").json()["text"], plain["text"]);
}

#[needs(IPython)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_report_and_a_snapshot_name_the_cell() {
    let project = Project::with_the_pinned_pytorch();
    let cells = ["import torch", "\nx = torch.ones(1 << 20, device='cuda')"];
    // It starts in its own folder.
    project.write("work/train.ipynb", notebook(&[cells[0], cells[1], "open('data')"]).to_string());
    project.write("work/data", "");
    project.run("report work/train.ipynb --out page.html").expect(0, &[]);
    let page = std::fs::read_to_string(project.root.join("page.html")).unwrap();
    assert!(page.contains("train.ipynb cell 2, line 2  x = torch.ones("), "{page}");
    assert!(!page.contains("crashed"));

    project.run("export work/train.ipynb --out run.pickle").expect(0, &[]);
    says(&project.run("why run.pickle --json").json(), &["at train.ipynb cell 2, line 2"]);
}

#[test]
fn a_file_that_is_no_python_notebook_is_refused() {
    let project = Project::new();
    let with = |field: &str, value: Value| {
        let mut changed = notebook(&["x = 1"]);
        changed[field] = value;
        changed.to_string()
    };
    for (contents, cause) in [
        ("import torch".to_owned(), "ends in .py"),
        ("<!DOCTYPE html>".to_owned(), "web page"),
        ("{\n<<<<<<< HEAD\n".to_owned(), "merge conflict"),
        ("{}".to_owned(), "has no `cells`"),
        (json!({ "nbformat": 3, "worksheets": [] }).to_string(), "nbformat 3"),
        (with("metadata", json!({ "kernelspec": { "language": "julia" } })), "in julia"),
        (with("metadata", json!({ "kernelspec": { "name": "ir" } })), "in R"),
        (with("cells", json!([{ "cell_type": "Code", "source": "x = 1" }])), "`Code`"),
        (notebook(&["# Notes", " "]).to_string(), "no code to run"),
    ] {
        project.write("train.ipynb", contents);
        project.run("why train.ipynb").expect(2, &["train.ipynb", cause]);
    }
}

#[needs(pytorch)]
#[test]
fn a_python_with_no_ipython_is_told_how_to_get_it() {
    let project = Project::with_pytorch();
    project.write("hidden/sitecustomize.py", "import sys\nsys.modules['IPython'] = None");
    project.write("train.ipynb", notebook(&["x = 1"]).to_string());
    let mut command = project.command("why train.ipynb");
    Output::of(command.env("PYTHONPATH", project.root.join("hidden")))
        .expect(2, &["--python", "-m pip install ipython"]);
}
