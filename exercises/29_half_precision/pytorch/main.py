"""Reranks the passages that a search has found for each question."""

import lab
import torch
from model import CONTEXT, VOCABULARY, Transformer
from torch import Tensor

QUESTIONS = 6
PASSAGES = 2


def load() -> Transformer:
    """Its first weights stand in for trained ones."""
    return Transformer().cuda().eval()


def odds(model: Transformer, pairs: Tensor) -> float:
    """The mean odds that a passage answers its question. A row has the tokens of both."""
    return model(pairs).float().exp().mean().item()


@torch.no_grad()
@torch.autocast("cuda", dtype=torch.bfloat16)
def rerank(model: Transformer, search: torch.Generator) -> list[float]:
    all_odds = []
    for _ in lab.steps(range(QUESTIONS)):
        all_odds.append(odds(model, torch.randint(VOCABULARY, (PASSAGES, CONTEXT), device="cuda", generator=search)))
    return all_odds


def serve() -> None:
    all_odds = rerank(load(), lab.rng("search"))
    print("odds", *(f"{value:.2f}" for value in all_odds))
    lab.report("first_odds", all_odds[0])
    lab.report("mean_odds", sum(all_odds) / QUESTIONS)


if __name__ == "__main__":
    lab.run(serve)
