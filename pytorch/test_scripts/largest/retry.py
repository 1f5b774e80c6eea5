"""It catches an OOM, and tries again in four pieces."""

import sys

import torch

batch = int(sys.argv[1])
model = torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)


def succeeds(data: torch.Tensor, pieces: int) -> bool:
    try:
        for piece in data.chunk(pieces):
            model(piece).mean().backward()
    except torch.OutOfMemoryError:
        if pieces > 1:
            raise
        return False
    return True


for _ in range(20):
    data = torch.randn(batch, 1024, 64, device="cuda")
    succeeds(data, 1) or succeeds(data, 4)
    optimizer.step()
    optimizer.zero_grad()
