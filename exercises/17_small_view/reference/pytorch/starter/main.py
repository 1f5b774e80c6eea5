"""Trains a small language model, and follows how its guess for one prompt settles."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

WORDS = 256
WIDTH = 16
LENGTH = 16
BATCH = 32
STEPS = 20


class LanguageModel(nn.Module):
    """One attention layer, from `[sentences, length]` words to `[sentences * length, words]` scores."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)
        # Stops a word from attending to those after it.
        self.mask = nn.Buffer(torch.full((LENGTH, LENGTH), -1e4).triu(1))

    def forward(self, sentences: Tensor) -> Tensor:
        x = self.words(sentences)
        affinity = self.query(x) @ self.key(x).transpose(1, 2)
        attention = (affinity * WIDTH**-0.5 + self.mask).softmax(2)
        mixed = x + attention @ self.value(x)
        return self.head(self.norm(mixed.reshape(-1, WIDTH)))


def corpus(rng: torch.Generator) -> Tensor:
    """Sentences in which each word decides the next. The first of every batch is the prompt."""
    successor = torch.randperm(WORDS, generator=rng)
    words = [torch.randint(WORDS, (STEPS * BATCH,), generator=rng)]
    words[0][::BATCH] = 0
    for _ in range(LENGTH):
        words.append(successor[words[-1]])
    return torch.stack(words, 1).cuda()


def wander(guesses: list[Tensor]) -> float:
    """How far the guesses were from the last one, on average."""
    return (torch.stack(guesses) - guesses[-1]).abs().mean().item()


def train() -> None:
    model = LanguageModel().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
    batches = corpus(lab.rng("data", "cpu")).split(BATCH)
    guesses = []

    def update(batch: Tensor) -> float:
        optimizer.zero_grad()
        scores = model(batch[:, :-1])
        loss = F.cross_entropy(scores, batch[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        # What the model expects after the prompt's last word.
        guesses.append(scores.detach()[LENGTH - 1])
        return loss.item()

    for step, batch in lab.steps(enumerate(batches, 1)):
        loss = update(batch)
        if step in (1, STEPS):
            print(f"step {step}: loss {loss:.4f}")

    lab.report("wander", wander(guesses))


if __name__ == "__main__":
    lab.run(train)
