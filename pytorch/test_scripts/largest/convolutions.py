"""Its batch norm raises an error for a batch of one."""

import sys

import torch
from torch import nn

batch = int(sys.argv[1])
layers = [nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.AdaptiveAvgPool2d(1)]
model = nn.Sequential(*layers, nn.Flatten(), nn.BatchNorm1d(64), nn.Linear(64, 10)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
for _ in range(20):
    model(torch.randn(batch, 3, 224, 224, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
