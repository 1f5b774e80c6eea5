"""What a Python object refers to, and how a reader would write each reference."""

import gc
import re
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, GeneratorType, MethodType, ModuleType, TracebackType
from typing import Any

import torch

from .frames import read_locals
from .places import RESUMED, is_probe
from .torch_internals import MODULE_PARTS, CustomNode, is_saved_tensor, parts_of_saved

CO_OPTIMIZED = 0x1
# A dictionary with more keys than this is a collection, so a path shows `[*]` and not its key.
MOST_NAMED_KEYS = 12
ANY_ITEM = "[*]"
# These hold no tensor, or are walked as roots of their own.
LEAVES = (str, bytes, int, float, complex, type(None), range, CodeType, ModuleType, torch.dtype, torch.device)
COLLECTIONS = (list, tuple, set, frozenset, deque, dict, OrderedDict, defaultdict)
LONG = 64

Edge = tuple[str, Any]


def is_a(value: Any, kinds: Any) -> bool:
    """Unlike `isinstance`, this runs none of the object's code, and sees through no weak proxy."""
    return issubclass(type(value), kinds)


def is_node(value: Any) -> bool:
    return is_a_kind_of_node(type(value))


def is_a_kind_of_node(kind: type) -> bool:
    return "next_functions" in vars(kind) or issubclass(kind, CustomNode)


def function_name(frame: FrameType) -> str:
    name: str = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
    return re.sub(rf"{RESUMED}(\w+?)(_at_\d+)+$", r"\1", name.rpartition("<locals>.")[2])


def locals_of(frame: FrameType) -> list[Edge]:
    if not frame.f_code.co_flags & CO_OPTIMIZED or is_probe(frame.f_code.co_filename):
        return []
    return read_locals(frame)


def attributes_of(value: Any) -> dict[str, Any]:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    return attributes if type(attributes) is dict else {}


def items_of_a_long_collection(value: Any) -> list[Any]:
    """In their order, a dictionary's keys after its values. Nothing for any other object."""
    kind = type(value)
    if kind not in COLLECTIONS or len(value) < LONG:
        return []
    return [*dict.values(value), *dict.keys(value)] if issubclass(kind, dict) else list(value)


def edges_of(value: Any) -> Iterator[Edge]:
    if is_a(value, type):
        yield from ((f".{name}", item) for name, item in list(vars(value).items()))
    elif is_a(value, FunctionType):
        yield from of_function(value)
    elif is_a(value, MethodType):
        yield from [(".__self__", value.__self__), ("", value.__func__)]
    elif is_a(value, TracebackType):
        yield from [("", value.tb_frame), ("", value.tb_next)]
    elif is_a(value, FrameType):
        yield from of_frame(value)
        yield "", value.f_back
    elif is_a(value, GeneratorType):
        yield from of_generator(value)
    elif is_saved_tensor(value):
        yield from (("", part) for part in parts_of_saved(value))
    else:
        yield from of_instance(value)


def of_frame(frame: FrameType) -> Iterator[Edge]:
    yield from ((f" → {name} (in {function_name(frame)})", item) for name, item in locals_of(frame))


def of_generator(generator: Any) -> Iterator[Edge]:
    """Its variables, and then what has no name, such as the iterator of its own loop."""
    named = list(of_frame(generator.gi_frame)) if generator.gi_frame and not generator.gi_running else []
    yield from named
    known = {id(item) for _, item in named}
    yield from (("", item) for item in gc.get_referents(generator) if id(item) not in known)


def of_function(function: Any) -> Iterator[Edge]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        yield from ((f" → closure → {name}", item) for item in gc.get_referents(cell))
    yield from [(".__defaults__", function.__defaults__), (".__kwdefaults__", function.__kwdefaults__)]
    yield from ((f".{name}", item) for name, item in list(vars(function).items()))


def of_instance(value: Any) -> Iterator[Edge]:
    if is_a(value, dict):
        yield from of_dictionary(value)
    elif is_a(value, tuple) and hasattr(type(value), "_fields"):
        yield from ((f".{name}", item) for name, item in zip(type(value)._fields, tuple.__iter__(value)))
    elif is_a(value, (list, tuple, set, frozenset, deque)):
        items = gc.get_referents(value)
        # The collector lists them backwards.
        yield from ((ANY_ITEM, item) for item in reversed(items) if not is_a(item, LEAVES))
    else:
        yield from of_object(value)
    if type(value) is not dict and is_a(value, dict):
        yield from ((f".{name}", item) for name, item in list(attributes_of(value).items()))


def of_dictionary(dictionary: Any) -> Iterator[Edge]:
    for key, item in list(dict.items(dictionary)):
        is_a_field = type(key) is str and dict.__len__(dictionary) <= MOST_NAMED_KEYS and key.isidentifier()
        yield f"[{key!r}]" if is_a_field and not key[-1].isdigit() else ANY_ITEM, item
        yield ANY_ITEM, key


def of_object(value: Any) -> Iterator[Edge]:
    attributes = attributes_of(value)
    for name, item in list(attributes.items()):
        if name in MODULE_PARTS and is_a(item, dict):
            yield from ((ANY_ITEM if key.isdigit() else f".{key}", part) for key, part in list(item.items()))
        else:
            yield f".{name}", item

    # What is left is in slots, or in an object of an extension.
    named = {}
    if is_a(value, BaseException):
        named = {id(getattr(value, name)): f".{name}" for name in ["__traceback__", "__context__", "__cause__"]}
    for name in vars(type(value)).get("__slots__", ()):
        if hasattr(slot := vars(type(value)).get(name), "__objclass__") and hasattr(value, name):
            named[id(slot.__get__(value))] = f".{name}"  # type: ignore[union-attr]
    unnamed = " → lru_cache" if type(value).__name__ == "_lru_cache_wrapper" else ""
    known = {id(attributes), *map(id, attributes.values())}
    yield from ((named.get(id(item), unnamed), item) for item in gc.get_referents(value) if id(item) not in known)
