"""Learns the torque that each joint of a robot arm needs, with a model for each joint."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

JOINTS = 6
# The angle, speed and acceleration of every joint.
STATE = 3 * JOINTS
HIDDEN = 320
BATCH = 32
STEPS_PER_JOINT = 5


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class TorqueModel(nn.Module):
    """From the state of the whole arm to the torque at one joint."""

    def __init__(self) -> None:
        super().__init__()
        self.input = nn.Linear(STATE, HIDDEN)
        self.coupling = nn.Linear(HIDDEN, HIDDEN)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, state: Tensor) -> Tensor:
        features = self.input(state).tanh()
        return self.output(features + self.coupling(features).tanh())


@torch.no_grad()
def stiffness(model: nn.Module) -> float:
    """The mean size of each parameter, added up. Large weights make a jerky arm."""
    return sum(parameter.abs().mean().item() for parameter in model.parameters())


class Audit:
    """The safety record: the torque that was asked for in each pass, and how stiff the model was."""

    def __init__(self) -> None:
        self.entries: list[tuple[float, float]] = []

    def watch(self, model: nn.Module) -> None:
        def note(module: nn.Module, inputs: tuple[Tensor], torque: Tensor) -> None:
            self.entries.append((torque.abs().mean().item(), stiffness(module)))

        model.register_forward_hook(note)

    def mean_risk(self) -> float:
        return sum(torque * stiff for torque, stiff in self.entries) / len(self.entries)


def fit_joint(joint: int, audit: Audit) -> tuple[float, float]:
    """Trains a fresh model for one joint, and returns its first and last loss."""
    model = TorqueModel().cuda()
    audit.watch(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03)
    data = lab.rng(f"data {joint}")
    inertia = uniform(data, -0.5, 0.5, STATE, 1)

    losses = []
    for _ in lab.steps(range(STEPS_PER_JOINT)):
        state = uniform(data, -1, 1, BATCH, STATE)

        optimizer.zero_grad()
        loss = F.mse_loss(model(state), (state @ inertia).tanh())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[0], losses[-1]


def train() -> None:
    audit = Audit()
    first = last = 0.0
    for joint in range(JOINTS):
        before, after = fit_joint(joint, audit)
        first += before / JOINTS
        last += after / JOINTS

    print(f"mean loss {first:.4f} at first, {last:.4f} at last")
    lab.report("mean_risk", audit.mean_risk())


if __name__ == "__main__":
    lab.run(train)
