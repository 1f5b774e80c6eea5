"""A decoder-only transformer, for generation."""

import torch
import torch.nn.functional as F
from cache import Cache
from torch import Tensor, nn

VOCABULARY = 4096
WIDTH = 64
HEADS = 4
LAYERS = 3
CONTEXT = 120


def split_heads(x: Tensor) -> Tensor:
    """From `[batch, length, width]` to `[batch, heads, length, width / heads]`."""
    return x.view(len(x), -1, HEADS, WIDTH // HEADS).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).reshape(len(x), -1, WIDTH)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        """`x` is either the whole prompt, or one token that follows all that is in the cache."""
        q = split_heads(self.query(x))
        k = split_heads(self.key(x))
        v = split_heads(self.value(x))
        is_prompt = cache.length() == 0
        keys, values = cache.extend(k, v)
        mixed = F.scaled_dot_product_attention(q, keys, values, is_causal=is_prompt)
        return self.output(join_heads(mixed))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = Attention()
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
        )

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        x = x + self.attention(self.norm(x), cache)
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.empty(CONTEXT, WIDTH).uniform_(-0.1, 0.1))
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, caches: list[Cache]) -> Tensor:
        """From `[batch, length]` new tokens to the logits of the last. There is a cache for each layer."""
        start = caches[0].length()
        x = self.words(tokens) + self.positions[start : start + tokens.shape[1]]
        for block, cache in zip(self.blocks, caches):
            x = block(x, cache)
        # Only the last position says what comes next.
        return self.head(self.norm(x[:, -1:]))
