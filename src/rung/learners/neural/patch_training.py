"""Training the detectors of all folds together, in one pass over the patches for each epoch.

Every batch goes through every fold's detectors, and a row counts in a fold's loss only if that fold
trains on it. Reading the patches is most of the work, so five folds cost little more than two.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._core.memory import keeping_freed_memory
from rung._core.progress import progress
from rung.encoders.devices import find_accelerator, seeded
from rung.encoders.encoder import device_of, on_arrays, tensors
from rung.learners.base import Epoch, Fitted, Task, history_of
from rung.learners.neural.detectors import Detectors, PatchPredictor
from rung.learners.patches import Patches

_BATCH_SIZE = 16
_PASSES, _MOST_PASSES, _FEWEST_STEPS = 8, 40, 200
_WEIGHT_DECAY = 1.0
CHANNEL_DROPOUT = 0.2
_SAMPLED_ROWS = 256  # For the scale of heat maps.
_LEAST_FULL_EVIDENCE = 0.02  # Of the scale's length. So detectors that found nothing stay calm.


def trained_detectors(learner: Patches, task: Task) -> tuple[Detectors, list[Epoch]]:
    accelerator = find_accelerator(task.featuriser.options.accelerator)
    with seeded(task.seed, accelerator), torch.enable_grad():
        module = _started(learner, task, accelerator)
        return module, _train(module, learner, task)


def fit_patches(learner: Patches, task: Task) -> Fitted:
    module, epochs = trained_detectors(learner, task)
    with torch.no_grad():
        per_fold = _held_out(module, task)
        if not all(np.isfinite(each).all() for each in per_fold):
            raise RungError("The learner patches diverged. Lower --option detector_rate.")
    _fit_heat_scale(module, task)
    epochs[-1] = epochs[-1]._replace(held_out=task.pooled(per_fold))
    history = lambda: history_of(task, epochs)  # noqa: E731
    return Fitted(PatchPredictor(module), epochs[-1].held_out, history, len(epochs))


def _pooled(module: Detectors, task: Task, rows: Array) -> Tensor:
    """The rows' pooled scores, as (rows, views, folds, detectors)."""
    pool = on_arrays(module, module.pooled)
    pooled = task.feed_with_parts.map(lambda features, *patches: pool(*patches), rows)
    return torch.from_numpy(pooled).to(device_of(module))


def _sample_of(task: Task, count: int) -> Array:
    return np.random.default_rng(0).permutation(task.training_rows)[:count]


def _started(learner: Patches, task: Task, accelerator: str) -> Detectors:
    channels = task.feed_with_parts.take(task.training_rows[:1])[1].shape[-1]
    module = Detectors(learner, len(task.folds), learner.detectors, channels, task.level_count)
    counts = np.array(task.decider.counts) * (task.decider.class_weights or 1)
    for head in module.heads:
        head.start_from(torch.from_numpy(counts))
        if hasattr(head, "linear"):
            head.linear.weight.data *= 0.3
    module.to(accelerator)
    module.centre.copy_(_pooled(module, task, _sample_of(task, 32)).mean((0, 1)))
    return module


def decay_groups(module: Detectors) -> list[dict[str, Any]]:
    """The parameters for an optimizer. Only the matrices decay."""
    matrices = [
        each for each in module.parameters() if each.dim() > 1 and each is not module.offset
    ]
    others = [each for each in module.parameters() if not any(each is one for one in matrices)]
    return [
        {"params": matrices, "weight_decay": _WEIGHT_DECAY},
        {"params": others, "weight_decay": 0},
    ]


