"""Each kind of small collective, on NCCL and on Gloo. The ranks that are not run count as the last that is."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("nccl", device_id=torch.device("cuda", int(os.environ["LOCAL_RANK"])))
rank, world = dist.get_rank(), dist.get_world_size()
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))

for device, group in [("cuda", None), ("cpu", dist.new_group(backend="gloo"))]:
    total = torch.tensor([rank + 1.0], device=device)
    dist.all_reduce(total, group=group)
    assert total.item() == 1 + 2 * (world - 1)

    largest = torch.tensor([rank], device=device)
    dist.all_reduce(largest, dist.ReduceOp.MAX, group, async_op=True).wait()
    assert largest.item() == 1

    names = ["runs/first" if rank == 0 else None]
    dist.broadcast_object_list(names, 0, group)
    assert names == ["runs/first"]

    texts = [None] * world
    dist.all_gather_object(texts, "ab" * (rank + 1), group)
    assert texts == ["ab"] + ["abab"] * (world - 1)

    share = torch.empty(1, device=device)
    shares = list(torch.arange(world, dtype=torch.float, device=device).split(1))
    dist.scatter(share, shares if rank == 0 else None, 0, group)
    assert share.item() == rank

    dist.barrier(group)

counts = torch.empty(world, dtype=torch.long, device="cuda")
dist.all_gather_into_tensor(counts, torch.tensor([rank + 5], device="cuda"))
assert counts.tolist() == [5] + [6] * (world - 1)

received = torch.empty_like(counts)
dist.all_to_all_single(received, torch.arange(world, device="cuda") + 10 * rank)
assert received.tolist() == [rank] + [10 + rank] * (world - 1)

part = torch.empty(1, dtype=torch.long, device="cuda")
dist.reduce_scatter_tensor(part, torch.arange(world, device="cuda"))
assert part.item() == rank * world

# DDP sums which parameters each rank has used, through pinned memory. Only rank 0 uses the bias.
layer = torch.nn.Linear(1, 1, device="cuda")
layer.forward = lambda x: x * layer.weight + (layer.bias if rank == 0 else 0)
model = torch.nn.parallel.DistributedDataParallel(layer, find_unused_parameters=True)
model(torch.ones(1, device="cuda")).sum().backward()
# In older releases, the sum is made up.
assert torch.__version__ < "2.11" or layer.bias.grad.item() == 1 / world
dist.destroy_process_group()
