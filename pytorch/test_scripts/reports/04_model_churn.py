"""An architecture search on a small device. Run it as it is, and then with --fixed."""

import os
import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FIXED = "--fixed" in sys.argv
CANDIDATES = [[8], [32], [16, 16], [64], [32, 16], [96], [768], [16, 16, 16], [48, 8]]

# A workspace of 128 KiB on every GPU, and so less room than the exercise has.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":16:8")
os.environ.setdefault("CUBLASLT_WORKSPACE_SIZE", "128")
torch.cuda.set_per_process_memory_fraction(32 * 2**20 / torch.cuda.mem_get_info()[1])


def measure(rows: int) -> tuple[Tensor, Tensor]:
    readings = torch.empty(rows, 4, device="cuda").uniform_(-1, 1)
    return readings, readings.sum(1, keepdim=True).tanh()


def build(widths: list[int]) -> nn.Module:
    model = nn.Sequential()
    for inputs, width in zip([4, *widths], widths):
        model.extend([nn.Linear(inputs, width), nn.ReLU()])
    return model.append(nn.Linear(widths[-1], 1)).cuda()


def fit(model: nn.Module, readings: Tensor, power: Tensor) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(6):
        optimizer.zero_grad()
        if FIXED:
            for x, y in zip(readings.split(512), power.split(512)):
                (F.mse_loss(model(x), y) * len(x) / len(readings)).backward()
        else:
            F.mse_loss(model(readings), power).backward()
        optimizer.step()


def train() -> None:
    training, (readings, power) = measure(4096), measure(256)

    print(0, torch.cuda.memory_allocated())
    for number, widths in enumerate(CANDIDATES, 1):
        model = build(widths)
        fit(model, *training)
        with torch.no_grad():
            loss = F.mse_loss(model(readings), power).item()

        del model
        torch.cuda.empty_cache()
        print(number, torch.cuda.memory_allocated(), f"loss {loss:.3f}")


train()
