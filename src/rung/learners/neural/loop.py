"""The training loop, on Lightning Fabric.

All folds train side by side, so that their pooled validation rows pick one epoch. With several
devices, each process is a *rank* that takes its share of every batch.
"""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from rung._core.errors import RungError
from rung._core.memory import keeping_freed_memory
from rung._core.progress import progress
from rung._core.threads import one_ahead
from rung.encoders.devices import is_out_of_memory, set_seed
from rung.encoders.encoder import over_rows
from rung.learners.base import seed_for
from rung.learners.neural.batches import Batches, FoldBatch, on_device
from rung.learners.neural.history import History
from rung.learners.neural.network import FoldNetwork
from rung.learners.neural.rates import share_of_rate
from rung.learners.neural.task import Training

_WARM_UP_SHARE = 0.05
_MOST_LOST_STEPS = 100  # In a row, with no finite loss.


class Rank(NamedTuple):
    number: int = 0
    total: int = 1


_ONLY_RANK = Rank()


def train_on_this_rank(
    training: Training, rank: Rank = _ONLY_RANK, strategy: Any = "auto"
) -> History:
    """Train the networks, from their checkpoint if there is one."""
    schedule, history = training.schedule, History(training)
    if history.is_finished:
        return history
    devices: Any = rank.total
    if schedule.accelerator == "cuda" and rank.total == 1:
        devices = [torch.cuda.current_device()]
    with _lightning_kept_quiet():
        fabric = Fabric(
            accelerator=schedule.accelerator,
            devices=devices,
            strategy=strategy,
            precision=schedule.precision,
            loggers=_loggers(schedule.logger, training.task.log_folder),
            # Named, so that a run inside a Slurm or MPI job is not taken for one of its ranks.
            plugins=[LightningEnvironment()],
        )
        fabric.launch()  # Any other ranks are running already.
        try:
            _Loop(fabric, training, history, rank).run()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise RungError(
                "The GPU ran out of memory in training. Lower --batch-size, --image-size, "
                "--max-tokens or --folds, or pass --tune frozen or --accelerator cpu."
            ) from None
        finally:
            for logger in fabric.loggers:
                logger.finalize("finished")
    return history


class _SummedLoss(nn.Module):
    """One step's loss, over the folds' networks and their batches."""

    def __init__(self, networks: list[FoldNetwork]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, batches: list[FoldBatch]) -> Tensor:
        losses = []
        for network, (inputs, target, weight, places) in zip(self.networks, batches, strict=True):
            outputs = network(*inputs) if places is None else network(*inputs)[places]
            losses.append(_loss(network, outputs, target, weight))
        return losses[0] if len(losses) == 1 else torch.stack(losses).sum()


