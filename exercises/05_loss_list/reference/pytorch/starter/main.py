"""Sends each support ticket to the right desk, by letting its words vote."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

DESKS = 4
VOCABULARY = 96
TICKETS = 32
WORDS = 8
EPOCHS = 6
BATCHES = 10


def inbox(rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Tickets as word numbers, and the desk for each. A desk shares its words with its neighbours."""
    desks = torch.randint(DESKS, (TICKETS,), generator=rng)
    offsets = torch.randint(VOCABULARY // 2, (TICKETS, WORDS), generator=rng)
    words = (desks[:, None] * VOCABULARY // DESKS + offsets) % VOCABULARY
    return words.cuda(), desks.cuda()


def train() -> None:
    votes = nn.Embedding(VOCABULARY, DESKS).cuda()
    optimizer = torch.optim.Adam(votes.parameters(), lr=0.05)
    data = lab.rng("data", "cpu")

    log = []
    for epoch in range(1, EPOCHS + 1):
        for _ in lab.steps(range(BATCHES)):
            words, desks = inbox(data)

            optimizer.zero_grad()
            loss = F.cross_entropy(votes(words).mean(1), desks)
            loss.backward()
            optimizer.step()
            log.append((epoch, loss))

    for epoch in range(1, EPOCHS + 1):
        mean = sum(value.item() for when, value in log if when == epoch) / BATCHES
        lab.report(f"epoch_{epoch}_loss", mean)
        if epoch in (1, EPOCHS):
            print(f"epoch {epoch}: loss {mean:.4f}")


if __name__ == "__main__":
    lab.run(train)
