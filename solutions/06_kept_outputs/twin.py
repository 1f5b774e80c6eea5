"""A list of outputs. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def radar_pass() -> torch.Tensor:
    strips = torch.empty(1024, 1, device="cuda").uniform_(0.1, 0.6)
    return (torch.empty(1024, 1024, device="cuda").uniform_(0, 0.1) + strips).reshape(-1, 1)


def survey() -> None:
    model = nn.Sequential()
    for index in range(8):
        layer = nn.Linear(1, 1, device="cuda")
        nn.init.uniform_(layer.weight, 0.9, 1.1)
        nn.init.uniform_(layer.bias, 0, 0.02)
        model.extend([nn.ReLU(), layer] if index else [layer])
    model.eval()
    maps = []

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 11):
        if FIXED:
            with torch.no_grad():
                maps.append(model(radar_pass()).cpu())
        else:
            maps.append(model(radar_pass()))
        print(step, torch.cuda.memory_allocated())

    usual = sum(maps[1:], maps[0]) / 10
    print("anomalies:", [F.mse_loss(each, usual).item() ** 0.5 for each in maps])


survey()
