"""A decoder-only transformer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCABULARY = 128
WIDTH = 32
HEADS = 4
LAYERS = 3
CONTEXT = 640


def split_heads(x: Tensor) -> Tensor:
    """From `[batch, length, width]` to `[batch, heads, length, width / heads]`."""
    return x.view(len(x), -1, HEADS, WIDTH // HEADS).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).reshape(len(x), -1, WIDTH)


def attention_weights(q: Tensor, k: Tensor, future: Tensor) -> Tensor:
    """How much each position looks at each one up to it: `[batch, heads, length, length]`."""
    scores = (q * (WIDTH // HEADS) ** -0.5) @ k.transpose(2, 3)
    scores = scores.masked_fill(future, -torch.inf)
    return scores.softmax(3)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x: Tensor, future: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """With `future`, it returns the weights too."""
        q = split_heads(self.query(x))
        k = split_heads(self.key(x))
        v = split_heads(self.value(x))
        weights = None if future is None else attention_weights(q, k, future)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True) if weights is None else weights @ v
        return self.output(join_heads(mixed)), weights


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

    def forward(self, x: Tensor, future: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        attended, weights = self.attention(self.norm(x), future)
        x = x + attended
        return x + self.mlp(x), weights


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.empty(CONTEXT, WIDTH).uniform_(-0.1, 0.1))
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        # True where a position would look at a later one.
        self.future = nn.Buffer(torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1))

    def forward(self, tokens: Tensor, output_attentions: bool = False) -> tuple[Tensor, list[Tensor]]:
        """From `[batch, context]` tokens to their logits and, if asked, each layer's attention weights."""
        x = self.words(tokens) + self.positions
        all_weights = []
        for block in self.blocks:
            x, weights = block(x, self.future if output_attentions else None)
            if output_attentions:
                all_weights.append(weights)
        return self.head(self.norm(x)), all_weights

    @torch.no_grad()
    def weights_of(self, tokens: Tensor, layer: int, head: int) -> Tensor:
        """The weights of one head alone."""
        x = self.words(tokens) + self.positions
        for block in self.blocks[:layer]:
            x, _ = block(x)
        block = self.blocks[layer]
        x = block.norm(x)
        q = split_heads(block.attention.query(x))[:, head : head + 1]
        k = split_heads(block.attention.key(x))[:, head : head + 1]
        return attention_weights(q, k, self.future)[:, 0]
