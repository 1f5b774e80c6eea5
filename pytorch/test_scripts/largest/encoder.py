"""A transformer. Its arguments are the batch and the length."""

import sys

import torch
from torch import nn

batch, length = int(sys.argv[1]), int(sys.argv[2])
layer = nn.TransformerEncoderLayer(512, 8, batch_first=True)
model = nn.Sequential(nn.Embedding(8000, 512), nn.TransformerEncoder(layer, 6), nn.Linear(512, 8000)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(10_000):
    tokens = torch.randint(8000, (batch, length)).cuda()
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
