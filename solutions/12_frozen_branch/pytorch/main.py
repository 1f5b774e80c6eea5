"""Maps the water content of tissue in an MRI slice, from the echoes measured at each voxel."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOXELS = 64 * 64
ECHOES = 8
FEATURES = 16
BLOCKS = 12
LOCAL_FEATURES = 4
STEPS = 12


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(FEATURES, FEATURES)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.linear(x).tanh()


def shared_encoder() -> nn.Module:
    """The encoder that all the hospitals share. Its first weights stand in for the published ones."""
    encoder = nn.Sequential(nn.Linear(ECHOES, FEATURES), *(Residual() for _ in range(BLOCKS)))
    return encoder.cuda().eval()


def scan(rng: torch.Generator, decay: Tensor) -> tuple[Tensor, Tensor]:
    """A slice as `[voxels, echoes]`, and the share of water in each voxel."""
    water = uniform(rng, 0, 1, VOXELS, 1)
    return water * decay + uniform(rng, -0.1, 0.1, VOXELS, ECHOES), water


def train() -> None:
    encoder = shared_encoder().requires_grad_(False)
    # A small branch and a head adapt it to this hospital's scanner.
    local = nn.Sequential(nn.Linear(ECHOES, LOCAL_FEATURES), nn.Tanh()).cuda()
    head = nn.Linear(FEATURES + LOCAL_FEATURES, 1).cuda()
    optimizer = torch.optim.Adam([*local.parameters(), *head.parameters()], lr=1e-2)
    data = lab.rng("data")
    decay = (-0.2 * torch.arange(ECHOES)).exp().cuda()

    def update(echoes: Tensor, water: Tensor) -> float:
        optimizer.zero_grad()
        general = encoder(echoes)
        features = torch.cat([general, local(echoes)], 1)
        loss = F.mse_loss(head(features), water)
        loss.backward()
        optimizer.step()
        return loss.item()

    losses = []
    for _ in lab.steps(range(STEPS)):
        losses.append(update(*scan(data, decay)))

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("mean_loss", sum(losses) / STEPS)


if __name__ == "__main__":
    lab.run(train)
