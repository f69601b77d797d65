"""The history of a run, its best epoch, and the checkpoint from which it resumes."""

import io
import time
from typing import Any

import numpy as np
import torch
from torch import nn

from rung._files import damaged, staged
from rung.decisions import rules
from rung.metrics import rps
from rung.metrics._confusion import Array, as_loss, reduce
from rung.training.folders import WORK
from rung.training.task import Task

_LEAST_SECONDS_BETWEEN_CHECKPOINTS = 1.0


class Record:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.members = nn.ModuleList(task.members)
        self.path = task.folder and task.folder / WORK / "checkpoint.pt"
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self._resumed: dict[str, Any] = {}
        self._next_checkpoint = 0.0
        if self.path and self.path.exists():
            try:
                self._resumed = torch.load(self.path, map_location="cpu", weights_only=True)
                self.members.load_state_dict(self._resumed.pop("weights"))
            except Exception as error:  # torch raises zip, pickle and key errors alike.
                raise damaged(self.path, error) from None
            self.history, self.best = self._resumed["history"], self._resumed["best"]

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
        return stalled or self.epoch >= (settings.epochs or 1)

    def add(self, train_loss: float, valid_loss: float, raw: Array) -> dict[str, float]:
        """Score an epoch's validation probabilities, and keep its weights if they are the best."""
        settings, true = self.task.settings, self.task.labels[self.task.validation_rows]
        decider = self.task.decider
        if decider.rule == "thresholds":
            decider = decider.fitted(raw, true, calibrate=False)
        probs = decider.probabilities(raw)
        count, given = raw.shape[1], self.task.weights
        cells = true * count + rules.decide(probs, decider.cost_matrix())
        row_weights = None if given is None else given[self.task.validation_rows]
        matrix = np.bincount(cells, row_weights, count**2).reshape(count, count)
        if decider.rule == "cost":
            name, value = "cost", float((matrix * decider.cost_matrix()).sum() / matrix.sum())
        else:
            name, value = settings.optimize, float(reduce(settings.optimize, matrix))
        line = {
            "epoch": self.epoch + 1,
            "train_loss": train_loss,
            "valid_loss": valid_loss,
            f"valid_{name}": value,
            "valid_rps": rps(true, probs),
        }
        self.history.append(line)

        score = [as_loss(name, value), line["valid_rps"]]  # The smoother RPS breaks ties.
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
        }
        # Through memory, since torch reports a full disk as a bare RuntimeError.
        torch.save(state, packed := io.BytesIO())
        with staged(self.path) as draft:
            draft.write_bytes(packed.getbuffer())
        now = time.monotonic()
        self._next_checkpoint = now + max(_LEAST_SECONDS_BETWEEN_CHECKPOINTS, 20 * (now - start))
