"""Scoring predictions that are already in a file, whoever made them."""

from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, warn
from rung._core.jsonable import jsonable
from rung._core.results import Evaluation
from rung._settings import ReadSettings, ScoreSettings, pick
from rung._settings.config import settings_of
from rung._settings.keywords import ScoreKeywords, documented
from rung.data.annotations import with_labels_in
from rung.data.rater_scales import require_one_range
from rung.data.roles import Roles
from rung.data.sources import Chunk, chunks
from rung.decisions.scored import Decisions, Scored
from rung.evaluation.context import add_context
from rung.evaluation.predicted import grades_in, probabilities_in, unrounded_metrics
from rung.evaluation.scores import evaluation
from rung.evaluation.subgroups import add_subgroups
from rung.metrics.confusion import RATER_METRICS
from rung.reading.cells import key
from rung.reading.subgroups import column_of, subgroups_in
from rung.reading.table import joined
from rung.report.evaluated import reported
from rung.scales.labels import label_columns
from rung.scales.ordering import find_scale
from rung.scales.scale import UNLABELLED


@documented(ScoreSettings)
def score(
    data: str | Path | pd.DataFrame,
    truth: str,
    predicted: str | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    **settings: Unpack[ScoreKeywords],
) -> Evaluation:
    """Compare true labels with anyone's predictions or probabilities, or with a second rater's.

    Args:
        data: A table file or a DataFrame.
        truth: The name of the column of true labels. They give the scale, unless `order` does.
        predicted: The name of the column of predicted labels. Fractions are rounded to a level.
            Without it, a grade is the median of the `probabilities`.
        out: A folder for `report.html` and `evaluation.json`.
        overwrite: Replace an earlier result in `out`.
        **settings: The flags of `rung score`.

    Returns:
        What `rung score --json` prints: the `metrics`, their 95% `intervals`, the `confusion`
        matrix, each level's recall in `grades`, and sensitivity and specificity in `cuts`.

    Examples:
        >>> table = pd.DataFrame({"truth": [1, 2, 3, 3], "guess": [1, 2, 2, 3]})
        >>> rung.score(table, "truth", "guess")["metrics"]["mae"]
        0.25
    """
    chosen: ScoreSettings = settings_of(ScoreSettings, settings)
    if not (predicted or chosen.probabilities):
        raise RungError("Name what to score, with --predicted or --probabilities.")
    return reported(partial(_scores, data, truth, predicted, chosen), data, out, overwrite)


def _scores(data: Any, truth: str, predicted: str | None, settings: ScoreSettings) -> Evaluation:
    chunk, roles = _read(data, truth, predicted, settings)
    table = chunk.table
    names = [table.column(truth, "--truth")]
    names += [table.column(predicted, "--predicted")] if predicted else []
    ignored = (*settings.ignore_label, *settings.missing)
    columns = label_columns([(table, name) for name in names], ignored, settings)
    if predicted and settings.order is None:
        require_one_range(columns)
    scale, origin, warnings = find_scale(columns[:1], settings.order)
    for message in warnings:
        warn(message)
    true = scale.encode(columns[0])
    if predicted:
        true = _without_excused(true, table.keys(names[1]).isin(set(map(key, ignored))).to_numpy())
    selection = roles.select(chunk, true[:, None], settings)
    if selection.weightless and not len(selection.rows):
        raise RungError(f"{table.source}: every weight in {roles.weights!r} is 0. Check --weights.")
    if not len(selection.rows):
        raise RungError(f"{table.source} has no labels in {names[0]!r}. Check --truth.")

    labelled = table.take(selection.rows)
    observations = roles.observations([selection], len(scale))
    probs = probabilities_in(labelled, observations.labels, scale, settings)
    numbers = None
    if predicted:
        grades, numbers = grades_in(columns[1], selection.rows, scale)
    else:
        grades = (probs.cumsum(1)[:, :-1] < 0.5).sum(1)
    scored = Scored(observations, Decisions(probs, grades))
    result = evaluation(scored, scale.levels, RATER_METRICS)
    subgroups = {
        column_of(labelled, request)[0]: subgroups_in(labelled, request, settings)
        for request in labelled.listed(settings.by)
    }
    add_subgroups(result, scored, subgroups)
    add_context(result, scored, scale.levels)
    if numbers is not None:
        result["unrounded"] = unrounded_metrics(observations, scale, numbers)
    result["order_from"] = origin
    result["skipped"] = selection.skipped
    return cast(Evaluation, jsonable(result))


def _read(
    data: Any, truth: str, predicted: str | None, settings: ScoreSettings
) -> tuple[Chunk, Roles]:
    expected = [truth, *filter(None, [predicted]), *(settings.probabilities or ())]
    reading = pick(ReadSettings, settings.model_dump())
    chunk = Chunk(joined(chunk.table for chunk in chunks(data, reading, expected)))
    if predicted:
        chunk = with_labels_in(chunk, predicted, settings.order or ())
    if chunk.table.lists_ratings:
        raise RungError(
            f"{chunk.table.source}: {predicted!r} lists several labels. Give each row one."
        )
    chunk = with_labels_in(chunk, truth, settings.order or ())
    roles = Roles().with_flags(chunk.table, settings)
    chunk = roles.written_out(chunk, settings)
    split = chunk.table.find("split")
    is_apart = "split" in map(key, settings.by)
    if split and not is_apart and {"valid", "test"} <= set(chunk.table.keys(split)):
        warn("Validation and test rows are scored together. --by split scores each.")
    return chunk, roles


def _without_excused(true: Array, is_ignored: Array) -> Array:
    is_excused = is_ignored & (true != UNLABELLED)
    if is_excused.any():
        warn(
            f"Left out {counted(int(is_excused.sum()), 'row')} whose prediction is ignored. If "
            "those were the hard ones, the score is too good."
        )
    return np.where(is_excused, UNLABELLED, true)
