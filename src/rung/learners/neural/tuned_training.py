"""Fine-tuning an encoder under detectors that already grade well.

A new head would first wreck the pretrained layers, and take many epochs to recover (Kumar et al.
2022). So the detectors are trained on the frozen patches, and only then does the encoder learn.

The folds train side by side, each on cores of its own. They draw no number from torch's shared
generator, so the result does not depend on which thread is first.
"""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rung._core.arrays import Array, Arrays
from rung._core.errors import RungError, counted
from rung._core.memory import keeping_freed_memory
from rung._core.progress import Forecast, progress, say
from rung._disk.products import TUNING_CHECKPOINT
from rung.data.splits import folds_of_all
from rung.encoders.augmentation import gentle_augmentation
from rung.encoders.blocks import blocks_of
from rung.encoders.devices import is_out_of_memory
from rung.encoders.encoder import device_of, is_on_gpu, on_each_core, over_rows, tensors
from rung.encoders.image_encoders import scaled
from rung.inputs.base import Feed
from rung.inputs.image import ImageInput
from rung.learners.base import Fitted, Task, seed_for
from rung.learners.neural.checkpoints import read_checkpoint, write_checkpoint
from rung.learners.neural.patch_encoder import PatchEncoder
from rung.learners.neural.patch_training import CHANNEL_DROPOUT, decay_groups, trained_detectors
from rung.learners.neural.rates import share_of_rate
from rung.learners.neural.tuned import TunedFold, TunedPredictor
from rung.learners.tuned import Tuned

_BATCH_SIZE = 16
_PIXELS_AT_ONCE = 2**19  # A batch goes through in parts, so that memory stays small.
_GPU_FACTOR = 4
_FROZEN_SHARE = 1 / 3  # Of the layers. The first ones suit any image.
# With fewer rows, there are too few steps to mend what the first ones disturb at this rate.
_RATE = 8e-5
_ROWS_FOR_THE_RATE = 880
_LAYER_DECAY = 0.85  # Each layer learns at this share of the next one's rate.
_WEIGHT_DECAY = 0.05
_DETECTOR_SHARE = 0.2  # Of their own first rate.
_WARM_UP_SHARE = 0.1


def fit_tuned(learner: Tuned, task: Task) -> Fitted:
    task = replace(task, folds=_halves(task))
    trainers = [_Trainer(learner, task, number) for number in range(len(task.folds))]
    try:
        with keeping_freed_memory():
            _train(trainers, learner.tuning_epochs, task)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise RungError(
            "The GPU ran out of memory in fine-tuning. Lower --image-size, or pass "
            "--accelerator cpu."
        ) from None
    held_out = task.pooled([trainer.finished() for trainer in trainers])
    if not np.isfinite(held_out).all():
        raise RungError("The learner tuned diverged. Lower --option tuning_rate.")
    return Fitted(TunedPredictor([trainer.fold for trainer in trainers]), held_out)


def _halves(task: Task) -> list[tuple[Array, Array]]:
    """Two folds predict every row, as five would, in a quarter of the time."""
    valid = task.validation_rows
    if not np.isin(valid, task.training_rows).any():
        return task.folds[:1]
    halves = (valid[places] for places in folds_of_all(task.validation, 2, task.seed))
    return [(np.setdiff1d(task.training_rows, held), held) for held in halves]


