import torch
import torch.nn as nn


def trial(rate):
    model = nn.Sequential(nn.Linear(256, 512), nn.Linear(512, 1)).cuda()
    loss = model(torch.randn(64, 256).cuda()).square().mean()
    loss.backward()
    raise FloatingPointError(f"diverged at a rate of {rate}")


failures = []
for rate in range(1, 13):
    try:
        trial(rate)
    except FloatingPointError as error:
        failures.append(str(error))
print(len(failures), "trials failed")
