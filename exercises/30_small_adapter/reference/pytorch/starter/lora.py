"""Low-rank adapters: a frozen layer, plus the product of two thin matrices that are trained."""

from model import WIDTH, Transformer
from torch import Tensor, nn

RANK = 4
ADAPTED_LAYERS = 2


class Adapted(nn.Module):
    def __init__(self, base: nn.Module) -> None:
        super().__init__()
        self.base = base
        self.adapter = nn.Sequential(nn.Linear(WIDTH, RANK, bias=False), nn.Linear(RANK, WIDTH, bias=False))
        # So that nothing changes at first.
        nn.init.zeros_(self.adapter[1].weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.adapter(x)


def add_adapters(model: Transformer) -> list[Tensor]:
    """Freezes the pretrained model, adapts its top layers, and returns what is to be trained."""
    for layer in (model.words, model.blocks, model.norm, model.head):
        layer.requires_grad_(False)

    for block in model.blocks[-ADAPTED_LAYERS:]:
        block.attention.query = Adapted(block.attention.query).cuda()
        block.attention.value = Adapted(block.attention.value).cuda()
    return [parameter for name, parameter in model.named_parameters() if ".adapter." in name]
