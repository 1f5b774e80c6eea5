"""What is kept of a run, for the inspectors' report."""

import torch
from data import Batch
from torch import Tensor, nn


class Diary:
    def __init__(self) -> None:
        self.losses: list[Tensor] = []
        self.samples: list[Tensor] = []
        self.epochs: list[tuple[float, dict[str, Tensor]]] = []

    def note_loss(self, loss: Tensor) -> None:
        self.losses.append(loss.detach().cpu())

    def note_sample(self, batch: Batch) -> None:
        """The report shows one weld from each batch."""
        self.samples.append(batch.pictures[:1].cpu())

    def note_epoch(self, score: float, model: nn.Module) -> None:
        self.epochs.append((score, {name: weight.cpu() for name, weight in model.state_dict().items()}))

    def best_weights(self) -> dict[str, Tensor]:
        return min(self.epochs, key=lambda epoch: epoch[0])[1]

    def mean_loss(self) -> float:
        return sum(loss.item() for loss in self.losses) / len(self.losses)

    def brightness(self) -> float:
        return torch.cat(self.samples).abs().mean().item()


class Activity:
    """The size of a layer's output, at its latest call."""

    def __init__(self, layer: nn.Module) -> None:
        self.latest = torch.zeros(1)
        self.hook = layer.register_forward_hook(self.note)

    def note(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        self.latest = output.detach().abs()

    def finish(self) -> float:
        self.hook.remove()
        return self.latest.mean().item()
