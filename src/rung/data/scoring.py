"""Scoring predictions that are already in a file, whoever made them."""

from pathlib import Path
from typing import Any

import pandas as pd

from rung._config import settings_of
from rung._errors import RungError
from rung._files import jsonable
from rung._settings import ScoreSettings
from rung.data import duplicates
from rung.data.scale import UNLABELLED, find_scale
from rung.metrics.evaluation import evaluation
from rung.reading.cells import keys
from rung.reading.tables import read_table


def score(
    data: str | Path | pd.DataFrame, truth: str, predicted: str, **settings: Any
) -> dict[str, Any]:
    """Compare two columns of labels. Keywords mirror the flags of `rung score`."""
    chosen: ScoreSettings = settings_of(ScoreSettings, settings)
    table = read_table(data, chosen, [truth, predicted])
    names = table.column(truth, "--truth"), table.column(predicted, "--predicted")
    ignored = (*chosen.ignore_label, *chosen.missing)
    scale, origin = find_scale([(table, name) for name in names], chosen.order, ignored)
    true, guessed = (scale.encode(table, name, ignored) for name in names)
    kept = true != UNLABELLED
    unanswered = kept & (guessed == UNLABELLED)
    if unanswered.any():
        raise RungError(
            f"{table.place(int(unanswered.argmax()), names[1])}: a labelled row has no prediction, "
            "and leaving it out would flatter the score. Fill it in or remove the row."
        )
    if not kept.any():
        raise RungError(f"{table.source} has no labels in {names[0]!r}. Check --truth.")
    groups = None
    if chosen.group:
        groups = duplicates.codes(keys(table.cells[table.column(chosen.group, "--group")]))[kept]
    result = evaluation(scale.levels, true[kept], guessed[kept], groups=groups)
    return dict(jsonable({**result, "order_from": origin, "skipped": int((~kept).sum())}))
