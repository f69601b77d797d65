"""Repeated cross-validation of the image recipe against a simple prototype, on the same folds.

    python benchmarks/image_recipe.py idrid    # its 413 training photographs alone
    python benchmarks/image_recipe.py elpv     # every third solar cell

The prototype is DINOv2-small at 224 px (class token, mean and maximum of the patches), one hidden
layer and cross-entropy, with its epoch chosen on a fifth of the training rows.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
import torch
from common import DATA, OUT, remembered, show, spread
from sklearn.model_selection import StratifiedGroupKFold, train_test_split
from torch import nn

import rung
from rung._progress import quietly
from rung._settings import DataSettings, FitSettings
from rung.data.dataset import read_dataset
from rung.decisions.rules import decide, rule_costs
from rung.inputs.base import run_over
from rung.inputs.image import ImageInput
from rung.runs.train import resolve, train

os.environ["RUNG_CACHE"] = str(OUT / "cache")
name, REPEATS = sys.argv[1], 3
if name == "idrid":
    labels = next((DATA / "idrid").rglob("*Training Labels.csv"))
    dataset = read_dataset(labels, DataSettings())
    VARIANTS = {
        "ResNet-18, 224 px, lp": {"encoder": "resnet18", "image_size": 224},
        "DINOv2-small, 224 px, lp": {"image_size": 224},
        "DINOv2-small, 448 px, ce": {"method": "ce"},
        "DINOv2-small, 448 px, lp (default)": {},
    }
else:
    folder = files("elpv_dataset") / "data"
    cells = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["image", "defect", "type"])
    dataset = read_dataset(cells.iloc[::3, :2], DataSettings(target="defect", images=folder))
    # The whole set is large enough for Rung to skip the mirrored view, so this does too.
    VARIANTS = {"ce": {"method": "ce", "augment": "none"}, "lp (default)": {"augment": "none"}}
count = len(dataset.scale)


@cache
def prototype_features():
    settings = resolve(dataset, FitSettings(image_size=224, accelerator="cpu"))
    rows = np.arange(len(dataset.labels))
    source = ImageInput.fit(dataset, rows, settings)
    encoder = source.encoder(settings, fresh=True)

    def pooled(pixels):
        tokens = encoder.maps(pixels / 255)[-1]
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1), tokens[:, 1:].amax(1)], 1)

    return run_over(encoder, source.feed(dataset.inputs), rows, pooled)


def prototype(rows, test, seed):
    torch.manual_seed(seed)
    y = torch.from_numpy(dataset.labels)
    rows, valid = train_test_split(rows, test_size=0.2, stratify=y[rows], random_state=seed)
    x = prototype_features()
    x = (x - x[rows].mean(0)) / x[rows].std(0)
    network = nn.Sequential(
        nn.Linear(x.shape[1], 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, count)
    )
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, fused=True)
    costs = rule_costs("balanced-median", np.bincount(y[rows], minlength=count))
    epochs = []
    for _ in range(30):
        network.train()
        for batch in torch.from_numpy(rows)[torch.randperm(len(rows))].split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
        probs = network.eval()(x).softmax(1).detach().numpy()
        epochs.append(
            (rung.metrics.amae(y[valid], decide(probs[valid], costs), count), probs[test])
        )
    probs = min(epochs, key=lambda each: each[0])[1]
    return probs.argmax(1), decide(probs, costs)


def recipe(rows, test, seed, **settings):
    official = np.where(np.isin(np.arange(len(dataset.labels)), test), "test", "train")
    fold = replace(dataset, official=official)
    with quietly():
        trained = train(
            fold, resolve(fold, FitSettings(optimize="amae", seed=seed, **settings)), None
        )
    raw = trained.raw(test)
    return raw.argmax(1), trained.description.decisions.decide(raw).grades


def cross_validated(fit, repeat, settings):
    grades = np.empty((2, len(dataset.labels)), int)
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=100 + repeat)
    for rows, test in folds.split(dataset.labels, dataset.labels, dataset.units):
        grades[:, test] = fit(rows, test, repeat, **settings)
    return [rung.metrics.amae(dataset.labels, each, count) for each in grades]


table, reference = [], None
for title, settings in {"prototype": {}, **VARIANTS}.items():
    fit = prototype if title == "prototype" else recipe
    plain, matched = np.transpose(
        [
            remembered(f"recipe/{name} {title} {repeat}", cross_validated, fit, repeat, settings)
            for repeat in range(REPEATS)
        ]
    )
    reference = reference or matched.mean()
    table.append([title, spread(plain), spread(matched), f"{matched.mean() / reference - 1:+.0%}"])
show(["", "AMAE, mode", "AMAE, balanced-median", "Against the prototype"], table)
