"""Lets the model write."""

import text
import torch
from model import Transformer

CHARACTERS = 48
# Below one, the likelier characters are favoured.
TEMPERATURE = 0.7


@torch.no_grad()
def carry_on(model: Transformer, prompt: str, dice: torch.Generator) -> str:
    tokens = text.encode(prompt)
    for _ in range(CHARACTERS):
        logits = model(torch.tensor([tokens]).cuda())[0, -1]
        chances = (logits / TEMPERATURE).softmax(0).cpu()
        tokens.append(int(torch.multinomial(chances, 1, generator=dice)))
    return text.decode(tokens)
