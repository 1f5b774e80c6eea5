"""Remembers which line made each CUDA stream. The allocator has a separate cache for each."""

from typing import Any

import torch

from .faults import guarded, pass_on
from .patches import Patches
from .places import Place, current_place, recorded
from .schema import Stream


class Streams:
    def __init__(self, patches: Patches) -> None:
        # By CUDA's handle. PyTorch deals out the streams of a pool in turn, so one may come from several lines.
        self.made_at: dict[int, Place] = {}

        @guarded
        def make_and_note(kind: type, /, *args: Any, **kwargs: Any) -> Any:
            stream = pass_on(make, kind, *args, **kwargs)
            # With an id, it only wraps one that exists, as `current_stream()` does.
            if "stream_id" not in kwargs and (place := current_place()):
                self.made_at[stream.cuda_stream] = place
            return stream

        make = patches.replace(torch.cuda.Stream, "__new__", staticmethod(make_and_note))

    def recorded(self, segments: list[dict[str, Any]]) -> list[Stream]:
        """Those that own any of these segments."""
        streams: dict[int, Stream] = {}
        for segment in segments:
            handle = segment["stream"]
            if handle not in streams:
                place = recorded([self.made_at[handle]])[0] if handle in self.made_at else None
                streams[handle] = Stream(is_default=handle == 0, made_at=place)
            streams[handle].reserved += segment["total_size"]
            streams[handle].cached += segment["total_size"] - segment["allocated_size"]
        return list(streams.values())
