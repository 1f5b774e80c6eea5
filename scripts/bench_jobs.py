"""Times `why` on a user's own job, with a release build. It needs Linux, and installs PyTorch.

lora      LoRA on a 7B Llama, beside the same script on the bare null runtime
live      `leaklings.why()` after that script, with one more graph alive, and then with a cycle of garbage too
step      a transformer's step as `why` watches it, beside the same on the bare null runtime
largest   `fit --vary` over 1 to 512 for three jobs, beside one `why` with a batch of 8
ranks     a sharded job on 512 ranks, beside the same on 8
snapshot  snapshots of 50,000 and 500,000 events, beside Python's `pickle.load`
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_grader import ROOT, ROUNDS, time_and_memory

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
LEAKLINGS = TARGET / "release/leaklings"
RECORDER = ROOT / "pytorch/recorder/run"
# Trains a small transformer until the history is full.
MAKE_SNAPSHOT = """
import sys, torch
events = int(sys.argv[1])
layer = torch.nn.TransformerEncoderLayer(64, 4, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda()
optimizer = torch.optim.AdamW(model.parameters())
torch.cuda.memory._record_memory_history(stacks="python", max_entries=events)
kept = []
while 3 * torch.cuda.memory_stats()["allocation.all.freed"] < events:
    loss = model(torch.ones(8, 32, 64, device="cuda")).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    kept.append(loss.detach())
torch.cuda.memory._dump_snapshot(sys.argv[2])
"""
# Prints the mean milliseconds of all its steps but the first, which loads libraries.
TIME_STEPS = """
import sys, time, torch
rows = [{"id": number} for number in range(int(sys.argv[1]))]
layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 6)
model = torch.nn.Sequential(torch.nn.Embedding(8000, 512), encoder, torch.nn.Linear(512, 8000))
optimizer = torch.optim.AdamW(model.cuda().parameters())
for step in range(301):
    tokens = torch.randint(8000, (16, 128)).cuda()
    loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
    if step == 0:
        began = time.perf_counter()
print((time.perf_counter() - began) / 300 * 1000)
"""
# Prints the wall time and the processor time of a first `leaklings.why()`, with its import, and of a second.
TIME_A_QUESTION = """
import gc, os, runpy, sys, time
globals().update(runpy.run_path(sys.argv[1]))
loss = model(input_ids=tokens, labels=tokens).loss
for has_garbage in [False, True]:
    if has_garbage:
        gc.disable()
        cycle = [loss.detach().clone()]
        cycle.append(cycle)
        del cycle
    began, used = time.perf_counter(), sum(os.times()[:4])
    import leaklings
    answer = leaklings.why(show=False)
    print(time.perf_counter() - began, sum(os.times()[:4]) - used)
