"""The paths from a variable to its tensors."""

import functools
from collections import deque, namedtuple
from types import SimpleNamespace

import pytest
import torch
from leaklings.walk import BATCH, Trail, Walk, path_of

Batch = namedtuple("Batch", "inputs")


class Slotted:
    __slots__ = ("output",)

    def __init__(self, output):
        self.output = output


def cached(tensor):
    function = functools.lru_cache(lambda key: None)
    function(tensor)
    return function


def paths(walk=None, **variables):
    starts = [Trail(value, name, scope="") for name, value in variables.items()]
    return [path_of(trail, is_the_scripts=True).text for trail in (walk or Walk()).handles(starts)]


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda x: [[(x,)]], "held[*]"),
        (lambda x: deque([x]), "held[*]"),
        (lambda x: {"loss": x}, "held['loss']"),
        (lambda x: {"step7": x}, "held[*]"),
        (lambda x: {x: "as a key"}, "held[*]"),
        (lambda x: SimpleNamespace(history=[x]), "held.history[*]"),
        (Batch, "held.inputs"),
        (Slotted, "held.output"),
        (lambda x: lambda: x, "held → closure → x"),
        (cached, "held → lru_cache"),
    ],
)
def test_a_path_reads_like_the_code(wrap, path):
    assert set(paths(held=wrap(torch.ones(1)))) == {path}


def test_a_container_names_a_tensor_before_a_plain_variable_does():
    loss = torch.ones(1)
    assert paths(loss=loss, losses=[loss]) == ["losses[*]", "loss"]


def test_a_layer_is_named_after_its_whole_model():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False))
    assert paths(layer=model[0], model=model) == ["model.parameters()"]


def test_a_walk_runs_none_of_an_objects_code():
    class Lazy:
        def __getattribute__(self, name):
            raise SystemExit(f"{name} was asked for")

    lazy = Lazy()
    lazy.output = torch.ones(1)
    assert paths(lazy=lazy) == ["lazy.output"]


def test_a_walk_ends_on_a_cycle_and_at_its_limit():
    ring = [torch.ones(1)]
    ring.append(ring)
    assert paths(ring=ring) == ["ring[*]"]
    assert paths(Walk(most_objects=2), deep=[[[torch.ones(1)]]]) == []


@pytest.mark.parametrize(("module", "found"), [("leaklings.tracker", []), ("leaklings_demo", ["held.x"])])
def test_only_the_probes_own_objects_are_passed_over(module, found):
    held = type("Holder", (), {"__module__": module})()
    held.x = torch.ones(1)
    assert paths(held=held) == found


@pytest.mark.parametrize("row", [lambda n: {"tokens": [n]}, lambda n: (n, [n]), str, lambda n: Slotted([n])])
def test_a_data_set_is_passed_over_but_for_the_part_with_a_tensor(row):
    rows = [row(n) for n in range(50 * BATCH)]
    rows.insert(20 * BATCH, {"x": torch.ones(1)})
    walk = Walk()
    assert paths(walk, rows=rows, index=dict(enumerate(rows[:BATCH]))) == ["rows[*]['x']"]
    assert len(walk.seen) < 5 * BATCH


def test_what_all_rows_share_is_visited_once():
    owner = SimpleNamespace(weight=torch.ones(1))
    walk = Walk()
    assert paths(walk, rows=[Slotted(owner) for _ in range(50 * BATCH)]) == ["rows[*].output.weight"]
    assert len(walk.seen) < 2 * BATCH
