"""One training, shared out among the ranks in many ways. A test adds a line such as `lab.run(ddp)`."""

import contextlib

import lab
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor import Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, loss_parallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

WIDTH, BATCH, STEPS = 48, 48, 6


class Block(nn.Module):
    recomputes = False

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        return checkpoint(self.compute, x, use_reentrant=False) if self.recomputes else self.compute(x)

    def compute(self, x):
        return x + self.down(F.gelu(self.up(x)))


def first_values(name, shape):
    return torch.randn(shape, generator=lab.rng(name), device="cuda") / 16


def new_model():
    model = nn.Sequential(*(Block() for _ in range(4)), nn.Linear(WIDTH, WIDTH)).cuda()
    model.load_state_dict({name: first_values(name, it.shape) for name, it in model.named_parameters()})
    return model


def new_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def batches(part=0, parts=1):
    data = lab.rng("data")
    for _ in lab.steps(range(STEPS)):
        x = torch.randn(BATCH, WIDTH, generator=data, device="cuda").chunk(parts)[part]
        yield x, x.argmax(1)


def own_batches():
    return batches(dist.get_rank(), dist.get_world_size())


def fit(model, optimizer, data, syncing=lambda is_last: contextlib.nullcontext()):
    for x, y in data:
        for half in range(2):
            with syncing(half == 1):
                (F.cross_entropy(model(x.chunk(2)[half]).float(), y.chunk(2)[half]) / 2).backward()
        optimizer.step()
        optimizer.zero_grad()


def save_once(state):
    if dist.get_rank() == 0:
        torch.save(state, lab.scratch_file("model.pt"))


def alone():
    """Every rank does it all, with no collective."""
    model = new_model()
    fit(model, new_optimizer(model), batches())
    save_once(model.state_dict())


def ddp():
    model = DistributedDataParallel(new_model())
    fit(model, new_optimizer(model), own_batches())
    save_once(model.state_dict())


def ddp_with_views():
    model = DistributedDataParallel(new_model(), gradient_as_bucket_view=True)
    fit(model, new_optimizer(model), own_batches(), lambda last: contextlib.nullcontext() if last else model.no_sync())
    save_once(model.state_dict())


def zero():
    model = DistributedDataParallel(new_model())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1, momentum=0.9)
    fit(model, optimizer, own_batches())
    optimizer.consolidate_state_dict()
    save_once(model.state_dict())


def sharded(model, **options):
    for block in model[:-1]:
        fully_shard(block, **options)
    return fully_shard(model, **options)


def fsdp():
    model = sharded(new_model())
    fit(model, new_optimizer(model), own_batches())
    save_once({name: shard.full_tensor() for name, shard in model.state_dict().items()})


def first_fsdp():
    model = FullyShardedDataParallel(new_model(), auto_wrap_policy=ModuleWrapPolicy([Block]))
    fit(model, new_optimizer(model), own_batches())
    save_once(model.state_dict())
    return model


def fsdp_from_meta():
    Block.recomputes = True
    with torch.device("meta"):
        model = nn.Sequential(*(Block() for _ in range(4)), nn.Linear(WIDTH, WIDTH))
    sharded(model, reshard_after_forward=False).to_empty(device="cuda")
    with torch.no_grad():
        for name, it in model.named_parameters():
            it.copy_(distribute_tensor(first_values(name, it.shape), it.device_mesh, it.placements))

    def syncing(is_last):
        model.set_requires_gradient_sync(is_last)
        return contextlib.nullcontext()

    fit(model, new_optimizer(model), own_batches(), syncing)
    torch.save(model.state_dict(), lab.scratch_file(f"shard-{dist.get_rank()}.pt"))


def hybrid():
    mesh = init_device_mesh("cuda", (2, dist.get_world_size() // 2), mesh_dim_names=("replicas", "shards"))
    model = sharded(new_model(), mesh=mesh)
    fit(model, new_optimizer(model), own_batches())
    dcp.save(get_model_state_dict(model), checkpoint_id=lab.scratch_file("checkpoint"))


def fsdp_in_bfloat16():
    model = sharded(new_model(), mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    fit(model, new_optimizer(model), own_batches())
    save_once(get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True)))


def in_bfloat16(model):
    return torch.autocast("cuda", torch.bfloat16)(model.__call__)


def ddp_in_bfloat16():
    model = DistributedDataParallel(new_model())
    fit(in_bfloat16(model), new_optimizer(model), own_batches())
    save_once(model.state_dict())


def pipeline(kind):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    is_last = rank == ranks - 1
    model = new_model()[rank * 4 // ranks : None if is_last else (rank + 1) * 4 // ranks]
    schedule = kind(PipelineStage(model, rank, ranks, torch.device("cuda", rank)), 4, loss_fn=F.cross_entropy)
    optimizer = new_optimizer(model)
    for x, y in batches():
        schedule.step(*([x] if rank == 0 else []), target=y if is_last else None)
        optimizer.step()
        optimizer.zero_grad()
    torch.save(model.state_dict(), lab.scratch_file(f"stage-{rank}.pt"))


def gpipe():
    pipeline(ScheduleGPipe)


def one_forward_one_backward():
    pipeline(Schedule1F1B)


def tensor_parallel():
    plan = {"[0-3].up": ColwiseParallel(), "[0-3].down": RowwiseParallel()}
    plan["4"] = ColwiseParallel(output_layouts=Shard(-1), use_local_output=False)
    model = parallelize_module(new_model(), init_device_mesh("cuda", (dist.get_world_size(),)), plan)
    fit(model, new_optimizer(model), batches(), lambda _: loss_parallel())
    save_once({name: part.full_tensor() for name, part in model.state_dict().items()})


def leaky():
    """The last rank keeps a little at every step."""
    model = DistributedDataParallel(new_model())
    kept = []
    if dist.get_rank() == dist.get_world_size() - 1:
        model.register_forward_hook(lambda _module, _inputs, logits: kept.append(logits.detach().repeat(64, 1)))
    fit(model, new_optimizer(model), own_batches())
    save_once(model.state_dict())
