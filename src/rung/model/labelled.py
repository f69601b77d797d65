"""Labelled data for a trained model, and the model's scores on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._settings import EvaluateSettings, LabelSettings
from rung.data.scale import UNLABELLED, Level
from rung.data.schema import Rows
from rung.decisions.decider import Decider, Decisions
from rung.metrics.evaluation import evaluation, referral_evaluation
from rung.model.cases import Cases
from rung.model.description import hash_of_labels
from rung.model.grading import graded, require_all
from rung.model.parts import Parts
from rung.reading.side_columns import cases_in, groups_in, weights_in
from rung.reading.table import Table, joined
from rung.review.reviewer import count_strange, source_warnings


@dataclass
class Labelled:
    """Labelled data for a trained model. Read its `chunks` before asking for anything else."""

    parts: Parts
    settings: LabelSettings
    skipped: int = 0
    _labels: list[Array] = field(default_factory=list)
    _sides: list[Table] = field(default_factory=list)  # The cells of the columns below.
    _names: dict[str, str] = field(default_factory=dict)

    def chunks(
        self, data: Any, split: Literal["first", "last"], per: str | None = None
    ) -> Iterator[Rows]:
        schema, settings, scale = self.parts.description.columns, self.settings, self.parts.scale
        whole_file = partial(schema.labelled_chunks, data, settings, split)
        reader = schema.column_reader(settings, whole_file)
        for chunk in whole_file():
            table = chunk.table
            given = {"group": settings.group, "weights": settings.weights, "per": per}
            saved = {"group": schema.group or chunk.group, "weights": schema.weights}
            self._names = {
                **{
                    role: found
                    for role, name in saved.items()
                    if name and (found := table.find(name))
                },
                **{role: table.column(name, f"--{role}") for role, name in given.items() if name},
            }
            encoded = scale.encode(schema.labels_in(chunk, settings, scale.levels))
            kept = encoded != UNLABELLED
            if (weighed := self._names.get("weights")) and kept.any():
                own = table.take(kept)
                kept[kept] = weights_in(own, weighed, settings, is_whole=False) > 0
            self.skipped += int((~kept).sum())
            if kept.any():
                table = table.take(kept)
                self._labels.append(encoded[kept])
                self._sides.append(table.with_cells(table.cells[list({*self._names.values()})]))
                yield schema.rows(replace(chunk, table=table), settings, reader)
        for note in table.notes:
            say(note)
        if not self._labels:
            weight, flag = (" with a weight above 0", " and --weights") if weighed else ("", "")
            raise RungError(f"{table.source} has no labelled rows{weight}. Check --target{flag}.")
        if "weights" in self._names and not settings.weights:
            say(f"Rows are weighted by {self._names['weights']!r}, as in training.")

    @cached_property
    def labels(self) -> Array:
        return np.concatenate(self._labels)

    @cached_property
    def groups(self) -> Array | None:
        name = self._names.get("group")
        return groups_in(joined(self._sides), name) if name else None

    @cached_property
    def weights(self) -> Array | None:
        name = self._names.get("weights")
        return weights_in(joined(self._sides), name, self.settings) if name else None

    def cases(self, pool: str | None) -> Cases:
        return Cases(cases_in(joined(self._sides), self._names["per"]), pool or "highest")


def scores(
    levels: Sequence[Level],
    decider: Decider,
    true: Array,
    decided: Decisions,
    reviews: Array | None,
    groups: Array | None,
    weights: Array | None,
) -> dict[str, Any]:
    result = evaluation(
        levels, true, decided.grades, decided.probs, groups, decided.bounds, weights
    )
    if decider.referral and decided.refer is not None:
        level = decider.referral.at_least
        measured = referral_evaluation(true >= level, decided.refer, groups)
        result["refer"] = {
            "at_least": levels[level],
            "asked": decider.referral.sensitivity,
            **measured,
        }
    if reviews is not None:
        result["review"] = {"rows": int((reviews != "").sum()), "share": (reviews != "").mean()}
    return result


def evaluate(parts: Parts, data: Any, settings: EvaluateSettings) -> dict[str, Any]:
    description, labelled, raws, reasons = parts.description, Labelled(parts, settings), [], []
    for rows in labelled.chunks(data, "last", settings.per):
        chunk = graded(parts, rows)
        require_all(chunk.problems)
        raws.append(chunk.raw)
        if chunk.reviews is not None:
            reasons.append(chunk.reviews)
    true, groups, weights = labelled.labels, labelled.groups, labelled.weights
    raw, reviews = np.concatenate(raws), np.concatenate(reasons) if reasons else None
    seen = {description.training_labels: "trained", description.calibration_labels: "calibrated"}
    if verb := seen.get(hash_of_labels(true)):
        warn(
            f"This looks like the data that the model was {verb} on, so these results are too "
            "good. Give new data, or see the results that were printed then."
        )
    if reviews is not None:
        for message in source_warnings(count_strange(reviews), len(true)):
            warn(message)
    decider = description.decisions
    if settings.per:
        cases = labelled.cases(settings.pool)
        true, decided = cases.labels(true), cases.decide(decider, raw, np.ones(len(raw), bool))[0]
        groups = None if groups is None else groups[cases.first_rows]
        weights = None if weights is None else cases.mean(weights)
        reviews = None if reviews is None else cases.reasons(reviews)
    else:
        decided = decider.decide(raw)
    result = scores(description.levels, decider, true, decided, reviews, groups, weights)
    return {**result, "skipped": labelled.skipped, "rule": decider.rule}
