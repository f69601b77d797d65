"""Scoring predictions that are already in a file, whoever made them."""

from pathlib import Path
from typing import Unpack, cast

import numpy as np
import pandas as pd

from rung._core.errors import RungError, counted, warn
from rung._core.jsonable import jsonable
from rung._core.results import Evaluation
from rung._settings import ScoreSettings
from rung._settings.config import settings_of
from rung._settings.keywords import ScoreKeywords, documented
from rung.data.annotations import with_labels_in
from rung.data.rater_scales import scale_warnings
from rung.data.roles import Roles
from rung.data.sources import Chunk
from rung.decisions.scored import Scored
from rung.evaluation.scores import evaluation
from rung.evaluation.subgroups import add_subgroups
from rung.metrics.confusion import RATER_METRICS
from rung.reading.cells import key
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
    chunk = with_labels_in(Chunk(table), predicted, chosen.order or ())
    if chunk.table.lists_ratings:
        raise RungError(f"{table.source}: {predicted!r} lists several labels. Give each row one.")
    chunk = with_labels_in(chunk, truth, chosen.order or ())
    roles = Roles().with_flags(chunk.table, chosen)
    chunk = roles.written_out(chunk, chosen)
    table = chunk.table
    if (
        table.find("split")
        and "split" not in map(key, chosen.by)
        and {"valid", "test"} <= set(table.keys(table.column("split", "the split")))
    ):
        warn("Validation and test rows are scored together. --by split scores each.")
    names = table.column(truth, "--truth"), table.column(predicted, "--predicted")
    ignored = (*chosen.ignore_label, *chosen.missing)
    columns = label_columns([(table, name) for name in names], ignored, chosen)
    warnings = scale_warnings(columns, Roles(raters=names)) if chosen.order is None else []
    scale, origin, of_scale = find_scale(columns, chosen.order)
    for message in warnings + of_scale:
        warn(message)
    true, guessed = map(scale.encode, columns)
    is_excused = table.keys(names[1]).isin(set(map(key, ignored))).to_numpy() & (true != UNLABELLED)
    if is_excused.any():
        true = np.where(is_excused, UNLABELLED, true)
        warn(
            f"Left out {counted(int(is_excused.sum()), 'row')} whose prediction is ignored. If "
            "those were the hard ones, the score is too good."
        )
    selection = roles.select(chunk, true[:, None], chosen)
    unanswered = selection.rows[guessed[selection.rows] == UNLABELLED]
    if len(unanswered):
        raise RungError(
            f"{table.place(unanswered[0], names[1])}: a labelled row has no prediction, "
            "and leaving it out would flatter the score. Fill it in or remove the row."
        )
    if selection.weightless and not len(selection.rows):
        raise RungError(f"{table.source}: every weight in {roles.weights!r} is 0. Check --weights.")
    if not len(selection.rows):
        raise RungError(f"{table.source} has no labels in {names[0]!r}. Check --truth.")
    scored = Scored.of_grades(roles.observations([selection], len(scale)), guessed[selection.rows])
    result = evaluation(scored, scale.levels, RATER_METRICS)
    labelled = table.take(selection.rows)
    subgroups = {
        column_of(labelled, request)[0]: subgroups_in(labelled, request, chosen)
        for request in labelled.listed(chosen.by)
    }
    add_subgroups(result, scored, subgroups)
    result["order_from"] = origin
    result["skipped"] = selection.skipped
    return cast(Evaluation, jsonable(result))
