"""Scoring a trained model on its held-out rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.progress import say
from rung._core.records import Metrics
from rung.data.splits import outer_folds
from rung.decisions.decider import Decider
from rung.decisions.rules import RULE_FOR_METRIC
from rung.decisions.scored import Scored
from rung.evaluation.outcome import Outcome
from rung.grading.parts import Parts
from rung.grading.target import Target
from rung.linear.equation import FormulaModel
from rung.metrics.confusion import GRADE_METRICS
from rung.runs.promises import known_rows
from rung.runs.spec import RunSpec
from rung.runs.train import to_split, train
from rung.runs.trained import Trained
from rung.runs.training import Training


class HeldOut(NamedTuple):
    """Rows, as judged by a model that did not train on them."""

    rows: Outcome
    counted: Outcome  # The cases, after `--per`, and else the rows again.
    by_rule: dict[str, Outcome]  # Those, under the plain and the matched rule.
    raw: Array
    is_empty: Array  # Whether a row has no input.
    is_known: dict[str, Array]  # By random intercept: whether the model had seen the row's group.

    @classmethod
    def joined(cls, folds: list["HeldOut"]) -> "HeldOut":
        order = np.concatenate([fold.rows.places for fold in folds]).argsort()
        return cls(
            rows=Outcome.joined([fold.rows for fold in folds]),
            counted=Outcome.joined([fold.counted for fold in folds]),
            by_rule={
                rule: Outcome.joined([fold.by_rule[rule] for fold in folds])
                for rule in folds[0].by_rule
            },
            raw=np.concatenate([fold.raw for fold in folds])[order],
            is_empty=np.concatenate([fold.is_empty for fold in folds])[order],
            is_known={
                name: np.concatenate([fold.is_known[name] for fold in folds])[order]
                for name in folds[0].is_known
            },
        )


class ScoredSplits(NamedTuple):
    by_split: dict[str, HeldOut]  # Any test rows, the validation rows, and any interval rows.
    witness: Training  # A model for diagnostics, and rows that it did not train on.
    witness_rows: Array

    @property
    def main(self) -> HeldOut:
        return self.by_split.get("test") or self.by_split["valid"]


def cross_validated(spec: RunSpec) -> ScoredSplits:
    """Every row, by a whole fit on the other folds of `--test-folds`."""
    folds = outer_folds(to_split(spec), spec.plans[0].splitting)
    scored = []
    witness = None
    for number, rows in enumerate(folds, 1):
        say(f"Test fold {number} of {len(folds)}")
        training = train(spec, test_fold=rows)
        scored.append(_held_out(training, rows))
        witness = witness or training
    assert witness
    return ScoredSplits({"test": HeldOut.joined(scored)}, witness, folds[0])


def score_held_out(training: Training, by_folds: ScoredSplits | None) -> ScoredSplits:
    split = training.split
    by_split = {"test": _held_out(training, split.test)} if len(split.test) else {}
    by_split["valid"] = _held_out(training, None)
    if len(split.interval):
        by_split["interval"] = _held_out(training, split.interval)
    if by_folds:
        return by_folds._replace(by_split=by_folds.by_split | by_split)
    return ScoredSplits(by_split, training, next(iter(by_split.values())).rows.places)


def _held_out(training: Training, unseen: Array | None) -> HeldOut:
    """Of rows that no fold has seen, or else of the validation rows."""
    split = training.split
    if unseen is None:
        places = split.validation
        raw = training.held_out
        reviews = training.review.of_validation_rows
    else:
        places = unseen
        raw = training.raw(places)
        reviews = training.reviews(places)
    observations = training.observations(places)

    def outcome(parts: Parts) -> Outcome:
        return Outcome.of(parts, observations, parts.decide(raw), reviews.reasons, places)

    def under(rule: Callable[[Target], Decider]) -> Outcome:
        parts = training.parts
        parts = parts.with_targets(target.with_decider(rule(target)) for target in parts.targets)
        return outcome(parts).per_case(parts, training.pools)

    rows = outcome(training.parts)
    folds = split.folds_for(unseen)
    return HeldOut(
        rows=rows,
        counted=rows.per_case(training.parts, training.pools),
        by_rule={"plain": under(_plain_rule), "matched": under(_matched_rule)},
        raw=raw,
        is_empty=reviews.is_empty,
        is_known={
            name: known_rows(groups, folds)[places]
            for name, groups in _group_keys(training.targets[0]).items()
        },
    )


def _plain_rule(target: Target) -> Decider:
    return Decider(rule="mode", counts=target.decider.counts)


def _matched_rule(target: Target) -> Decider:
    return target.decider.changed(rule=RULE_FOR_METRIC[target.settings.optimize])


def _group_keys(trained: Trained) -> dict[str, Array]:
    predictor = next(iter(trained.fits.values())).predictor
    if not isinstance(predictor, FormulaModel):
        return {}
    return predictor.group_keys(*trained.task.feed.take(np.arange(len(trained.dataset.labels))))


def grade_metrics(scored: Scored) -> Metrics:
    return {name: scored.metric(name) for name in GRADE_METRICS}


def validation_scores(trained: Trained, learner: str | None = None) -> Metrics:
    """The validation metrics of one target, or of one learner as if that were the model."""
    task = trained.task
    held_out = trained.held_out
    parts = trained.top
    if learner and len(trained.fits) > 1:
        fitted = trained.fits[learner]
        held_out = fitted.held_out
        decider = task.fitted_decider(held_out, fitted.predictor.has_one_peak)
        parts = parts.with_targets([parts.targets[0].with_decider(decider)])
    rows = Outcome.of(parts, [task.validation], parts.decide(held_out))
    counted = rows.per_case(parts, parts.pools() if parts.schema.roles.per else None)
    return grade_metrics(counted.by_target[0])
