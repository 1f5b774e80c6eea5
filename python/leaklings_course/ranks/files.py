"""What the ranks have written, all together, so that it does not matter how a checkpoint is cut into files."""

import hashlib
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from leaklings.torch_internals import plain_values
from torch import Tensor
from torch.distributed.checkpoint import FileSystemReader

from ..schema import Written, finite

# As in `crates/record`.
ALL_FILES = "*"


def digests(folder: Path) -> dict[Path, bytes]:
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.stat().st_size]
    return {path: hashlib.sha1(path.read_bytes(), usedforsecurity=False).digest() for path in files}


def written_together(folder: Path, before: dict[Path, bytes]) -> dict[str, Written]:
    """The sum of the floats' magnitudes, and that of their squares, in the files that are not as they were before."""
    changed = [path for path, digest in digests(folder).items() if digest != before.get(path)]
    # PyTorch would warn of each file that is no checkpoint, and at each `DTensor` that this process has no ranks.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    magnitudes = squares = 0.0
    for path in changed:
        for tensor in floats_in(load(path)):
            values = tensor.detach().to_dense().double()
            magnitudes += float(values.abs().sum())
            squares += float(values.square().sum())
    return {ALL_FILES: Written([], [finite(magnitudes), finite(squares)])} if changed else {}


def load(path: Path) -> list[Any]:
    try:
        return [torch.load(io.BytesIO(part), map_location="cpu", weights_only=True) for part in saves_in(path)]
    except Exception:
        # A log, or any other file that has no tensors in it.
        return []


def saves_in(path: Path) -> list[bytes]:
    """`torch.distributed.checkpoint` puts the results of many a `torch.save` in one file."""
    contents = path.read_bytes()
    if path.suffix != ".distcp":
        return [contents]
    entries = FileSystemReader(path.parent).read_metadata().storage_data.values()
    return [contents[it.offset : it.offset + it.length] for it in entries if it.relative_path == path.name]


def floats_in(contents: Any) -> Iterator[Tensor]:
    if isinstance(contents, dict | list | tuple):
        for item in contents.values() if isinstance(contents, dict) else contents:
            yield from floats_in(item)
    # Not single numbers, such as Adam's count of steps, of which every shard has a copy.
    elif isinstance(contents, Tensor) and contents.is_floating_point() and contents.dim() and not contents.is_meta:
        yield plain_values(contents)
