"""Scoring a trained model on its held-out rows, for its record."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.jsonable import jsonable
from rung._core.progress import say
from rung._core.records import Metrics
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.data.splits import outer_folds
from rung.decisions.decider import Decisions
from rung.decisions.rules import RULE_FOR_METRIC
from rung.evaluation.outcome import Outcome
from rung.grading.description import hash_of_labels
from rung.learners.base import Task
from rung.linear.equation import FormulaModel
from rung.metrics.confusion import GRADE_METRICS, reduce, weighted_matrix
from rung.planning.plan import Plan
from rung.review.reviewer import Reviews
from rung.runs.identity import key_of
from rung.runs.promises import cases_among
from rung.runs.record import Baseline, LearnerResult, RowCounts, RunRecord
from rung.runs.train import train
from rung.runs.trained import Trained


class HeldOut(NamedTuple):
    """Rows, as judged by a model that did not train on them."""

    rows: Array
    raw: Array
    decided: Decisions
    reviews: Reviews
    matched: Array  # The grades under the rule that matches the metric.
    is_known: Array  # As (rows, random intercepts): whether the model had seen the row's group.

    @property
    def grades(self) -> dict[str, Array]:
        return {"own": self.decided.grades, "plain": self.raw.argmax(1), "matched": self.matched}


class Scored(NamedTuple):
    parts: dict[str, HeldOut]  # By split: any test rows, the validation rows, any interval rows.
    witness: Trained  # A model for diagnostics, and rows that it did not train on.
    witness_rows: Array

    @property
    def main(self) -> HeldOut:
        return self.parts.get("test") or self.parts["valid"]


def _group_keys(trained: Trained) -> dict[str, Array]:
    predictor = next(iter(trained.fits.values())).predictor
    if not isinstance(predictor, FormulaModel):
        return {}
    return predictor.group_keys(*trained.task.feed.take(np.arange(len(trained.dataset.labels))))


def _held_out(trained: Trained, rows: Array, raw: Array | None = None) -> HeldOut:
    """With `raw`, the rows are the validation rows, and those are their folds' probabilities."""
    task = trained.task
    folds = task.folds
    if raw is None:
        raw, folds = trained.raw(rows), [(np.r_[task.training_rows, task.validation_rows], rows)]
    keys = _group_keys(trained).values()
    is_known = np.zeros((len(trained.dataset.labels), len(keys)), bool)
    for (place, own), (seen, held) in product(enumerate(keys), folds):
        is_known[held, place] = np.isin(own[held], own[seen])
    decider = trained.description.decisions
    matched = decider.changed(rule=RULE_FOR_METRIC[trained.task.optimize]).decide(raw)
    return HeldOut(
        rows, raw, decider.decide(raw), trained.reviews(rows), matched.grades, is_known[rows]
    )


def _joined(parts: list[Any], order: Array) -> Any:
    """Records of the same form as one, array by array."""
    first = parts[0]
    if isinstance(first, tuple):
        fields = [_joined(list(each), order) for each in zip(*parts, strict=True)]
        return first._make(fields) if hasattr(first, "_make") else tuple(fields)
    return None if first is None else np.concatenate(parts)[order]


def cross_validated(dataset: Dataset, plan: Plan) -> Scored:
    """Every row, by a whole fit on the other folds of `--test-folds`."""
    folds, parts, witness = outer_folds(dataset, plan.splitting), [], None
    for number, rows in enumerate(folds, 1):
        say(f"Test fold {number} of {len(folds)}")
        trained = train(dataset, plan, None, rows)
        parts.append(_held_out(trained, rows))
        witness = witness or trained
    assert witness
    return Scored({"test": _joined(parts, np.concatenate(folds).argsort())}, witness, folds[0])


def score_held_out(trained: Trained, by_folds: Scored | None) -> Scored:
    split = trained.split
    parts = {"test": _held_out(trained, split.test)} if len(split.test) else {}
    parts["valid"] = _held_out(trained, trained.task.validation_rows, trained.held_out)
    parts |= {"interval": _held_out(trained, split.interval)} if len(split.interval) else {}
    if by_folds:
        return by_folds._replace(parts=by_folds.parts | parts)
    return Scored(parts, trained, next(iter(parts.values())).rows)


def _metrics(task: Task, rows: Array, predicted: Array) -> Metrics:
    weights = None if task.weights is None else task.weights[rows]
    return _of_matrix(weighted_matrix(task.labels[rows], predicted, task.level_count, weights))


def _of_matrix(matrix: Array) -> Metrics:
    return {name: float(reduce(name, matrix)) for name in GRADE_METRICS}


