"""Trains a character-level GPT on a novel, and lets it write a line of its own."""

import math

import lab
import sample
import text
import torch
import torch.nn.functional as F
from model import Transformer
from torch import Tensor, nn

ROWS = 6
HELD_OUT_ROWS = 6
STEPS = 16


def loss_on(model: Transformer, passages: Tensor) -> Tensor:
    """The mean cross entropy of each next character."""
    targets = passages[:, 1:].flatten()
    logits = model(passages[:, :-1])
    return F.cross_entropy(logits.flatten(0, 1), targets)


def learn(model: Transformer, batch: Tensor) -> float:
    """Adds the batch's gradients to the model's, and returns its loss."""
    loss = loss_on(model, batch)
    loss.backward()
    return loss.item()


def perplexity(model: Transformer, passages: Tensor) -> float:
    model.eval()
    return math.exp(loss_on(model, passages).item())


def train() -> None:
    training, held_out = text.read()
    model = Transformer().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    places = lab.rng("passages", "cpu")

    for step in lab.steps(range(1, STEPS + 1)):
        optimizer.zero_grad()
        loss = learn(model, text.passages(training, ROWS, places))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step in (1, STEPS):
            print(f"step {step}: loss {loss:.4f}")

    passages = text.passages(held_out, HELD_OUT_ROWS, lab.rng("held out", "cpu"))
    lab.report("perplexity", perplexity(model, passages))
    print(sample.carry_on(model, "Tom said", lab.rng("dice", "cpu")))


if __name__ == "__main__":
    lab.run(train)
