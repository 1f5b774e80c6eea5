"""A tracker attends to its last few frames, and stores its outputs for every frame of a four-minute video.

After https://github.com/facebookresearch/sam2/issues/196. `--fixed` drops those that it will not look at again.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
OBJECTS = 3
RECENT = 6


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 96, 4, stride=4), nn.GELU(), nn.Conv2d(96, 64, 4, stride=4))
        self.decoder = nn.ConvTranspose2d(64, 1, 4, stride=4)
        self.memory_encoder = nn.Conv2d(1, 64, 4, stride=4)

    def track(self, frame, memories):
        features = self.encoder(frame).expand(OBJECTS, -1, -1, -1)
        if memories:
            queries = features.flatten(2).mT.contiguous()[:, None]
            keys = torch.cat([memory.flatten(2).mT for memory in memories], 1)[:, None]
            features = features + F.scaled_dot_product_attention(queries, keys, keys)[:, 0].mT.reshape_as(features)
        masks = self.decoder(features)
        return {"masks": masks, "memory": self.memory_encoder(masks.sigmoid()) + features}

    @torch.inference_mode()
    def propagate(self, state):
        outputs = state["frame_outputs"]
        for index in range(state["frames"]):
            frame = torch.rand(1, 3, 1024, 1024, device="cuda")
            memories = [outputs[earlier]["memory"] for earlier in range(max(0, index - RECENT), index)]
            outputs[index] = self.track(frame, memories)
            if FIXED:
                outputs.pop(index - 16, None)
            yield index, outputs[index]["masks"]


tracker = Tracker().cuda().eval()
state = {"frames": 4 * 60 * 30, "frame_outputs": {}}
areas = {}
for index, masks in tracker.propagate(state):
    areas[index] = (masks > 0).sum((1, 2, 3)).tolist()
print(len(areas), "frames")
