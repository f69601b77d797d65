"""A plain PyTorch loop, turned ordinal in the three marked lines."""

import torch
from torch import nn

import rung

torch.manual_seed(0)
features = torch.randn(1000, 8)
grades = torch.bucketize(features[:, :3].sum(1), torch.tensor([-1.5, -0.5, 0.5, 1.5]))

head = rung.methods.create("corn", in_features=32, num_classes=5)  # 1: was nn.Linear(32, 5)
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), head)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(200):
    loss = head.loss(model(features[:800]), grades[:800])  # 2: was F.cross_entropy
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

predicted = head.predict(model(features[800:]))  # 3: was argmax
mae = rung.metrics.mae(grades[800:], predicted, num_classes=5)
print(f"MAE {mae:.3f}")
