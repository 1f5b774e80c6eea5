"""`measure.py JOB.py` runs a job with no probe, and prints its peaks as JSON. With no job, it describes the machine."""

import json
import runpy
import sys
from typing import Any

import torch


def machine() -> dict[str, Any]:
    if not torch.cuda.is_available():
        sys.exit(f"the PyTorch of {sys.executable} finds no GPU. Without one, compare with `--recorded FILE`.")
    card = torch.cuda.get_device_properties(0)
    return {
        "card": card.name,
        "capacity": card.total_memory,
        "pytorch": torch.__version__,
        "cudnn": torch.backends.cudnn.version(),
    }


def peaks(job: str) -> dict[str, int]:
    # A job may reset the peaks for a measurement of its own, and those of the whole run are wanted.
    torch.cuda.reset_peak_memory_stats = lambda device=None: None
    sys.argv = [job]
    runpy.run_path(job, run_name="__main__")
    return {"peak_allocated": torch.cuda.max_memory_allocated(), "peak_reserved": torch.cuda.max_memory_reserved()}


if __name__ == "__main__":
    print(json.dumps(peaks(sys.argv[1]) if sys.argv[1:] else machine()))
