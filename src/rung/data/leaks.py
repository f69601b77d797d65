"""Columns that would make a model look better than it is."""

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rung._arrays import Array
from rung.data.schema import Rows, Schema
from rung.reading.cells import keys
from rung.reading.columns import Column

_MOST_ROWS = 20_000
_FEWEST_ENTITIES = 20
_ENTITY_NAME = r"(?i)(patient|subject|person|participant|customer|client|user|company)\W?(no|nr)?$"


def leaks(schema: Schema, left_out: Sequence[Column], rows: Rows, labels: Array) -> list[str]:
    """Warnings about the training rows."""
    found = list(_copies_of_target(schema, rows, labels)) if schema.kind == "table" else []
    if not schema.group:
        found += _repeating_entity([*left_out, *schema.inputs], rows, labels)
    return found


def _copies_of_target(schema: Schema, rows: Rows, labels: Array) -> Iterator[str]:
    # Shuffled, or else a file that is sorted by its label would decide the ties below.
    sample = np.random.default_rng(0).permutation(len(labels))[: _MOST_ROWS // 4]
    labels = labels[sample]
    minority = len(labels) - np.bincount(labels).max()
    for column in schema.inputs if minority >= 10 else ():
        if column.kind in ("number", "category"):
            values = rows.inputs[column.name].iloc[sample].to_numpy()
            misses = _misses_by_value(values, labels)
            if column.kind == "number":
                misses = min(misses, _misses_by_rank(values, labels))
            if misses <= 0.02 * minority:
                yield (
                    f"The column {column.name!r} alone gives the label in "
                    f"{1 - misses / len(labels):.0%} of the rows. If it is not known until the "
                    f"label is, pass --drop {shlex.quote(column.name)}."
                )


def _misses_by_value(values: Array, labels: Array) -> int:
    """The rows whose label is not the commonest one of their value, if there are few values."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    if len(distinct) > min(len(labels) / 5, 3 * (labels.max() + 1)):
        return len(labels)
    counts = np.zeros((len(distinct), labels.max() + 1), int)
    np.add.at(counts, (codes, labels), 1)
    return int(len(labels) - counts.max(1).sum())


def _misses_by_rank(values: Array, labels: Array) -> int:
    """The rows whose label is out of place when they are sorted by the value."""
    by_value, in_order = labels[values.argsort(kind="stable")], np.sort(labels)
    return int(min((by_value != in_order).sum(), (by_value != in_order[::-1]).sum()))


def _repeating_entity(columns: list[Column], rows: Rows, labels: Array) -> list[str]:
    """The column with many values, each in a few rows, whose rows agree the most."""
    cells, labels = rows.chunk.table.cells.iloc[:_MOST_ROWS], labels[:_MOST_ROWS]
    found = []
    for column in columns:
        is_named = column.kind == "identifier" or bool(re.search(_ENTITY_NAME, column.name))
        if is_named or column.kind == "category" or column.name not in rows.inputs:
            values = keys(cells[column.name]) if column.kind != "image" else pd.Series(dtype="str")
            filled = (values != "").to_numpy()
            count, total = values[filled].nunique(), int(filled.sum())
            if count >= _FEWEST_ENTITIES and 1.2 * count <= total <= 30 * count:
                agreement = _agreement(pd.factorize(values[filled])[0], labels[filled])
                if agreement > 0.3 or is_named:
                    found.append((is_named, round(agreement, 2), count, total, column.name))
    return [
        f"The column {name!r} has {count} different values in {total} rows. If each is one case, "
        f"such as a patient or a company, pass --group {shlex.quote(name)}, or else its rows fall "
        "on both sides of a split and flatter the test."
        for *_, count, total, name in sorted(found)[-1:]
    ]


def _agreement(entities: Array, labels: Array) -> float:
    """The share of the labels' variance that lies between entities, beyond chance."""
    means = np.bincount(entities, labels) / np.bincount(entities)
    within = np.square(labels - means[entities]).sum() / (len(labels) - len(means))
    return float(1 - within / labels.var()) if labels.var() else 0.0
