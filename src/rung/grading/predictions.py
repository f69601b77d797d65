"""Predictions as a table, and as CSV that is safe to open in a spreadsheet."""

from collections.abc import Collection
from typing import IO

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._disk.files import spreadsheet_text
from rung.decisions.decider import Decider, Decisions
from rung.decisions.rules import expected_index
from rung.review.base import IN_DOUBT
from rung.scales.scale import Scale

# An identifier with one of these names becomes `id`.
_OWN_COLUMNS = ("prediction", "expected", "lower", "upper", "error", "split", "truth")


def expected_level(scale: Scale, probs: Array) -> Array:
    """The mean label where labels are numbers, and else the mean position from 0."""
    is_worded = isinstance(scale.levels[0], str)
    return expected_index(probs) if is_worded else np.asarray(probs @ np.array(scale.levels))


def with_handed_over(reviews: Array | None, decider: Decider, decided: Decisions) -> Array | None:
    """The reviews, with a further reason in the rows that `--hand-over` takes."""
    if reviews is None or not decider.hand_over:
        return reviews
    reasons, places = reviews.copy(), np.flatnonzero(decider.hand_over.takes(decided))
    reasons[places] = [f"{each}; {IN_DOUBT}" if each else IN_DOUBT for each in reviews[places]]
    return reasons


def prediction_columns(
    scale: Scale, decided: Decisions, reviews: Array | None, problems: Array | None
) -> dict[str, Array]:
    columns = {
        "prediction": scale.labels(decided.grades),
        "expected": expected_level(scale, decided.probs),
        **{f"p_{level}": decided.probs[:, index] for index, level in enumerate(scale.levels)},
    }
    if decided.bounds is not None:
        columns["lower"], columns["upper"] = map(scale.labels, decided.bounds)
    optional = {"error": problems, "review": reviews, "refer": decided.refer}
    optional["doubt"] = decided.doubt
    return columns | {name: each for name, each in optional.items() if each is not None}


def identifier_name(name: str, columns: Collection[str]) -> str:
    return "id" if name in _OWN_COLUMNS or name in columns else name


def prediction_table(
    ids: pd.Series,
    scale: Scale,
    decided: Decisions,
    reviews: Array | None,
    problems: Array | None = None,
) -> pd.DataFrame:
    return table_of(ids, prediction_columns(scale, decided, reviews, problems))


def table_of(ids: pd.Series, columns: dict[str, Array]) -> pd.DataFrame:
    """A row that has an `error` has nothing else but its identifier and `review`."""
    table = pd.DataFrame(columns)
    if "error" in columns and (failed := columns["error"] != "").any():
        exact = [name for name in table if name.endswith(("prediction", "lower", "upper", "refer"))]
        table = table.astype(dict.fromkeys(exact, object))
        table.loc[failed, table.columns.difference(["error", "review"])] = np.nan
    table.insert(0, identifier_name(str(ids.name), columns), ids.to_numpy())
    return table


def failed_rows(table: pd.DataFrame) -> int:
    """How many rows have no grade. The first grade follows the identifier."""
    return int(table.iloc[:, 1].isna().sum())


def write_csv(table: pd.DataFrame, file: IO[str], header: bool = True) -> None:
    safe, is_own = {}, True
    for name, column in table.items():
        if is_own and (name in ("expected", "doubt") or str(name).startswith("p_")):
            column = column.round(8) if pd.api.types.is_float_dtype(column) else column
        is_own = is_own and name != "doubt"  # The user's own columns follow, and stay as they are.
        if not pd.api.types.is_numeric_dtype(column):
            column = pd.Series([spreadsheet_text(value) for value in column], column.index, object)
        safe[spreadsheet_text(name)] = column
    pd.DataFrame(safe).to_csv(file, header=header, index=False, lineterminator="\n")
