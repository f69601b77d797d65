"""The history of a run, its best epoch, and the checkpoint from which it resumes."""

import io
import time
from typing import Any

import numpy as np
import torch
from torch import nn

from rung._errors import counted
from rung._files import damaged, staged
from rung.metrics import rps
from rung.metrics._confusion import Array, as_loss, reduce
from rung.training.task import Task

_LEAST_SECONDS_BETWEEN_CHECKPOINTS = 1.0


class Record:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.members = nn.ModuleList(task.members)
        self.path = task.checkpoint
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self.skipped_steps = 0  # Those whose loss was not finite.
        self.diverged = False
        self._resumed: dict[str, Any] = {}
        self._next_checkpoint = 0.0
        if self.path and self.path.exists():
            try:
                self._resumed = torch.load(self.path, map_location="cpu", weights_only=True)
                self.members.load_state_dict(self._resumed.pop("weights"))
            except Exception as error:  # torch raises zip, pickle and key errors alike.
                raise damaged(self.path, error) from None
            self.history, self.best = self._resumed["history"], self._resumed["best"]
            self.skipped_steps = self._resumed.get("skipped_steps", 0)
            self.diverged = self._resumed.get("diverged", False)
            # Again, since the release that began the run may have judged epochs differently.
            self.best["score"] = self._judged(self.best["raw"].numpy())[1]

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.history)

    @property
    def is_finished(self) -> bool:
        settings = self.task.settings
        stalled = bool(
            self.best and settings.patience and self.epoch - self.best["epoch"] >= settings.patience
        )
        return self.diverged or stalled or self.epoch >= (settings.epochs or 1)

    def warnings(self) -> list[str]:
        remedy = f"Lower --lr (now {self.task.settings.lr:g}), or look for extreme inputs."
        if self.diverged:
            return [
                f"Training stopped in epoch {self.epoch + 1}, where the outputs turned NaN or "
                f"infinite. The weights of epoch {self.best['epoch']} are kept. {remedy}"
            ]
        # In half precision, overflows are how the loss scaler finds its scale.
        if self.skipped_steps and self.task.settings.precision != "16-mixed":
            steps = counted(self.skipped_steps, "step")
            return [f"Skipped {steps} of training whose loss was NaN or infinite. {remedy}"]
        return []

    def _judged(self, raw: Array) -> tuple[dict[str, float], list[float]]:
        """An epoch's metrics and its rank, as the finished model would decide."""
        settings, true = self.task.settings, self.task.labels[self.task.validation_rows]
        decider = self.task.fitted_decider(raw)
        probs, grades, _ = decider.decide(raw)
        count, given = raw.shape[1], self.task.weights
        row_weights = None if given is None else given[self.task.validation_rows]
        matrix = np.bincount(true * count + grades, row_weights, count**2).reshape(count, count)
        if decider.rule == "cost":
            name, value = "cost", float((matrix * decider.cost_matrix()).sum() / matrix.sum())
        else:
            name, value = settings.optimize, float(reduce(settings.optimize, matrix))
        tie_breaker = rps(true, probs)
        return {f"valid_{name}": value, "valid_rps": tie_breaker}, [
            as_loss(name, value),
            tie_breaker,
        ]

    def add(self, train_loss: float, valid_loss: float, raw: Array) -> dict[str, float]:
        """Score an epoch's validation probabilities, and keep its weights if they are the best."""
        settings, (metrics, score) = self.task.settings, self._judged(raw)
        line = {
            "epoch": self.epoch + 1,
            "train_loss": train_loss,
            "valid_loss": valid_loss,
            **metrics,
        }
        self.history.append(line)
        if not self.best or settings.keep == "last" or score < self.best["score"]:
            weights = {
                key: each.detach().to("cpu", copy=True)
                for key, each in self.members.state_dict().items()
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
            "weights": self.members.state_dict(),
            "optimizer": optimizer.state_dict(),
            "precision": precision.state_dict(),
            "history": self.history,
            "best": self.best,
            "skipped_steps": self.skipped_steps,
            "diverged": self.diverged,
        }
        # Through memory, since torch reports a full disk as a bare RuntimeError.
        torch.save(state, packed := io.BytesIO())
        with staged(self.path) as draft:
            draft.write_bytes(packed.getbuffer())
        now = time.monotonic()
        self._next_checkpoint = now + max(_LEAST_SECONDS_BETWEEN_CHECKPOINTS, 20 * (now - start))
