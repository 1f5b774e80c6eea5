"""Trains a small language model on the entries of a ledger, to flag odd ones and suggest the next."""

import lab
import review
import torch
from entries import Clerk
from model import Transformer
from tally import Tally
from torch import Tensor, nn

# Names the random streams of this run.
RUN = 100000
PAGES = 3
HELD_OUT = 8
STEPS = 9


def learn(model: Transformer, pages: Tensor, tally: Tally) -> None:
    """Adds the gradients of these pages to the model's."""
    for page in pages.split(1):
        share = model.loss_on(page) / PAGES
        tally.note_loss(share)
        share.backward()


def train() -> None:
    model = Transformer().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    clerk = Clerk(lab.rng(f"ledger {RUN}", "cpu"))
    tally = Tally()
    tally.watch(model.mlp)

    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        learn(model, clerk.pages(PAGES), tally)
        tally.note_norm(nn.utils.clip_grad_norm_(model.parameters(), 1.0))
        optimizer.step()

    tally.print(STEPS)
    lab.report("held_out_loss", review.mean_loss(model, clerk.pages(HELD_OUT)))
    lab.report("confidence", review.suggest(model, clerk.pages(1)))


if __name__ == "__main__":
    lab.run(train)
