"""A Lightning module that keeps each step's output for the end of the epoch, with its graph."""

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 1))
        self.noisy_outputs = []

    def training_step(self, batch, index):
        x, y = batch
        self.noisy_outputs.append(self.net(x + 0.1 * torch.randn_like(x)))
        loss = F.mse_loss(self.net(x), y)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


data = DataLoader(TensorDataset(torch.randn(1536, 32), torch.randn(1536, 1)), batch_size=128)
lightning.Trainer(max_epochs=1, accelerator="gpu").fit(Regressor(), data)
