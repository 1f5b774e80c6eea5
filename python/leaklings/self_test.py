"""A job whose bytes are known. With an untested PyTorch, the profiler runs it before the user's own.

`crates/profiler/src/self_test.rs` has the answers, and adds the line that calls `train`.
"""

from collections.abc import Callable, Iterable

import torch


def train(steps: Callable[[range], Iterable[int]]) -> None:
    total = (torch.arange(4, device="cuda") * 2).sum().item()
    if total != 12:
        raise ArithmeticError(f"0 + 2 + 4 + 6 came out as {total}")

    weight = torch.nn.Parameter(torch.ones(256, 256, device="cuda"))
    optimizer = torch.optim.SGD([weight], lr=1e-6)
    kept = []
    for _ in steps(range(8)):
        torch.ones(1024, 256, device="cuda").mm(weight).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        kept.append(torch.ones(1024, 256, device="cuda").mm(weight).sum())  # the leak
        torch.empty(64 << 20, dtype=torch.uint8, device="cuda")  # the peak
