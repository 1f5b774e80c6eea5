"""Its peak comes long after its first steps. It also resumes from its own checkpoint, with far less to do."""

import os
import sys

import torch

batch = int(sys.argv[1])
model = torch.nn.Sequential(torch.nn.Linear(1024, 65536), torch.nn.ReLU(), torch.nn.Linear(65536, 8)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
if os.path.exists("checkpoint"):
    batch = 1
for step in range(100):
    model(torch.randn(batch, 1024, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    with open("checkpoint", "w") as checkpoint:
        checkpoint.write(str(step))
    if step % 30 == 29:
        with torch.no_grad():
            model(torch.randn(16 * batch, 1024, device="cuda"))
