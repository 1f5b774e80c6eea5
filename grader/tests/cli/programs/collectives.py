"""Checks each collective's values, on three ranks. A test adds a line such as `lab.run(plain)`."""

import lab
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.nn.functional as differentiable
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor


def own():
    """Rank 1 has 10, 11 and 12."""
    return torch.arange(3.0, device="cuda") + 10 * dist.get_rank()


def blank(count):
    return torch.full([count], -1.0, device="cuda")


def expect(tensor, values):
    assert tensor.tolist() == values, f"{tensor.tolist()} is not {values}"


ALL = [0, 1, 2, 10, 11, 12, 20, 21, 22]
SUMS = [30, 33, 36]


def plain():
    rank = dist.get_rank()
    for op, values in [("SUM", SUMS), ("AVG", ALL[3:6]), ("MIN", ALL[:3]), ("MAX", ALL[6:])]:
        dist.all_reduce(x := own(), getattr(dist.ReduceOp, op), async_op=True).wait()
        expect(x, values)
    dist.all_reduce(x := own(), dist._make_nccl_premul_sum(0.5))
    expect(x, [15, 16.5, 18])
    dist.reduce(x := own(), dst=1)
    expect(x, SUMS if rank == 1 else own().tolist())
    dist.broadcast(x := own(), src=2)
    expect(x, ALL[6:])

    dist.all_gather_into_tensor(x := blank(9), own())
    expect(x, ALL)
    dist.all_gather(list((x := blank(9)).chunk(3)), own())
    expect(x, ALL)
    x = blank(9)
    dist.gather(own(), list(x.chunk(3)) if rank == 1 else None, dst=1)
    expect(x, ALL if rank == 1 else [-1] * 9)
    dist.all_gather_object(words := [None] * 3, "a" * 1000 * rank)
    assert list(map(len, words)) == [0, 1000, 2000]

    dist.reduce_scatter_tensor(x := blank(1), own())
    expect(x, [SUMS[rank]])
    dist.reduce_scatter(x := blank(1), list(own().chunk(3)))
    expect(x, [SUMS[rank]])
    dist.scatter(x := blank(1), list(own().chunk(3)) if rank == 2 else None, src=2)
    expect(x, [20 + rank])
    dist.all_to_all_single(x := blank(3), own())
    expect(x, ALL[rank::3])
    dist.all_to_all_single(x := blank(3 * rank), own(), [rank] * 3, [0, 1, 2])
    expect(x, [[], [0, 10, 20], [1, 2, 11, 12, 21, 22]][rank])
    dist.barrier()

    # Round a ring, where each receives before it sends.
    ring = [dist.P2POp(dist.irecv, x := blank(3), (rank + 1) % 3), dist.P2POp(dist.isend, own(), (rank - 1) % 3)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    expect(x, (ALL * 2)[3 * rank + 3 :][:3])

    outer = dist.new_group([0, 2])
    if rank != 1:
        dist.all_reduce(x := own(), group=outer)
        expect(x, [20, 22, 24])
    dist.all_reduce(x := own().cpu(), group=dist.new_group(backend="gloo"))
    expect(x, SUMS)


def wrapped():
    rank, world = dist.get_rank(), dist.group.WORLD
    expect(functional.all_reduce(functional.all_reduce(own(), "sum", world), "max", world) + 0, SUMS)
    expect(functional.all_gather_tensor(own(), 0, world) * 1, ALL)
    expect(functional.reduce_scatter_tensor(own(), "sum", 0, world), [SUMS[rank]])

    x = own().requires_grad_()
    (torch.cat(differentiable.all_gather(x)) * torch.arange(9, device="cuda")).sum().backward()
    expect(x.grad, [3 * (3 * rank + index) for index in range(3)])

    # Its shards are uneven, and a view across them gathers it.
    spread = distribute_tensor(torch.arange(8.0, device="cuda"), init_device_mesh("cuda", (3,)), [Shard(0)])
    expect((2 * spread + 1)[2:5].full_tensor(), [5, 7, 9])
    expect(spread.square().sum().full_tensor(), 140)
    expect(torch.nn.utils.get_total_norm([spread]).full_tensor().square().round(), 140)


def caught_oom():
    try:
        torch.empty(1 << 40 if dist.get_rank() == 1 else 1, device="cuda")
    except torch.OutOfMemoryError:
        print("caught")
    dist.barrier()


def all_of_them():
    for _ in lab.steps(range(1)):
        plain()
        wrapped()
        caught_oom()
    lab.report("rank", dist.get_rank() + 5)
    if dist.get_rank():
        lab.report("other", dist.get_rank())
