"""A decoder-only transformer. Each layer has a random stream of its own, so it can be made alone."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCABULARY = 128
WIDTH = 192
HEADS = 3
BLOCKS = 24
CONTEXT = 32


def weight(rows: int, columns: int, init: torch.Generator, bound: float = 0.04) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, columns, device="cuda").uniform_(-bound, bound, generator=init))


def norm(x: Tensor) -> Tensor:
    """Layer norm, with nothing to learn."""
    return F.layer_norm(x, [WIDTH])


def attend(projected: Tensor) -> Tensor:
    """Causal attention, from the queries, keys and values side by side."""
    q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in projected.chunk(3, 2))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


class Embedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        init = lab.rng("embedding")
        self.words = weight(VOCABULARY, WIDTH, init, bound=1)
        self.positions = weight(CONTEXT, WIDTH, init, bound=1)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.words) + self.positions


class Block(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        init = lab.rng(f"block {number}")
        self.project = weight(3 * WIDTH, WIDTH, init)
        self.mix = weight(WIDTH, WIDTH, init)
        self.up = weight(4 * WIDTH, WIDTH, init)
        self.down = weight(WIDTH, 4 * WIDTH, init)

    def forward(self, x: Tensor) -> Tensor:
        x = x + F.linear(attend(F.linear(norm(x), self.project)), self.mix)
        return x + F.linear(F.gelu(F.linear(norm(x), self.up)), self.down)


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = weight(VOCABULARY, WIDTH, lab.rng("head"))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(norm(x), self.words)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = Embedding()
        self.blocks = nn.ModuleList(Block(number) for number in range(BLOCKS))
        self.head = Head()

    def forward(self, tokens: Tensor) -> Tensor:
        """From `[batch, length]` tokens to `[batch, length, vocabulary]` logits."""
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def loss_on(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean cross entropy of each next token."""
    return F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())