def validation_scores(trained: Trained, learner: str | None = None) -> Metrics:
    """The validation metrics of the model, or of one learner as if that were the model."""
    task, held_out, decider = trained.task, trained.held_out, trained.description.decisions
    if learner and len(trained.fits) > 1:
        fitted = trained.fits[learner]
        held_out = fitted.held_out
        decider = task.fitted_decider(held_out, fitted.predictor.has_one_peak)
    grades = decider.decide(held_out).grades
    return _metrics(task, task.validation_rows, grades)


def _hash_of_rows(dataset: Dataset, rows: Array) -> str:
    """A hash of the rows' places and labels, by which two runs know that they share a test set."""
    first_of_set = int((dataset.official == dataset.official[rows[0]]).argmax())
    places = hash_of_labels(np.r_[rows - first_of_set, dataset.labels[rows]])
    return key_of({"rows": places, "levels": dataset.scale.levels})


def record_of(
    dataset: Dataset,
    audit: Audit,
    trained: Trained,
    scored: Scored,
    identity: dict[str, Any],
    seconds: float,
    summary: dict[str, Any] | None,
    inputs: dict[str, Any] | None,
) -> RunRecord:
    split, settings, levels = trained.split, trained.description.settings, dataset.scale.levels
    main, decider, task = scored.main, trained.description.decisions, trained.task
    true, has_test = dataset.labels[main.rows], "test" in scored.parts
    groups, weights = (
        None if each is None else each[main.rows] for each in (dataset.groups, dataset.weights)
    )
    subgroups = {name: each[main.rows] for name, each in dataset.subgroups.items()}
    ratings = dataset.ratings and dataset.ratings.take(main.rows)
    outcome = Outcome(
        true, main.decided, main.reviews.reasons, groups, weights, subgroups, ratings=ratings
    )
    outcome = outcome.per_case(cases_among(dataset, settings.pool, main.rows), decider)
    evaluated = jsonable(outcome.scores(levels, decider, settings.prevalence))
    evaluated |= {"per": settings.per} if settings.per else {}
    counts = np.array(decider.counts)
    if trained_cases := cases_among(dataset, settings.pool, task.training_rows):
        counts = np.bincount(trained_cases.labels(dataset.labels[task.training_rows]))
    median = int(counts.cumsum().searchsorted(counts.sum() / 2))
    medians = np.full(len(outcome.true), median)
    always_median = weighted_matrix(outcome.true, medians, len(levels), outcome.weights)
    history_of, history, best_epoch = trained.learning_curve()
    # Every fold's model has the groupings in the order of the formula.
    known = dict(zip(_group_keys(trained), main.is_known.mean(0).tolist(), strict=True))
    if summary and not settings.examples:  # A group's name may be a patient's.
        summary = summary | {"random": [each | {"effects": []} for each in summary["random"]]}
    return RunRecord(
        key=key_of(identity),
        method=settings.model_name,
        seed=settings.seed,
        rule=decider.rule,
        levels=levels,
        rows=RowCounts(
            train=len(split.folds[0][0]),
            valid=len(split.folds[0][1]) + len(split.interval),
            test=len(main.rows) if has_test else 0,
            skipped=dataset.skipped,
        ),
        interval_rows=len(split.interval),
        test=evaluated["metrics"] if has_test else {},
        valid=validation_scores(trained),
        learners={
            name: LearnerResult(
                weight=share.weight,
                valid=validation_scores(trained, name),
                options=trained.plan.learners[name].option_values(),
            )
            for name, share in trained.blend.shares.items()
        },
        scored_on="test" if has_test else "validation",
        scored_rows=_hash_of_rows(dataset, main.rows),
        baseline=Baseline(level=levels[median], metrics=_of_matrix(always_median)),
        by_rule={
            name: _metrics(task, main.rows, main.grades[name]) for name in ("plain", "matched")
        },
        matched_rule=RULE_FOR_METRIC[settings.optimize],
        evaluation=evaluated,
        by=evaluated.get("by", {}),
        referral=decider.referral and decider.referral.described(levels),
        coefficients=summary and summary["coefficients"],
        linear=summary and {key: each for key, each in summary.items() if key != "coefficients"},
        known_groups=known or None,
        inputs=inputs,
        best_epoch=best_epoch,
        history=jsonable(history),
        history_of=history_of,
        settings=jsonable(settings.model_dump()),
        data=audit if settings.examples else audit.without_identifiers(),
        warnings=[*audit.warnings, *trained.warnings, *(summary["warnings"] if summary else ())],
        identity=identity,
        versions=trained.description.versions,
        seconds=round(seconds, 2),
    )
