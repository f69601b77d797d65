"""Everything that the training loop needs, in a form that can be sent to another process."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rung._settings import FitSettings
from rung.decisions.decider import Decider
from rung.inputs.base import Feed
from rung.metrics._confusion import Array
from rung.model.network import Member


def seed_for(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


@dataclass(frozen=True)
class Task:
    settings: FitSettings
    members: list[Member]
    feed: Feed
    labels: Array
    weights: Array | None
    folds: list[tuple[Array, Array]]
    decider: Decider
    checkpoint: Path | None
    log_folder: Path | None

    @cached_property
    def validation_rows(self) -> Array:
        return np.unique(np.concatenate([rows for _, rows in self.folds]))

    def fitted_decider(self, raw: Array) -> Decider:
        """The decider that the model would get with these validation probabilities."""
        rows = self.validation_rows
        return self.decider.fitted(
            raw,
            self.labels[rows],
            self.settings.calibrate,
            keep_shape=self.members[0].head.has_one_peak,
            weights=None if self.weights is None else self.weights[rows],
        )

    def pooled(self, probs: list[Array]) -> Array:
        """For each validation row, the mean probabilities of the members that held it out."""
        total = np.zeros((len(self.validation_rows), probs[0].shape[1]))
        for each, (_, rows) in zip(probs, self.folds, strict=True):
            total[np.searchsorted(self.validation_rows, rows)] += each
        return np.asarray(total / total.sum(1, keepdims=True))
