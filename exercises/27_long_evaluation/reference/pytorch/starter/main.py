"""Trains a small language model, and then scores it on a test set."""

import lab
import torch
import torch.nn.functional as F
from corpus import Batch, Corpus
from model import CONTEXT, Transformer
from scorecard import Scorecard, Scores

ROWS = 4
UPDATES = 12
# Documents of like length share a batch.
TEST_LENGTHS = [64, 8, 48] * 8


def fit(model: Transformer, corpus: Corpus) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-2)
    for _ in range(UPDATES):
        inputs, targets = corpus.batch(ROWS, CONTEXT)
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        loss.backward()
        optimizer.step()


@torch.no_grad()
def evaluate(model: Transformer, corpus: Corpus) -> Scores:
    model.eval()
    scorecard = Scorecard()

    def score(batch: Batch) -> None:
        scorecard.add(model(batch.inputs), batch.targets)

    for length in lab.steps(TEST_LENGTHS):
        score(corpus.batch(ROWS, length))
    return scorecard.scores()


def train() -> None:
    model = Transformer().cuda()
    corpus = Corpus(lab.rng("text", "cpu"))
    fit(model, corpus)

    accuracy, perplexity = evaluate(model, corpus)
    print(f"accuracy {accuracy:.3f}, perplexity {perplexity:.1f}")
    lab.report("accuracy", accuracy)
    lab.report("perplexity", perplexity)


if __name__ == "__main__":
    lab.run(train)
