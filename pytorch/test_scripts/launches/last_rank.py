"""For `torchrun`. Only the last rank keeps its outputs."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
is_last = dist.get_rank() == dist.get_world_size() - 1
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 1024).cuda())
optimizer = torch.optim.SGD(model.parameters())
outputs = []
for _ in range(100_000):
    output = model(torch.randn(1024, 1024, device="cuda"))
    output.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if is_last:
        outputs.append(output.detach())
