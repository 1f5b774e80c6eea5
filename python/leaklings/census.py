"""Gives each block of device memory to the variable that holds it, directly or through the graph."""

import gc
import re
import sys
from bisect import bisect_right
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from . import garbage, graph, variables
from .counters import Counters, segments
from .edges import is_a
from .instrument import Hook
from .origins import AUTOCAST, Origins, Visit, visit_to
from .places import Json, Origin, Place, is_own, places_to_json
from .walk import Trail, Walk, path_of

UNKNOWN = Origin("PyTorch itself", ())


@dataclass
class Block:
    """One that is in use. `json` is what the record gets."""

    address: int
    json: Json
    origin: Origin | None
    # Roots by their index, and nodes by minus one minus theirs.
    kept_by: set[int] = field(default_factory=set)

    @property
    def is_claimed(self) -> bool:
        return bool(self.json["link"] != "None")


class Census:
    """It holds every object that it has met, so it must not outlast its moment."""

    def __init__(self, origins: Origins, hook: Hook, workspaces: set[int]) -> None:
        # Before the census has made objects of its own.
        self.objects = gc.get_objects()
        self.origins = origins
        self.hook = hook
        self.segments = segments()
        self.blocks = [
            self.new_block(segment, raw, workspaces) for segment in self.segments for raw in segment["blocks"]
        ]
        self.in_use = sorted((block for block in self.blocks if block.json["origin"]), key=lambda it: it.address)
        self.addresses = [block.address for block in self.in_use]
        self.walk = Walk()
        self.roots: list[Json] = []
        self.nodes: dict[int, tuple[int, Any]] = {}
        self.edges: list[tuple[int, int]] = []
        # The blocks that only a graph has, each with backward's visit to the node that it is counted under.
        self.saved: list[tuple[Visit, Block]] = []

    def new_block(self, segment: Json, raw: Json, workspaces: set[int]) -> Block:
        address = raw["address"]
        is_free = raw["state"] != "active_allocated"
        origin = None if address in workspaces else self.origins.buffers.get(address)
        json = {
            "offset": address - segment["address"],
            "size": raw["size"],
            "requested": 0 if is_free else raw["requested_size"],
            "origin": None if is_free else (origin or UNKNOWN).to_json(),
            "root": None,
            "link": "Workspace" if address in workspaces and not is_free else "None",
        }
        return Block(address, json, origin)

    def take(self, running: list[Any], handled: BaseException | None) -> None:
        """`running` has the tensors of the op that is under way."""
        frames = variables.running_frames()
        self.walk.seen.update((id(frame), frame) for frame in frames)
        self.claim(variables.of_the_script(frames), "script")
        self.claim(variables.of_exceptions(handled), "exception")
        in_the_op = [value for value in running if not self.is_autocasts(self.block_of(value))]
        self.claim(list(variables.of_frames(frames, own=False)), "running_call")
        self.claim(variables.of_pytorch(frames, in_the_op), "running_call")
        for block in self.in_use:
            if not block.is_claimed and block.origin and self.is_autocasts(block):
                root = self.add_root(block.origin, {"path": "autocast's cache of weights", "reach": "autocast"})
                self.keep(block, root, root, {"Buffer": {"seen": block.json["requested"]}})
        if orphans := self.orphans():
            self.claim_the_rest(orphans)
        # In the middle of an op, what is left is that op's own.
        if not running:
            self.claim_graph_cycles()

    def is_autocasts(self, block: Block | None) -> bool:
        return block is not None and block.origin is not None and block.origin.op == AUTOCAST

    def block_of(self, value: Any) -> Block | None:
        try:
            address = value.data_ptr()
        except (RuntimeError, AttributeError):
            # A node, or a tensor with no buffer of its own.
            return None
        index = bisect_right(self.addresses, address) - 1
        block = self.in_use[index] if index >= 0 else None
        return block if block and address < block.address + block.json["size"] else None

    def keep(self, block: Block | None, keeper: int, root: int, link: Json | str) -> None:
        if block is not None:
            block.kept_by.add(keeper)
            if not block.is_claimed:
                block.json.update(root=root, link=link)

    def add_root(self, origin: Origin, variable: Json) -> int:
        callers = places_to_json(origin.places[1:])
        self.roots.append(
            {"id": len(self.roots), "origin": origin.to_json(), "callers": callers, "nodes": 0, "variable": variable}
        )
        return len(self.roots) - 1

    def claim(self, starts: list[Trail], reach: str) -> list[tuple[int, Trail]]:
        """Buffers go first, so that a tensor with a name is not counted under some graph."""
        handles = []
        for trail in self.walk.handles(starts):
            block = self.block_of(trail.value)
            nodes = graph.nodes_of(trail.value)
            if block or nodes:
                origin = (block and block.origin) or (graph.origin_of(nodes[0], self.origins) if nodes else UNKNOWN)
                root = self.add_root(origin, self.describe(trail, reach, origin))
                handles.append((root, trail))
                if block:
                    seen = trail.value.nbytes if is_a(trail.value, Tensor) else block.json["requested"]
                    self.keep(block, root, root, {"Buffer": {"seen": min(seen, block.json["requested"])}})
        for root, trail in handles:
            self.keep(self.block_of(graph.gradient_of(trail.value)), root, root, "Gradient")
        for root, trail in handles:
            self.follow_graph(root, trail.value)
        return handles

    def describe(self, trail: Trail, reach: str, origin: Origin) -> Json:
        path = path_of(trail, is_the_scripts=reach not in ("running_call", "library"))
        # A library's own names may well be names in the script too.
        has_own_names = reach in ("script", "garbage") or path.steps[0].scope is None
        set_at = self.where_set(path.steps, origin.places) if has_own_names and path.role == "other" else []
        return {
            "path": path.text,
            "role": path.role,
            "reach": "exception" if path.is_through_a_traceback and reach != "garbage" else reach,
            "set_at": places_to_json(set_at or definitions(path.steps)),
        }

    def where_set(self, steps: list[Trail], stack: tuple[Place, ...] = ()) -> list[Place]:
        """The user's lines that store to the last name on a path for which there are any."""
        for step in reversed(steps):
            name = re.search(r"\w*$", step.label.removesuffix("']"))
            scope = step.scope and step.scope.rpartition(".")[2]
            if name and name[0] and (places := self.hook.where_set(name[0], scope, stack)):
                return places
        return []

    def follow_graph(self, root: int, value: Any) -> None:
        waiting = [(root, node) for node in graph.nodes_of(value) + graph.nodes_of_gradient(value)]
        while waiting:
            keeper, node = waiting.pop()
            is_new = id(node) not in self.nodes
            number, _ = self.nodes.setdefault(id(node), (-1 - len(self.nodes), node))
            self.edges.append((keeper, number))
            if is_new:
                self.roots[root]["nodes"] += 1
                waiting.extend((number, following) for following in graph.next_nodes(node))
                waiting.extend((number, inner) for inner in self.keep_saved(node, number, root))

    def keep_saved(self, node: Any, number: int, root: int) -> list[Any]:
        """Returns the further nodes that it holds through Python objects."""
        leaf = getattr(node, "variable", None) if type(node).__name__ == "AccumulateGrad" else None
        for slot, tensor in [("leaf", leaf), ("leaf's grad", graph.gradient_of(leaf))]:
            if (block := self.block_of(tensor)) is not None:
                # An input that requires a gradient is a leaf too, but is no parameter.
                as_saved = {"Saved": {"by": block.json["origin"], "slot": slot, "retained": False}}
                self.keep(block, number, root, "Leaf" if is_a(leaf, torch.nn.Parameter) else as_saved)

        further = []
        by = graph.origin_of(node, self.origins).to_json()
        is_between_passes = torch._C._current_autograd_node() is None
        retained = is_between_passes and visit_to(node).has_happened
        for slot, saved in graph.saved_by(node, self.origins):
            link = {"Saved": {"by": by, "slot": slot, "retained": retained and not slot.startswith("ctx.")}}
            if type(saved) is Tensor and not slot.startswith("ctx."):
                block = self.block_of(saved)
                if block and not block.is_claimed:
                    self.saved.append((visit_to(node), block))
                self.keep(block, number, root, link)
                continue
            for trail in self.walk.handles([Trail(saved, slot)]):
                block = self.block_of(trail.value)
                if graph.is_a_checkpoints_input(trail):
                    saver = {"by": by | {"op": "checkpoint"}, "slot": "tensors", "retained": False}
                    self.keep(block, number, root, {"Saved": saver})
                else:
                    self.keep(block, number, root, link)
                further.extend(graph.nodes_of(trail.value))
        return further

    def orphans(self) -> list[Any]:
        """Tensors that some Python object holds, and that could lead to an unclaimed block."""
        if all(block.is_claimed for block in self.in_use):
            return []
        found = []
        for tensor in [value for value in self.objects if is_a(value, Tensor) and id(value) not in self.walk.seen]:
            # Ours are two lists, the variable and the argument. PyTorch may have one more.
            if sys.getrefcount(tensor) > 4:
                block = self.block_of(tensor)
                has_a_new_graph = any(id(node) not in self.nodes for node in graph.nodes_of(tensor))
                if has_a_new_graph or (block and not block.is_claimed):
                    found.append(tensor)
        return found

    def claim_the_rest(self, orphans: list[Any]) -> None:
        reachable = garbage.reachable_from_modules()
        if any(id(tensor) in reachable for tensor in orphans):
            self.walk.enters_libraries = True
            self.claim(list(variables.of_modules(own=False)), "library")
            self.walk.enters_libraries = False

        unreached = [value for value in self.objects if id(value) not in reachable and id(value) not in self.walk.seen]
        ids = set(map(id, unreached))
        # The garbage may point at anything, and must not be taken for its holder.
        self.walk.is_allowed = lambda value: id(value) not in reachable
        for group in garbage.starts(unreached):
            fresh = [start for start in group if id(start.value) not in self.walk.seen]
            if handles := self.claim(fresh, "garbage"):
                cycle = self.describe_cycle(garbage.cycle_of(handles[0][1].steps()[0].value, ids))
                for root, _ in handles:
                    self.roots[root]["variable"]["cycle"] = cycle

    def claim_graph_cycles(self) -> None:
        """For tensors that only autograd holds, in a cycle with no Python object in it."""
        if all(block.is_claimed for block in self.in_use):
            return
        tensors = [value for value in self.objects if is_a(value, Tensor) and id(value) not in self.walk.seen]
        tensors = [tensor for tensor in tensors if (block := self.block_of(tensor)) and not block.is_claimed]
        self.walk.is_allowed = lambda value: is_a(value, Tensor)
        leaves = [Trail(tensor, "a leaf") for tensor in tensors if graph.nodes_of_gradient(tensor)]
        for root, _ in self.claim(leaves, "garbage"):
            path = "its grad has a graph, as after `backward(create_graph=True)`, and that"
            self.roots[root]["variable"]["cycle"] = {"path": path, "places": []}
        self.claim([Trail(tensor, "a tensor with no name") for tensor in tensors if tensor.grad_fn], "garbage")

    def describe_cycle(self, cycle: Trail | None) -> Json | None:
        if cycle is None:
            return None
        steps = cycle.steps()
        places = definitions(steps) or self.where_set(steps[:2])
        return {"path": "".join(step.label for step in steps), "places": places_to_json(places)}

    def scene(self, counters: list[Counters]) -> Json:
        def keeper(number: int) -> int:
            return number if number >= 0 else len(self.roots) - 1 - number

        devices: list[Json] = [{"counters": own._asdict(), "segments": [], "history": []} for own in counters]
        blocks = iter(self.blocks)
        for number, segment in enumerate(self.segments):
            own = [
                block.json | {"kept_by": sorted(map(keeper, block.kept_by))}
                for _, block in zip(segment["blocks"], blocks)
            ]
            is_small = segment["segment_type"] == "small"
            entry = {"number": number, "size": segment["total_size"], "small": is_small, "blocks": own}
            devices[segment["device"]]["segments"].append(entry)
        # Another thread may have freed something since the counters were read.
        for device in devices:
            in_use = [block for segment in device["segments"] for block in segment["blocks"] if block["origin"]]
            device["counters"]["requested"] = sum(block["requested"] for block in in_use)
            device["counters"]["allocated"] = sum(block["size"] for block in in_use)
        return {"roots": self.roots, "devices": devices, "edges": [(keeper(a), keeper(b)) for a, b in self.edges]}

    def garbage_blocks(self) -> dict[int, list[tuple[int, Origin | None]]]:
        """The address and the origin of each block that only garbage holds, by its root."""
        found: dict[int, list[tuple[int, Origin | None]]] = {}
        for block in self.in_use:
            root = block.json["root"]
            if root is not None and self.roots[root]["variable"]["reach"] == "garbage":
                found.setdefault(root, []).append((block.address, block.origin))
        return found


def definitions(steps: list[Trail]) -> list[Place]:
    """Where the user's own functions on a path are defined, cached ones included."""
    places = []
    for step in steps:
        is_cached = type(step.value).__name__ == "_lru_cache_wrapper"
        function = step.value.__wrapped__ if is_cached else step.value
        if is_a(function, FunctionType) and is_own(function.__code__.co_filename):
            places.append((function.__code__.co_filename, function.__code__.co_firstlineno))
    return places[-2:]
