"""Cells of labels that hold lists: `["mild"]`, `[{"rating": 3}]` or `2, 3, 3`."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from rung.reading.cells import MISSING, cell_text, key
from rung.reading.label_studio import ANSWERS

_NUMBER = r"-?\d+(?:\.\d+)?"
# With one bare comma, it would be a decimal.
_NUMBERS = re.compile(rf"{_NUMBER}(?:(?:(?:, +|\s*[;|]\s*){_NUMBER})+|(?:,{_NUMBER}){{2,}})")
_LONGEST = 10_000
_LISTS = (list, tuple, np.ndarray, dict)


class SeveralFields(ValueError):
    """A cell holds records, and any of these fields could be the label."""


def entries_in(column: pd.Series, levels: Collection[object] = ()) -> list[list[str]] | None:
    """Each cell's entries, or None if the cells are labels themselves, as any of `levels` is."""
    if column.dtype.kind in "biufM" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if column.dtype == object and any(isinstance(cell, _LISTS) for cell in column):
        return [_entries(cell) for cell in column]
    places, texts = pd.factorize(column)
    filled = [text for text in map(cell_text, texts) if key(text) not in MISSING]
    if not set(map(key, levels)).isdisjoint(key(text) for text in filled if _written(text)):
        return None
    if not _are_lists(filled):
        return None
    distinct = [_entries(_written(text) or text) for text in map(cell_text, texts)]
    return [distinct[place] if place >= 0 else [] for place in places]


def _are_lists(texts: list[str]) -> bool:
    lists = []
    for text in texts:
        if written := _written(text):
            lists.append(written[0])
        elif re.match(r"\s*[\[(]|[^,]*\d,\d", text):  # A band such as (0, 5], or a decimal.
            return False
    return bool(lists) and not _are_bands(lists)


def _are_bands(lists: list[Any]) -> bool:
    """Whether they are pairs such as [0, 9] and [10, 19], of which no two overlap."""
    with suppress(TypeError, ValueError):
        ends = np.array(sorted([float(low), float(high)] for low, high in lists))
        return len(ends) > 1 and (np.diff(ends.ravel()) >= 0).all() and np.diff(ends).all()  # type: ignore[return-value]
    return False


def _written(text: str) -> tuple[Any] | None:
    """The list or record that a text spells, if it spells one."""
    text = text.strip()
    if _NUMBERS.fullmatch(text):
        return (re.findall(_NUMBER, text),)
    if text[:1] + text[-1:] in ("[]", "{}") and len(text) < _LONGEST:
        for parse in (json.loads, ast.literal_eval):  # pandas writes a list as Python does.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return (parse(text),)
    return None


def _entries(cell: Any) -> list[str]:
    if isinstance(cell, dict):
        answers = [cell[name] for name in ANSWERS if name in cell] or list(cell.values())
        if len(answers) > 1:
            raise SeveralFields(*cell)
        return _entries(answers)
    if isinstance(cell, _LISTS):
        return [entry for item in cell for entry in _entries(item)]
    return [cell_text(cell)]
