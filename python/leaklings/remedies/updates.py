"""The remedies for an optimizer's update. The default, `foreach`, makes temporaries as large as all the weights."""

import ast

from .facts import Optimizer
from .sites import Site
from .surveyed import AlreadyDone, Change, Skip, SurveyedJob

FUSED_ON_CUDA = {"Adam", "AdamW", "SGD"}
READS_GRADIENTS = [".grad", "clip_grad_norm_", ".clip_grad_norm_", "clip_grad_value_", ".clip_grad_value_"]


def fused_update(job: SurveyedJob) -> Change:
    optimizers = not_yet_fused(job)
    able = [it for it in optimizers if it.is_pytorchs and it.kind in FUSED_ON_CUDA]
    if not able:
        raise Skip(f"`{optimizers[0].kind}` has no fused kernel in PyTorch")
    if any(optimizer.has_state for optimizer in able):
        raise Skip("the job loads its optimizer's state, which a fused update keeps on another device")
    change = Change()
    trainer = job.facts.trainer
    is_the_trainers = trainer and trainer.optim == "adamw_torch" and not able[0].is_made_by_the_user
    if not (is_the_trainers and job.trainers_switch(change, optim='"adamw_torch_fused"')):
        for optimizer in able:
            # The two exclude each other.
            set_options(job, optimizer, change, "fused=True" + (", foreach=False" if True in optimizer.foreach else ""))
    return change


def per_parameter_update(job: SurveyedJob) -> Change:
    optimizers = not_yet_fused(job)
    if all(optimizer.foreach == {False} for optimizer in optimizers):
        raise AlreadyDone("the job has `foreach=False` already")
    able = [optimizer for optimizer in optimizers if optimizer.foreach - {False}]
    if not able:
        raise Skip(f"`{optimizers[0].kind}` has no `foreach` option")
    change = Change()
    for optimizer in able:
        set_options(job, optimizer, change, "foreach=False")
    return change


def not_yet_fused(job: SurveyedJob) -> list[Optimizer]:
    if optimizers := [optimizer for optimizer in job.optimizers() if optimizer.fused != {True}]:
        return optimizers
    raise AlreadyDone("the job's update is fused already, and so makes no temporaries")


def set_options(job: SurveyedJob, optimizer: Optimizer, change: Change, options: str) -> None:
    site, name = site_of(job, optimizer, f"pass it `{options}`")
    lines = change.at(site)
    group = lines.fresh("group")
    lines.add(f"for {group} in {name}.param_groups:", f"    {group}.update({options})")
    change.note(f"`{options}` where the optimizer is made does the same.")


def site_of(job: SurveyedJob, optimizer: Optimizer, otherwise: str) -> tuple[Site, str]:
    if found := job.first_site(optimizer, optimizer.sites) or after_its_assignment(optimizer):
        return found
    if not optimizer.is_made_by_the_user:
        raise Skip(f"a library makes the job's `{optimizer.kind}`. Make it yourself, and {otherwise}")
    raise Skip(f"no variable has the job's `{optimizer.kind}`. Give it one, or {otherwise}")


def after_its_assignment(optimizer: Optimizer) -> tuple[Site, str] | None:
    """For one that is handed to a library, as from Lightning's `configure_optimizers`."""
    if not optimizer.is_made_by_the_user or not optimizer.makers:
        return None
    site = optimizer.makers[-1]
    following = [statement for statement in site.statement.after()[:1] if statement.indent() is not None]
    match site.statement.node:
        case ast.Assign(targets=[ast.Name() | ast.Attribute() as target], value=ast.Call()) if following:
            return Site(following[0], site.scope), ast.unparse(target)
    return None


def update_in_backward(job: SurveyedJob) -> Change:
    optimizer, *others = job.optimizers()
    if job.mentions(".register_post_accumulate_grad_hook"):
        raise AlreadyDone("the job has hooks on its gradients already")
    if reason := what_needs_whole_gradients(job, optimizer, others):
        raise Skip(f"{reason}, so it would not be the same training")
    site, name = site_of(job, optimizer, "ask again")
    change = Change()
    lines = change.at(site)
    function, group, parameter = map(lines.fresh, ["update_in_backward", "group", "parameter"])
    # Each parameter's own optimizer shares the state and follows the group, so checkpoints and schedulers still work.
    lines.add(
        f"def {function}(optimizer, group, parameter):",
        "    own = type(optimizer)([parameter])",
        "    def update(_):",
        "        own.state = optimizer.state",
        '        own.param_groups = [{**group, "params": [parameter]}]',
        "        own.step()",
        "        own.zero_grad()",
        "    parameter.register_post_accumulate_grad_hook(update)",
        f"for {group} in {name}.param_groups:",
        f'    for {parameter} in {group}["params"]:',
        f"        if {parameter}.requires_grad:",
        f"            {function}({name}, {group}, {parameter})",
    )
    change.note(f"`{name}.step()` can stay: it finds no gradients left.")
    return change


def what_needs_whole_gradients(job: SurveyedJob, optimizer: Optimizer, others: list[Optimizer]) -> str | None:
    if job.facts.trainer:
        return "a library makes the job's updates"
    if job.mentions("GradScaler", ".GradScaler", ".unscale_"):
        return "the job's `GradScaler` checks all the gradients before any update"
    if job.mentions(*READS_GRADIENTS):
        return "the job clips or reads its gradients before the update"
    if job.has_ranks or job.facts.replicas > 1:
        return "the job's GPUs average their gradients before the update"
    if others:
        return "one backward may reach the parameters of several of the job's optimizers"
    if not optimizer.is_pytorchs or optimizer.kind == "LBFGS":
        return f"`{optimizer.kind}` may need all the gradients at once"
    # A backward that the survey has not reached would update the weights too.
    if job.calls_of("backward") > 1:
        return "the job calls backward in more than one place"
    return optimizer.needs_whole_gradients
