"""Frozen features: computed once, cached by content, and read by a small head."""

import hashlib
import io
import uuid
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rung._cache import CacheUser
from rung._errors import RungError, warn
from rung._progress import progress, say
from rung._settings import FitSettings
from rung.inputs.base import Encoder, Feed, TensorFeed, run_over
from rung.inputs.table_encoders import layers
from rung.metrics._confusion import Array

_BATCHES_PER_FILE = 16


def frozen_recipe(settings: FitSettings, rows: int) -> FitSettings:
    return settings.filled(
        method="lp",
        folds=5 if rows < 10_000 and not settings.valid_share else 1,
        hidden=(),
        dropout=0.0,
        batch_size=64,
        epochs=30,
        patience=0,
        lr=1.5e-4,
        weight_decay=0.01,
        schedule="cosine",
    )


class FeatureEncoder(Encoder):
    """Standardises a stem's features, and passes them through any hidden layers."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, settings: FitSettings) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        widths = [width, *(settings.hidden or ())]
        self.dropout = nn.Dropout(settings.dropout or 0.0)
        self.layers = layers(widths, 0)
        self.out_features = widths[-1]
        self.head_starts_at_zero = not settings.hidden

    def adapt(self, feed: Feed, rows: Array, labels: Array) -> None:
        (features,) = feed.take(rows[:: max(1, len(rows) // 4000)])
        spread, centre = torch.std_mean(features.flatten(0, 1), dim=0, correction=0)
        self.centre.copy_(centre)
        # The floor keeps a nearly constant feature from turning rounding noise into signal.
        self.spread.copy_(spread.clamp(min=0.05 * float(spread.mean()) + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.layers(self.dropout((features - self.centre) / self.spread))
        return result


def cached_features(stem: Encoder, feed: Feed, digests: Array, preparation: str) -> TensorFeed:
    """The stem's features for every row.

    The cache is a folder of small files, each written whole under a new name, so neither a kill
    nor a second process can spoil it.
    """
    identity = hashlib.sha256(f"{preparation}{stem.out_features}".encode())
    for weights in stem.state_dict().values():
        identity.update(weights.cpu().contiguous().numpy())
    cache = CacheUser()
    folder = cache.root / "features" / identity.hexdigest()[:24]
    distinct, first_row, inverse = np.unique(
        digests.astype("U64"), return_index=True, return_inverse=True
    )
    found = _read(cache, folder, distinct)
    missing = np.array([row for row in first_row if digests[row] not in found], dtype=int)

    if len(missing):
        say(f"Computing the features of {len(missing)} rows once; they are kept in {folder}")
        missing = (
            missing
            if feed.lengths is None
            else missing[feed.lengths[missing].argsort(kind="stable")]
        )
        step = feed.rows_at_once * _BATCHES_PER_FILE
        with progress("Features", len(missing)) as advance:
            for start in range(0, len(missing), step):
                rows = missing[start : start + step]
                features = run_over(stem, feed, rows).numpy()
                for problem in feed.problems.values():
                    raise RungError(problem)
                found |= dict(zip(digests[rows], features, strict=True))
                _write(cache, folder, digests[rows], features)
                advance(len(rows))
    result = TensorFeed(torch.from_numpy(np.stack([found[digest] for digest in distinct[inverse]])))
    result.warnings = feed.warnings
    return result


def _read(cache: CacheUser, folder: Path, wanted: Array) -> dict[str, Array]:
    found: dict[str, Array] = {}
    needed = set(wanted.tolist())
    for path in sorted(folder.glob("*.npz")):
        try:
            with path.open("rb") as file, np.load(file) as stored:
                places = {
                    key: place
                    for place, key in enumerate(stored["digests"].tolist())
                    if key in needed
                }
                if places:
                    cache.note_use(path)
                    found |= dict(
                        zip(places, stored["features"][list(places.values())], strict=True)
                    )
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            continue  # Its rows are computed again.
    return found


def _write(cache: CacheUser, folder: Path, digests: Array, features: Array) -> None:
    np.savez(packed := io.BytesIO(), digests=digests.astype("U64"), features=features)
    try:
        if not cache.store(folder / f"{uuid.uuid4().hex}.npz", packed.getvalue()):
            warn("The cache is full, so the next fit computes features again. Raise RUNG_CACHE_GB.")
    except RungError:
        warn(f"Cannot write to the cache in {folder}. Set RUNG_CACHE to another folder.")
