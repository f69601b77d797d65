"""`rung evaluate`: a model's scores on labelled data, alone or against another model."""

import shlex
from dataclasses import replace
from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, listing, warn
from rung._core.progress import quietly
from rung._settings import EvaluateSettings
from rung.evaluation.comparison import differences_of_two, mean_difference
from rung.evaluation.labelled import Labelled
from rung.evaluation.outcome import Outcome
from rung.grading.description import hash_of_labels
from rung.grading.parts import Parts
from rung.grading.rows import graded, require_all
from rung.metrics.confusion import HIGHER_IS_BETTER
from rung.review.reviewer import count_strange, source_warnings

_OF_THE_LABELS = ("target", "weights", "ignore_label", "relabel", "value_labels", "raters")


def evaluate(
    parts: Parts, data: Any, settings: EvaluateSettings, other: Parts | None
) -> dict[str, Any]:
    levels, decider = parts.description.levels, parts.description.decisions
    if settings.prevalence and not decider.referral:
        raise RungError("--prevalence is about the cases of --refer. Give that too.")
    if other and other.description.levels != levels:
        raise RungError(
            f"The models have different scales: {listing(levels)}, against "
            f"{listing(other.description.levels)}. Fit both with the same --order."
        )
    labelled = Labelled(parts, settings)
    rows = _outcome(labelled, data, settings, "the model")
    cases = labelled.cases(settings.pool)
    outcome = rows._replace(subgroups=labelled.subgroups(settings.by)).per_case(cases, decider)
    prevalence = settings.prevalence or parts.description.settings.prevalence
    result = outcome.scores(levels, decider, prevalence)
    if cases:
        result["per"] = labelled.case_column
    if other:
        if (per := other.description.settings.per) and not cases:
            warn(
                f"The other model's promises are per {per!r}, and these scores are per row. To be "
                f"fair to it, add --per {shlex.quote(per)}."
            )
        # The other model reads its own inputs, and the same labels.
        shared = {name: getattr(parts.description.columns, name) for name in _OF_THE_LABELS}
        changes = {
            "columns": other.description.columns.model_copy(update=shared),
            "settings": other.description.settings.changed(per=None),
        }
        other = replace(other, description=other.description.model_copy(update=changes))
        alone = settings.changed(by=(), per=None, pool=None)
        with quietly():
            theirs = _outcome(Labelled(other, alone), data, alone, "the other model")
        theirs = rows._replace(decided=theirs.decided).per_case(cases, other.description.decisions)
        ids = labelled.case_names()[cases.first_rows] if cases else labelled.ids
        result |= _against(parts, other, outcome, theirs, ids)
    return {**result, "skipped": labelled.skipped, "rule": decider.rule}


def _outcome(labelled: Labelled, data: Any, settings: EvaluateSettings, whom: str) -> Outcome:
    description, raws, reasons = labelled.parts.description, [], []
    for rows in labelled.chunks(data, "last", settings.per, settings.by):
        chunk = graded(labelled.parts, rows)
        require_all(chunk.problems)
        raws.append(chunk.raw)
        if chunk.reviews is not None:
            reasons.append(chunk.reviews)
    true, reviews = labelled.labels, np.concatenate(reasons) if reasons else None
    seen = {description.training_labels: "trained", description.calibration_labels: "calibrated"}
    if verb := seen.get(hash_of_labels(true)):
        warn(
            f"This looks like the data that {whom} was {verb} on, so its results are too good. "
            "Give new data, or see the results that were printed then."
        )
    if reviews is not None:
        for message in source_warnings(count_strange(reviews), len(true)):
            warn(message if whom == "the model" else f"Under {whom}: {message}")
    decided = description.decisions.decide(np.concatenate(raws))
    return Outcome(
        true, decided, reviews, labelled.groups, labelled.weights, ratings=labelled.ratings
    )


def _against(
    parts: Parts, other: Parts, ours: Outcome, theirs: Outcome, ids: Array
) -> dict[str, Any]:
    true, new, old = ours.true, ours.decided, theirs.decided
    pairs = (new.grades, old.grades), (new.probs, old.probs)
    differences = differences_of_two(true, *pairs, ours.groups, ours.weights)
    labels = parts.scale.labels
    columns = {
        "id": ids,
        "truth": labels(true),
        "prediction": labels(new.grades),
        "other_prediction": labels(old.grades),
    }
    is_changed = new.grades != old.grades
    gains = np.abs(old.grades - true) - np.abs(new.grades - true)
    counts = {"grades": is_changed.sum(), "nearer": (gains > 0).sum(), "further": (gains < 0).sum()}
    referral, other_referral = (each.description.decisions.referral for each in (parts, other))
    if referral and other_referral and referral.cut == other_referral.cut:
        assert new.refer is not None
        assert old.refer is not None
        is_case, more = referral.cut.is_case(true), new.refer.astype(int) - old.refer
        differences["sensitivity"] = mean_difference(more, is_case, ours.groups)
        differences["specificity"] = mean_difference(-more, ~is_case, ours.groups)
        columns |= {"refer": new.refer, "other_refer": old.refer}
        counts |= {"referrals": (more != 0).sum(), "newly_missed": (is_case & (more < 0)).sum()}
        is_changed |= more != 0
        depth = np.abs(true - referral.cut.above)  # A graver case is a greater loss.
        gains = np.where(is_case & (more < 0), -len(parts.scale) - depth, gains)
    elif referral or other_referral:
        warn("The two models do not refer the same levels, so their referrals are not compared.")
    changed = np.flatnonzero(is_changed)
    changed = changed[gains[changed].argsort(kind="stable")]  # The greatest losses first.
    rows = zip(*(each[changed].tolist() for each in columns.values()), strict=True)
    metric = parts.description.settings.optimize
    return {
        "against": differences,
        "comparison": {
            "metric": metric,
            "finding": _finding(metric, differences[metric]),
            **counts,
        },
        "changed": [dict(zip(columns, row, strict=True)) for row in rows],
    }


def _finding(metric: str, found: dict[str, float]) -> str:
    if not (found["lower"] > 0 or found["upper"] < 0):
        return "unclear"
    return "better" if (found["difference"] > 0) == (metric in HIGHER_IS_BETTER) else "worse"
