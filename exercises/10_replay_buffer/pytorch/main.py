"""Learns when to heat or vent a greenhouse, by Q-learning from many of them at once."""

from collections import deque
from typing import NamedTuple

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

HOUSES = 1024
PROBES = 8
ACTIONS = 3
HIDDEN = 192
CODE = 4
DENOISED_ROWS = 64
CAPACITY = 12
DISCOUNT = 0.5
STEPS = 36


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Greenhouses:
    """Each probe reads how far its corner is from the right temperature."""

    def __init__(self, weather: torch.Generator) -> None:
        self.weather = weather
        self.probes = uniform(weather, -1, 1, HOUSES, PROBES)

    def explore(self) -> tuple[Tensor, Tensor]:
        """Vents, waits or heats in each house at random. Returns the one-hot actions and the rewards."""
        choice = torch.randint(ACTIONS, (HOUSES,), device="cuda", generator=self.weather)
        action = torch.eye(ACTIONS).cuda()[choice]
        heat = action @ torch.tensor([[-0.5], [0.0], [0.5]]).cuda()
        self.probes = 0.7 * self.probes + heat + uniform(self.weather, -0.1, 0.1, HOUSES, PROBES)
        return action, 1 - self.probes.abs().mean(1, keepdim=True)


class Transition(NamedTuple):
    """One step of all the houses. Codes are half the size of readings, so the buffer stores those."""

    before: Tensor
    action: Tensor
    reward: Tensor
    after: Tensor


def q_loss(critic: nn.Module, past: Transition) -> Tensor:
    """How far the critic is from the reward plus the value of what follows. Only the critic learns."""
    following = critic(past.after)
    value = (following.softmax(1) * following).sum(1, keepdim=True)
    target = (past.reward + DISCOUNT * value).detach()
    return F.mse_loss((critic(past.before.detach()) * past.action).sum(1, keepdim=True), target)


def denoising_loss(model: nn.Module, probes: Tensor, noise: torch.Generator) -> Tensor:
    """The encoder learns by taking the noise out of a few readings."""
    clean = probes[:DENOISED_ROWS]
    return F.mse_loss(model(clean + uniform(noise, -0.2, 0.2, *clean.shape)), clean)


def train() -> None:
    encoder = nn.Sequential(nn.Linear(PROBES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CODE))
    autoencoder = nn.Sequential(encoder, nn.Linear(CODE, PROBES)).cuda()
    critic = nn.Linear(CODE, ACTIONS).cuda()
    optimizer = torch.optim.SGD([*autoencoder.parameters(), *critic.parameters()], lr=0.1)
    houses = Greenhouses(lab.rng("weather"))
    noise, picks = lab.rng("noise"), lab.rng("replay", "cpu")

    replay: deque[Transition] = deque(maxlen=CAPACITY)
    code = encoder(houses.probes)
    losses = []
    for _ in lab.steps(range(STEPS)):
        action, reward = houses.explore()
        after = encoder(houses.probes)
        replay.append(Transition(code, action, reward, after))
        code = after

        optimizer.zero_grad()
        pick = int(torch.randint(len(replay), (), generator=picks))
        loss = q_loss(critic, replay[pick]) + denoising_loss(autoencoder, houses.probes, noise)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("mean_loss", sum(losses) / STEPS)


if __name__ == "__main__":
    lab.run(train)
