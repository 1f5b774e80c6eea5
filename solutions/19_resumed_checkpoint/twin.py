"""A job that resumes from a file. Run it as it is, and then with --fixed."""

import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tastes = nn.Parameter(torch.empty(24_576, 32).uniform_(-1, 1))
        self.traits = nn.Parameter(torch.empty(24_576, 32).uniform_(-1, 1))

    def forward(self, viewers: torch.Tensor, films: torch.Tensor) -> torch.Tensor:
        return (F.embedding(viewers, self.tastes) * F.embedding(films, self.traits)).sum(1)


def train(path: Path) -> None:
    truth = Recommender().requires_grad_(False)
    torch.save({"night": 40, "weights": Recommender().cuda().state_dict()}, path)

    model = Recommender().cuda()
    if FIXED:
        resumed = torch.load(path, map_location="cpu")
    else:
        resumed = torch.load(path)
    model.load_state_dict(resumed["weights"])
    optimizer = torch.optim.SGD(model.parameters(), lr=64 / (resumed["night"] + 1) ** 0.5)

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 11):
        viewers, films = torch.randint(32, (1024,)), torch.randint(24_576, (1024,))
        optimizer.zero_grad()
        F.mse_loss(model(viewers.cuda(), films.cuda()), truth(viewers, films).cuda()).backward()
        optimizer.step()
        print(step, torch.cuda.memory_allocated())


with tempfile.TemporaryDirectory() as folder:
    train(Path(folder) / "recommender.pt")
