import argparse

import torch
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=64)
args = parser.parse_args()

with torch.device("cuda"):
    blocks = [nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True) for _ in range(12)]
    model = nn.Sequential(nn.Embedding(8000, 768), *blocks, nn.Linear(768, 8000))
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(100_000):
    tokens = torch.randint(8000, (args.batch_size, 512)).cuda()
    loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
