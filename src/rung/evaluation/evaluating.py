"""`rung evaluate`: a model's scores on labelled data, alone or against another model."""

import shlex
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung._core.jsonable import jsonable
from rung._core.progress import quietly
from rung._core.results import Evaluation
from rung._settings import EvaluateSettings
from rung.data.rows import Rows
from rung.decisions.scored import joined_if_any
from rung.evaluation.against import add_comparison, add_joint_comparison, matched_targets
from rung.evaluation.context import add_context
from rung.evaluation.labelled import Labelled
from rung.evaluation.outcome import Outcome, scores_of
from rung.grading.description import hash_of_labels
from rung.grading.parts import Parts
from rung.grading.rows import graded, require_all
from rung.review.reviewer import count_strange, source_warnings
from rung.scales.scale import UNLABELLED


def evaluate(
    parts: Parts, data: Any, settings: EvaluateSettings, other: Parts | None
) -> Evaluation:
    if settings.prevalence and not parts.referral:
        raise RungError("--prevalence is about the cases of --refer. Give that too.")
    matches = matched_targets(parts, other) if other else {}
    labelled = Labelled(parts, settings, data, "last", settings.by)
    raw, reviews = _graded(parts, labelled.chunks())
    rows = Outcome.of(parts, labelled.observations, parts.decide(raw), reviews)
    _warn_of_the_rows(parts, rows, "the model")
    pools = labelled.pools(settings.pool)
    counted = rows.per_case(parts, pools)
    prevalence = settings.prevalence or parts.shared.settings.prevalence
    scores = scores_of(parts, rows, counted, labelled.subgroups(), prevalence, labelled.roles.per)
    for place, (target, result) in enumerate(zip(parts.targets, scores.by_target, strict=True)):
        result["skipped"] = labelled.skipped(place)
        result["rule"] = target.decider.rule
        add_context(result, counted.by_target[place].labelled(), target.scale.levels)
    if other:
        theirs = _of_other_model(other, labelled, matches, pools)
        names = labelled.names
        for place, other_place in matches.items():
            ours = parts.only(place), counted.only(place)
            others = other.only(other_place), theirs.only(other_place)
            add_comparison(scores.by_target[place], *ours, *others, names)
        if scores.joint_referral:
            add_joint_comparison(scores.joint_referral, parts, counted, other, theirs, names)
    if not parts.has_several:
        return cast(Evaluation, jsonable(scores.by_target[0]))
    whole: dict[str, object] = {"targets": dict(zip(parts.names, scores.by_target, strict=True))}
    if parts.joint_referral:
        whole["refer"] = scores.joint_referral
    return cast(Evaluation, jsonable(whole))


def _graded(parts: Parts, chunks: Iterable[Rows]) -> tuple[Array, Array | None]:
    """The raw probabilities, and any reviews."""
    raws = []
    reviews = []
    for rows in chunks:
        chunk = graded(parts, rows)
        require_all(chunk.problems)
        raws.append(chunk.raw)
        reviews.append(chunk.reviews)
    return np.concatenate(raws), joined_if_any(reviews)


def _warn_of_the_rows(parts: Parts, rows: Outcome, whom: str) -> None:
    uses = set()
    for target, scored in zip(parts.targets, rows.by_target, strict=True):
        described = target.description
        seen = {described.training_labels: "trained", described.calibration_labels: "calibrated"}
        uses.add(seen.get(hash_of_labels(scored.labelled().labels)))
    for verb in sorted(filter(None, uses)):
        warn(
            f"This looks like the data that {whom} was {verb} on, so its results are too good. "
            "Give new data, or see the results that were printed then."
        )
    if rows.reviews is not None:
        for message in source_warnings(count_strange(rows.reviews), len(rows.reviews)):
            warn(message if whom == "the model" else f"Under {whom}: {message}")


def _of_other_model(
    other: Parts, labelled: Labelled, matches: dict[int, int], pools: list[str] | None
) -> Outcome:
    """It reads its own inputs, and is scored on the same rows or cases, by the same labels."""
    if (per := other.schema.roles.per) and not pools:
        warn(
            f"The other model's promises are per {per!r}, and these scores are per row. To be "
            f"fair to it, add --per {shlex.quote(per)}."
        )
    again = Labelled(labelled.parts, labelled.settings, labelled.data, labelled.split)
    with quietly():
        raw, reviews = _graded(other, again.chunks(other.schema))
    first = labelled.observations[0]
    no_labels = np.full(len(first), UNLABELLED)
    observations = [first.with_labels(no_labels, len(each.scale)) for each in other.targets]
    own_pools = other.pools()
    for place, other_place in matches.items():
        observations[other_place] = labelled.observations[place]
        own_pools[other_place] = pools[place] if pools else own_pools[other_place]
    rows = Outcome.of(other, observations, other.decide(raw), reviews)
    _warn_of_the_rows(other, rows, "the other model")
    return rows.per_case(other, own_pools if pools else None)
