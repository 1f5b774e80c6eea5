"""Gives each block of device memory to the variable that holds it, directly or through the graph."""

import gc
import sys
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from . import bulk, cycles, garbage, graph, schema, unwatched, variables
from .edges import is_a
from .instrument import Hook
from .origins import AUTOCAST, Origins, Visit, visit_to
from .places import BUCKETS, COMPILED, Origin, recorded
from .ranks import holders
from .schema import Buffer, Capture, Counters, DeviceCapture, Link, Loop, Moment, Reach, Root, Saved, Shape, Variable
from .stores import definitions, where_set
from .torch_internals import base_of, is_a_parameter, local_part, running_node
from .walk import Trail, Walk, path_of

UNKNOWN = Origin("PyTorch itself", ())


@dataclass
class Block:
    """One that is in use. `entry` is what the record gets."""

    address: int
    entry: schema.Block
    origin: Origin | None
    # Roots by their index, and nodes by minus one minus theirs, since the number of roots is not yet known.
    kept_by: set[int] = field(default_factory=set)
    # The kind of node that has saved it.
    saved_by: str = ""

    @property
    def is_claimed(self) -> bool:
        return self.entry.link != "None"


class Census:
    """It holds every object that it has met, so it must not outlast its moment."""

    def __init__(self, segments: list[dict[str, Any]], origins: Origins, hook: Hook, workspaces: set[int]) -> None:
        # Before the census has made objects of its own.
        self.objects = gc.get_objects()
        telling = bulk.of_kinds(self.objects, lambda kind: issubclass(kind, Tensor) or is_fsdps(kind))
        self.tensors = [value for value in telling if is_a(value, Tensor)]
        self.of_fsdp = [value for value in telling if is_fsdps(type(value))]
        self.origins = origins
        self.hook = hook
        self.workspaces = workspaces
        self.in_use: list[Block] = []
        # Each with its device.
        self.segments = [(raw["device"], self.new_segment(number, raw)) for number, raw in enumerate(segments)]
        self.in_use.sort(key=lambda block: block.address)
        self.addresses = [block.address for block in self.in_use]
        self.walk = Walk()
        self.roots: list[Root] = []
        self.nodes: dict[int, tuple[int, Any]] = {}
        self.edges: list[tuple[int, int]] = []
        # For each block that only a graph holds: whether backward has come to its node, and its bytes.
        self.saved: list[tuple[Visit, int]] = []
        # Roots that no variable reaches and no cycle was found for, and that something outside Python holds.
        self.held_outside: set[int] = set()
        self.beside_a_graph: set[int] = set()

    def new_segment(self, number: int, raw: dict[str, Any]) -> schema.Segment:
        blocks = [self.new_block(block, raw["address"]) for block in raw["blocks"]]
        return schema.Segment(number, raw["total_size"], raw["segment_type"] == "small", raw["is_expandable"], blocks)

    def new_block(self, raw: dict[str, Any], segment_address: int) -> schema.Block:
        address = raw["address"]
        entry = schema.Block(address - segment_address, raw["size"])
        if raw["state"] == "active_allocated":
            is_a_workspace = address in self.workspaces
            origin = None if is_a_workspace else self.origins.buffers.get(address)
            entry.requested = raw["requested_size"]
            entry.origin = (origin or UNKNOWN).recorded()
            entry.link = "Workspace" if is_a_workspace else "None"
            self.in_use.append(Block(address, entry, origin))
        return entry

    def give_what_was_freed_to(self, op: Origin, still_in_use: set[int]) -> None:
        """Those blocks were the temporaries of an op that has failed since."""
        for block in self.in_use:
            if block.address not in still_in_use:
                block.origin, block.entry.origin = op, op.recorded()

    def take(self, running: Sequence[Any], handled: BaseException | None) -> None:
        """A block goes to the first holder that reaches it, so the most telling holders go first."""
        frames = variables.running_frames()
        self.walk.seen.update((id(frame), frame) for frame in frames)
        self.claim_for_the_schemes()
        self.claim(variables.of_the_script(frames), "script")
        self.claim(variables.of_exceptions(handled), "exception")
        in_the_op = [value for value in running if not self.is_autocasts(self.block_of(value))]
        self.claim(list(variables.of_frames(frames, own=False)), "running_call")
        self.claim(variables.of_pytorch(frames, in_the_op), "running_call")
        for block in self.in_use:
            if not block.is_claimed and block.origin and self.is_autocasts(block):
                root = self.add_root(block.origin, Variable("autocast's cache of weights", "autocast"))
                self.keep(block, root, root, Buffer(block.entry.requested))
        if orphans := self.orphans():
            self.claim_the_rest(orphans)
        # In the middle of an op, what is left is that op's own.
        if not running:
            self.claim_graph_cycles()
        unwatched.borrow_origins([(block.entry, block.saved_by) for block in self.in_use], self.roots)

    def claim_for_the_schemes(self) -> None:
        named = [(block, holders.OF_DDP) for block in self.in_use if block.origin and block.origin.op == BUCKETS]
        found = [(self.block_of(tensor), variable) for tensor, variable in holders.of_fsdp(self.of_fsdp)]
        named += [(block, variable) for block, variable in found if block]
        for block, variable in named:
            if not block.is_claimed:
                root = self.add_root(block.origin or UNKNOWN, replace(variable))
                self.keep(block, root, root, Buffer(block.entry.requested))

    def is_autocasts(self, block: Block | None) -> bool:
        return block is not None and block.origin is not None and block.origin.op == AUTOCAST

    def block_of(self, value: Any) -> Block | None:
        try:
            address = local_part(value).data_ptr()
        except (RuntimeError, AttributeError):
            # A node, or a tensor with no buffer of its own.
            return None
        index = bisect_right(self.addresses, address) - 1
        block = self.in_use[index] if index >= 0 else None
        return block if block and address < block.address + block.entry.size else None

    def keep(self, block: Block | None, keeper: int, root: int, link: Link, tensor: Any = None) -> None:
        if block is not None:
            block.kept_by.add(keeper)
            if not block.is_claimed:
                block.entry.root, block.entry.link = root, link
            if block.entry.shape is None and is_a(tensor, Tensor):
                block.entry.shape = shape_of(tensor, block.entry.requested)

    def add_root(self, origin: Origin, variable: Variable) -> int:
        self.roots.append(Root(len(self.roots), origin.recorded(), recorded(origin.places[1:]), variable))
        return len(self.roots) - 1

    def claim(self, starts: list[Trail], reach: Reach) -> list[tuple[int, Trail]]:
        """Buffers go first, so that a tensor with a name is not counted under some graph."""
        handles = []
        for trail in self.walk.handles(starts):
            block = self.block_of(trail.value)
            nodes = graph.nodes_of(trail.value)
            if block or nodes:
                origin = (block and block.origin) or (graph.origin_of(nodes[0], self.origins) if nodes else UNKNOWN)
                root = self.add_root(origin, self.describe(trail, reach, origin))
                handles.append((root, trail))
                if block and reach == "running_call" and is_for_a_compiled_backward(block):
                    self.keep(block, root, root, Saved(origin.recorded(), "tensors", retained=False), trail.value)
                elif block:
                    seen = trail.value.nbytes if is_a(trail.value, Tensor) else block.entry.requested
                    self.keep(block, root, root, Buffer(min(seen, block.entry.requested)), trail.value)
        for root, trail in handles:
            if (gradient := graph.gradient_of(trail.value)) is not None:
                self.keep(self.block_of(gradient), root, root, "Gradient", gradient)
        for root, trail in handles:
            self.follow_graph(root, trail.value)
        return handles

    def describe(self, trail: Trail, reach: Reach, origin: Origin) -> Variable:
        path = path_of(trail, is_the_scripts=reach not in ("running_call", "library"))
        # A library's own names may well be names in the script too.
        has_own_names = reach in ("script", "garbage") or path.steps[0].scope is None
        set_at = where_set(path.steps, self.hook, origin.places) if has_own_names and path.role == "other" else []
        if path.is_through_a_traceback and reach != "garbage":
            reach = "exception"
        return Variable(path.text, reach, path.role, recorded(set_at or definitions(path.steps)))

    def follow_graph(self, root: int, value: Any) -> None:
        waiting = [(root, node) for node in graph.nodes_of(value) + graph.nodes_of_gradient(value)]
        own = []
        while waiting:
            keeper, node = waiting.pop()
            is_new = id(node) not in self.nodes
            number, _ = self.nodes.setdefault(id(node), (-1 - len(self.nodes), node))
            self.edges.append((keeper, number))
            if is_new:
                own.append(node)
                waiting.extend((number, following) for following in graph.next_nodes(node))
                waiting.extend((number, inner) for inner in self.keep_saved(node, number, root))
        self.roots[root].nodes = len(own)
        if own and (place := graph.line_that_sums(own, self.origins)):
            [self.roots[root].variable.summed_at] = recorded([place])

    def keep_saved(self, node: Any, number: int, root: int) -> list[Any]:
        """Returns the further nodes that it holds through Python objects."""
        leaf = getattr(node, "variable", None) if type(node).__name__ == "AccumulateGrad" else None
        for slot, tensor in [("leaf", leaf), ("leaf's grad", graph.gradient_of(leaf))]:
            if (block := self.block_of(tensor)) is not None:
                # An input that requires a gradient is a leaf too, but is no parameter.
                as_saved = Saved((block.origin or UNKNOWN).recorded(), slot, retained=False)
                self.keep(block, number, root, "Leaf" if is_a_parameter(leaf) else as_saved, tensor)

        further = []
        by = graph.origin_of(node, self.origins).recorded()
        is_between_passes = running_node() is None
        retained = is_between_passes and self.visit_to(node).has_happened
        for slot, saved in self.saved_by(node):
            link = Saved(by, slot, retained and not slot.startswith("ctx."))
            if type(local_part(saved)) is Tensor and not slot.startswith("ctx."):
                block = self.block_of(saved)
                if block and block.origin and by.op == block.origin.op == COMPILED:
                    # One node stands for all the lines of a compiled graph, so the line that made it says more.
                    link = Saved(block.origin.recorded(), slot, retained)
                # A checkpoint keeps its inputs on a node that backward never comes to.
                if block and not block.is_claimed and not type(node).__name__.startswith("_NoopSaveInputs"):
                    self.saved.append((self.visit_to(node), block.entry.requested))
                if block and not block.is_claimed:
                    block.saved_by = type(node).__name__
                self.keep(block, number, root, link, saved)
                continue
            for trail in self.walk.handles([Trail(saved, slot)]):
                block = self.block_of(trail.value)
                if graph.is_a_checkpoints_input(trail):
                    as_an_input = Saved(replace(by, op="checkpoint"), "tensors", retained=False)
                    self.keep(block, number, root, as_an_input, trail.value)
                else:
                    self.keep(block, number, root, link, trail.value)
                further.extend(graph.nodes_of(trail.value))
        return further

    def visit_to(self, node: Any) -> Visit:
        return visit_to(node)

    def saved_by(self, node: Any) -> Iterable[tuple[str, Any]]:
        return graph.saved_by(node, self.origins)

    def orphans(self) -> list[Any]:
        """Tensors that some Python object holds, and that could lead to an unclaimed block."""
        if all(block.is_claimed for block in self.in_use):
            return []
        found = []
        for tensor in self.tensors:
            # Four references are ours: two lists, the loop's variable and the argument.
            if id(tensor) not in self.walk.seen and sys.getrefcount(tensor) > 4:
                block = self.block_of(tensor)
                has_a_new_graph = any(id(node) not in self.nodes for node in graph.nodes_of(tensor))
                if has_a_new_graph or (block and not block.is_claimed):
                    found.append(tensor)
        return found

    def claim_the_rest(self, orphans: list[Any]) -> None:
        plain = self.walk.plain
        reachable = bulk.reached_from([sys.modules], plain)
        if any(id(tensor) in reachable for tensor in orphans):
            self.walk.enters_libraries = True
            self.claim(list(variables.of_modules(own=False)), "library")
            self.walk.enters_libraries = False
        reachable |= bulk.reached_from(self.walk.seen.values(), plain, reachable)
        if all(id(tensor) in reachable for tensor in orphans):
            return

        # What is left may point at anything, and must not be taken for its holder.
        self.walk.is_allowed = lambda value: id(value) not in reachable
        unreached = bulk.by_id(self.objects, plain, reachable)
        held = garbage.held_from_outside(unreached, self.objects)
        on_a_stack = garbage.on_a_stack(held)
        in_use = bulk.reached_from([trail.value for trail in on_a_stack], plain, reachable)
        generators = garbage.waiting_generators([value for key, value in unreached.items() if key in in_use])
        self.claim(list(variables.of_frames(generators, own=True)), "script")
        self.claim([*variables.of_frames(generators, own=False), *on_a_stack], "running_call")

        reachable |= in_use
        not_collectable = bulk.reached_from(held, plain, reachable)
        self.claim_garbage(orphans, bulk.by_id(unreached.values(), plain, reachable), not_collectable)

    def claim_garbage(self, orphans: list[Any], unreached: dict[int, Any], not_collectable: set[int]) -> None:
        lost = [tensor for tensor in orphans if id(tensor) in unreached]
        for group in garbage.starts(unreached) if lost else []:
            # Libraries leave much garbage that holds no tensor.
            if all(id(tensor) in self.walk.seen for tensor in lost):
                break
            if not (handles := self.claim([it for it in group if id(it.value) not in self.walk.seen], "garbage")):
                continue
            start = handles[0][1].steps()[0]
            if cycle := cycles.cycle_of(start, unreached):
                steps = cycle.steps()
                loop = Loop("".join(step.label for step in steps), recorded(cycles.closing_lines(steps, self.hook)))
                for root, _ in handles:
                    self.roots[root].variable.cycle = loop
            elif id(start.value) in not_collectable:
                self.note_held_outside(handles)

    def note_held_outside(self, handles: list[tuple[int, Trail]]) -> None:
        self.held_outside.update(root for root, _ in handles)
        if any(graph.nodes_of(trail.value) for _, trail in handles):
            self.beside_a_graph.update(root for root, _ in handles)

    def claim_graph_cycles(self) -> None:
        """For tensors that only autograd holds, in a cycle with no Python object in it."""
        if all(block.is_claimed for block in self.in_use):
            return
        tensors = [tensor for tensor in self.tensors if id(tensor) not in self.walk.seen]
        tensors = [tensor for tensor in tensors if (block := self.block_of(tensor)) and not block.is_claimed]
        self.walk.is_allowed = lambda value: is_a(value, Tensor)
        leaves = [Trail(tensor, "a leaf") for tensor in tensors if graph.nodes_of_gradient(tensor)]
        for root, trail in self.claim(leaves, "garbage"):
            path = "its grad has a graph, as after `backward(create_graph=True)`, and that"
            # The backward that closed the cycle is the one that made the gradient.
            gradient = self.block_of(graph.gradient_of(trail.value))
            places = gradient.origin.places[:1] if gradient and gradient.origin else ()
            self.roots[root].variable.cycle = Loop(path, recorded(places))
        rest = [tensor for tensor in tensors if (block := self.block_of(tensor)) and not block.is_claimed]
        nameless = [Trail(tensor, "a tensor with no name") for tensor in rest if tensor.grad_fn]
        self.note_held_outside(self.claim(nameless, "garbage"))

    def capture(self, moment: Moment, counters: list[Counters]) -> Capture:
        def keeper(number: int) -> int:
            """In the record, the nodes are numbered after the roots."""
            return number if number >= 0 else len(self.roots) - 1 - number

        for block in self.in_use:
            block.entry.kept_by = sorted(map(keeper, block.kept_by))
        devices = [self.device(index, own) for index, own in enumerate(counters)]
        return Capture(moment, self.roots, devices, [(keeper(a), keeper(b)) for a, b in self.edges])

    def device(self, index: int, counters: Counters) -> DeviceCapture:
        own = [segment for device, segment in self.segments if device == index]
        in_use = [block for segment in own for block in segment.blocks if block.origin]
        # Another thread may have freed something since the counters were read.
        requested, allocated = sum(block.requested for block in in_use), sum(block.size for block in in_use)
        return DeviceCapture(replace(counters, requested=requested, allocated=allocated), own)

    def garbage_blocks(self) -> dict[int, list[tuple[int, Origin | None]]]:
        """The address and the origin of each block that only garbage holds, by its root."""
        found: dict[int, list[tuple[int, Origin | None]]] = {}
        for block in self.in_use:
            root = block.entry.root
            if root is not None and self.roots[root].variable.reach == "garbage":
                found.setdefault(root, []).append((block.address, block.origin))
        return found


def is_for_a_compiled_backward(block: Block) -> bool:
    """It takes what was saved out of its node and into its own variables, so as to free each when it can."""
    return running_node() is not None and block.origin is not None and block.origin.op == COMPILED


def is_fsdps(kind: type) -> bool:
    return str(vars(kind).get("__module__")).startswith("torch.distributed.fsdp")


def shape_of(tensor: Tensor, requested: int) -> Shape | None:
    """That of the tensor or of its base, whichever has the whole block."""
    own = local_part(tensor)
    for candidate in [own, base_of(own)]:
        if candidate is not None and not candidate.is_nested and candidate.nbytes == requested:
            return Shape(str(candidate.dtype).removeprefix("torch."), list(candidate.shape))
    return None
