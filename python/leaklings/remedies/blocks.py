"""Finds a model's repeated blocks, which are what is checkpointed and what is sharded."""

import math
from collections import Counter
from collections.abc import Iterable

from torch import nn

from .names import LISTS, children_of

# It stands for the model's name in a path, since that differs from site to site.
MODEL = "<model>"
# An `nn.Sequential` of more layers is a network, and not a block of one.
LONGEST_BLOCK = 8
# So few modules of one class, which are nearly all blocks inside, are stages: an encoder and a decoder, say.
MOST_STAGES = 4
SHARE_OF_A_STAGE = 0.9


def size_of(modules: Iterable[nn.Module]) -> int:
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def repeated_blocks(model: nn.Module) -> list[nn.Module]:
    """The outermost modules that are made of layers, and whose class comes more than once."""
    blocks = blocks_in(model, Counter(map(type, model.modules())))
    # Beside blocks with a class of their own, a `Sequential` is a stem or a head.
    named = [block for block in blocks if type(block) is not nn.Sequential]
    blocks = named if 2 * size_of(named) > size_of(blocks) else blocks
    return blocks if len(blocks) > 1 else []


def blocks_in(module: nn.Module, counts: Counter[type]) -> list[nn.Module]:
    blocks = []
    for child in module.children():
        inner = blocks_in(child, counts)
        blocks += [child] if is_a_block(child, inner, counts[type(child)]) else inner
    return blocks


def is_a_block(module: nn.Module, inner: list[nn.Module], count: int) -> bool:
    has_layers = size_of(module.children()) > 0
    if count < 2 or not has_layers or type(module).forward is nn.Module.forward:
        return False
    named = [block for block in inner if type(block) is not nn.Sequential]
    if type(module) is nn.Sequential:
        return len(module) <= LONGEST_BLOCK and not named and len(inner) < 2
    listed = {id(item) for part in module.modules() if isinstance(part, LISTS) for item in part}
    repeated = [block for block in named if id(block) in listed]
    return count > MOST_STAGES or len(repeated) < 2 or size_of(repeated) < SHARE_OF_A_STAGE * size_of([module])


def longest_chain(model: nn.Module) -> nn.Sequential | None:
    """For a model with no blocks: an `nn.Sequential` of plain layers."""
    chains = [it for it in model.modules() if isinstance(it, nn.Sequential) and len(it) >= 4]
    return max((it for it in chains if type(it).forward is nn.Sequential.forward), key=len, default=None)


def segments_of(chain: nn.Sequential) -> int | None:
    """For `checkpoint_sequential`. It keeps each segment's input, so none may begin with an op in place."""
    layers = list(chain)

    def is_safe(segments: int) -> bool:
        size = len(layers) // segments
        return not any(getattr(layers[number * size], "inplace", False) for number in range(segments))

    nearest_first = sorted(range(2, len(layers) // 2 + 1), key=lambda count: abs(count - math.sqrt(len(layers))))
    return next(filter(is_safe, nearest_first), None)


def layers_to_shard(chain: nn.Sequential) -> list[nn.Module]:
    """FSDP hooks a layer's output to gather its weights for backward, and an op in place could drop that hook."""
    pairs = zip(chain, [*list(chain)[1:], None])
    return [layer for layer, following in pairs if size_of([layer]) and not getattr(following, "inplace", False)]


def items_for(modules: list[nn.Module], parent: nn.Module, path: str = MODEL) -> list[str]:
    """The items of a list that has just these modules, as in `["*<model>.layers", "<model>.head"]`."""
    wanted = set(map(id, modules))
    if id(parent) in wanted:
        return [path]
    indices = [at for at, item in enumerate(parent) if id(item) in wanted] if isinstance(parent, LISTS) else []
    is_a_range = len(indices) > 1 and indices[-1] - indices[0] + 1 == len(indices)
    items = []
    if isinstance(parent, LISTS) and is_a_range and len(parent) == len(children_of(parent)):
        # A slice of a subclass would call its constructor.
        whole = path if type(parent) in LISTS else f"list({path})"
        items.append(f"*{path}" if len(indices) == len(parent) else f"*{whole}[{indices[0]}:{indices[-1] + 1}]")
        modules = [module for module in modules if not any(module is item for item in parent)]
    for step, child in children_of(parent):
        inside = set(map(id, child.modules()))
        if own := [module for module in modules if id(module) in inside]:
            items += items_for(own, child, path + step)
            modules = [module for module in modules if id(module) not in inside]
    return items


def loop_over(variable: str, items: list[str], name: str) -> list[str]:
    """The header of a loop over those items, for a model of this name."""
    items = [item.replace(MODEL, name) for item in items]
    if len(items) == 1 and items[0].startswith("*"):
        return [f"for {variable} in {items[0][1:]}:"]
    line = f"for {variable} in [{', '.join(items)}]:"
    return [line] if len(line) <= 88 else [f"for {variable} in [", *(f"    {item}," for item in items), "]:"]
