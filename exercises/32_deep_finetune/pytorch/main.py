"""Fine-tunes every layer of a deep language model."""

import lab
import torch.nn.functional as F
from corpus import Corpus
from model import CONTEXT, Transformer
from recipe import prepare
from torch import Tensor

ROWS = 12
STEPS = 5


def next_word_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def train() -> None:
    # Its first weights stand in for pretrained ones.
    model = Transformer().cuda()
    optimizer = prepare(model)
    corpus = Corpus(lab.rng("text", "cpu"))

    losses = []
    for _ in lab.steps(range(STEPS)):
        batch = corpus.batch(ROWS, CONTEXT)
        optimizer.zero_grad()
        loss = next_word_loss(model(batch.inputs), batch.targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("progress", losses[0] - losses[-1])


if __name__ == "__main__":
    lab.run(train)
