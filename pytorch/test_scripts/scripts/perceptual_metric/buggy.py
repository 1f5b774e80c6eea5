import torch
import torch.nn as nn
import torch.nn.functional as F


class PerceptualDistance:
    def __init__(self):
        self.features = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 3)).cuda().requires_grad_(False)
        self.total = torch.zeros((), device="cuda")

    def update(self, image, target):
        self.total += (self.features(image) - self.features(target)).abs().mean()


denoiser = nn.Conv2d(3, 3, 3, padding=1).cuda()
optimizer = torch.optim.Adam(denoiser.parameters())
metric = PerceptualDistance()

for _ in range(12):
    clean = torch.rand(8, 3, 32, 32).cuda()
    optimizer.zero_grad()
    restored = denoiser(clean + 0.1 * torch.randn_like(clean))
    F.l1_loss(restored, clean).backward()
    optimizer.step()
    metric.update(restored, clean)
