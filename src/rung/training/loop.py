"""The Lightning loop. All folds train side by side, so that their pooled rows pick the epoch."""

import logging
import math
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning.pytorch as lightning
import numpy as np
import torch
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from torch import Tensor

from rung._errors import RungError
from rung._progress import progress
from rung.inputs.base import run_over
from rung.training.batches import Batches
from rung.training.record import Record
from rung.training.task import Task, seed_for

_WARM_UP_SHARE = 0.05
_STEPS_BETWEEN_CHECKS = 100


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1


class _Module(lightning.LightningModule):
    def __init__(self, task: Task, record: Record, rank: Rank) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.task, self.record, self.rank = task, record, rank
        self.members = torch.nn.ModuleList(task.members)
        self.batches = Batches(task, lambda: self.record.epoch, rank.index, rank.count)
        self.advance: Callable[[int], None] = lambda steps: None
        self.losses: list[Tensor] = []
        self.is_lost = False  # Whether no loss has been finite for many steps.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings, members = self.task.settings, self.task.members
        groups = [
            {
                "params": [
                    p for each in members for p in each.encoder.parameters() if p.requires_grad
                ],
                "factor": 1.0,
            },
            {
                "params": [p for each in members for p in each.head.parameters()],
                "factor": members[0].encoder.head_lr_factor,
            },
        ]
        self.adam = torch.optim.AdamW(
            [group for group in groups if group["params"]],
            weight_decay=settings.weight_decay or 0.0,
            fused=self.device.type != "mps",
        )
        return self.adam

    def on_train_start(self) -> None:
        self.record.restore(self.adam, self.trainer.precision_plugin)

    def on_train_epoch_start(self) -> None:
        # Every epoch has its own seed, so a resumed run needs no saved random state.
        torch.manual_seed(seed_for(self.task.settings.seed, self.record.epoch, self.rank.index))
        self.members.train()
        self.upcoming = iter(self.batches)

    def training_step(self, first: int) -> None:
        """Many optimiser steps, since Lightning's work around each would slow a small network."""
        if self.is_lost:
            return
        optimizer: Any = self.optimizers()
        for step in range(len(self.batches))[first : first + _STEPS_BETWEEN_CHECKS]:
            rate = self._rate(self.record.epoch * len(self.batches) + step)
            for group in self.adam.param_groups:
                group["lr"] = rate * group["factor"]
            batch = next(self.upcoming)
            if self.device.type != "cpu":
                batch = self.transfer_batch_to_device(batch, self.device, 0)
            losses = [
                _loss(member, member(*tensors), target, weight)
                for member, (tensors, target, weight) in zip(self.task.members, batch, strict=True)
            ]
            loss = losses[0] if len(losses) == 1 else torch.stack(losses).sum()
            self.manual_backward(loss)
            if self._is_scaled or math.isfinite(self._mean_over_ranks(loss)):
                optimizer.step()
            self.adam.zero_grad()
            # These steps share one autocast context, which may hold copies of the old weights.
            torch.clear_autocast_cache()
            self.losses.append(loss.detach())
            self.advance(1)
        recent = torch.stack(self.losses[-_STEPS_BETWEEN_CHECKS:])
        self.is_lost = len(recent) == _STEPS_BETWEEN_CHECKS and not self._mean_over_ranks(
            recent.isfinite().float().sum()
        )

    @property
    def _is_scaled(self) -> bool:
        """The loss scaler skips a step that is not finite by itself, and must see it."""
        return self.task.settings.precision == "16-mixed"

    def _mean_over_ranks(self, value: Tensor) -> float:
        value = value.detach()
        return float(self.trainer.strategy.reduce(value.clone()) if self.rank.count > 1 else value)

    def _rate(self, step: int) -> float:
        settings = self.task.settings
        rate, total = settings.lr or 0.0, (settings.epochs or 1) * len(self.batches)
        if settings.schedule == "constant":
            return rate
        return (
            rate
            * min(1, (step + 1) / (_WARM_UP_SHARE * total))
            * (1 + math.cos(math.pi * step / total))
            / 2
        )

    def on_train_epoch_end(self) -> None:
        step_losses = torch.stack(self.losses)
        self.losses.clear()
        is_finite = step_losses.isfinite()
        finite_steps = self._mean_over_ranks(is_finite.float().sum())
        self.record.skipped_steps += math.ceil(len(step_losses) - finite_steps)
        total = self._mean_over_ranks(step_losses[is_finite].sum())
        self.members.eval()
        outputs = self._validation_outputs()
        is_sound = all(each.isfinite().all() for each in outputs) and not self.is_lost
        if is_sound and finite_steps:
            self._score(total / finite_steps / len(self.members), outputs)
        elif is_sound and self.record.best:
            self._score(math.nan, outputs)
        elif self.record.best:
            self.record.diverged = True
        else:
            raise RungError(
                "The loss turned NaN or infinite in epoch 1. Lower --lr "
                f"(now {self.task.settings.lr:g}), try --precision 32, and look for extreme inputs."
            )
        if self.rank.index == 0:
            self.record.checkpoint(self.adam, self.trainer.precision_plugin)
        self.trainer.should_stop = self.record.is_finished

    def _score(self, train_loss: float, outputs: list[Tensor]) -> None:
        losses, probs = [], []
        for member, each, (_, rows) in zip(
            self.task.members, outputs, self.task.folds, strict=True
        ):
            each, target = (
                each.to(self.device),
                torch.from_numpy(self.task.labels[rows]).to(self.device),
            )
            with torch.no_grad():
                member.head.finish(each, target[:, None].expand(-1, each.shape[1]))
                losses.append(float(_loss(member, each, target, None)))
                probs.append(member.probs(each).cpu().numpy())
        line = self.record.add(train_loss, float(np.mean(losses)), self.task.pooled(probs))
        for logger in self.loggers:
            logger.log_metrics(line, step=self.record.epoch)

    def _validation_outputs(self) -> list[Tensor]:
        """The ranks share out the rows with no padding, so each row counts once."""
        rank = self.rank
        if rank.count > 1:
            for buffer in self.members.buffers():
                torch.distributed.broadcast(buffer, 0)
        with self.trainer.precision_plugin.forward_context():
            mine = [
                run_over(member, self.task.feed, np.array_split(rows, rank.count)[rank.index])
                for member, (_, rows) in zip(self.task.members, self.task.folds, strict=True)
            ]
        if rank.count == 1:
            return mine
        shares: list[Any] = [None] * rank.count
        torch.distributed.all_gather_object(shares, mine)
        return [torch.cat(parts) for parts in zip(*shares, strict=True)]


