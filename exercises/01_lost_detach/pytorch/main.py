"""Learns to read a machine's load from 64 vibration sensors."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SENSORS = 64
HIDDEN = 128
BATCH = 256
STEPS = 30


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


def readings(rng: torch.Generator, response: Tensor) -> tuple[Tensor, Tensor]:
    """Sensor readings, and the load behind each."""
    x = uniform(rng, -1, 1, BATCH, SENSORS)
    return x, (x @ response).tanh()


def worn_error(model: nn.Module, x: Tensor, load: Tensor, wear: torch.Generator) -> Tensor:
    worn = x + uniform(wear, -0.2, 0.2, *x.shape)
    return (model(worn) - load).abs().mean()


def train() -> None:
    model = nn.Sequential(
        nn.Linear(SENSORS, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, 1),
    ).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    data, wear = lab.rng("data"), lab.rng("wear")
    response = uniform(data, -0.3, 0.3, SENSORS, 1)

    worn_total = torch.zeros((), device="cuda")
    for step in lab.steps(range(1, STEPS + 1)):
        x, load = readings(data, response)

        optimizer.zero_grad()
        loss = F.mse_loss(model(x), load)
        loss.backward()
        optimizer.step()

        # Sensors in the field are noisier than these, so log the error with worn ones too.
        worn_total += worn_error(model, x, load, wear)
        if step in (1, STEPS):
            print(f"step {step}: loss {loss.item():.4f}")

    lab.report("mean_worn_error", worn_total.item() / STEPS)


if __name__ == "__main__":
    lab.run(train)
