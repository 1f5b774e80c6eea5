import torch
import torch.nn as nn


class Whiten(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x):
        spread = x.var(0)
        self.variance = torch.lerp(self.variance, spread, 0.1)
        return x * (spread + 1e-5).rsqrt()


flow = nn.Sequential(nn.Linear(64, 64), Whiten(64), nn.Linear(64, 64), Whiten(64)).cuda()

for _ in range(12):
    print("log likelihood", -flow(torch.randn(1024, 64).cuda()).square().mean().item())
