"""Grades the roughness of machined steel from close-up photographs."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 16
CHANNELS = 4
BLOCKS = 5
BATCH = 8
HELD_OUT = 256
STEPS = 40
VALIDATE_EVERY = 20


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


def photographs(rng: torch.Generator, count: int) -> tuple[Tensor, Tensor]:
    """Photographs, and the roughness of the surface in each. A rough one scatters more light."""
    roughness = uniform(rng, 1, 3, count, 1)
    return uniform(rng, 0, 1, count, 1, SIDE, SIDE) * roughness[:, :, None, None], roughness


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for block in range(BLOCKS):
        convolution = nn.Conv2d(CHANNELS if block else 1, CHANNELS, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(CHANNELS), nn.Tanh()]
    layers += [nn.MaxPool2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(CHANNELS, 1)]
    return nn.Sequential(*layers).cuda()


@torch.no_grad()
def validate(model: nn.Module, images: Tensor, roughness: Tensor) -> float:
    model.eval()
    predicted = model(images)
    model.train()
    return F.mse_loss(predicted, roughness).item()


def train() -> None:
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=2e-2)
    data = lab.rng("data")
    held_out = photographs(lab.rng("validation"), HELD_OUT)

    history = []
    for step in lab.steps(range(1, STEPS + 1)):
        images, roughness = photographs(data, BATCH)

        optimizer.zero_grad()
        loss = F.mse_loss(model(images), roughness)
        loss.backward()
        optimizer.step()

        if step % VALIDATE_EVERY == 0:
            history.append(validate(model, *held_out))
        if step in (1, STEPS):
            print(f"step {step}: loss {loss.item():.4f}")

    lab.report("mean_validation_loss", sum(history) / len(history))


if __name__ == "__main__":
    lab.run(train)
