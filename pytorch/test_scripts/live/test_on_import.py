"""With no GPU, this module cannot be imported."""

import pytest
import torch

TABLE = torch.arange(4, device="cuda")


class TestTable:
    @pytest.mark.gpu_memory(peak="1MiB")
    def test_sum(self):
        assert TABLE.sum().item() == 6


def test_plain():
    assert TABLE.is_cuda
