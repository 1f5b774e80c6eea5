"""Run these tests with `scripts/check-probe`, which preloads the null CUDA runtime."""

import ctypes
import gc
import os
import sys
import textwrap

import pytest
import torch
from leaklings import places
from leaklings.instrument import HOOK
from leaklings.session import Session

# As the profiler sets them, so that a test sees only its own tensors.
os.environ.update(CUBLAS_WORKSPACE_CONFIG=":0:0", CUBLASLT_WORKSPACE_SIZE="0", TORCHDYNAMO_DISABLE="1")


def pytest_sessionstart():
    if not hasattr(ctypes.CDLL(None), "nullcuda_on_refusal"):
        pytest.exit("the null CUDA runtime is not loaded; run scripts/check-probe")
    # The first optimizer and the first backward import much of PyTorch, in frames that keep tensors alive.
    weight = torch.nn.Parameter(torch.ones(1, device="cuda"))
    weight.sum().backward()
    torch.optim.SGD([weight]).step()
    # Each census and each collection would otherwise go through all of those objects.
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    # Or Triton's bindings would report what is frozen as leaked.
    gc.unfreeze()


@pytest.fixture
def session():
    gc.collect()
    with Session() as session:
        session.patches.disable_collector()
        yield session


@pytest.fixture
def run(session, tmp_path, monkeypatch):
    """Runs code as the instrumented `train.py`, whose first line imports PyTorch. It returns the module."""
    monkeypatch.setattr(places, "script_folder", str(tmp_path) + os.sep)
    module = type(sys)("__main__")

    def run(code):
        path = tmp_path / "train.py"
        path.write_text("import torch" + textwrap.dedent(code))
        vars(module).update({"__file__": str(path), HOOK: session.hook})
        monkeypatch.setitem(sys.modules, "__main__", module)
        exec(session.hook.compile(path.read_bytes(), str(path)), vars(module))
        return module

    yield run
    vars(module).clear()
