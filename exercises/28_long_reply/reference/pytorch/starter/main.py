"""Writes a reply to each of a batch of prompts, always taking the likeliest word."""

import lab
import torch
from cache import Cache
from model import CONTEXT, LAYERS, VOCABULARY, Transformer
from torch import Tensor

PROMPTS = 8
PROMPT_LENGTH = 96


def choose(logits: Tensor) -> tuple[Tensor, float]:
    """The likeliest next word of each row, and its mean probability."""
    last = logits[:, -1]
    words = last.argmax(1, keepdim=True)
    return words, last.softmax(1).gather(1, words).mean().item()


@torch.no_grad()
def serve() -> None:
    # Its first weights stand in for trained ones.
    model = Transformer().cuda()
    prompts = torch.randint(VOCABULARY, (PROMPTS, PROMPT_LENGTH), device="cuda", generator=lab.rng("prompts"))

    caches = [Cache() for _ in range(LAYERS)]
    logits = model(prompts, caches)
    words, total = choose(logits)

    replies = [words.flatten().tolist()]
    for _ in lab.steps(range(PROMPT_LENGTH, CONTEXT)):
        words, confidence = choose(model(words, caches))
        replies.append(words.flatten().tolist())
        total += confidence

    print("the first reply begins", [row[0] for row in replies[:3]])
    lab.report("confidence_over_chance", total / len(replies) * VOCABULARY)


if __name__ == "__main__":
    lab.run(serve)
