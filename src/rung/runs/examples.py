"""The rows that the report shows: the top of the list of doubtful labels."""

from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import listing
from rung.data.dataset import Dataset
from rung.grading import explaining
from rung.runs.suspects import Suspects
from rung.runs.trained import Trained

_EXAMPLES = 9
_COLUMNS = 5
_MOST_EXPLAINED_COLUMNS = 200


def doubtful_examples(
    dataset: Dataset, trained: Trained, suspects: Suspects, explain: bool
) -> list[dict[str, Any]]:
    true, scores = dataset.labels[suspects.rows], suspects.table["score"].to_numpy()
    places = np.flatnonzero((suspects.grades != true) & (scores > 0))
    is_first = ~pd.Series(dataset.firsts[suspects.rows[places]]).duplicated().to_numpy()
    places = places[is_first][:_EXAMPLES]
    parts, rows = trained.parts, suspects.rows[places]
    heat, shown = parts.predictor.heat if explain else None, []
    for place, row, names in zip(
        places, rows, _main_columns(dataset, trained, rows, explain), strict=True
    ):
        cells = dataset.inputs.iloc[row][names].astype(object)
        for name in dataset.spellings.keys() & names:
            cells[name] = dataset.spellings[name].get(cells[name], cells[name])
        shown.append(
            {
                "id": dataset.name_of(row) + _ratings_of(dataset, row),
                "split": suspects.table["split"].iloc[place],
                "source": dataset.source_of(row),
                "truth": true[place],
                "prediction": suspects.grades[place],
                "probability_of_truth": suspects.probs[place, true[place]],
                "review": suspects.table["review"].iloc[place],
                **parts.preprocessing.example(cells, heat),
            }
        )
    return shown


def _ratings_of(dataset: Dataset, row: int) -> str:
    if not dataset.roles.has_ratings:
        return ""
    ratings = dataset.observations
    is_own = (ratings.items == ratings.items[row]) & ratings.is_labelled
    return f", rated {listing(dataset.scale.labels(np.sort(ratings.labels[is_own])))}"


def _main_columns(
    dataset: Dataset, trained: Trained, rows: Array, explain: bool
) -> list[list[str]]:
    """For each row, its texts and images, and the table's columns that mattered the most."""
    names = [each.name for each in dataset.schema.table_columns if each.kind != "vector"]
    sizes = np.zeros((len(rows), len(names)))
    if explain and sizes.size and len(names) <= _MOST_EXPLAINED_COLUMNS:
        sizes = (
            explaining.contributions(trained.top, trained.dataset.inputs.iloc[rows])[0][names]
            .abs()
            .to_numpy()
        )
        sizes = sizes + sizes.mean(0)  # A weighty column matters even where its value is typical.
    encoded = [each.name for each in dataset.schema.encoded_columns]
    return [
        [*(names[place] for place in np.argsort(-own, kind="stable")[:_COLUMNS]), *encoded]
        for own in sizes
    ]
