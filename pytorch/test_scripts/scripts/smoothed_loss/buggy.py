import torch
import torch.nn as nn
import torch.nn.functional as F

model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 4)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

smoothed = 0.0
for _ in range(12):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(torch.randn(16, 32).cuda()), torch.randint(4, (16,)).cuda())
    loss.backward()
    optimizer.step()
    smoothed = 0.9 * smoothed + 0.1 * loss
