"""Writes the snapshots in `loops/`, whose loops may or may not be over steps: `recorder/run record_loops.py`."""

import os
import pickle
import sys
from pathlib import Path

os.environ |= {"CUBLAS_WORKSPACE_CONFIG": ":0:0", "CUBLASLT_WORKSPACE_SIZE": "0"}

import torch
from torch import nn

HERE = Path(__file__).resolve().parent
LAYERS = 12
STEPS = 8
WIDTH = 64


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x, cache=None):
        if cache is not None:
            cache[:] = [torch.cat([past, x]) for past in cache or [x, x]]
        return x + self.down(self.up(x).relu())


class Model(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.embed = nn.Embedding(100, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(layers))
        self.head = nn.Linear(WIDTH, 100)

    def forward(self, tokens, caches=None):
        x = self.embed(tokens)
        for number, block in enumerate(self.blocks):
            x = block(x, caches and caches[number])
        return self.head(x)

    @torch.no_grad()
    def generate(self, tokens, count):
        scores = []
        for _ in range(count):
            scores.append(self(tokens))
            tokens = scores[-1].argmax(-1)
        return scores


def batch():
    return torch.zeros(32, dtype=torch.long).cuda()


# Each program yields once where the recording is to begin, and then what is to be alive at its end.


def one_forward_pass():
    model = Model(32).cuda()
    yield
    yield model(batch())


def one_pass_through_a_sequential():
    model = nn.Sequential(*(Block() for _ in range(LAYERS))).cuda()
    yield
    yield model(torch.ones(32, WIDTH, device="cuda"))


def layers_called_by_the_script():
    blocks = Model(LAYERS).cuda().blocks
    yield
    x = torch.ones(32, WIDTH, device="cuda")
    for block in blocks:
        x = block(x).tanh()
    yield x


def one_backward_pass():
    loss = Model(LAYERS).cuda()(batch()).sum()
    yield
    yield loss.backward()


def one_generation():
    model = Model(2).cuda()
    yield
    yield model.generate(batch(), STEPS)


def tokens_decoded_by_the_script():
    model, tokens, caches = Model(2).cuda(), batch(), [[], []]
    yield
    with torch.no_grad():
        for _ in range(STEPS):
            tokens = model(tokens, caches).argmax(-1)
    yield caches


def parameters_made():
    yield
    with torch.device("cuda"):
        model = Model(LAYERS)
    yield model


def parameters_moved():
    yield
    yield Model(LAYERS).cuda()


def parameters_updated_by_the_script():
    model = Model(4).cuda()
    model(batch()).sum().backward()
    yield
    momenta = []
    for parameter in model.parameters():
        momenta.append(0.1 * parameter.grad / parameter.grad.norm())
        parameter.data -= 0.01 * momenta[-1].sign().abs().sqrt().neg()
    yield momenta


def an_optimizer_for_each_parameter():
    model = Model(2).cuda()
    optimizers = [torch.optim.SGD([parameter], momentum=0.9) for parameter in model.parameters()]
    yield
    model(batch()).sum().backward()
    yield [optimizer.step() for optimizer in optimizers]


def outputs_kept():
    model = Model(3).cuda()
    yield
    with torch.no_grad():
        yield [model(batch()) for _ in range(STEPS)]


def outputs_kept_of_one_input():
    model, x = Block().cuda(), torch.ones(32, WIDTH, device="cuda")
    yield
    with torch.no_grad():
        yield [model(x) for _ in range(STEPS)]


def graphs_kept_of_one_input():
    model, tokens = Model(4).cuda(), batch()
    yield
    yield [model(tokens) for _ in range(STEPS)]


def losses_summed():
    model, total = Model(1).cuda(), 0
    yield
    for _ in range(STEPS):
        total += model(batch()).mean()
    yield total


def one_pass_with_a_scalar_in_each_layer():
    blocks = Model(LAYERS).cuda().blocks
    for block in blocks:
        block.register_forward_hook(lambda block, inputs, output: output * torch.tensor(0.5, device="cuda"))
    model = nn.Sequential(*blocks)
    yield
    yield model(torch.ones(32, WIDTH, device="cuda"))


def outputs_scored_and_kept():
    model, outputs = Model(3).cuda(), []
    yield
    with torch.no_grad():
        for _ in range(STEPS):
            outputs.append(model(batch()))
            outputs[-1].mean().item()
    yield outputs


def replies_kept():
    model = Model(1).cuda()
    yield
    yield [model.generate(batch(), 3) for _ in range(STEPS)]


def many_outputs_kept():
    model = nn.Linear(WIDTH, 100).cuda().requires_grad_(False)
    yield
    yield [model(torch.ones(32, WIDTH, device="cuda")) for _ in range(130)]


def small(snapshot):
    """With plain paths, with each stack once, and with only the keys of an event that we read."""
    stacks = {}
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    trace = [event for event in snapshot["device_traces"][0] if event["action"] != "free_requested"]
    frames = {}
    for owner in [*snapshot["segments"], *blocks, *trace]:
        own = owner.get("frames", [])
        for frame in own:
            frame["filename"] = frame["filename"].replace(sys.prefix, "/venv").replace(str(HERE), "/project")
        owner["frames"] = stacks.setdefault(repr(own), [frames.setdefault(repr(frame), frame) for frame in own])
    keys = ["action", "addr", "size", "time_us", "frames"]
    return snapshot | {"device_traces": [[{key: event[key] for key in keys} for event in trace]]}


def record(program, name, context):
    run = program()
    next(run)
    torch.cuda.memory._record_memory_history(stacks="python", context=context, clear_history=True)
    alive = next(run)
    (HERE / "loops" / f"{name}.pickle").write_bytes(pickle.dumps(small(torch.cuda.memory._snapshot())))
    torch.cuda.memory._record_memory_history(None)
    del alive
    run.close()
    torch.cuda.empty_cache()


WITH_STACKS = [
    one_forward_pass,
    one_pass_through_a_sequential,
    layers_called_by_the_script,
    one_backward_pass,
    one_generation,
    tokens_decoded_by_the_script,
    parameters_made,
    parameters_moved,
    parameters_updated_by_the_script,
    outputs_kept,
    outputs_kept_of_one_input,
    graphs_kept_of_one_input,
    losses_summed,
    replies_kept,
]
for program in [one_pass_with_a_scalar_in_each_layer, outputs_scored_and_kept, many_outputs_kept]:
    record(program, f"{program.__name__}_without_stacks", None)
for program in WITH_STACKS:
    record(program, program.__name__, "all")
# It comes last, since PyTorch keeps its notes of updates from one recording to the next.
record(an_optimizer_for_each_parameter, "an_optimizer_for_each_parameter", "all")
