"""Batches by slicing, which for a small network is twice as fast as a per-row DataLoader."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rung._core.arrays import Array
from rung.encoders.devices import placed
from rung.encoders.encoder import Tensors, tensors
from rung.learners.base import seed_for
from rung.learners.neural.task import Training

_BATCHES_SORTED_TOGETHER = 40


class FoldBatch(NamedTuple):
    inputs: Tensors
    target: Tensor
    weights: Tensor | None
    places: Tensor | None  # Where an input has several ratings: each target's place in `inputs`.


def on_device(batch: FoldBatch, device: torch.device) -> FoldBatch:
    return FoldBatch(
        tuple(placed(each, device) for each in batch.inputs),
        placed(batch.target, device),
        None if batch.weights is None else placed(batch.weights, device),
        None if batch.places is None else placed(batch.places, device),
    )


class Batches:
    """One batch per fold at each step. Their order depends on the seed and the epoch alone."""

    def __init__(self, training: Training, epoch: Callable[[], int], rank: int, ranks: int) -> None:
        self.task = task = training.task
        self.schedule, self.epoch, self.rank, self.ranks = training.schedule, epoch, rank, ranks
        self.training_rows = [task.distinct(train) for train, _ in task.folds]
        rows = min(map(len, self.training_rows))
        # Batches are of even size, with two rows or more per rank for batch normalisation.
        self.steps = max(1, min(math.ceil(rows / self.schedule.batch_size), rows // (2 * ranks)))
        weights = None if task.weights is None else task.weights / task.weights.mean()
        # Sampling draws inputs, and cannot even out the levels of their several ratings.
        self.is_sampled = self.schedule.balance == "sampling" and task.firsts is None
        if self.schedule.balance != "none" and not self.is_sampled:
            weights = self._class_weights() * (1 if weights is None else weights)
        self.weights = None if weights is None else weights.astype(np.float32)

    def _class_weights(self) -> Array:
        return np.asarray(np.array(self.task.decider.class_weights)[self.task.labels])

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[FoldBatch]]:
        seed = seed_for(self.task.seed, self.epoch())
        generator = np.random.default_rng(seed)
        plans = [self._plan(train, generator) for train in self.training_rows]
        for step in zip(*plans, strict=True):
            yield [
                self._batch(np.ascontiguousarray(rows[self.rank :: self.ranks]), seed)
                for rows in step
            ]

    def _batch(self, rows: Array, seed: int) -> FoldBatch:
        rated, places = self.task.with_repeats(rows)
        return FoldBatch(
            tensors(self.task.feed.take(rows, seed)),
            torch.from_numpy(self.task.labels[rated]),
            None if self.weights is None else torch.from_numpy(self.weights[rated]),
            None if len(rated) == len(rows) else torch.from_numpy(places),
        )

    def _plan(self, rows: Array, generator: np.random.Generator) -> list[Array]:
        if self.is_sampled:
            chances = self._class_weights()[rows]
            order = generator.choice(rows, len(rows), p=chances / chances.sum())
        else:
            order = generator.permutation(rows)
        lengths = self.task.feed.lengths
        if lengths is None:
            return np.array_split(order, self.steps)
        # Sorting within stretches saves padding, and still mixes the batches between epochs.
        stretches = np.array_split(order, math.ceil(self.steps / _BATCHES_SORTED_TOGETHER))
        order = np.concatenate([each[lengths[each].argsort(kind="stable")] for each in stretches])
        batches = np.array_split(order, self.steps)
        return [batches[index] for index in generator.permutation(self.steps)]
