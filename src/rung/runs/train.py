"""From a data set and resolved settings to a trained, calibrated model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rung._arrays import Array
from rung._products import CHECKPOINT
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, make_split
from rung.decisions import intervals
from rung.decisions.decider import Decider
from rung.decisions.referral import OperatingCurves
from rung.inputs.base import Feed
from rung.inputs.table import TableInput
from rung.learners.assembly import Front, fit_front, fit_learners
from rung.learners.base import Epoch, Fitted, Task, history_of, mean_of_views
from rung.learners.blend import Blend, blended
from rung.learners.recipe import directions_of, learners_of
from rung.model.description import Description, hash_of_labels, library_versions
from rung.model.model import Model
from rung.model.parts import Parts, referral_for
from rung.review.base import Sample
from rung.review.cloud import MOST_ROWS
from rung.review.reviewer import Reviewer, Reviews
from rung.runs.folders import Workspace

_ROWS_FOR_A_LOSS = 500
_ROWS_FOR_A_LEVEL = 100


@dataclass(frozen=True)
class Trained:
    description: Description
    front: Front
    blend: Blend
    task: Task
    fits: dict[str, Fitted]
    split: Split
    held_out: Array  # The blend's uncalibrated probabilities of the validation rows.
    input_feed: Feed  # Before any frozen encoder.
    curves: OperatingCurves
    warnings: list[str]

    def model(self) -> Model:
        return Model(replace(self.parts, reviewer=self._review[0], curves=self.curves))

    @property
    def parts(self) -> Parts:
        return Parts(self.description, self.front.preprocessing, self.front.before(self.blend))

    def _sample(self, rows: Array) -> Sample:
        features = None
        if self.input_feed.is_costly and self.front.frozen:
            features = self.task.feed.map(mean_of_views, rows)
        elif self.input_feed.is_costly:
            features = self.blend.over_with_features(self.input_feed, rows)[1]
        return Sample(self.front.preprocessing, self.input_feed, rows, features)

    @cached_property
    def _review(self) -> tuple[Reviewer, Array, Reviews]:
        """The reviewer, and the reviews of some rows, the validation rows among them."""
        folds = self.task.folds
        if self.input_feed.is_costly:
            training = np.random.default_rng(0).permutation(self.task.training_rows)[:MOST_ROWS]
            folds = [(np.intersect1d(train, training), held) for train, held in folds]
        rows = np.unique(np.concatenate([part for fold in folds for part in fold]))
        places = [(rows.searchsorted(train), rows.searchsorted(held)) for train, held in folds]
        reviewer, reviews = Reviewer.fit(self.description.columns.kind, self._sample(rows), places)
        return reviewer, rows, reviews

    def reviews(self, rows: Array) -> Reviews:
        """Of validation rows, or else of rows that no fold has seen."""
        reviewer, known, reviews = self._review
        if np.isin(rows[0], known):
            return Reviews(*(each[known.searchsorted(rows)] for each in reviews))
        return reviewer.reviews(self._sample(rows))

    def raw(self, rows: Array) -> Array:
        return self.blend.over(self.task.feed, rows)

    @property
    def diverged(self) -> bool:
        return any(each.diverged for each in self.fits.values())

    def summary(self) -> dict[str, Any] | None:
        """The estimates and tests of a learner that has some."""
        return next((each.summary().as_json() for each in self.fits.values() if each.summary), None)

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


def train(
    dataset: Dataset,
    settings: FitSettings,
    workspace: Workspace | None,
    test_fold: Array | None = None,
) -> Trained:
    split = make_split(dataset, settings, test_fold)
    settings = settings.changed(folds=len(split.folds))
    front = fit_front(dataset, split.fitting, settings)
    input_feed, feed = front.feeds(dataset)
    task = Task(
        feed=feed,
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
        table=(dataset, front.preprocessing)
        if isinstance(front.preprocessing, TableInput)
        else None,
        directions=directions_of(dataset, settings),
        is_sole_learner=len(learners_of(settings)) == 1,
    )
    fits = fit_learners(front, task, settings)
    blend = blended(task, fits)
    held_out = blend.mixed(lambda name: fits[name].held_out)
    decider = task.fitted_decider(held_out, blend.has_one_peak)
    warnings = [*task.feed.warnings, *(text for each in fits.values() for text in each.warnings)]
    warnings += _collapse_warnings(dataset, task, decider.decide(held_out).grades)
    warnings += _time_warnings(dataset, split)
    valid, probs = task.validation_rows, decider.probabilities(held_out)
    curves = OperatingCurves.fit(probs, dataset.labels[valid], dataset.units[valid])
    if settings.refer is not None:
        referral = referral_for(settings, dataset.scale, curves)
        decider = decider.changed(referral=referral)
        warnings += referral.warnings(settings.refer)
    if settings.coverage:
        raw = blend.over(task.feed, split.interval).reshape(-1, task.level_count)
        true, promise = (
            dataset.labels[split.interval],
            (settings.coverage, settings.coverage_per_level),
        )
        # A level with few rows of its own also gets the validation rows, which are less apart.
        is_short = np.bincount(true, minlength=task.level_count) < _ROWS_FOR_A_LEVEL
        added = is_short[dataset.labels[valid]] & settings.coverage_per_level
        true = np.r_[true, dataset.labels[valid[added]]]
        decider = decider.with_intervals(
            np.r_[decider.probabilities(raw), probs[added]], true, *promise
        )
        warnings += intervals.warnings(true, dataset.scale.levels, *promise)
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
    return Trained(
        description, front, blend, task, fits, split, held_out, input_feed, curves, warnings
    )


def _unfitted_decider(dataset: Dataset, rows: Array, settings: FitSettings) -> Decider:
    weights = None if dataset.weights is None else dataset.weights[rows]
    counts = np.bincount(dataset.labels[rows], weights, len(dataset.scale))
    class_weights = np.ones(len(counts))
    class_weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    return Decider(
        rule=str(settings.rule),
        counts=tuple(counts.tolist()),
        costs=settings.costs,
        is_monotone=bool(settings.increasing or settings.decreasing),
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


def _time_warnings(dataset: Dataset, split: Split) -> list[str]:
    if unused := len(dataset.labels) - split.row_count:
        return [
            f"{unused} of {len(dataset.labels)} rows are not used. Their groups have rows before "
            "and after the cut of --time, and each group may be on one side only."
        ]
    is_cut = (dataset.official[np.r_[split.test, split.interval]] == "train").any() or (
        len(split.folds) == 1 and "valid" not in dataset.official
    )
    return [
        "--time has no effect, since no rows are held out but by folds. Pass --valid-share to "
        "validate on the latest."
    ] * (dataset.times is not None and not is_cut)
