"""Columns that would make a model look better than it is."""

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rung._arrays import Array
from rung.data.schema import Rows, Schema
from rung.reading.cells import keys
from rung.reading.columns import Column, is_named_as_id

_MOST_ROWS = 20_000
_FEWEST_ENTITIES = 20
_ENTITY_NAME = (
    r"(?i)(mrn|\bpid|patient|subject|person|participant|customer|client|user|company)\W?(no|nr)?$"
)
_CODE_NAME = r"(?i)(^|[\W_])(code|number|no|nr|key)$"


def leaks(schema: Schema, left_out: Sequence[Column], rows: Rows, labels: Array) -> list[str]:
    """Warnings about the training rows."""
    found = list(_copies_of_target(schema, rows, labels)) if schema.table_columns else []
    if not schema.group:
        found += _repeating_entity(
            [*left_out, *(schema.table_columns if schema.kind == "mixed" else schema.inputs)],
            rows,
            labels,
        )
    return found


def _copies_of_target(schema: Schema, rows: Rows, labels: Array) -> Iterator[str]:
    # Shuffled, or else a file that is sorted by its label would decide the ties below.
    sample = np.random.default_rng(0).permutation(len(labels))[: _MOST_ROWS // 4]
    for column in (each for each in schema.inputs if each.kind in ("number", "category")):
        values = rows.inputs[column.name].iloc[sample]
        filled = (values.notna() & (values != "")).to_numpy()
        values, known = values.to_numpy()[filled], labels[sample][filled]
        minority = len(known) - np.bincount(known).max(initial=0)
        if minority >= 10:
            misses = _misses_by_value(values, known)
            if column.kind == "number":
                misses = min(misses, _misses_by_rank(values, known))
            if misses <= 0.02 * minority:
                yield (
                    f"The column {column.name!r} alone gives the label in "
                    f"{(len(known) - misses) / len(sample):.0%} of the rows. If it is not known "
                    f"until the label is, pass --drop {shlex.quote(column.name)}."
                )


def _misses_by_value(values: Array, labels: Array) -> int:
    """The rows whose label is not the commonest one of their value, if there are few values."""
    codes, distinct = pd.factorize(values)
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
        is_named = is_named_as_id(column.name) or bool(re.search(_ENTITY_NAME, column.name))
        may_be_code = column.kind != "number" or re.search(_CODE_NAME, column.name)
        if (is_named or may_be_code) and column.kind not in ("image", "vector", "date"):
            values = keys(cells[column.name])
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
        "on both sides of a split and flatter the test."
        for *_, count, total, name in sorted(found)[-1:]
    ]


def _agreement(entities: Array, labels: Array) -> float:
    """The share of the labels' variance that lies between entities, beyond chance."""
    means = np.bincount(entities, labels) / np.bincount(entities)
    within = np.square(labels - means[entities]).sum() / (len(labels) - len(means))
    return float(1 - within / labels.var()) if labels.var() else 0.0
