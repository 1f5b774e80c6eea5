"""`DataParallel` on the GPUs that the script names."""

import os

import torch
from torch import nn

os.environ["CUDA_VISIBLE_DEVICES"] = "0,1,2"

small = nn.DataParallel(nn.Linear(1, 1, bias=False).cuda())
nn.init.constant_(small.module.weight, 2)
doubled = small(torch.arange(6.0).view(6, 1))
doubled.sum().backward()
assert doubled.flatten().tolist() == [0, 2, 4, 6, 8, 10]
assert small.module.weight.grad.item() == 15

layers = [nn.Linear(1024, 2048), nn.BatchNorm1d(2048), nn.ReLU(), nn.Linear(2048, 8192)]
model = nn.DataParallel(nn.Sequential(*layers).cuda())
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
for _ in range(6):
    labels = torch.randint(8192, (6144,), device="cuda")
    nn.functional.cross_entropy(model(torch.randn(6144, 1024, device="cuda")), labels).backward()
    optimizer.step()
    optimizer.zero_grad()