class _Trainer:
    """One fold's network, with its optimizer."""

    def __init__(self, learner: Tuned, task: Task, number: int) -> None:
        frozen, images = task.featuriser.frozen, task.featuriser.preprocessing
        assert isinstance(frozen, PatchEncoder)
        assert isinstance(images, ImageInput)
        assert task.pixel_feed
        self.task, self.frozen, self.images = task, frozen, images
        self.feed: Feed = task.pixel_feed
        self.seed = seed_for(task.seed, number)
        training, self.held = task.folds[number]
        self.rows = task.distinct(training)
        detectors, _ = trained_detectors(
            learner, replace(task, folds=[(training, training[:0])], seed=self.seed)
        )
        self.fold = TunedFold(frozen, detectors)
        self.device = device_of(self.fold)
        groups = self._parameter_groups(learner)
        self.optimizer = torch.optim.AdamW(
            groups, weight_decay=_WEIGHT_DECAY, fused=self.device.type != "mps"
        )
        self.highest_rates = [group["lr"] for group in groups]

    def _parameter_groups(self, learner: Tuned) -> list[dict[str, Any]]:
        network = self.fold.encoder.network
        blocks = list(blocks_of(network))
        learning = [network.layernorm, *reversed(blocks[int(_FROZEN_SHARE * len(blocks)) :])]
        highest = learner.tuning_rate or _RATE * min(1, len(self.rows) / _ROWS_FOR_THE_RATE)
        groups = [
            {
                "params": list(layer.requires_grad_().parameters()),
                "lr": highest * _LAYER_DECAY ** max(0, place - 1),
            }
            for place, layer in enumerate(learning)
        ]
        rate = _DETECTOR_SHARE * learner.detector_rate
        return groups + [group | {"lr": rate} for group in decay_groups(self.fold.detectors)]

    def batches(self, epoch: int, steps: int) -> list[Array]:
        order = np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        return np.array_split(order, steps)

    def step(self, rows: Array, arrays: Arrays, share_of_rate: float) -> None:
        size = max(1, _PIXELS_AT_ONCE // self.images.size**2)
        size *= _GPU_FACTOR if is_on_gpu(self.fold) else 1
        total_weight = self.task.training_weights[self.task.with_repeats(rows)[0]].sum()
        with torch.enable_grad():
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                outputs = self._outputs(*(array[part] for array in arrays))
                rated, places = self.task.with_repeats(rows[part])
                weights = self.task.training_weights[rated].astype(np.float32)
                labels, own = tensors((self.task.labels[rated], weights), self.device)
                loss = self.fold.head.loss(outputs[places], labels, sample_weight=own)
                (loss * float(weights.sum() / max(total_weight, 1e-12))).backward()
        torch.nn.utils.clip_grad_norm_(self.fold.parameters(), 1)
        for group, rate in zip(self.optimizer.param_groups, self.highest_rates, strict=True):
            group["lr"] = rate * share_of_rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _outputs(self, pixels: Array, draws: Array) -> Tensor:
        """The head's outputs for augmented images, with some channels of their patches dropped."""
        may_mirror = self.fold.encoder.augment != "none"
        values, on_device = tensors((pixels, draws), self.device)
        values = gentle_augmentation(
            scaled(values), on_device, may_mirror, may_mirror and self.images.fundus
        )
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._is_in_bfloat16):
            patches, is_filled = self.fold.patches(values)
        generator = np.random.default_rng(draws.view(np.uint32).ravel())
        is_kept = generator.random((len(pixels), 1, patches.shape[2])) >= CHANNEL_DROPOUT
        factors = torch.from_numpy(is_kept).to(self.device) / (1 - CHANNEL_DROPOUT)
        return self.fold.outputs(patches * factors, is_filled)

    @property
    def _is_in_bfloat16(self) -> bool:
        if self.device.type == "cuda" and self.task.featuriser.options.precision != "32":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return self.frozen.module.bfloat16_kernels is not None

    def finished(self) -> Array:
        """End the training, and give the probabilities of the rows that this fold held out."""
        self.fold.finish_like(self.frozen)
        self.optimizer.state.clear()
        found = self.task.once_per_input(partial(over_rows, self.fold, self.feed), self.held)
        outputs, labels = tensors((found, self.task.labels[self.held]), self.device)
        self.fold.head.finish(outputs, labels)
        return np.asarray(self.fold.head.probs(outputs).cpu().numpy())


def _train(trainers: list[_Trainer], epochs: int, task: Task) -> None:
    steps = math.ceil(min(len(trainer.rows) for trainer in trainers) / _BATCH_SIZE)
    path = task.checkpoint.with_name(Path(TUNING_CHECKPOINT).name) if task.checkpoint else None
    first_epoch = _resume(trainers, path) if path and path.exists() else 0
    say(f"Fine-tuning the encoder, with {first_epoch} of {counted(epochs, 'epoch')} done")
    forecast = Forecast((epochs - first_epoch) * steps)
    with progress("Fine-tuning", (epochs - first_epoch) * steps) as advance:
        for epoch in range(first_epoch, epochs):
            plans = [trainer.batches(epoch, steps) for trainer in trainers]
            for step, batches in enumerate(zip(*plans, strict=True), epoch * steps):
                share = share_of_rate(step, epochs * steps, _WARM_UP_SHARE)
                _step_side_by_side(trainers, batches, epoch, share)
                advance(1)
                forecast.advance(1)
            if path:
                states = [
                    (each.fold.state_dict(), each.optimizer.state_dict()) for each in trainers
                ]
                write_checkpoint(path, {"epochs": epoch + 1, "folds": states})


def _step_side_by_side(
    trainers: list[_Trainer], batches: tuple[Array, ...], epoch: int, share: float
) -> None:
    def read(job: tuple[_Trainer, Array]) -> tuple[_Trainer, Array, Arrays]:
        trainer, rows = job
        return trainer, rows, trainer.feed.take(rows, seed_for(trainer.seed, epoch))

    def step(job: tuple[_Trainer, Array, Arrays]) -> None:
        trainer, rows, arrays = job
        trainer.step(rows, arrays, share)

    jobs = list(zip(trainers, batches, strict=True))
    with on_each_core(trainers[0].fold, read, step, jobs) as steps:
        list(steps)


def _resume(trainers: list[_Trainer], path: Path) -> int:
    """Load the checkpoint, and return how many epochs it has finished."""
    with read_checkpoint(path) as state:
        for trainer, (weights, moments) in zip(trainers, state["folds"], strict=True):
            trainer.fold.load_state_dict(weights)
            trainer.optimizer.load_state_dict(moments)
        return int(state["epochs"])
