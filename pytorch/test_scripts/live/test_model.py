"""Marked tests of every kind. Most are meant to fail."""

import os
import unittest

import pytest
import torch
from torch import nn

gpu_memory = pytest.mark.gpu_memory
CACHE = []


class Model(nn.Linear):
    def __init__(self):
        super().__init__(1024, 1024)
        self.outputs = []

    def remember(self, x):
        self.outputs.append(self(x))


@pytest.fixture
def model():
    return Model().cuda()


@pytest.fixture(scope="module")
def shared():
    return []


@pytest.fixture
def optimizer(model):
    return torch.optim.Adam(model.parameters())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@gpu_memory(peak="40MiB", leak="0B")
def test_training(model, optimizer):
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.ones(1024, 1024, device="cuda")).sum().backward()
        optimizer.step()


@gpu_memory(leak=0)
def test_leak(model):
    for _ in range(3):
        model.remember(torch.ones(1024, 1024, device="cuda"))


def test_unmarked(shared):
    assert not torch.cuda.is_available()


@pytest.mark.parametrize("rows", [1024, 2048])
@gpu_memory(peak="8MiB")
def test_peak(model, rows):
    batch = torch.ones(rows, 1024, device="cuda")
    logits = model(batch)
    assert logits.shape == (rows, 1024)


@gpu_memory(peak="1MiB")
def test_values():
    assert torch.arange(4, device="cuda").sum().item() == 7


@gpu_memory(peak="1GiB")
def test_made_up():
    assert torch.ones(1 << 20, device="cuda").sum().item() == 1 << 20


@pytest.mark.xfail
@gpu_memory(peak="1GiB")
def test_no_gpu():
    torch.ones(3)


@gpu_memory(peak="lots")
def test_bad_size(): ...


@gpu_memory(peek="1GiB")
def test_bad_keyword(): ...


@gpu_memory(peak="1GiB")
def test_caught_fault():
    try:
        torch.ones(3, 3, device="cuda").to_sparse()
    except Exception:
        pass


@gpu_memory(peak="1GiB")
def test_oom():
    hidden = torch.ones(1 << 20, device="cuda")
    torch.ones(100 << 30, device="cuda") + hidden


class Case(unittest.TestCase):
    def setUp(self):
        self.model = Model().cuda()

    @gpu_memory(leak="0B")
    def test_set_up(self):
        self.model(torch.ones(8, 1024, device="cuda")).sum().backward()

    @gpu_memory(leak="1MiB")
    def test_global(self):
        CACHE.append(torch.ones(1 << 20, device="cuda").detach())


@gpu_memory(peak="1GiB")
def test_dies():
    os._exit(3)
