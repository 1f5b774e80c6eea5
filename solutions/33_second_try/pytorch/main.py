"""Trains a language model on batches of very different lengths, and splits those that do not fit."""

import gc

import lab
import torch
import torch.nn.functional as F
from corpus import Batch, Corpus
from model import Transformer
from torch import Tensor

ROWS = 16
LENGTHS = [24, 32, 128, 40, 120, 32]


def next_word_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def learn(model: Transformer, batch: Batch, parts: int) -> float:
    """Computes the batch's gradients in this many parts, and returns its loss."""
    model.zero_grad()
    total = 0.0
    for inputs, targets in zip(batch.inputs.chunk(parts), batch.targets.chunk(parts)):
        share = next_word_loss(model(inputs), targets) / parts
        share.backward()
        total += share.item()
    return total


def learn_somehow(model: Transformer, batch: Batch, parts: int = 1) -> float:
    """The same, in as few parts as will fit."""
    try:
        return learn(model, batch, parts)
    except torch.OutOfMemoryError:
        if parts == ROWS:
            raise
        print(f"{len(batch.inputs) // parts} rows of {batch.inputs.shape[1]} do not fit")

    # Out here, the error is gone, and the failed try's variables with it.
    gc.collect()
    torch.cuda.empty_cache()
    return learn_somehow(model, batch, 2 * parts)


def train() -> None:
    model = Transformer().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    corpus = Corpus(lab.rng("text", "cpu"))

    losses = []
    for length in lab.steps(LENGTHS):
        losses.append(learn_somehow(model, corpus.batch(ROWS, length)))
        optimizer.step()

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("progress", losses[0] - losses[-1])


if __name__ == "__main__":
    lab.run(train)
