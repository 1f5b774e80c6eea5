"""For `torchrun`."""

import os
import sys

import torch
from torch.distributed.fsdp import fully_shard

batch = int(sys.argv[1])
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
model = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096, device="cuda") for _ in range(4)])
for layer in [*model, model]:
    fully_shard(layer)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(6):
    model(torch.randn(batch, 2048, 4096, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
