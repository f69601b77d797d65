"""Scoring predictions that are already in a file, whoever made them."""

from pathlib import Path
from typing import Unpack, cast

import pandas as pd

from rung._core.errors import RungError, warn
from rung._core.jsonable import jsonable
from rung._core.results import Evaluation
from rung._settings import ScoreSettings
from rung._settings.config import settings_of
from rung._settings.keywords import ScoreKeywords, documented
from rung.data.judging import with_subgroups
from rung.evaluation.scores import evaluation
from rung.evaluation.subgroups import Graded
from rung.metrics.confusion import RATER_METRICS
from rung.reading.side_columns import groups_in, weights_in
from rung.reading.subgroups import column_of, subgroups_in
from rung.reading.tables import read_table
from rung.scales.labels import label_columns
from rung.scales.ordering import find_scale
from rung.scales.scale import UNLABELLED


@documented(ScoreSettings)
def score(
    data: str | Path | pd.DataFrame, truth: str, predicted: str, **settings: Unpack[ScoreKeywords]
) -> Evaluation:
    """Compare two columns of labels: true ones with anyone's predictions, or two raters'.

    Args:
        data: A table file or a DataFrame.
        truth: The name of the column of true labels.
        predicted: The name of the column of predicted labels.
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
    table = read_table(data, chosen, [truth, predicted])
    names = table.column(truth, "--truth"), table.column(predicted, "--predicted")
    ignored = (*chosen.ignore_label, *chosen.missing)
    columns = label_columns([(table, name) for name in names], ignored, chosen)
    scale, origin, warnings = find_scale(columns, chosen.order)
    for message in warnings:
        warn(message)
    true, guessed = map(scale.encode, columns)
    kept = true != UNLABELLED
    unanswered = kept & (guessed == UNLABELLED)
    if unanswered.any():
        raise RungError(
            f"{table.place(int(unanswered.argmax()), names[1])}: a labelled row has no prediction, "
            "and leaving it out would flatter the score. Fill it in or remove the row."
        )
    if not kept.any():
        raise RungError(f"{table.source} has no labels in {names[0]!r}. Check --truth.")
    labelled = table.take(kept)
    groups = groups_in(table, chosen.group)[kept] if chosen.group else None
    weights = weights_in(labelled, chosen.weights, chosen) if chosen.weights else None
    result = evaluation(
        scale.levels, true[kept], guessed[kept], groups=groups, weights=weights, names=RATER_METRICS
    )
    subgroups = {
        column_of(labelled, each)[0]: subgroups_in(labelled, each, chosen)
        for each in labelled.listed(chosen.by)
    }
    graded = Graded(true[kept], guessed[kept], len(scale), groups, weights)
    result = with_subgroups(result, graded, subgroups)
    return cast(
        Evaluation, jsonable({**result, "order_from": origin, "skipped": int((~kept).sum())})
    )
