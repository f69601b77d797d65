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
from torch.optim.lr_scheduler import LambdaLR

from rung._core.errors import RungError
from rung._core.progress import progress
from rung._core.threads import one_ahead
from rung.learners.base import seed_for
from rung.learners.neural.batches import Batches, on_device
from rung.learners.neural.devices import set_seed
from rung.learners.neural.encoder import over_rows
from rung.learners.neural.history import History
from rung.learners.neural.task import Training

_WARM_UP_SHARE = 0.05
_STEPS_BETWEEN_CHECKS = 100


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1


class _Module(lightning.LightningModule):
    def __init__(self, training: Training, history: History, rank: Rank) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.task, self.schedule, self.networks = (
            training.task,
            training.schedule,
            training.networks,
        )
        self.history, self.rank = history, rank
        self.all_folds = torch.nn.ModuleList(training.networks)
        self.batches = Batches(training, lambda: self.history.epoch, rank.index, rank.count)
        self.advance: Callable[[int], None] = lambda steps: None
        self.losses: list[Tensor] = []
        self.is_lost = False  # Whether no loss has been finite for many steps.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        schedule, networks = self.schedule, self.networks
        groups = [
            {
                "params": [
                    p for each in networks for p in each.encoder.parameters() if p.requires_grad
                ],
                "factor": 1.0,
            },
            {
                "params": [p for each in networks for p in each.head.parameters()],
                "factor": networks[0].encoder.head_lr_factor,
            },
        ]
        self.adam = torch.optim.AdamW(
            [group for group in groups if group["params"]],
            weight_decay=schedule.weight_decay,
            fused=self.device.type != "mps",
        )
        return self.adam

    def on_train_start(self) -> None:
        self.history.restore(self.adam, self.trainer.precision_plugin)
        for group in self.adam.param_groups:
            group["initial_lr"] = self.schedule.lr * group["factor"]
        steps_done = self.history.epoch * len(self.batches)
        self.scheduler = LambdaLR(self.adam, self._share_of_rate, last_epoch=steps_done - 1)

    def on_train_epoch_start(self) -> None:
        # Every epoch has its own seed, so a resumed run needs no saved random state.
        set_seed(seed_for(self.task.seed, self.history.epoch, self.rank.index), self.device.type)
        self.all_folds.train()
        is_gpu_waiting = self.device.type != "cpu" and self.task.feed.is_costly
        self.upcoming = one_ahead(iter(self.batches)) if is_gpu_waiting else iter(self.batches)

    def training_step(self, first: int) -> None:
        """Many optimiser steps, since Lightning's work around each would slow a small network."""
        if self.is_lost:
            return
        optimizer: Any = self.optimizers()
        for _ in range(len(self.batches))[first : first + _STEPS_BETWEEN_CHECKS]:
            batch = next(self.upcoming)
            if self.device.type != "cpu":
                batch = [on_device(each, self.device) for each in batch]
            losses = [
                _loss(network, network(*tensors), target, weight)
                for network, (tensors, target, weight) in zip(self.networks, batch, strict=True)
            ]
            loss = losses[0] if len(losses) == 1 else torch.stack(losses).sum()
            self.manual_backward(loss)
            if self._is_scaled or math.isfinite(self._mean_over_ranks(loss)):
                optimizer.step()
            self.scheduler.step()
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
        return self.schedule.precision == "16-mixed"

    def _mean_over_ranks(self, value: Tensor) -> float:
        value = value.detach()
        return float(self.trainer.strategy.reduce(value.clone()) if self.rank.count > 1 else value)

    def _share_of_rate(self, step: int) -> float:
        if self.schedule.schedule == "constant":
            return 1.0
        total = self.schedule.epochs * len(self.batches)
        warmth = min(1, (step + 1) / (_WARM_UP_SHARE * total))
        return warmth * (1 + math.cos(math.pi * step / total)) / 2

    def on_train_epoch_end(self) -> None:
        step_losses = torch.stack(self.losses)
        self.losses.clear()
        is_finite = step_losses.isfinite()
        finite_steps = self._mean_over_ranks(is_finite.float().sum())
        self.history.skipped_steps += math.ceil(len(step_losses) - finite_steps)
        total = self._mean_over_ranks(step_losses[is_finite].sum())
        self.all_folds.eval()
        outputs = self._validation_outputs()
        is_sound = all(each.isfinite().all() for each in outputs) and not self.is_lost
        if is_sound and finite_steps:
            self._score(total / finite_steps / len(self.all_folds), outputs)
        elif is_sound and self.history.best:
            self._score(math.nan, outputs)
        elif self.history.best:
            self.history.diverged = True
        else:
            raise RungError(
                "The loss turned NaN or infinite in epoch 1. Lower --lr "
                f"(now {self.schedule.lr:g}), try --precision 32, and look for extreme inputs."
            )
        if self.rank.index == 0:
            self.history.checkpoint(self.adam, self.trainer.precision_plugin)
        self.trainer.should_stop = self.history.is_finished

    def _score(self, train_loss: float, outputs: list[Tensor]) -> None:
        losses, probs = [], []
        for network, each, (_, rows) in zip(self.networks, outputs, self.task.folds, strict=True):
            each, target = (
                each.to(self.device),
                torch.from_numpy(self.task.labels[rows]).to(self.device),
            )
            with torch.no_grad():
                network.head.finish(each, target[:, None].expand(-1, each.shape[1]))
                losses.append(float(_loss(network, each, target, None)))
                probs.append(network.probs(each).cpu().numpy())
        line = self.history.add(train_loss, float(np.mean(losses)), self.task.pooled(probs))
        for logger in self.loggers:
            logger.log_metrics(line, step=self.history.epoch)

    def _validation_outputs(self) -> list[Tensor]:
        """The ranks share out the rows with no padding, so each row counts once."""
        rank = self.rank
        if rank.count > 1:
            for buffer in self.all_folds.buffers():
                torch.distributed.broadcast(buffer, 0)
        with self.trainer.precision_plugin.forward_context():
            mine = [
                torch.from_numpy(
                    over_rows(network, self.task.feed, np.array_split(rows, rank.count)[rank.index])
                )
                for network, (_, rows) in zip(self.networks, self.task.folds, strict=True)
            ]
        if rank.count == 1:
            return mine
        shares: list[Any] = [None] * rank.count
        torch.distributed.all_gather_object(shares, mine)
        return [torch.cat(parts) for parts in zip(*shares, strict=True)]


