"""The history of a run, its best epoch, and the checkpoint from which it resumes."""

import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rung._core.arrays import Array
from rung._core.errors import counted
from rung.learners.neural.checkpoints import read_checkpoint, write_checkpoint
from rung.learners.neural.task import Training
from rung.metrics.confusion import as_loss

_LEAST_SECONDS_BETWEEN_CHECKPOINTS = 1.0


class History:
    def __init__(self, training: Training) -> None:
        self.task, self.schedule = training.task, training.schedule
        self.has_one_peak = training.networks[0].head.has_one_peak
        self.networks = nn.ModuleList(training.networks)
        self.path = self.task.checkpoint
        self.lines: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self.skipped_steps = 0  # Those whose loss was not finite.
        self.diverged = False
        self._resumed: dict[str, Any] = {}
        self._next_checkpoint = 0.0
        if self.path and self.path.exists():
            self._resume(self.path)

    def _resume(self, path: Path) -> None:
        with read_checkpoint(path) as state:
            if len(state["best"]["raw"]) != len(self.task.validation_rows):
                return  # An earlier release held out other rows, so training starts again.
            if _size_of(state["weights"]) != _size_of(self.networks.state_dict()):
                return  # It gave each value of a large category a column.
            self.networks.load_state_dict(state.pop("weights"))
        self._resumed, self.lines, self.best = state, state["history"], state["best"]
        self.skipped_steps = state.get("skipped_steps", 0)
        self.diverged = state.get("diverged", False)
        # Again, since the release that began the run may have judged epochs differently.
        self.best["score"] = self._judged(self.best["raw"].numpy())[1]

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.lines)

    @property
    def is_finished(self) -> bool:
        schedule = self.schedule
        stalled = bool(
            self.best and schedule.patience and self.epoch - self.best["epoch"] >= schedule.patience
        )
        return self.diverged or stalled or self.epoch >= schedule.epochs

    def warnings(self) -> list[str]:
        remedy = f"Lower --lr (now {self.schedule.lr:g}), or look for extreme inputs."
        if self.diverged:
            return [
                f"Training stopped in epoch {self.epoch + 1}, where the outputs turned NaN or "
                f"infinite. The weights of epoch {self.best['epoch']} are kept. {remedy}"
            ]
        # In half precision, overflows are how the loss scaler finds its scale.
        if self.skipped_steps and self.schedule.precision != "16-mixed":
            steps = counted(self.skipped_steps, "step")
            return [f"Skipped {steps} of training whose loss was NaN or infinite. {remedy}"]
        return []

    def _judged(self, raw: Array) -> tuple[dict[str, float], list[float]]:
        """An epoch's metrics and its rank, as the finished model would decide."""
        metrics = self.task.validation_metrics(raw, self.has_one_peak)
        return metrics, [as_loss(key.removeprefix("valid_"), each) for key, each in metrics.items()]

    def add(self, train_loss: float, valid_loss: float, raw: Array) -> dict[str, float]:
        """Score an epoch's validation probabilities, and keep its weights if they are the best."""
        schedule, (metrics, score) = self.schedule, self._judged(raw)
        line = {
            "epoch": self.epoch + 1,
            "train_loss": train_loss,
            "valid_loss": valid_loss,
            **metrics,
        }
        self.lines.append(line)
        if not self.best or schedule.keep == "last" or score < self.best["score"]:
            weights = {
                key: each.detach().to("cpu", copy=True)
                for key, each in self.networks.state_dict().items()
            }
            self.best = {
                "epoch": self.epoch,
                "score": score,
                "weights": weights,
                "raw": torch.from_numpy(raw),
            }
        return line

    def restore(self, optimizer: torch.optim.Optimizer, precision: Any) -> None:
        if self._resumed:
            optimizer.load_state_dict(self._resumed["optimizer"])
            precision.load_state_dict(self._resumed["precision"])
            self._resumed = {}

    def checkpoint(self, optimizer: torch.optim.Optimizer, precision: Any) -> None:
        """Save after an epoch, unless that would take over a twentieth of the time."""
        start = time.monotonic()
        if self.path is None or (start < self._next_checkpoint and not self.is_finished):
            return
        state = {
            "weights": self.networks.state_dict(),
            "optimizer": optimizer.state_dict(),
            "precision": precision.state_dict(),
            "history": self.lines,
            "best": self.best,
            "skipped_steps": self.skipped_steps,
            "diverged": self.diverged,
        }
        write_checkpoint(self.path, state)
        now = time.monotonic()
        self._next_checkpoint = now + max(_LEAST_SECONDS_BETWEEN_CHECKPOINTS, 20 * (now - start))


def _size_of(weights: dict[str, torch.Tensor]) -> int:
    return sum(each.numel() for each in weights.values())
