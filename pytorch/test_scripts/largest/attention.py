"""Attention that is written out, so memory goes with the square of the length."""

import sys

import torch

length = int(sys.argv[1])
project = torch.nn.Linear(256, 768).cuda()
optimizer = torch.optim.SGD(project.parameters(), 0.1)
for _ in range(20):
    query, key, value = project(torch.randn(64, length, 256, device="cuda")).chunk(3, -1)
    ((query @ key.mT).softmax(-1) @ value).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
