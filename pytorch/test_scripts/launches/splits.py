"""A model that is split over the ranks, by layers or by words. The argument chooses how."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, loss_parallel, parallelize_module

scheme = sys.argv[1]
dist.init_process_group("nccl")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
rank, world = dist.get_rank(), dist.get_world_size()

if scheme in ["gpipe", "1f1b"]:
    model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)).cuda()
    stage = PipelineStage(model, rank, world, torch.device("cuda"))
    schedule = (ScheduleGPipe if scheme == "gpipe" else Schedule1F1B)(stage, 8, nn.functional.mse_loss)
else:
    style = (
        ColwiseParallel(output_layouts=Replicate()) if scheme == "gathered" else ColwiseParallel(use_local_output=False)
    )
    model = parallelize_module(nn.Linear(256, 16384, bias=False), init_device_mesh("cuda", (world,)), style)
optimizer = torch.optim.Adam(model.parameters())

for _ in range(4):
    x = torch.randn(4096, 256, device="cuda")
    if scheme in ["gpipe", "1f1b"]:
        schedule.step(x) if rank == 0 else schedule.step(target=x)
    else:
        labels = torch.zeros(4096, dtype=torch.long, device="cuda")
        if scheme == "gathered":
            nn.functional.cross_entropy(model(x), labels).backward()
        else:
            with loss_parallel():
                nn.functional.cross_entropy(model(x), labels).backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
