"""A Lightning module that logs its validation meshes on the host, in a list that outlives the epoch.

After https://github.com/Lightning-AI/pytorch-lightning/issues/14270. `--fixed` clears the list.
"""

import sys

import lightning
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FIXED = "--fixed" in sys.argv
VERTICES = 6890


class BodyRegressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.pose = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 82))
        self.register_buffer("blend_shapes", torch.randn(82, VERTICES * 3))
        self.meshes = []

    def training_step(self, batch, index):
        features, pose = batch
        return F.mse_loss(self.pose(features), pose)

    def validation_step(self, batch, index):
        features, pose = batch
        predicted = self.pose(features)
        self.log("pose_error", F.l1_loss(predicted, pose))
        self.meshes.append((predicted @ self.blend_shapes).view(-1, VERTICES, 3).cpu().numpy())

    def on_validation_epoch_end(self):
        self.log("extent", float(np.ptp(self.meshes[-1])))
        if FIXED:
            self.meshes.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=5e-5)


def loader(count):
    return DataLoader(TensorDataset(torch.randn(count, 512), torch.randn(count, 82)), batch_size=64)


trainer = lightning.Trainer(max_epochs=30, accelerator="gpu", devices=1, logger=False, enable_checkpointing=False)
trainer.fit(BodyRegressor(), loader(12_800), loader(1280))
