"""The rows that the report shows: the top of the list of doubtful labels."""

from typing import Any

import numpy as np

from rung.data.dataset import Dataset
from rung.model import explaining
from rung.model.parts import Parts
from rung.runs.suspects import Suspects

_EXAMPLES = 9
_COLUMNS = 5
_MOST_EXPLAINED_COLUMNS = 200


def doubtful_examples(
    dataset: Dataset, parts: Parts, suspects: Suspects, explain: bool
) -> list[dict[str, Any]]:
    true, scores = dataset.labels[suspects.rows], suspects.table["score"].to_numpy()
    places = np.flatnonzero((suspects.grades != true) & (scores > 0))[:_EXAMPLES]
    inputs, heat = (
        dataset.inputs.iloc[suspects.rows[places]],
        parts.predictor.heat if explain else None,
    )
    rows = [row for _, row in inputs.iterrows()]
    if dataset.schema.kind == "table" and rows:
        names = np.array([column.name for column in dataset.schema.inputs])
        sizes = np.zeros((len(rows), len(names)))
        if explain and len(names) <= _MOST_EXPLAINED_COLUMNS:
            sizes = explaining.contributions(parts, inputs).abs().to_numpy()
        for index, own in enumerate(sizes):
            row, spellings = rows[index], dataset.spellings
            shown = [name for name in names[np.argsort(-own, kind="stable")] if name in row]
            rows[index] = row[shown[:_COLUMNS]].astype(object)
            for name in spellings.keys() & shown[:_COLUMNS]:
                rows[index][name] = spellings[name].get(row[name], row[name])
    return [
        {
            "id": f"{dataset.ids.name} {dataset.ids[suspects.rows[place]]}",
            "truth": true[place],
            "prediction": suspects.grades[place],
            "probability_of_truth": suspects.probs[place, true[place]],
            "review": suspects.table["review"].iloc[place],
            **parts.preprocessing.example(row, heat),
        }
        for place, row in zip(places, rows, strict=True)
    ]
