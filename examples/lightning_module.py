"""A LightningModule, turned ordinal in the three marked lines."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import rung


class Grader(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 32), nn.ReLU())
        self.head = rung.methods.create("coral", 32, 5)  # 1: was nn.Linear(32, 5)

    def training_step(self, batch):
        features, grades = batch
        return self.head.loss(self.head(self.body(features)), grades)  # 2: was F.cross_entropy

    def forward(self, features):
        return self.head.predict(self.head(self.body(features)))  # 3: was argmax

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


torch.manual_seed(0)
features = torch.randn(1000, 8)
grades = torch.bucketize(features[:, :3].sum(1), torch.tensor([-1.5, -0.5, 0.5, 1.5]))

model = Grader()
trainer = lightning.Trainer(max_epochs=20, devices=1, logger=False, enable_checkpointing=False)
trainer.fit(model, DataLoader(TensorDataset(features[:800], grades[:800]), 64, shuffle=True))
mae = rung.metrics.mae(grades[800:], model(features[800:]), num_classes=5)
print(f"MAE {mae:.3f}")
