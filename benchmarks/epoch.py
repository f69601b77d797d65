"""An epoch of the talk's MLP on cement, beside the usual Lightning and DataLoader script.

Each side is timed at two numbers of epochs, and the difference leaves out start-up.
"""

import logging
import tempfile
import warnings

import lightning.pytorch as lightning
import pandas as pd
import torch
from common import CEMENT, race, show
from coral_pytorch.dataset import corn_label_from_logits
from coral_pytorch.losses import corn_loss
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MeanAbsoluteError

import rung

FEW, MANY = 2, 22
warnings.simplefilter("ignore")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
frame = pd.read_csv(CEMENT)


class Usual(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(8, 25), nn.ReLU(), nn.Linear(25, 20), nn.ReLU(), nn.Linear(20, 4)
        )
        self.errors = nn.ModuleDict({"fit": MeanAbsoluteError(), "valid": MeanAbsoluteError()})

    def step(self, batch, part):
        logits = self.network(batch[0])
        loss = corn_loss(logits, batch[1], 5)
        self.errors[part](corn_label_from_logits(logits), batch[1])
        self.log(f"{part}_loss", loss)
        self.log(f"{part}_mae", self.errors[part], on_step=False, on_epoch=True)
        return loss

    def training_step(self, batch):
        return self.step(batch, "fit")

    def validation_step(self, batch):
        self.step(batch, "valid")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.005)


def usual(epochs):
    x = torch.tensor(frame.drop(columns="response").to_numpy(), dtype=torch.float32)
    x, y = (x - x.mean(0)) / x.std(0), torch.tensor(frame["response"].to_numpy() - 1)
    train, valid = train_test_split(
        train_test_split(range(len(y)), test_size=0.2)[0], test_size=0.1
    )
    loaders = [
        DataLoader(TensorDataset(x[rows], y[rows]), 16, shuffle=rows is train)
        for rows in (train, valid)
    ]
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(
            max_epochs=epochs,
            accelerator="cpu",
            logger=CSVLogger(folder),
            callbacks=[ModelCheckpoint(monitor="valid_mae")],
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(Usual(), *loaders)


def ours(epochs):
    rung.fit(frame, "response", preset="corn-talk", epochs=epochs, accelerator="cpu", quiet=True)


times = race(
    [lambda fit=fit, epochs=epochs: fit(epochs) for fit in (ours, usual) for epochs in (FEW, MANY)],
    rounds=3,
)
mine, theirs = ((times[side + 1] - times[side]) / (MANY - FEW) for side in (0, 2))
show(
    ["Rung, ms per epoch", "Usual script", "Speed-up"],
    [[round(1000 * mine), round(1000 * theirs), f"{theirs / mine:.2f}x"]],
)
