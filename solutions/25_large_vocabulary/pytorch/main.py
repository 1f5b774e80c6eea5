"""Pretrains a small language model with a word-level vocabulary."""

import lab
import torch
import torch.nn.functional as F
from corpus import Batch, Corpus
from model import CONTEXT, Transformer
from torch import Tensor, nn

DOCUMENTS = 2
CHUNK = 32
STEPS = 6


def next_word_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def learn(model: Transformer, batch: Batch) -> float:
    """Adds the batch's gradients to the model's, and returns its loss."""
    features = model.features(batch.inputs)
    # Backward stops here for each chunk, and goes through the blocks once, at the end.
    cut = features.detach().requires_grad_()
    total = 0.0
    for start in range(0, CONTEXT, CHUNK):
        chunk = slice(start, start + CHUNK)
        share = next_word_loss(model.head(cut[:, chunk]), batch.targets[:, chunk]) * CHUNK / CONTEXT
        share.backward()
        total += share.item()
    features.backward(cut.grad)
    return total


def train() -> None:
    model = Transformer().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    corpus = Corpus(lab.rng("text", "cpu"))

    losses = []
    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        losses.append(learn(model, corpus.batch(DOCUMENTS, CONTEXT)))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("progress", losses[0] - losses[-1])


if __name__ == "__main__":
    lab.run(train)
