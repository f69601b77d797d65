"""Columns whose role is evident: one that names the patient, and one that names the split."""

import re
import shlex
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung.data.folders import splits_of
from rung.reading.cells import as_text, codes_of, key, keys
from rung.reading.columns import Column
from rung.reading.identifiers import is_named_as_id
from rung.reading.table import Table

_MOST_ROWS = 20_000
_FEWEST_NAMED, _FEWEST_UNNAMED = 10, 20  # Entities, by whether the column's name tells of them.
_MOST_ROWS_OF_ONE = 30  # On average, in a column whose name tells nothing.
_LEAST_REPEATS = 1.2
_FEWEST_ROWS_OF_A_CODE = 5  # On average.
# Shares of the labels' variance that lie between entities.
_SOME_AGREEMENT, _CLEAR_AGREEMENT, _STRONG_AGREEMENT = 0.1, 0.3, 0.6
_SUFFIX = r"[\W_]*(id|no|nr|num|number|code|key|name|ref)?$"
_ENTITY_NAME = re.compile(
    r"(?i)^id$|(mrn|(^|[\W_])(pid|pat|pt|subj|firm)|patient|subject|person|participant|respondent"
    r"|customer|client|user|company|issuer|borrower|ticker)" + _SUFFIX
)
_CODE_NAME = re.compile(r"(?i)(^|[\W_])(code|number|no|nr|key)$")
# Such a value decides the label too, and new rows will have it again.
_LASTING_NAME = re.compile(
    r"(?i)zip|post|city|town|district|county|region|country|state|area|neighbo|product|item|sku"
    r"|brand|model|categor|type|class|diagnos|icd"
)
_PERSON_NAME = re.compile(r"(?i)((full|last|family|sur)[ _]?)?name")
_MOST_NAME_COLUMNS = 3
_MOST_SPLIT_WORDS = 8  # With their spellings, and the empty cell.


class Entity(NamedTuple):
    """A column with many values, each in a few rows."""

    name: str
    is_evident: bool  # That each value is a patient, a company or the like.
    values: int
    rows: int

    def note(self) -> str:
        return (
            f"The column {self.name!r} has {self.values} different values in {self.rows} rows, so "
            "each is taken to be one patient, company or the like. Its rows stay on one side of "
            "every split, and it is no input. --group none splits by rows."
        )

    def warning(self) -> str:
        return (
            f"The column {self.name!r} has {self.values} different values in {self.rows} rows. If "
            f"each is one case, such as a patient or a company, pass --group "
            f"{shlex.quote(self.name)}, or else its rows fall on both sides of a split, which "
            "flatters held-out results."
        )


def names_entity(name: str) -> bool:
    return bool(_ENTITY_NAME.search(name))


def find_entities(table: Table, columns: Sequence[Column], labels: Array) -> list[Entity]:
    """The likeliest first. `labels` has an entry for each row, which is negative if it has none."""
    rows = np.flatnonzero(labels >= 0)[:_MOST_ROWS]
    sample = table.take(rows)
    ranked = []
    for column in columns:
        is_entity = names_entity(column.name)
        is_named = is_entity or is_named_as_id(column.name)
        may_be_code = column.kind != "number" or _CODE_NAME.search(column.name)
        if column.kind in ("image", "vector", "date") or not (is_named or may_be_code):
            continue
        if column.kind == "identifier" and sample.is_unique(column.name):
            continue
        values = sample.keys(column.name)
        is_filled = (values != "").to_numpy()
        entities = pd.factorize(values[is_filled])[0]
        count = int(entities.max(initial=-1)) + 1
        total = len(entities)
        fewest = _FEWEST_NAMED if is_named else max(_FEWEST_UNNAMED, total / _MOST_ROWS_OF_ONE)
        is_repeated = total > count if is_entity else total >= _LEAST_REPEATS * count
        if count < fewest or not is_repeated:
            continue
        agreement = _agreement(entities, labels[rows][is_filled])
        is_evident = _is_evident(column, values[is_filled], agreement)
        is_likely = agreement > (_SOME_AGREEMENT if is_named else _CLEAR_AGREEMENT)
        is_lasting = _LASTING_NAME.search(column.name) and total >= _FEWEST_ROWS_OF_A_CODE * count
        if is_lasting and not is_entity and agreement <= _STRONG_AGREEMENT:
            continue  # New rows will have the same products and places, so nothing leaks.
        if is_evident or is_likely or column.kind == "identifier":
            rank = is_evident, is_entity, is_named, round(agreement, 2), count
            ranked.append((rank, Entity(column.name, is_evident, count, total)))
    return [entity for _, entity in sorted(ranked, reverse=True)]


