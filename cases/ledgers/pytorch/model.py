"""A decoder-only transformer of one block."""

import torch.nn.functional as F
from entries import ACCOUNTS
from torch import Tensor, nn

HEADS = 8
WIDTH = 4 * HEADS
HIDDEN = 64


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each is `[batch, heads, length, width / heads]`. A place sees itself and those before it."""
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.accounts = nn.Embedding(ACCOUNTS, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.projection = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))
        self.head = nn.Linear(WIDTH, ACCOUNTS)

    def mix(self, x: Tensor) -> Tensor:
        parts = self.projection(self.norm(x)).split(WIDTH, 2)
        q, k, v = (part.view(len(x), -1, HEADS, WIDTH // HEADS).transpose(1, 2) for part in parts)
        return attend(q, k, v).transpose(1, 2).reshape(x.shape)

    def forward(self, tokens: Tensor) -> Tensor:
        """From `[batch, length]` tokens to `[batch, length, accounts]` logits."""
        x = self.accounts(tokens)
        x = x + self.mix(x)
        return self.head(x + self.mlp(x))

    def loss_on(self, pages: Tensor) -> Tensor:
        """The mean cross entropy of each next entry."""
        logits = self(pages[:, :-1])
        return F.cross_entropy(logits.flatten(0, 1), pages[:, 1:].flatten())
