"""Writes random programs for `record.py` to fill in: `run generate.py SEED COUNT OUT`.

They mix every op with strided views, broadcasting, `no_grad` and repeated backward passes.
Each step is tried on PyTorch's CPU, and left out if its shapes do not fit.
"""

import json
import math
import random
import sys
from typing import Any

import record
import torch

Json = dict[str, Any]
UNARY = ["relu", "tanh", "sigmoid", "copy", "alias", "detach", "sum", "mean"]


class Builder:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.steps: list[Json] = []
        self.names: Json = {}
        self.leaves: list[str] = []

    def add(self, op: str, *inputs: str, no_grad: bool = False, **args: Any) -> str:
        out = f"t{len(self.steps)}"
        step = {"op": op, "in": list(inputs), "out": out, "args": args, "no_grad": no_grad}
        record.attempt(step, self.names, "cpu")
        self.steps.append(step)
        return out

    def tensor(self, *shape: int, low: float = -1, grad: bool | None = None) -> str:
        data = [round(self.rng.uniform(low, 1), 3) for _ in range(math.prod(shape))]
        wanted = self.rng.random() < 0.6 if grad is None else grad
        name = self.add("tensor", shape=list(shape), data=data, requires_grad=wanted)
        self.leaves += [name] * wanted
        return name

    def indices(self, shape: list[int], limit: int) -> str:
        data = [self.rng.randrange(limit) for _ in range(math.prod(shape))]
        return self.add("tensor", shape=shape, data=data, dtype="i64")

    def floats(self) -> list[str]:
        return [n for n, t in self.names.items() if isinstance(t, torch.Tensor) and t.is_floating_point()]

    def op_on(self, x: str) -> tuple[str, list[str], Json]:
        rng, shape = self.rng, list(self.names[x].shape)
        other, dim = rng.choice(self.floats()), rng.randrange(len(shape))
        match rng.randrange(19):
            case 0 | 1:
                return rng.choice(UNARY), [x], {}
            case 2:
                return rng.choice(["add", "sub", "mul"]), [x, other], {}
            case 3:
                return "div", [x, self.tensor(*shape[dim:], low=0.5)], {}
            case 4:
                return "scale", [x], {"by": 0.5}
            case 5:
                right = self.tensor(*rng.choice([[], [], [1], shape[:-2], [2]]), shape[-1], 3)
                return "matmul", [x, rng.choice([other, right])], {}
            case 6:
                return "matmul", [self.tensor(*rng.choice([[], [2], [1, 2]]), shape[-2]), x], {}
            case 7:
                return "linear", [x, self.tensor(3, shape[-1]), self.tensor(3)][: rng.randint(2, 3)], {}
            case 8:
                return rng.choice(["sum", "mean"]), [x], {"dim": dim, "keepdim": rng.random() < 0.5}
            case 9:
                return rng.choice(["softmax", "log_softmax"]), [x], {"dim": dim}
            case 10:
                return "reshape", [x], {"shape": rng.choice([[-1], [shape[0], -1], [-1, shape[-1]], [1, *shape]])}
            case 11 | 12:
                return "transpose", [x], {"dim0": dim, "dim1": rng.randrange(len(shape))}
            case 13:
                return "narrow", [x], {"dim": dim, "start": 1, "length": max(1, shape[dim] - 2)}
            case 14:
                return "cat", [x, rng.choice([x, other])], {"dim": dim}
            case 15:
                return rng.choice(["mse_loss", "huber_loss"]), [x, self.tensor(*shape)], {}
            case 16:
                return "cross_entropy", [x, self.indices(shape[:1] + shape[2:], shape[1])], {}
            case 17 if len(shape) == 4 and rng.random() < 0.5:
                weights = [self.tensor(2, shape[1], 2, 3), self.tensor(2)][: rng.randint(1, 2)]
                return "conv2d", [x, *weights], {"stride": rng.randint(1, 2), "padding": 1}
            case 17 if len(shape) == 4:
                return "max_pool2d", [x], {"kernel_size": 2, "stride": rng.randint(1, 2), "padding": rng.randint(0, 1)}
            case 17 if len(shape) == 2:
                return "embedding", [self.indices([2, 3], shape[0]), x], {}
            case _ if rng.random() < 0.5 and shape[-1] > 2:
                return "layer_norm", [x, self.tensor(shape[-1]), self.tensor(shape[-1])], {}
        channels = shape[1]
        running = [self.tensor(channels, grad=False), self.tensor(channels, low=0.5, grad=False)]
        training = rng.random() < 0.5 and math.prod(shape) > 3 * channels
        return "batch_norm", [x, *running, self.tensor(channels), self.tensor(channels)], {"training": training}

    def grow(self) -> None:
        rng, floats = self.rng, self.floats()
        chance = rng.random()
        if chance < 0.08 or len(floats) < 2:
            self.tensor(*[rng.randint(2, 4) for _ in range(rng.randint(1, 4))])
        elif chance < 0.35:
            self.add("drop", rng.choice(list(self.names)))
        elif chance < 0.42:
            self.add("backward", self.add("mean", rng.choice(floats)), retain_graph=rng.random() < 0.5)
        else:
            op, inputs, args = self.op_on(rng.choice(floats[-4:]))
            self.add(op, *inputs, no_grad=rng.random() < 0.12, **args)

    def build(self) -> list[Json]:
        while len(self.steps) < 70:
            try:
                self.grow()
            except (RuntimeError, IndexError, ValueError):
                continue
        for leaf in self.leaves:
            if leaf in self.names and self.names[leaf].grad is not None:
                self.add("read", self.add("grad", leaf))
        self.add("read", self.floats()[-1])
        for name in self.rng.sample(list(self.names), len(self.names)):
            self.add("drop", name)
        return self.steps


def main(first_seed: str, count: str, target: str) -> None:
    with open(target, "w") as out:
        for seed in range(int(first_seed), int(first_seed) + int(count)):
            program = {"name": f"random_{seed}", "exact": ["requested"], "steps": Builder(seed).build()}
            print(json.dumps(program), file=out)


if __name__ == "__main__":
    main(*sys.argv[1:])
