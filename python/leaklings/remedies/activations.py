"""The remedies for a forward pass: checkpointing, autocast and compiling.

Each changes the model in place, so the optimizer keeps its parameters and `state_dict` its keys.
"""

import os

import torch

from .blocks import MODEL, loop_over
from .facts import Entry, Model
from .sites import Lines
from .surveyed import AlreadyDone, Change, Skip, SurveyedJob

# A job that calls more modules than this by itself would need too many lines.
MOST_ENTRIES = 4
COPIES_MODELS = ["deepcopy", ".deepcopy", "AveragedModel", ".AveragedModel"]
CHECKPOINTS = ["use_reentrant=", ".activation_checkpointing_enable", ".gradient_checkpointing_enable"]
NOT_REENTRANT = '{"use_reentrant": False}'


def checkpointing(job: SurveyedJob) -> Change:
    models = [model for model in job.models() if model.builds_a_graph]
    if not models or (job.has_got_through and not job.facts.has_run_backward):
        advice = ". `torch.no_grad()` would drop the activations that it saves" if models else ""
        raise Skip(f"the job runs no backward{advice}")
    models = [model for model in models if not model.is_checkpointed]
    # A compiled backward calls no module, so there only the code can tell.
    if not models or (job.facts.is_compiled and job.mentions(*CHECKPOINTS)):
        raise AlreadyDone("the job checkpoints already")
    models = [model for model in models if model.pretrained or model.blocks or model.chain]
    if not models:
        raise Skip("the model has no repeated blocks, and no long `nn.Sequential`")
    change = Change()
    is_the_trainers = [[it.path for it in model.pretrained] for model in models] == [[MODEL]]
    if is_the_trainers and job.trainers_switch(change, **{models[0].pretrained[0].switch: "True"}):
        return change
    for model in models:
        site, name = job.site_of(model)
        if model.pretrained:
            switch_on_checkpointing(model, name, change.at(site))
        else:
            mind_data_parallel(job, change)
            checkpoint_blocks(model, name, change.at(site))
        if model.has_batch_norm:
            change.note("Batch norm's running statistics take each batch twice, as with a larger momentum.")
    return change


def switch_on_checkpointing(model: Model, name: str, lines: Lines) -> None:
    for pretrained in model.pretrained:
        path = pretrained.path.replace(MODEL, name)
        if not model.is_in_training_mode:
            if pretrained.has_dropout:
                raise Skip(
                    "Hugging Face checkpoints only in training mode, and the job trains in evaluation mode. "
                    f"Add `{path}.train()`, which also turns dropout on, and ask again"
                )
            lines.add(f"{path}.train()  # Hugging Face checkpoints only in training mode.")
        # The reentrant kind gives no gradients to a block whose input needs none, as with LoRA.
        lines.add(f"{path}.{pretrained.switch}_enable({NOT_REENTRANT})")


def checkpoint_blocks(model: Model, name: str, lines: Lines) -> None:
    partial = lines.use("functools", "partial")
    if model.chain:
        chain, segments = model.chain[0].replace(MODEL, name), model.chain[1]
        checkpoint = lines.use("torch.utils.checkpoint", "checkpoint_sequential")
        lines.add(f"{chain}.forward = {partial}({checkpoint}, list({chain}), {segments}, use_reentrant=False)")
    else:
        block, checkpoint = lines.fresh("block"), lines.use("torch.utils.checkpoint", "checkpoint")
        lines.add(*loop_over(block, model.blocks, name))
        lines.add(f"    {block}.forward = {partial}({checkpoint}, {block}.forward, use_reentrant=False)")


def bf16_autocast(job: SurveyedJob) -> Change:
    if all(model.is_under_autocast for model in job.models()):
        raise AlreadyDone("the job uses autocast already")
    models = [model for model in job.models() if model.is_in_f32 and not model.is_under_autocast]
    if not models:
        raise AlreadyDone("the job's weights have 16 bits or fewer already")
    if torch.cuda.get_device_capability() < (8, 0):
        raise Skip(f"the {torch.cuda.get_device_name()} has no bf16 arithmetic")
    change = Change()
    if job.trainers_switch(change, bf16="True") or job.lightnings_switch(change, precision="bf16-mixed"):
        return change
    mind_data_parallel(job, change)
    if job.facts.is_compiled and job.mentions(*COPIES_MODELS):
        raise Skip("the job both compiles and copies models. Put its forward pass under `with torch.autocast` instead")
    for model in models:
        site, name = job.site_of(model)
        lines = change.at(site)
        own = lines.use("torch")
        autocast = f'{own}.autocast("cuda", {own}.bfloat16)'
        for path, entry in entries_of(model, name):
            if job.mentions(*COPIES_MODELS):
                # A copy of the model would call the original through a closure. A `partial` is copied with it.
                partial = lines.use("functools", "partial")
                lines.add(f"{path}.forward = {partial}({autocast}(type({path}).forward), {path})")
            else:
                lines.add(f"{path}.forward = {autocast}({path}.forward)")
            widen_the_output(path, entry, lines, change)
    return change


def widen_the_output(path: str, entry: Entry, lines: Lines, change: Change) -> None:
    """The loss is computed outside autocast, and would otherwise be so in bf16."""
    if entry.outputs == {"float"}:
        lines.add(f"{path}.register_forward_hook(lambda module, inputs, output: output.float())")
    elif entry.outputs == {"floats"}:
        lines.add(f"{path}.register_forward_hook(lambda module, inputs, outputs: tuple(it.float() for it in outputs))")
    elif entry.outputs != {"loss"}:
        change.note(f"`{path}` may then return bf16: call `.float()` on what goes into a loss.")


def compiling(job: SurveyedJob) -> Change:
    if job.facts.is_compiled:
        raise AlreadyDone("the job uses `torch.compile` already")
    for variable in ["TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"]:
        if os.environ.get(variable) == "1":
            raise Skip(f"`{variable}` switches it off")
    models = job.models()
    change = Change()
    if job.trainers_switch(change, torch_compile="True"):
        return change
    mind_data_parallel(job, change)
    for model in models:
        site, name = job.site_of(model)
        lines = change.at(site)
        for path, entry in entries_of(model, name):
            if not entry.is_pytorchs:
                lines.add(f"{path}.compile()")
            elif job.mentions(*COPIES_MODELS):
                raise Skip(f"the job copies models, and a copy of a compiled `{path}.forward` would call the original")
            else:
                # `compile()` would find only PyTorch's own code, which Dynamo passes over.
                lines.add(f"{path}.forward = {lines.use('torch')}.compile({path}.forward)")
    return change


def entries_of(model: Model, name: str) -> list[tuple[str, Entry]]:
    if len(model.entries) > MOST_ENTRIES:
        raise Skip(f"the job calls {len(model.entries)} parts of `{name}` one by one. Call them from its `forward`")
    return [(entry.path.replace(MODEL, name), entry) for entry in model.entries.values()]


def mind_data_parallel(job: SurveyedJob, change: Change) -> None:
    trouble = "`DataParallel`'s replicas would all call the first one's `forward`"
    if job.facts.replicas > 1:
        raise Skip(f"{trouble}. Use DDP, and ask again")
    if job.facts.replicas:
        change.note(f"These lines are for one GPU. On more, {trouble}.")