class _Loop:
    def __init__(self, fabric: Fabric, training: Training, history: History, rank: Rank) -> None:
        self.fabric, self.history, self.rank = fabric, history, rank
        self.task, self.schedule, self.networks = (
            training.task,
            training.schedule,
            training.networks,
        )
        self.batches = Batches(training, lambda: history.epoch, *rank)
        # Not `fabric.setup`, whose wrapper would round a table's numbers to half precision.
        self.loss_of = fabric.strategy.setup_module(_SummedLoss(self.networks).to(fabric.device))
        self.adam = self._adam()
        history.restore(self.adam, fabric.strategy.precision)
        for group in self.adam.param_groups:
            group["initial_lr"] = self.schedule.lr * group["factor"]
        steps_done = history.epoch * len(self.batches)
        self.scheduler = LambdaLR(self.adam, self._share_of_rate, last_epoch=steps_done - 1)

    def _adam(self) -> torch.optim.Optimizer:
        networks = self.networks
        encoders = [p for each in networks for p in each.encoder.parameters() if p.requires_grad]
        heads = [p for each in networks for p in each.head.parameters()]
        groups = [
            {"params": encoders, "factor": 1.0},
            {"params": heads, "factor": networks[0].encoder.head_lr_factor},
        ]
        return torch.optim.AdamW(
            [group for group in groups if group["params"]],
            weight_decay=self.schedule.weight_decay,
            fused=self.fabric.device.type != "mps",
        )

    def _share_of_rate(self, step: int) -> float:
        if self.schedule.schedule == "constant":
            return 1.0
        return share_of_rate(step, self.schedule.epochs * len(self.batches), _WARM_UP_SHARE)

    def run(self) -> None:
        history = self.history
        steps = (self.schedule.epochs - history.epoch) * len(self.batches)
        with progress("Training", steps) as advance, keeping_freed_memory():
            while not history.is_finished:
                self._judge_epoch(*self._train_epoch(advance))
                if self.rank.number == 0:
                    history.checkpoint(self.adam, self.fabric.strategy.precision)

    def _train_epoch(self, advance: Callable[[int], None]) -> tuple[Tensor, bool]:
        """Each step's loss, and whether the epoch was given up for lack of a finite one."""
        fabric, losses = self.fabric, []
        # Every epoch has its own seed, so a resumed run needs no saved random state.
        set_seed(seed_for(self.task.seed, self.history.epoch, self.rank.number), fabric.device.type)
        self.loss_of.train()
        # The loss scaler skips a step that is not finite by itself, and must see it.
        is_scaled = self.schedule.precision == "16-mixed"
        for batches in self._batches_on_device():
            with fabric.autocast():
                loss = self.loss_of(batches)
            fabric.backward(loss)
            if is_scaled or math.isfinite(self._mean_over_ranks(loss)):
                fabric.strategy.optimizer_step(self.adam)
            self.scheduler.step()
            self.adam.zero_grad()
            losses.append(loss.detach())
            advance(1)
            if len(losses) % _MOST_LOST_STEPS == 0:
                finite = torch.stack(losses[-_MOST_LOST_STEPS:]).isfinite().float().sum()
                if not self._mean_over_ranks(finite):
                    return torch.stack(losses), True
        return torch.stack(losses), False

    def _batches_on_device(self) -> Iterator[list[FoldBatch]]:
        device, steps = self.fabric.device, iter(self.batches)
        if device.type == "cpu":
            return steps
        if self.task.feed.is_costly:  # The GPU would wait while images are read.
            steps = one_ahead(steps)
        return ([on_device(each, device) for each in step] for step in steps)

    def _mean_over_ranks(self, value: Tensor) -> float:
        value = value.detach()
        return float(
            value if self.rank.total == 1 else self.fabric.strategy.all_reduce(value.clone())
        )

    def _judge_epoch(self, losses: Tensor, is_lost: bool) -> None:
        history, is_finite = self.history, losses.isfinite()
        finite_steps = self._mean_over_ranks(is_finite.float().sum())
        history.skipped_steps += math.ceil(len(losses) - finite_steps)
        total = self._mean_over_ranks(losses[is_finite].sum())
        self.loss_of.eval()
        outputs = self._validation_outputs()
        is_sound = all(each.isfinite().all() for each in outputs) and not is_lost
        if is_sound and finite_steps:
            self._score(total / finite_steps / len(self.networks), outputs)
        elif is_sound and history.best:
            self._score(math.nan, outputs)
        elif history.best:
            history.diverged = True
        else:
            raise RungError(
                "The loss turned NaN or infinite in epoch 1. Lower --lr "
                f"(now {self.schedule.lr:g}), try --precision 32, and look for extreme inputs."
            )

    def _score(self, train_loss: float, outputs: list[Tensor]) -> None:
        losses, probs, device = [], [], self.fabric.device
        for network, each, (_, rows) in zip(self.networks, outputs, self.task.folds, strict=True):
            each, target = each.to(device), torch.from_numpy(self.task.labels[rows]).to(device)
            with torch.no_grad():
                network.head.finish(each, target[:, None].expand(-1, each.shape[1]))
                losses.append(float(_loss(network, each, target, None)))
                probs.append(network.probs(each).cpu().numpy())
        line = self.history.add(train_loss, float(np.mean(losses)), self.task.pooled(probs))
        self.fabric.log_dict(line, step=self.history.epoch)

    def _validation_outputs(self) -> list[Tensor]:
        """The ranks share out the rows with no padding, so each row counts once."""
        number, total = self.rank
        if total > 1:
            for buffer in self.loss_of.buffers():
                torch.distributed.broadcast(buffer, 0)
        with self.fabric.autocast():
            mine = [
                torch.from_numpy(
                    self.task.once_per_input(
                        partial(over_rows, network, self.task.feed),
                        np.array_split(rows, total)[number],
                    )
                )
                for network, (_, rows) in zip(self.networks, self.task.folds, strict=True)
            ]
        if total == 1:
            return mine
        shares: list[Any] = [None] * total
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


def _loggers(name: str | None, folder: Path | None) -> list[Any]:
    if name is None:
        return []
    if folder is None:
        raise RungError("A logger writes into the run's folder. Give --out as well.")
    return [(CSVLogger if name == "csv" else TensorBoardLogger)(folder, name="logs")]


@contextmanager
def _lightning_kept_quiet() -> Iterator[None]:
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [each.level for each in loggers]
    for each in loggers:
        each.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", ".*lr_scheduler.step")  # After a skipped step.
            yield
    finally:
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)
