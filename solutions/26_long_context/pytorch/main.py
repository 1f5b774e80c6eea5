"""Trains a small language model on long documents."""

import lab
import torch
import torch.nn.functional as F
from corpus import Batch, Corpus
from dashboard import HEAD, LAYER, SinkPlot
from model import CONTEXT, Transformer
from torch import Tensor

STEPS = 6


def next_word_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def learn(model: Transformer, batch: Batch, plot: SinkPlot) -> float:
    """Adds the batch's gradients to the model's, and returns its loss."""
    plot.add(model.weights_of(batch.inputs, LAYER, HEAD))
    logits, _ = model(batch.inputs)
    loss = next_word_loss(logits, batch.targets)
    loss.backward()
    return loss.item()


def train() -> None:
    model = Transformer().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    corpus = Corpus(lab.rng("text", "cpu"))

    plot = SinkPlot()
    losses = []
    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        losses.append(learn(model, corpus.batch(1, CONTEXT), plot))
        optimizer.step()
    lab.report("sink", plot.mean())

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("progress", losses[0] - losses[-1])


if __name__ == "__main__":
    lab.run(train)
