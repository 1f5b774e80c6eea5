"""The remedy of sharding the weights, their gradients and the optimizer's state over several GPUs, with FSDP."""

import ast

import torch

from .. import notebook
from . import source
from .activations import entries_of
from .blocks import loop_over
from .facts import Model, Optimizer
from .sites import Site
from .source import Statement
from .surveyed import AlreadyDone, Change, Skip, SurveyedJob

OWN_DATA = (
    "Each GPU takes a batch of the same size, and needs its own share of the data, as from a `DistributedSampler`."
)
OWN_CHECKPOINTS = "Save and load with `torch.distributed.checkpoint`, since `state_dict()` has only shards."
SHARED_DATA = "Each GPU takes a batch of the same size, and the `Trainer` gives each its own share of the data."


def sharding(job: SurveyedJob, gpus: int) -> Change:
    if job.facts.is_sharded:
        raise AlreadyDone("the job is sharded already")
    if job.has_ranks or job.facts.replicas:
        raise Skip("the job spreads its work over GPUs in its own way, which `fully_shard` would have to replace")
    if notebook.shell:
        raise Skip("a notebook is one process, and each GPU needs its own. Make it a script, and ask again")
    if not job.is_simulated and torch.cuda.device_count() < gpus:
        raise Skip("this machine has too few GPUs. `--gpu` simulates them")
    models = job.models()
    if job.facts.trainer:
        return by_the_trainer(job, gpus)
    if job.mentions("Accelerator", ".Accelerator", "Fabric", ".Fabric"):
        raise Skip("a library places the job's model, so FSDP belongs in that library's settings")
    optimizers = job.facts.optimizers
    if not all(optimizer.updates for optimizer in optimizers):
        raise Skip("one of the job's optimizers made no update on the GPU, so its parameters are not known")
    called = {number for model in models for entry in model.entries.values() for number in entry.parameters}
    if any(optimizer.parameters - called for optimizer in optimizers):
        raise Skip("the job trains parameters outside the modules that it calls, and the GPUs would not average those")

    change = Change(notes=[OWN_DATA, OWN_CHECKPOINTS] if optimizers else [OWN_DATA], needs_torchrun=True)
    places = [site_of(job, model, optimizers) for model in models]
    start_the_ranks(job, change, [site for site, _ in places])
    for model, (site, name) in zip(models, places):
        lines = change.at(site)
        fully_shard, block = lines.use("torch.distributed.fsdp", "fully_shard"), lines.fresh("block")
        if parts := model.blocks or model.layers:
            lines.add(*loop_over(block, parts, name), f"    {fully_shard}({block})")
        lines.add(*(f"{fully_shard}({path})" for path, _ in entries_of(model, name)))
    return change


def by_the_trainer(job: SurveyedJob, gpus: int) -> Change:
    change = Change(notes=[SHARED_DATA])
    if job.trainers_switch(change, fsdp='"full_shard auto_wrap"'):
        change.needs_torchrun = True
    elif not job.lightnings_switch(change, strategy="fsdp", devices=gpus):
        raise Skip("no added line reaches the `Trainer`'s settings. Switch on FSDP in those, and ask `why`")
    return change


def start_the_ranks(job: SurveyedJob, change: Change, shardings: list[Site]) -> None:
    """Before anything is on a GPU, or each rank would put it on the first."""
    site = first_on_the_gpu(job, shardings) or shardings[0]
    # A model that is still on the host may be sharded sooner than that.
    site = min([site, *(it for it in shardings if it.statement in site.statement.before())], key=line_of)
    if job.runs_of(site) != 1:
        raise Skip("the job first uses the GPU at a line that runs again, where the ranks cannot be started")
    lines = change.at(site)
    own = lines.use("torch")
    lines.add(f'{own}.cuda.set_device(int({lines.use("os")}.environ["LOCAL_RANK"]))')
    lines.add(f'{own}.distributed.init_process_group("nccl")')


def first_on_the_gpu(job: SurveyedJob, shardings: list[Site]) -> Site | None:
    """The outermost statement that first uses a GPU and has no training in it, as a call of `main()` would."""
    if job.facts.optimizers_before_the_gpu:
        return None
    training = [site.statement for optimizer in job.facts.optimizers for site in optimizer.makers[:-1]]
    training += [site.statement for model in job.facts.models for site in model.sites]
    stacks = [((site.statement.file, line_of(site)),) for site in shardings]
    sites = (site for site in job.facts.first_on_the_gpu if site.is_after(stacks) and site.statement not in training)
    return next(sites, None)


def line_of(site: Site) -> int:
    return site.statement.node.lineno


def site_of(job: SurveyedJob, model: Model, optimizers: list[Optimizer]) -> tuple[Site, str]:
    """`fully_shard` makes new parameters, so it must come before any optimizer or list has the old ones."""
    parameters = {number for entry in model.entries.values() for number in entry.parameters}
    optimizer = next((it for it in optimizers if it.parameters & parameters), None)
    found = job.first_site(model, optimizer.makers if optimizer else model.sites)
    if found is None:
        raise Skip(f"the job's `{model.kind}` must be made once, and be in a variable a line before its optimizer is")
    site, name = found
    statement = site.statement
    for earlier in reversed(site.statement.before()):
        if not Site(earlier, site.scope).is_after(model.made):
            break
        has_a_list = optimizer is not None and bool(optimizer.lists & source.variables_in(earlier.node))
        # The whole model then never has to fit one GPU.
        is_its_move = earlier.after()[0] == statement and moves(earlier, name)
        if (has_a_list or is_its_move) and earlier.indent() is not None:
            statement = earlier
    return Site(statement, site.scope), name


def moves(statement: Statement, name: str) -> bool:
    """Whether it is `model.to(device)`, `model = model.cuda()` or the like."""
    match statement.node:
        case ast.Expr(value=ast.Call() as call) | ast.Assign(value=ast.Call() as call):
            targets = [ast.unparse(target) for target in getattr(statement.node, "targets", [])]
            is_a_move = ast.unparse(call.func) in (f"{name}.to", f"{name}.cuda", f"{name}.train")
            return is_a_move and targets in ([], [name]) and not call.keywords
    return False
