"""Batches by slicing, which for a small network is twice as fast as a per-row DataLoader."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from rung._core.arrays import Array
from rung.learners.base import seed_for
from rung.learners.neural.devices import placed
from rung.learners.neural.encoder import Tensors, tensors
from rung.learners.neural.task import Training

FoldBatch = tuple[Tensors, Tensor, Tensor | None]
_BATCHES_SORTED_TOGETHER = 40


def on_device(batch: FoldBatch, device: torch.device) -> FoldBatch:
    inputs, target, weights = batch
    return (
        tuple(placed(each, device) for each in inputs),
        placed(target, device),
        None if weights is None else placed(weights, device),
    )


class Batches:
    """One batch per fold at each step. Their order depends on the seed and the epoch alone."""

    def __init__(self, training: Training, epoch: Callable[[], int], rank: int, ranks: int) -> None:
        self.task = task = training.task
        self.schedule, self.epoch, self.rank, self.ranks = training.schedule, epoch, rank, ranks
        rows = min(len(train) for train, _ in task.folds)
        # Batches are of even size, with two rows or more per rank for batch normalisation.
        self.steps = max(1, min(math.ceil(rows / self.schedule.batch_size), rows // (2 * ranks)))
        weights = None if task.weights is None else task.weights / task.weights.mean()
        if training.schedule.balance == "weights":
            weights = self._class_weights() * (1 if weights is None else weights)
        self.weights = None if weights is None else weights.astype(np.float32)

    def _class_weights(self) -> Array:
        return np.asarray(np.array(self.task.decider.class_weights)[self.task.labels])

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[FoldBatch]]:
        seed = seed_for(self.task.seed, self.epoch())
        generator = np.random.default_rng(seed)
        plans = [self._plan(train, generator) for train, _ in self.task.folds]
        for step in zip(*plans, strict=True):
            yield [
                self._batch(np.ascontiguousarray(rows[self.rank :: self.ranks]), seed)
                for rows in step
            ]

    def _batch(self, rows: Array, seed: int) -> FoldBatch:
        weights = None if self.weights is None else torch.from_numpy(self.weights[rows])
        return (
            tensors(self.task.feed.take(rows, seed)),
            torch.from_numpy(self.task.labels[rows]),
            weights,
        )

    def _plan(self, rows: Array, generator: np.random.Generator) -> list[Array]:
        if self.schedule.balance == "sampling":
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
