"""A column that names patients or the like, whose rows a split should keep together."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.schema import Rows, Schema
from rung.reading.columns import Column
from rung.reading.identifiers import is_named_as_id

_MOST_ROWS = 20_000
_FEWEST_ENTITIES = 20
_ENTITY_NAME = (
    r"(?i)(mrn|\bpid|patient|subject|person|participant|customer|client|user|company)\W?(no|nr)?$"
)
_CODE_NAME = r"(?i)(^|[\W_])(code|number|no|nr|key)$"


def repeating_entity(
    schema: Schema, left_out: Sequence[Column], rows: Rows, labels: Array
) -> list[str]:
    """A warning about the column with many values, each in a few rows, whose rows agree most."""
    if schema.group:
        return []
    columns = [*left_out, *(schema.table_columns if schema.has_several_inputs else schema.inputs)]
    table, labels = rows.chunk.table.take(slice(_MOST_ROWS)), labels[:_MOST_ROWS]
    found = []
    for column in columns:
        is_named = is_named_as_id(column.name) or bool(re.search(_ENTITY_NAME, column.name))
        may_be_code = column.kind != "number" or re.search(_CODE_NAME, column.name)
        if (is_named or may_be_code) and column.kind not in ("image", "vector", "date"):
            values = table.keys(column.name)
            filled = (values != "").to_numpy()
            count, total = values[filled].nunique(), int(filled.sum())
            is_many = count >= 10 if is_named else count >= max(_FEWEST_ENTITIES, total / 30)
            if is_many and total >= 1.2 * count:
                agreement = _agreement(pd.factorize(values[filled])[0], labels[filled])
                if agreement > (0.1 if is_named else 0.3) or column.kind == "identifier":
                    found.append((is_named, round(agreement, 2), count, total, column.name))
    return [
        f"The column {name!r} has {count} different values in {total} rows. If each is one case, "
        f"such as a patient or a company, pass --group {shlex.quote(name)}, or else its rows fall "
        "on both sides of a split, which flatters held-out results."
        for *_, count, total, name in sorted(found)[-1:]
    ]


def _agreement(entities: Array, labels: Array) -> float:
    """The share of the labels' variance that lies between entities, beyond chance."""
    means = np.bincount(entities, labels) / np.bincount(entities)
    within = np.square(labels - means[entities]).sum() / (len(labels) - len(means))
    return float(1 - within / labels.var()) if labels.var() else 0.0
