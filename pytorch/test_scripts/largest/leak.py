"""It keeps each step's output, and would run out long after the steps that are run."""

import sys

import torch

batch = int(sys.argv[1])
model = torch.nn.Linear(256, 256).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
outputs = []
for _ in range(200_000):
    output = model(torch.randn(batch, 256, device="cuda"))
    output.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    outputs.append(output.detach())
