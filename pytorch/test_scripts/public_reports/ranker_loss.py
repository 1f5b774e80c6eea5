"""A ranker's `train` returns its loss as a tensor, and the running mean keeps each step's graph in host memory.

After https://github.com/ULTR-Community/ULTRA_pytorch/issues/6. `--fixed` returns a number.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
STEPS = 10_000


class DualLearning:
    def __init__(self):
        layers = []
        for wide, narrow in [(136, 512), (512, 256), (256, 128)]:
            layers += [nn.LayerNorm(wide), nn.Linear(wide, narrow), nn.ELU()]
        self.ranker = nn.Sequential(*layers, nn.Linear(128, 1)).cuda()
        self.propensity = nn.Linear(10, 1).cuda()
        self.optimizer = torch.optim.Adagrad([*self.ranker.parameters(), *self.propensity.parameters()], lr=0.05)

    def train(self, documents, clicks):
        relevance = torch.cat([self.ranker(at_rank) for at_rank in documents.unbind(1)], 1)
        examination = self.propensity(torch.eye(10, device="cuda")).T.expand_as(relevance)
        rank_loss = F.cross_entropy(relevance, clicks / examination.detach().softmax(1))
        examination_loss = F.cross_entropy(examination, clicks / relevance.detach().softmax(1))
        self.loss = rank_loss + examination_loss
        self.optimizer.zero_grad()
        self.loss.backward()
        self.optimizer.step()
        return self.loss.item() if FIXED else self.loss


algorithm = DualLearning()
total = 0.0
for step in range(1, STEPS + 1):
    documents = torch.randn(256, 10, 136).cuda()
    clicks = (torch.rand(256, 10) < 0.2).float().cuda()
    total += algorithm.train(documents, clicks)
    if step % 500 == 0:
        print(f"step {step}: mean loss {total / step:.4f}")
