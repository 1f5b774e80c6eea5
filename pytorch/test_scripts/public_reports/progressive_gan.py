"""A GAN that doubles its resolution in stages, and keeps its batch size.

After https://github.com/facebookresearch/pytorch_GAN_zoo/issues/113. `--fixed` has smaller batches for the last stages.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
# From 4 × 4 pixels to 1024 × 1024.
CHANNELS = [512, 512, 512, 512, 256, 128, 64, 32, 16]
BATCH_SIZES = {7: 8, 8: 4} if FIXED else {}
STEPS_PER_STAGE = 2000


def convolutions(first, middle, last):
    return nn.Sequential(
        nn.Conv2d(first, middle, 3, padding=1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(middle, last, 3, padding=1),
        nn.LeakyReLU(0.2, inplace=True),
    )


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.start = nn.Linear(512, 512 * 4 * 4)
        self.blocks = nn.ModuleList(convolutions(a, b, b) for a, b in zip(CHANNELS, CHANNELS[1:]))
        self.to_rgb = nn.ModuleList(nn.Conv2d(channels, 3, 1) for channels in CHANNELS)

    def forward(self, noise, stage):
        x = self.start(noise).view(-1, 512, 4, 4)
        for block in self.blocks[:stage]:
            x = block(F.interpolate(x, scale_factor=2))
        return self.to_rgb[stage](x)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.from_rgb = nn.ModuleList(nn.Conv2d(3, channels, 1) for channels in CHANNELS)
        self.blocks = nn.ModuleList(convolutions(b, b, a) for a, b in zip(CHANNELS, CHANNELS[1:]))
        self.score = nn.Linear(512 * 4 * 4, 1)

    def forward(self, images, stage):
        x = self.from_rgb[stage](images)
        for block in reversed(self.blocks[:stage]):
            x = F.avg_pool2d(block(x), 2)
        return self.score(x.flatten(1))


generator, critic = Generator().cuda(), Critic().cuda()
generator_optimizer = torch.optim.Adam(generator.parameters(), betas=(0.0, 0.99))
critic_optimizer = torch.optim.Adam(critic.parameters(), betas=(0.0, 0.99))
for stage in range(len(CHANNELS)):
    batch_size, side = BATCH_SIZES.get(stage, 16), 4 << stage
    for step in range(STEPS_PER_STAGE):
        real = torch.rand(batch_size, 3, side, side, device="cuda")
        noise = torch.randn(batch_size, 512, device="cuda")
        with torch.no_grad():
            fake = generator(noise, stage)
        critic_loss = F.softplus(critic(fake, stage)).mean() + F.softplus(-critic(real, stage)).mean()
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        generator_loss = F.softplus(-critic(generator(noise, stage), stage)).mean()
        generator_optimizer.zero_grad()
        generator_loss.backward()
        generator_optimizer.step()
        if step % 500 == 0:
            print(side, step, critic_loss.item(), generator_loss.item())
