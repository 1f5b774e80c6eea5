"""Inference over the patches of a volume. A recursive closure keeps each prediction until Python's collector runs.

After https://github.com/keras-team/keras/issues/23110. `--fixed` has the predicate hold an id, and not the outputs.
"""

import itertools
import sys

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
SIDE = 128


def flatten(tree, is_leaf):
    def visit(node):
        if is_leaf(node):
            yield node
        else:
            for child in node.values():
                yield from visit(child)

    return list(visit(tree))


def children(structure):
    if FIXED:
        root = id(structure)
        return flatten(structure, lambda node: id(node) != root)
    return flatten(structure, lambda node: node is not structure)


@torch.no_grad()
def predict_on_batch(model, patches):
    (logits,) = children({"organs": model(patches.cuda())})
    return logits.argmax(1).byte().cpu()


model = nn.Sequential(nn.Conv3d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv3d(16, 32, 1)).cuda().eval()
volume = torch.rand(384, 384, 384)
labels = torch.empty(volume.shape, dtype=torch.uint8)
starts = range(0, 384 - SIDE + 1, SIDE // 4)
windows = [tuple(slice(at, at + SIDE) for at in corner) for corner in itertools.product(starts, repeat=3)]
for first in range(0, len(windows), 4):
    batch = windows[first : first + 4]
    predicted = predict_on_batch(model, torch.stack([volume[window] for window in batch])[:, None])
    for window, patch in zip(batch, predicted):
        labels[window] = patch
