"""From a data set and resolved settings to a trained, calibrated model."""

from dataclasses import dataclass

import numpy as np

from rung._arrays import Array
from rung._products import CHECKPOINT
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, make_split
from rung.decisions import intervals
from rung.decisions.decider import Decider
from rung.learners.assembly import Front, fit_front, fit_learners
from rung.learners.base import Epoch, Fitted, Task, history_of
from rung.learners.blend import Blend, blended
from rung.model.description import Description, hash_of_labels, library_versions
from rung.model.model import Model
from rung.runs.folders import Workspace

_ROWS_FOR_A_LOSS = 500


@dataclass(frozen=True)
class Trained:
    description: Description
    front: Front
    blend: Blend
    task: Task
    fits: dict[str, Fitted]
    split: Split
    held_out: Array  # The blend's uncalibrated probabilities of the validation rows.
    warnings: list[str]

    def model(self) -> Model:
        return Model(self.description, self.front.preprocessing, self.front.before(self.blend))

    def raw(self, rows: Array) -> Array:
        return self.blend.over(self.task.feed, rows)

    @property
    def diverged(self) -> bool:
        return any(each.diverged for each in self.fits.values())

    def learning_curve(self) -> tuple[str, list[dict[str, float]], int]:
        """Whose curve is shown, its lines and its best epoch. A closed form has a single line."""
        by_weight = sorted(self.fits, key=lambda name: -self.blend.shares[name].weight)
        for name in by_weight:
            if history := self.fits[name].history:
                return name, history(), self.fits[name].best_epoch
        rows = self.task.training_rows
        rows = rows[:: 1 + len(rows) // _ROWS_FOR_A_LOSS]
        epoch = Epoch(self.task.loss(self.raw(rows), rows), self.held_out)
        return "+".join(self.fits), history_of(self.task, [epoch]), 1


def train(dataset: Dataset, settings: FitSettings, workspace: Workspace | None) -> Trained:
    split = make_split(dataset, settings)
    settings = settings.changed(folds=len(split.folds))
    front = fit_front(dataset, split.fitting, settings)
    task = Task(
        feed=front.feed(dataset),
        as_matrix=front.as_matrix,
        labels=dataset.labels,
        weights=dataset.weights,
        folds=split.folds,
        decider=_unfitted_decider(dataset, split.fitting, settings),
        optimize=settings.optimize,
        calibrate=settings.calibrate,
        seed=settings.seed,
        checkpoint=workspace.progress / CHECKPOINT if workspace else None,
        log_folder=workspace.folder if workspace else None,
    )
    fits = fit_learners(front, task, settings)
    blend = blended(task, fits)
    held_out = blend.mixed(lambda name: fits[name].held_out)
    decider = task.fitted_decider(held_out, blend.has_one_peak)
    warnings = [*task.feed.warnings, *(text for each in fits.values() for text in each.warnings)]
    warnings += _collapse_warnings(dataset, task, decider.decide(held_out).grades)
    if settings.coverage:
        rows = split.interval
        raw = blend.over(task.feed, rows).reshape(len(rows), task.level_count)
        decider = decider.with_intervals(raw, dataset.labels[rows], settings.coverage)
        warnings += _interval_warnings(len(rows), settings.coverage)
    description = Description(
        levels=dataset.scale.levels,
        settings=settings,
        columns=dataset.schema,
        encoder=front.backbone.model_dump() if front.backbone else None,
        learners=blend.shares,
        decisions=decider,
        versions=library_versions(),
        training_labels=hash_of_labels(dataset.labels[dataset.official == "train"]),
    )
    return Trained(description, front, blend, task, fits, split, held_out, warnings)


def _unfitted_decider(dataset: Dataset, rows: Array, settings: FitSettings) -> Decider:
    weights = None if dataset.weights is None else dataset.weights[rows]
    counts = np.bincount(dataset.labels[rows], weights, len(dataset.scale))
    class_weights = np.ones(len(counts))
    class_weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    return Decider(
        rule=str(settings.rule),
        counts=tuple(counts.tolist()),
        costs=settings.costs,
        class_weights=None if settings.balance == "none" else tuple(class_weights.tolist()),
    )


def _collapse_warnings(dataset: Dataset, task: Task, grades: Array) -> list[str]:
    true = task.labels[task.validation_rows]
    usual = np.bincount(true).argmax()
    is_usual = true == usual
    if is_usual.mean() < 0.5 or is_usual.sum() < 20 or (grades[is_usual] == usual).mean() >= 0.1:
        return []
    remedy = "Try another --rule" if task.calibrate else "Leave out --no-calibrate"
    return [
        f"Most rows have the level {dataset.scale.levels[usual]}, but the {task.decider.rule} rule "
        f"gives it to under a tenth of them: the probabilities are too flat for it. {remedy}."
    ]


def _interval_warnings(rows: int, coverage: float) -> list[str]:
    if rows < intervals.rows_needed(coverage):
        return [
            f"Too few rows for {coverage:.0%} intervals: {rows} were set aside and "
            f"{intervals.rows_needed(coverage)} are needed, so every interval is the whole scale."
        ]
    spread = 2 * (coverage * (1 - coverage) / rows) ** 0.5
    if spread > 0.04:
        return [
            (
                f"Intervals rest on too few rows ({rows}) to be exact: their true coverage may be "
                f"{100 * spread:.0f} points off {coverage:.0%}."
            )
        ]
    return []
