"""A hook that reads its model's weights. Run it as it is, and then with --fixed."""

import gc
import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class TorqueModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.input, self.coupling, self.output = nn.Linear(18, 320), nn.Linear(320, 320), nn.Linear(320, 1)

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        features = self.input(state).tanh()
        return self.output(features + self.coupling(features).tanh())


def watch(model: nn.Module, audit: list[float]) -> None:
    @torch.no_grad()
    def note(parameters: list[nn.Parameter], torque: torch.Tensor) -> None:
        audit.append(torque.abs().mean().item() * sum(p.abs().mean().item() for p in parameters))

    if FIXED:
        model.register_forward_hook(lambda module, _, torque: note(list(module.parameters()), torque))
    else:
        model.register_forward_hook(lambda module, _, torque: note(list(model.parameters()), torque))


def fit_joint(joint: int, audit: list[float]) -> None:
    model = TorqueModel().cuda()
    watch(model, audit)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03)
    inertia = torch.empty(18, 1, device="cuda").uniform_(-0.5, 0.5)
    for step in range(1, 6):
        state = torch.empty(32, 18, device="cuda").uniform_(-1, 1)
        optimizer.zero_grad()
        F.mse_loss(model(state), (state @ inertia).tanh()).backward()
        optimizer.step()
        print(5 * joint + step, torch.cuda.memory_allocated())


def train() -> None:
    audit: list[float] = []
    print(0, torch.cuda.memory_allocated())
    for joint in range(6):
        fit_joint(joint, audit)
    print("mean risk:", sum(audit) / len(audit))


train()
print("objects that the collector frees now:", gc.collect())