assert "12.6 GiB  model.parameters()" in answer.text, answer
"""
LOAD = "import pickle, sys, time; t = time.time(); pickle.load(open(sys.argv[1], 'rb')); print(time.time() - t)"


def python_with_libraries() -> str:
    setup = "source scripts/tools.sh && need_pytorch_libraries && echo $pytorch"
    return subprocess.check_output(["bash", "-c", setup], cwd=ROOT, text=True).strip()


def ranks() -> None:
    why: list[str | Path] = [LEAKLINGS, "why", "--python", python_with_libraries(), "--device", "cpu", "--", "torchrun"]
    job: list[str | Path] = ["--nproc-per-node", "8", ROOT / "pytorch/test_scripts/launches/fsdp.py"]
    rounds = [[time_and_memory(ROOT, *why, "--nnodes", nodes, *job)[0] for nodes in ["1", "64"]] for _ in range(ROUNDS)]
    few, many = map(statistics.median, zip(*rounds))
    print(f"512 ranks: {many:.1f} s; 8 ranks: {few:.1f} s; ratio {many / few:.2f}")


def null_runtime() -> str:
    return subprocess.check_output([RECORDER, "-c", "import os; print(os.environ['LD_PRELOAD'])"], text=True).strip()


def step(work: Path) -> None:
    python, script = python_with_libraries(), work / "train.py"
    script.write_text(TIME_STEPS)
    why: list[str | Path] = [
        LEAKLINGS,
        "why",
        script,
        "--python",
        python,
        "--device",
        "cpu",
        "--json",
        "--steps",
        "400",
    ]
    for objects in ["0", "2000000"]:
        bare: list[str | Path] = ["env", f"LD_PRELOAD={null_runtime()}", python, script, objects]
        rounds = [
            (
                float(json.loads(subprocess.check_output([*why, "--", objects]))["output"]),
                float(subprocess.check_output(bare)),
            )
            for _ in range(ROUNDS)
        ]
        ours, theirs = map(statistics.median, zip(*rounds))
        print(f"with {objects} objects: why {ours:.1f} ms a step; bare {theirs:.1f} ms; ratio {ours / theirs:.2f}")


def lora() -> None:
    python, preload = python_with_libraries(), null_runtime()
    script = ROOT / "pytorch/test_scripts/libraries/llama_lora.py"
    commands: list[list[str | Path]] = [
        ["env", f"LD_PRELOAD={preload}", python, script],
        [LEAKLINGS, "why", script, "--python", python, "--device", "cpu"],
    ]
    rounds = [[time_and_memory(ROOT, *command) for command in commands] for _ in range(ROUNDS)]
    (bare, bare_memory), (ours, memory) = (sorted(results)[ROUNDS // 2] for results in zip(*rounds))
    print(f"why: {ours:.1f} s, {memory} MiB; bare: {bare:.1f} s, {bare_memory} MiB; ratio {ours / bare:.2f}")


def largest() -> None:
    folder, options = ROOT / "pytorch/test_scripts/largest", ["--python", python_with_libraries(), "--gpu", "t4"]
    jobs = ["encoder.py -- {N} 256", "convolutions.py -- {N}", "generation.py -- {N}"]
    for job in [*jobs, "-- torchrun --nproc-per-node 8 sharded.py {N}"]:
        commands = [
            ["why", *options, *job.format(N=8).split()],
            ["fit", *options, "--vary", "N=1..512", *job.split()],
        ]
        rounds = [[time_and_memory(folder, LEAKLINGS, *words)[0] for words in commands] for _ in range(ROUNDS)]
        once, search = map(statistics.median, zip(*rounds))
        print(f"{job}: the search {search:.1f} s; why {once:.1f} s; ratio {search / once:.2f}")


def live(work: Path) -> None:
    program, script = LEAKLINGS, work / "ask.py"
    script.write_text(TIME_A_QUESTION)
    job = ROOT / "pytorch/test_scripts/libraries/llama_lora.py"
    command: list[str | Path] = [program, "live", "--", python_with_libraries(), "-B", script, job]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "python"), "LEAKLINGS_PROGRAM": str(program)}
    rounds = [map(float, subprocess.check_output(command, env=variables).split()[-4:]) for _ in range(ROUNDS)]
    first, used, cycle, cycle_used = map(statistics.median, zip(*rounds))
    print(
        f"leaklings.why(): {first:.2f} s ({used:.2f} s of processor); with a cycle {cycle:.2f} s ({cycle_used:.2f} s)"
    )


def snapshot(work: Path) -> None:
    for events in [50_000, 500_000]:
        path = work / f"{events}.pickle"
        subprocess.run([RECORDER, "-c", MAKE_SNAPSHOT, str(events), path], check=True)
        assert "grows" in subprocess.check_output([LEAKLINGS, "why", path], text=True)
        load: list[str | Path] = [sys.executable, "-c", LOAD, path]
        rounds = [
            (time_and_memory(work, LEAKLINGS, "why", path)[0], float(subprocess.check_output(load)))
            for _ in range(ROUNDS)
        ]
        ours, theirs = map(statistics.median, zip(*rounds))
        size = path.stat().st_size >> 20
        print(f"{events} events, {size} MiB: why {ours:.3f} s; pickle.load {theirs:.3f} s; ratio {ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["step", "lora", "largest", "live", "ranks", "snapshot"], nargs="+")
    measures = parser.parse_args().measure
    subprocess.run(["cargo", "build", "-q", "--release", "-p", "profiler"], cwd=ROOT, check=True)
    if "lora" in measures:
        lora()
    if "largest" in measures:
        largest()
    if "ranks" in measures:
        ranks()
    with tempfile.TemporaryDirectory() as work:
        if "step" in measures:
            step(Path(work))
        if "live" in measures:
            live(Path(work))
        if "snapshot" in measures:
            snapshot(Path(work))


if __name__ == "__main__":
    main()
