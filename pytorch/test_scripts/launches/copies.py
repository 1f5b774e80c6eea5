"""Sixteen layers of 4 MiB on several ranks. The arguments choose the scheme, and what it holds whole."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

scheme, *words = sys.argv[1:]
dist.init_process_group("nccl")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
model = nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(16)))
if "built_whole" in words:
    model.cuda()

if scheme == "ddp":
    model = DistributedDataParallel(model.cuda(), gradient_as_bucket_view="views" in words)
elif scheme == "fsdp1":
    policy = ModuleWrapPolicy({nn.Linear}) if "layers" in words else None
    model = FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=torch.cuda.current_device())
else:
    for layer in model if "layers" in words else []:
        fully_shard(layer)
    fully_shard(model)

if "zero" in words:
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
elif "sgd" in words:
    optimizer = torch.optim.SGD(model.parameters())
else:
    optimizer = torch.optim.Adam(model.parameters())

for _ in range(4):
    for is_last in [False, True]:
        skips = "no_sync" in words and not is_last
        if scheme == "fsdp2":
            model.set_requires_gradient_sync(not skips)
        with model.no_sync() if skips and scheme != "fsdp2" else contextlib.nullcontext():
            model(torch.randn(16, 1024, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
if "saved_whole" in words:
    state = {name: shard.full_tensor() for name, shard in model.state_dict().items()}
dist.destroy_process_group()
