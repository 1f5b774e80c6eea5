"""From a live model or optimizer to the facts about it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..edges import Edge, is_a
from . import blocks
from .blocks import MODEL
from .facts import Model, Output, Pretrained
from .names import MOST_ITEMS, children_of, paths_in

SWITCHES = ["activation_checkpointing", "gradient_checkpointing"]
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def fill_in(facts: Model, model: nn.Module) -> None:
    repeated = blocks.repeated_blocks(model)
    facts.blocks = blocks.items_for(repeated, model) if repeated else []
    chain = None if repeated else blocks.longest_chain(model)
    if chain is not None:
        segments = blocks.segments_of(chain)
        facts.chain = (MODEL + paths_in(model)[id(chain)], segments) if segments else None
        facts.layers = blocks.items_for(blocks.layers_to_shard(chain), model)
    facts.pretrained = pretrained_in(model, MODEL)
    facts.has_batch_norm = any(isinstance(it, BATCH_NORMS) for block in repeated or [model] for it in block.modules())
    in_f32 = sum(parameter.numel() for parameter in model.parameters() if parameter.dtype == torch.float32)
    is_quantized = any(not parameter.is_floating_point() for parameter in model.parameters())
    facts.is_in_f32 = 2 * in_f32 > blocks.size_of([model]) and not is_quantized


def pretrained_in(module: nn.Module, path: str) -> list[Pretrained]:
    """PEFT's wrapper passes these attributes on, so it counts as one."""
    switch = next((name for name in SWITCHES if hasattr(module, f"{name}_enable")), None)
    if switch and getattr(module, "supports_gradient_checkpointing", False):
        return [Pretrained(path, switch, any(map(depends_on_the_mode, module.modules())))]
    return [found for step, child in children_of(module) for found in pretrained_in(child, path + step)]


def is_in_training_mode(model: nn.Module) -> bool:
    """Of the layers that Hugging Face checkpoints. PEFT's wrapper is in training mode, even if they are not."""
    name = "gradient_checkpointing"
    return any(it.training for it in model.modules() if name in vars(it) or hasattr(type(it), name))


def depends_on_the_mode(module: nn.Module) -> bool:
    """Attention often keeps its dropout as a number, such as `attention_dropout`."""
    if module.training:
        return False
    rates = [value for name, value in vars(module).items() if name == "p" or "drop" in name or "jitter" in name]
    return isinstance(module, BATCH_NORMS) or any(isinstance(rate, float) and rate > 0 for rate in rates)


def kind_of_output(output: Any) -> Output:
    if is_a_float(output):
        return "loss" if output.dim() == 0 else "float"
    items = list(output.values()) if isinstance(output, Mapping) else output if type(output) in (tuple, list) else []
    if any(is_a_float(item) and item.dim() == 0 for item in items):
        return "loss"
    return "floats" if type(output) is tuple and all(map(is_a_float, items)) else "other"


def is_a_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def lists_of_parameters(variables: list[Edge]) -> set[str]:
    """Such as `decay` and `groups`, from which an optimizer is made."""
    return {name for name, value in variables if not name.startswith("_") and has_a_parameter(value, depth=3)}


def has_a_parameter(value: Any, depth: int) -> bool:
    if depth == 0 or not is_a(value, (list, tuple, set, dict)):
        return False
    items = list(dict.values(value) if is_a(value, dict) else value)[:MOST_ITEMS]
    return any(is_a(item, nn.Parameter) or has_a_parameter(item, depth - 1) for item in items)