def _loss(network: Any, outputs: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """Each view of a row is scored as a row of its own."""
    views = outputs.shape[1]
    if views > 1:
        target = target.repeat_interleave(views)
        weight = None if weight is None else weight.repeat_interleave(views)
    weighting = {} if weight is None else {"sample_weight": weight}
    loss: Tensor = network.head.loss(outputs.flatten(0, 1), target, **weighting)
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
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")  # After a skipped step.
            yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread() and on_interrupt is not None:
            signal.signal(signal.SIGINT, on_interrupt)
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)


def train_on_this_rank(training: Training, rank: Rank = Rank(), strategy: Any = "auto") -> History:
    """Train the networks, from their checkpoint if there is one."""
    schedule, history = training.schedule, History(training)
    if history.is_finished:
        return history
    module = _Module(training, history, rank)
    epochs = schedule.epochs - history.epoch
    with _lightning_kept_quiet(), progress("Training", epochs * len(module.batches)) as advance:
        module.advance = advance
        trainer = lightning.Trainer(
            accelerator=schedule.accelerator,
            devices=[torch.cuda.current_device()]
            if schedule.accelerator == "cuda" and rank.count == 1
            else rank.count,
            strategy=strategy,
            precision=schedule.precision,
            max_epochs=epochs,
            logger=_logger(schedule.logger, training.task.log_folder),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
            # Named, so that a run inside a Slurm or MPI job is not taken for one of its ranks.
            plugins=[LightningEnvironment()],
        )
        trainer.fit(module, range(0, len(module.batches), _STEPS_BETWEEN_CHECKS))
    return history
