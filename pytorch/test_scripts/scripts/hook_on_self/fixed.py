import torch
import torch.nn as nn


class Scorer(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.depth = depth
        self.layers = nn.Sequential(*[nn.Linear(256, 256) for _ in range(depth)])
        self.register_forward_hook(lambda module, _, score: score / module.depth)

    def forward(self, x):
        return self.layers(x).mean()


@torch.no_grad()
def score_of_a_fresh_model(x):
    return Scorer(4).cuda()(x).item()


probe = torch.randn(8, 256).cuda()
scores = [score_of_a_fresh_model(probe) for _ in range(12)]
