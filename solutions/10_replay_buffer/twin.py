"""A replay buffer of codes. Run it as it is, and then with --fixed."""

import random
import sys
from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def q_loss(critic: nn.Module, past: tuple[torch.Tensor, ...]) -> torch.Tensor:
    before, action, reward, after = past
    following = critic(after)
    target = reward + 0.5 * (following.softmax(1) * following).sum(1, keepdim=True)
    return F.mse_loss((critic(before.detach()) * action).sum(1, keepdim=True), target.detach())


def train() -> None:
    encoder = nn.Sequential(nn.Linear(8, 192), nn.ReLU(), nn.Linear(192, 4))
    decoder, critic = nn.Linear(4, 8), nn.Linear(4, 3)
    optimizer = torch.optim.SGD(nn.ModuleList([encoder, decoder, critic]).cuda().parameters(), lr=0.1)
    heat = torch.tensor([[-0.5], [0.0], [0.5]], device="cuda")
    probes = torch.empty(1024, 8, device="cuda").uniform_(-1, 1)
    replay: deque[tuple[torch.Tensor, ...]] = deque(maxlen=12)

    def encode(readings: torch.Tensor) -> torch.Tensor:
        code: torch.Tensor = encoder(readings)
        return code.detach() if FIXED else code

    code = encode(probes)
    print(0, torch.cuda.memory_allocated())
    for step in range(1, 37):
        action = F.embedding(torch.randint(3, (1024,), device="cuda"), torch.eye(3, device="cuda"))
        probes = 0.7 * probes + action @ heat + torch.empty_like(probes).uniform_(-0.1, 0.1)
        before, code = code, encode(probes)
        replay.append((before, action, 1 - probes.abs().mean(1, keepdim=True), code))

        clean = probes[:64]
        noisy = clean + torch.empty_like(clean).uniform_(-0.2, 0.2)
        optimizer.zero_grad()
        (q_loss(critic, random.choice(replay)) + F.mse_loss(decoder(encoder(noisy)), clean)).backward()
        optimizer.step()
        print(step, torch.cuda.memory_allocated())


train()
