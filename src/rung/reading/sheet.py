"""One sheet of a workbook, as its few filled cells among a billion empty ones."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

Filled = tuple[int, dict[int, Any]]  # A row's place, and its values by their places, all from 0.


class StrayCells(ValueError):
    """A sheet has cells that cannot be part of its table."""


class Range(NamedTuple):
    """A block of cells, counted from 0, without the row and column at which it stops."""

    top: int
    bottom: int
    left: int
    right: int


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    rows: Callable[[], Iterable[Filled]]
    merged: Callable[[], Iterable[Range]]


def cell_name(row: int, column: int) -> str:
    """As a spreadsheet shows it, such as AB12."""
    letters = ""
    column += 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"
