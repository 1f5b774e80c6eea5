import torch
import torch.nn as nn
from torch.autograd.graph import saved_tensors_hooks

encoder = nn.Linear(64, 1024).cuda()
sizes = []


def measure(tensor):
    sizes.append(tensor.nbytes)
    return tensor


def profile(batch):
    with saved_tensors_hooks(measure, lambda tensor: tensor):
        torch.tanh(encoder(batch))


for _ in range(12):
    profile(torch.randn(128, 64).cuda())
print("saved bytes", sum(sizes))
