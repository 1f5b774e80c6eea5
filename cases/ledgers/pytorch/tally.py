"""The figures of a training run."""

import torch
from torch import Tensor, nn


class Tally:
    def __init__(self) -> None:
        self.loss = torch.zeros((), device="cuda")
        self.norms: list[Tensor] = []
        # What the watched layer gave at the first place of each page.
        self.openings: list[Tensor] = []

    def watch(self, layer: nn.Module) -> None:
        def note(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
            self.openings.append(output.detach()[:, :1].cpu())

        layer.register_forward_hook(note)

    def note_loss(self, share: Tensor) -> None:
        self.loss = self.loss + share.detach()

    def note_norm(self, norm: Tensor) -> None:
        self.norms.append(norm.cpu())

    def print(self, steps: int) -> None:
        loss = self.loss.item() / steps
        norm = sum(norm.item() for norm in self.norms) / steps
        size = torch.cat(self.openings).abs().mean().item()
        print(f"mean loss {loss:.4f}, gradient {norm:.3f}, opening activation {size:.3f}")