def _train(module: Detectors, learner: Patches, task: Task) -> list[Epoch]:
    """Train, and return the learning curve. Its validation rows are scored as they pass."""
    rows = task.distinct(np.union1d(task.training_rows, task.validation_rows))
    weights = np.zeros((len(task.labels), len(task.folds)), np.float32)
    for fold, (training, _) in enumerate(task.folds):
        weights[training, fold] = task.training_weights[training]
    steps = math.ceil(len(rows) / _BATCH_SIZE)
    passes = learner.passes or min(max(_PASSES, math.ceil(_FEWEST_STEPS / steps)), _MOST_PASSES)
    optimizer = torch.optim.AdamW(decay_groups(module))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learner.detector_rate, total_steps=max(passes * steps, 4)
    )
    probs = np.zeros((len(task.folds), len(task.labels), task.level_count))
    epochs = []
    frozen = task.featuriser.frozen
    is_in_bfloat16 = bool(frozen and frozen.module.bfloat16_kernels)
    with progress("Patches", passes * steps) as advance, keeping_freed_memory():
        for _ in range(passes):
            for images in np.array_split(rows[torch.randperm(len(rows)).numpy()], steps):
                batch, places = task.with_repeats(images)
                with torch.autocast("cpu", enabled=is_in_bfloat16):
                    pooled = module.pooled(*_augmented(task, images, device_of(module)))[places]
                labels, own = tensors((task.labels[batch], weights[batch]), pooled.device)
                pairs = enumerate(zip(module.heads, module.outputs(pooled), strict=True))
                losses = [
                    head.loss(each, labels, sample_weight=own[:, n]) for n, (head, each) in pairs
                ]
                with torch.no_grad():
                    probs[:, batch] = module.probs_by_fold(pooled).cpu().numpy()
                optimizer.zero_grad()
                torch.stack(losses).sum().backward()
                optimizer.step()
                schedule.step()
                advance(1)
            held_out = [probs[fold, held] for fold, (_, held) in enumerate(task.folds)]
            first = task.folds[0][0]
            epochs.append(Epoch(task.loss(probs[0, first], first), task.pooled(held_out)))
    optimizer.zero_grad()  # Or the last step's gradients would go into any further training.
    return epochs


def _augmented(task: Task, rows: Array, device: torch.device) -> tuple[Tensor, Tensor]:
    """One view of each image, drawn at random, with some of its channels dropped."""
    patches, is_filled = map(torch.from_numpy, task.feed_with_parts.take(rows)[1:])
    view = torch.arange(len(rows)), torch.randint(patches.shape[1], (len(rows),))
    patches, is_filled = patches[view], is_filled[view]
    is_used = is_filled.any(0)  # Padding mostly lies in the same places.
    patches, is_filled = patches[:, is_used].to(device), is_filled[:, is_used].to(device)
    kept = F.dropout(torch.ones(len(rows), 1, patches.shape[2], device=device), CHANNEL_DROPOUT)
    return patches.float().mul_(kept), is_filled


def _held_out(module: Detectors, task: Task) -> list[Array]:
    """Each fold's probabilities of its validation rows. Its head is finished on those first."""
    valid, per_fold = task.validation_rows, []
    outputs = module.eval().outputs(_pooled(module, task, valid))
    for head, own, (_, held) in zip(module.heads, outputs, task.folds, strict=True):
        own = own[torch.from_numpy(valid.searchsorted(held))]
        head.finish(own[:, 0], torch.from_numpy(task.labels[held]).to(own.device))
        per_fold.append(head.probs(own).mean(1).cpu().numpy())
    return per_fold


def _fit_heat_scale(module: Detectors, task: Task) -> None:
    """Set what `Detectors.evidence` measures against, from a sample of the training images."""
    rows = _sample_of(task, _SAMPLED_ROWS)
    labels, pooled = task.labels[rows], _pooled(module, task, rows)[:, 0]
    is_low = labels <= np.quantile(labels, 0.25, method="lower")
    module.calm.copy_(pooled[torch.from_numpy(is_low)].median(0).values)
    with torch.enable_grad():
        probs = module.probs_by_fold(pooled.requires_grad_()).mean((0, 1))
        expected = probs @ torch.arange(task.level_count).to(probs)
        module.slopes.copy_(torch.autograd.grad(expected, pooled)[0].sum(0))
    evidence = on_arrays(module, module.evidence)
    others = rows if is_low.all() else rows[~is_low]
    strongest = task.feed_with_parts.map(lambda features, *each: evidence(*each).max(1), others)
    least = _LEAST_FULL_EVIDENCE * (task.level_count - 1)
    module.full_evidence.fill_(max(float(np.median(strongest)), least))
