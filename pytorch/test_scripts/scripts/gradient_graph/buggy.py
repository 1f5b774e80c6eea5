import torch
import torch.nn as nn

field = nn.Sequential(nn.Linear(128, 256), nn.Tanh(), nn.Linear(256, 1)).cuda().requires_grad_(False)


def steepness():
    points = torch.randn(512, 128, device="cuda", requires_grad=True)
    field(points).sum().backward(create_graph=True)
    return points.grad.norm(dim=1).mean().item()


for step in range(12):
    print(step, steepness())
