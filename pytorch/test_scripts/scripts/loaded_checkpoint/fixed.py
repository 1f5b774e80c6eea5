import torch
import torch.nn as nn
import torch.nn.functional as F

model = nn.Sequential(*[nn.Linear(512, 512) for _ in range(6)])
torch.save({"model": model.state_dict(), "step": 100}, "last.pt")

model.cuda()
checkpoint = torch.load("last.pt", map_location="cpu")
model.load_state_dict(checkpoint["model"])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for _ in range(12):
    x = torch.randn(32, 512).cuda()
    optimizer.zero_grad()
    F.mse_loss(model(x), x).backward()
    optimizer.step()
