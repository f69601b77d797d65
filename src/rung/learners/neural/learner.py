"""The network as a learner."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rung import methods
from rung._core.arrays import Stored
from rung._core.errors import RungError
from rung.learners.base import Fitted, Task
from rung.learners.neural.devices import seeded
from rung.learners.neural.encoder import Encoder
from rung.learners.neural.limits import TooLarge, weights_at_most
from rung.learners.neural.network import FoldNetwork, Network
from rung.learners.neural.task import Schedule, Training
from rung.learners.neural.weight_names import rebuilt

_MOST_WEIGHTS = 500_000_000  # Training takes 20 bytes for each.


@dataclass(frozen=True)
class NetworkLearner:
    build_encoder: Callable[[bool], Encoder]  # With published weights, or to be loaded.
    has_own_layers: bool
    method: str
    options: dict[str, Any]
    schedule: Schedule

    def _network(self, level_count: int, folds: int, fresh: bool) -> Network:
        def fold() -> FoldNetwork:
            encoder = self.build_encoder(fresh)
            head = methods.create(self.method, encoder.out_features, level_count, **self.options)
            return FoldNetwork(encoder, head)

        return Network([fold() for _ in range(folds)])

    def restored(self, stored: Stored, level_count: int, folds: int) -> Network:
        methods.lookup(self.method)
        module = rebuilt(lambda: self._network(level_count, folds, fresh=False).module, stored)
        return Network(list(module.to(self.schedule.accelerator)))

    def fit(self, task: Task) -> Fitted:
        # Late, since Lightning takes seconds to load and bad input should be refused first.
        from rung.learners.neural.loop import train_on_this_rank
        from rung.learners.neural.ranks import train_on_ranks

        with seeded(task.seed, self.schedule.accelerator), torch.enable_grad():
            network = self._started(task)
            training = Training(task, self.schedule, network.folds)
            is_shared = self.schedule.devices > 1
            history = train_on_ranks(training) if is_shared else train_on_this_rank(training)
        network.module.load_state_dict(history.best["weights"])
        network.module.to(self.schedule.accelerator).eval()
        lines = history.lines
        return Fitted(
            network,
            history.best["raw"].numpy(),
            lambda: lines,
            history.best["epoch"],
            tuple(history.warnings()),
            history.diverged,
        )

    def _started(self, task: Task) -> Network:
        try:
            with weights_at_most(_MOST_WEIGHTS) if self.has_own_layers else nullcontext():
                network = self._network(task.level_count, len(task.folds), fresh=True)
        except TooLarge:
            raise RungError(
                f"These networks would have over {_MOST_WEIGHTS:,} weights. "
                "Lower --hidden or --folds."
            ) from None
        counts = np.array(task.decider.counts) * (task.decider.class_weights or 1)
        # The papers take the uncalibrated mode, and start their softmax heads as PyTorch does.
        is_papers_protocol = task.decider.rule == "mode" and not task.calibrate
        for fold, (rows, _) in zip(network.folds, task.folds, strict=True):
            fold.encoder.adapt(task.feed, rows, task.labels)
            if fold.encoder.head_starts_at_zero:
                torch.nn.init.zeros_(fold.head.linear.weight)
            if not (is_papers_protocol and isinstance(fold.head, methods.Softmax)):
                fold.head.start_from(torch.from_numpy(counts))
        return network
