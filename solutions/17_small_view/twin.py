"""One row of the scores, kept at every step. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(256, 16)
        self.query, self.key, self.value = (nn.Linear(16, 16, bias=False) for _ in range(3))
        self.norm = nn.LayerNorm(16)
        self.head = nn.Linear(16, 256)
        self.mask = nn.Buffer(torch.full((16, 16), -1e4).triu(1))

    def forward(self, sentences: torch.Tensor) -> torch.Tensor:
        x = self.words(sentences)
        attention = (self.query(x) @ self.key(x).mT / 4 + self.mask).softmax(2)
        return self.head(self.norm((x + attention @ self.value(x)).flatten(0, 1)))


def train() -> None:
    model = LanguageModel().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
    first_words = torch.randint(256, (20 * 32, 1))
    first_words[::32] = 0
    text = ((first_words + torch.arange(17)) % 256).cuda()
    guesses = []

    print(0, torch.cuda.memory_allocated())
    for step, batch in enumerate(text.split(32), 1):
        optimizer.zero_grad()
        scores = model(batch[:, :-1])
        F.cross_entropy(scores, batch[:, 1:].flatten()).backward()
        optimizer.step()

        if FIXED:
            guesses.append(scores.detach()[15].clone())
        else:
            guesses.append(scores.detach()[15])
        del scores
        print(step, torch.cuda.memory_allocated())

    print("a guess has", guesses[0].nbytes, "bytes, and holds", guesses[0].untyped_storage().nbytes())
    print("wander:", (torch.stack(guesses) - guesses[-1]).abs().mean().item())


train()
