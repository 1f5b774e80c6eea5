"""Records the curves of the PyTorch twins: `pytorch/record-twins [SLUG...]`.

A twin knows nothing of this. Each time that it asks for the first device's `memory_allocated`, the
counters of all its devices are sampled.
"""

import contextlib
import gc
import io
import json
import multiprocessing
import runpy
import sys
import tomllib
import tracemalloc
from pathlib import Path
from typing import Any

import record  # noqa: F401  (It switches cuDNN and the workspaces off.)
import torch

ROOT = Path(__file__).resolve().parents[2]
COUNTERS = ["requested", "allocated", "reserved"]
Json = dict[str, Any]


def sample(devices: int) -> Json:
    def counters(device: int) -> Json:
        stats = torch.cuda.memory_stats(device)
        torch.cuda.reset_peak_memory_stats(device)
        now = {name: stats[f"{name}_bytes.all.current"] for name in COUNTERS}
        return now | {f"peak_{name}": stats[f"{name}_bytes.all.peak"] for name in COUNTERS} | {"workspace": 0}

    # The host heap is known only if the twin itself traces it.
    heap = tracemalloc.get_traced_memory()[0]
    return {"devices": [counters(device) for device in range(devices)], "nodes": 0, "host_heap": heap}


def run(twin: Path, devices: int, arguments: list[str]) -> Json:
    torch.cuda.init()
    # The first optimizer ever made imports modules whose frames keep it alive; let that be this one.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    gc.collect()
    samples: list[Json] = []
    memory_allocated = torch.cuda.memory_allocated

    def sampling(device: Any = None) -> int:
        if device in (None, 0):
            samples.append(sample(devices))
        return int(memory_allocated(device))

    torch.cuda.memory_allocated = sampling
    sys.argv = [str(twin), *arguments]
    out_of_memory = False
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            runpy.run_path(str(twin), run_name="__main__")
    except torch.OutOfMemoryError:
        out_of_memory = True
    return {"samples": samples, "end": sample(devices), "out_of_memory": out_of_memory}


def record_twin(twin: Path, slug: str) -> None:
    manifest = next(ROOT.glob(f"exercises/*[0-9]_{slug}/exercise.toml"))
    devices = len(tomllib.loads(manifest.read_text(encoding="utf-8-sig")).get("devices", [0]))
    recording: Json = {"format": 1, "pytorch": torch.__version__.split("+")[0]}
    for name, arguments in [("buggy", []), ("fixed", ["--fixed"])]:
        # A process each, since what a twin leaks stays leaked.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            recording[name] = pool.apply(run, (twin, devices, arguments))
    text = json.dumps(recording, separators=(",", ":")).replace('{"devices"', '\n{"devices"')
    twin.with_suffix(".json").write_text(text + "\n")
    print(f"{slug}: {len(recording['buggy']['samples'])} buggy and {len(recording['fixed']['samples'])} fixed samples")


def main(slugs: list[str]) -> None:
    twins = {twin.parent.name.split("_", 1)[1]: twin for twin in sorted(ROOT.glob("solutions/*/twin.py"))}
    if unknown := set(slugs) - set(twins):
        sys.exit(f"no twin.py for {', '.join(sorted(unknown))}; there are: {', '.join(twins)}")
    for slug in slugs or twins:
        record_twin(twins[slug], slug)


if __name__ == "__main__":
    main(sys.argv[1:])
