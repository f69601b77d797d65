"""Scoring a trained model on its held-out rows, for its record."""

from typing import Any, NamedTuple

import numpy as np

from rung._arrays import Array
from rung._files import jsonable
from rung._records import Metrics
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.decisions.decider import Decisions
from rung.decisions.rules import RULE_FOR_METRIC
from rung.learners.recipe import name_of, options_of
from rung.metrics import confusion_matrix
from rung.metrics.confusion import GRADE_METRICS, reduce
from rung.metrics.evaluation import evaluation
from rung.runs.identity import key_of
from rung.runs.record import Baseline, LearnerResult, RowCounts, RunRecord
from rung.runs.train import Trained


class Scored(NamedTuple):
    """The test rows, or else the validation rows."""

    rows: Array
    raw: Array
    decided: Decisions
    grades: dict[str, Array]  # By the model's own rule, the plain one and the matched one.


def score_held_out(dataset: Dataset, trained: Trained) -> Scored:
    test, decider = trained.split.test, trained.description.decisions
    rows = test if len(test) else trained.task.validation_rows
    raw = trained.raw(rows) if len(test) else trained.held_out
    decided = decider.decide(raw)
    matched = decider.changed(rule=RULE_FOR_METRIC[trained.task.optimize]).decide(raw)
    grades = {"own": decided.grades, "plain": raw.argmax(1), "matched": matched.grades}
    return Scored(rows, raw, decided, grades)


def _metrics(true: Array, predicted: Array, count: int) -> Metrics:
    matrix = confusion_matrix(true, predicted, count)
    return {name: float(reduce(name, matrix)) for name in GRADE_METRICS}


def validation_scores(trained: Trained, learner: str | None = None) -> Metrics:
    """Of the model, or of one of its learners as if that were the model."""
    task, held_out, decider = trained.task, trained.held_out, trained.description.decisions
    if learner and len(trained.fits) > 1:
        fitted = trained.fits[learner]
        held_out = fitted.held_out
        decider = task.fitted_decider(held_out, fitted.predictor.has_one_peak)
    grades = decider.decide(held_out).grades
    return _metrics(task.labels[task.validation_rows], grades, task.level_count)


def record_of(
    dataset: Dataset,
    audit: Audit,
    trained: Trained,
    scored: Scored,
    identity: dict[str, Any],
    seconds: float,
) -> RunRecord:
    split, settings, levels = trained.split, trained.description.settings, dataset.scale.levels
    true, (probs, grades, bounds) = dataset.labels[scored.rows], scored.decided
    groups = None if dataset.groups is None else dataset.groups[scored.rows]
    evaluated = jsonable(evaluation(levels, true, grades, probs, groups, bounds))
    median = int(np.quantile(dataset.labels[split.fitting], 0.5, method="lower"))
    history_of, history, best_epoch = trained.learning_curve()
    return RunRecord(
        key=key_of(identity),
        method=name_of(settings),
        seed=settings.seed,
        rule=trained.description.decisions.rule,
        levels=levels,
        rows=RowCounts(
            train=len(split.folds[0][0]),
            valid=len(split.folds[0][1]) + len(split.interval),
            test=len(split.test),
            skipped=dataset.skipped,
        ),
        interval_rows=len(split.interval),
        test=evaluated["metrics"] if len(split.test) else {},
        valid=validation_scores(trained),
        learners={
            name: LearnerResult(
                weight=share.weight,
                valid=validation_scores(trained, name),
                options=options_of(name, settings),
            )
            for name, share in trained.blend.shares.items()
        },
        scored_on="test" if len(split.test) else "validation",
        baseline=Baseline(
            level=levels[median], metrics=_metrics(true, np.full(len(true), median), len(levels))
        ),
        by_rule={
            name: _metrics(true, scored.grades[name], len(levels)) for name in ("plain", "matched")
        },
        matched_rule=RULE_FOR_METRIC[settings.optimize],
        evaluation=evaluated,
        best_epoch=best_epoch,
        history=jsonable(history),
        history_of=history_of,
        settings=jsonable(settings.model_dump()),
        data=audit if settings.examples else audit.without_identifiers(),
        warnings=[*audit.warnings, *trained.warnings],
        identity=identity,
        versions=trained.description.versions,
        seconds=round(seconds, 2),
    )
