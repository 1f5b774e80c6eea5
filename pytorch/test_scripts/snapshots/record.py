"""Writes the snapshots of this folder, with PyTorch's own counters for each: `recorder/run record.py`."""

import contextlib
import json
import os
import pickle
import sys
from pathlib import Path

os.environ |= {"CUBLAS_WORKSPACE_CONFIG": ":0:0", "CUBLASLT_WORKSPACE_SIZE": "0", "NULLCUDA_BYTES": str(64 << 20)}

import torch

HERE = Path(__file__).resolve().parent
MIB = 1 << 20


def leak():
    """The history begins in the third step, and each step keeps its features."""
    model = torch.nn.Linear(256, 512).cuda()
    optimizer = torch.optim.SGD(model.parameters())
    kept = []
    for step in range(10):
        if step == 2:
            start_recording()
        features = model(torch.ones(128, 256, device="cuda"))
        kept.append(features.detach().clone())
        features.square().mean().backward()
        optimizer.step()
    return kept, model


def no_optimizer():
    start_recording()
    table = torch.ones(MIB, device="cuda")
    for _ in range(7):
        scaled = table * 2
        shifted = scaled + 1
        total = shifted.sum()
    return total


def fragmented():
    start_recording()
    large = [torch.empty(20 * MIB, dtype=torch.uint8, device="cuda") for _ in range(3)]
    pins = []
    while large:
        large.pop()
        spacer = torch.empty(18 * MIB, dtype=torch.uint8, device="cuda")
        pins.append((spacer, torch.empty(2 * MIB, dtype=torch.uint8, device="cuda")))
    pins = [pin for _, pin in pins]
    del spacer
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(24 * MIB, dtype=torch.uint8, device="cuda")
    return pins


def start_recording():
    torch.cuda.memory._record_memory_history(stacks="python")
    torch.cuda.reset_peak_memory_stats()


def with_plain_paths(snapshot):
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    for owner in [*snapshot["segments"], *blocks, *snapshot["device_traces"][0]]:
        for frame in owner["frames"]:
            frame["filename"] = frame["filename"].replace(sys.prefix, "/venv").replace(str(HERE), "/project")
    return snapshot


figures = {}
# The first optimizer ever made imports modules whose frames keep it alive; let that be this one.
torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
for program in [leak, no_optimizer, fragmented]:
    alive = program()
    (HERE / f"{program.__name__}.pickle").write_bytes(pickle.dumps(with_plain_paths(torch.cuda.memory._snapshot())))
    stats = torch.cuda.memory_stats()
    figures[program.__name__] = {
        "peak_requested": stats["requested_bytes.all.peak"],
        "peak_reserved": stats["reserved_bytes.all.peak"],
        "end_allocated": stats["allocated_bytes.all.current"],
        "end_reserved": stats["reserved_bytes.all.current"],
    }
    del alive
    torch.cuda.memory._record_memory_history(None, clear_history=True)
    torch.cuda.empty_cache()
(HERE / "expect.json").write_text(json.dumps(figures, indent=1) + "\n")
