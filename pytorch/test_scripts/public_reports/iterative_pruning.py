"""Rounds of training and global pruning. PyTorch keeps the mask of every round in each layer's hook.

After https://github.com/pytorch/pytorch/issues/49332, which has no fix.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

blocks = [nn.Sequential(nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768)) for _ in range(3)]
model = nn.Sequential(*blocks, nn.Linear(768, 2)).cuda()
weights = [(layer, "weight") for layer in model.modules() if isinstance(layer, nn.Linear)]
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
for round_number in range(20):
    for _ in range(250):
        loss = F.cross_entropy(model(torch.randn(32, 768).cuda()), torch.randint(2, (32,)).cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    prune.global_unstructured(weights, pruning_method=prune.L1Unstructured, amount=0.1)
    print(round_number, loss.item())