def _loss(member: Any, outputs: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """Each view of a row is scored as a row of its own."""
    views = outputs.shape[1]
    if views > 1:
        target = target.repeat_interleave(views)
        weight = None if weight is None else weight.repeat_interleave(views)
    weighting = {} if weight is None else {"sample_weight": weight}
    loss: Tensor = member.head.loss(outputs.flatten(0, 1), target, **weighting)
    return loss


def _logger(kind: str | None, folder: Path | None) -> Logger | bool:
    if kind is None:
        return False
    if folder is None:
        raise RungError("A logger writes into the run's folder. Give --out as well.")
    return (CSVLogger if kind == "csv" else TensorBoardLogger)(folder, name="logs")


@contextmanager
def _lightning_kept_quiet() -> Iterator[None]:
    """Hide Lightning's advice, and turn its exit on Ctrl-C back into an exception."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels, on_interrupt = [each.level for each in loggers], signal.getsignal(signal.SIGINT)
    for each in loggers:
        each.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread() and on_interrupt is not None:
            signal.signal(signal.SIGINT, on_interrupt)
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)


def run_loop(task: Task, rank: Rank = Rank(), strategy: Any = "auto") -> Record:
    """Train the task's members, from their checkpoint if there is one."""
    settings, record = task.settings, Record(task)
    if record.is_finished:
        return record
    module = _Module(task, record, rank)
    epochs = (settings.epochs or 1) - record.epoch
    with _lightning_kept_quiet(), progress("Training", epochs * len(module.batches)) as advance:
        module.advance = advance
        trainer = lightning.Trainer(
            accelerator=settings.accelerator,
            devices=[torch.cuda.current_device()]
            if settings.accelerator == "cuda" and rank.count == 1
            else rank.count,
            strategy=strategy,
            precision=settings.precision,
            max_epochs=epochs,
            logger=_logger(settings.logger, task.log_folder),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            # Named, so that a run inside a Slurm or MPI job is not taken for one of its ranks.
            plugins=[LightningEnvironment()],
        )
        trainer.fit(module, range(0, len(module.batches), _STEPS_BETWEEN_CHECKS))
    return record