def recurring_codes(table: Table, columns: Sequence[Column]) -> list[str]:
    """The columns that look like identifiers, but name what many rows share, such as a product."""
    names = (each.name for each in columns if each.kind == "identifier")
    return [
        name
        for name in names
        if _LASTING_NAME.search(name) or not is_named_as_id(name)
        if not (names_entity(name) or _PERSON_NAME.fullmatch(name))
        if _FEWEST_ROWS_OF_A_CODE * table.cells[name].nunique() <= table.cells[name].count()
    ]


def _is_evident(column: Column, values: pd.Series, agreement: float) -> bool:
    if names_entity(column.name):
        if column.kind == "number" and not values.str.fullmatch(r"\d+").all():
            return False  # A measure, such as the cost for each patient.
        is_coded = column.kind != "number" and values.str.contains(r"\d").all()
        if is_coded or column.kind == "identifier":
            return True
        # A few words, such as a school's subjects, may well be categories.
        is_few_words = column.kind != "number" and values.nunique() < _FEWEST_UNNAMED
        return not is_few_words and (agreement > _SOME_AGREEMENT or _is_in_runs(values))
    if _LASTING_NAME.search(column.name) or column.kind == "text":
        return False
    return agreement > (_CLEAR_AGREEMENT if column.kind == "identifier" else _STRONG_AGREEMENT)


def _is_in_runs(values: pd.Series) -> bool:
    """Whether the rows of each value follow each other, as a patient's visits do."""
    return bool((values != values.shift(fill_value="")).sum() == values.nunique())


def _agreement(entities: Array, labels: Array) -> float:
    """The share of the labels' variance that lies between entities, beyond chance."""
    means = np.bincount(entities, labels) / np.bincount(entities)
    within = np.square(labels - means[entities]).sum() / (len(labels) - len(means))
    return float(1 - within / labels.var()) if labels.var() else 0.0


def split_column(table: Table, taken: Collection[str]) -> str | None:
    """The column that says of each row whether it is for training, validation or the test."""
    for name, cells in table.cells.items():
        # The first rows rule out nearly every column, at no cost.
        if name in taken or cells.dtype.kind in "biufM" or _splits_named(cells.iloc[:50]) is None:
            continue
        splits = _splits_named(cells) or set()
        if "train" in splits and len(splits) > 1:
            return str(name)
    return None


def _splits_named(cells: pd.Series) -> set[str] | None:
    """None if any cell says something else."""
    if cells.dtype == object and not all(isinstance(cell, str) for cell in cells.dropna()):
        return None
    texts = as_text(cells).unique()
    if len(texts) > _MOST_SPLIT_WORDS:
        return None
    splits = splits_of([word for word in map(key, texts) if word])
    return set(filter(None, splits)) if all(splits) else None


class People:
    """Each row's person, by the finest random intercept or column that is named as for people."""

    def __init__(self, tables: Sequence[Table], groupings: Sequence[str]) -> None:
        names = tables[0].names
        named = [name for name in names if names_entity(name) or _PERSON_NAME.fullmatch(name)]
        self._columns = [
            [table.cells[table.column(name, "its people")] for table in tables]
            for name in (*groupings, *named[:_MOST_NAME_COLUMNS])
            if all(table.find(name) for table in tables)
        ]

    @cached_property
    def codes(self) -> Array | None:
        """Found only when a fit asks, since it takes seconds for a million identifiers."""
        finest, most = None, 0
        for parts in self._columns:
            codes = codes_of(pd.concat(map(keys, parts)))
            count = int(np.count_nonzero(np.bincount(codes)))
            if _FEWEST_NAMED <= count < len(codes) and count > most:
                finest, most = codes, count
        return finest
