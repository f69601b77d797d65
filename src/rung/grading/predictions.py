"""Predictions as a table, and as CSV that is safe to open in a spreadsheet."""

from collections.abc import Collection, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._disk import tables
from rung.decisions.rules import expected_index
from rung.decisions.scored import Decisions
from rung.grading.parts import Decided, Parts
from rung.review.base import IN_DOUBT
from rung.review.reviewer import with_reason
from rung.scales.scale import Scale

DECIMALS = 8
# An identifier with one of these names becomes `id`.
_OWN_COLUMNS = ("prediction", "expected", "lower", "upper", "error", "split", "truth")


class Predictions(NamedTuple):
    """The table of some rows, and what a file that keeps types needs beside it."""

    table: pd.DataFrame
    carried: dict[str, pd.Series]  # Its identifier and copied columns, as their source had them.
    stored_types: dict[str, Any]  # Arrow's type of each of those, or None.


def expected_level(scale: Scale, probs: Array) -> Array:
    """The mean label where labels are numbers, and else the mean position from 0."""
    is_worded = isinstance(scale.levels[0], str)
    return expected_index(probs) if is_worded else np.asarray(probs @ np.array(scale.levels))


def with_handed_over(reviews: Array | None, is_handed_over: Array | None) -> Array | None:
    """The reviews, with a further reason in the rows that `--hand-over` takes."""
    if reviews is None or is_handed_over is None:
        return reviews
    return with_reason(reviews, is_handed_over, IN_DOUBT)


def prediction_columns(
    parts: Parts,
    decided: Decided,
    reviews: Array | None,
    problems: Array | None = None,
    reasons: Sequence[Array] = (),
) -> dict[str, Array]:
    """Each target's columns, then the shared ones, and then each target's `reasons`."""
    columns: dict[str, Array] = {}
    for prefix, target, own in zip(parts.prefixes, parts.targets, decided.by_target, strict=True):
        columns |= {prefix + name: values for name, values in _of_one(target.scale, own).items()}
    shared = {"error": problems, "review": reviews, "refer": decided.refer}
    columns |= {name: values for name, values in shared.items() if values is not None}
    for prefix, texts in zip(parts.prefixes, reasons, strict=False):
        columns[f"{prefix}reasons"] = texts
    if not parts.has_several:
        columns["doubt"] = columns.pop("doubt")  # Programs know it to come last.
    return columns


def _of_one(scale: Scale, decisions: Decisions) -> dict[str, Array]:
    columns = {
        "prediction": scale.labels(decisions.grades),
        "expected": expected_level(scale, decisions.probs),
        **{f"p_{level}": decisions.probs[:, index] for index, level in enumerate(scale.levels)},
    }
    if decisions.bounds is not None:
        columns["lower"], columns["upper"] = map(scale.labels, decisions.bounds)
    return columns | {"doubt": decisions.doubt}


def identifier_name(name: str, columns: Collection[str]) -> str:
    return "id" if name in _OWN_COLUMNS or name in columns else name


def prediction_table(parts: Parts, ids: pd.Series, columns: dict[str, Array]) -> pd.DataFrame:
    """A row that has an `error` has nothing else but its identifier and `review`."""
    table = pd.DataFrame(columns)
    if parts.has_several:  # `rounded` knows only the names of a sole target's columns.
        table = table.round(
            {name: DECIMALS for name in columns if not name.endswith("_prediction")}
        )
    if "error" in columns and (failed := columns["error"] != "").any():
        exact = [name for name in table if name.endswith(("prediction", "lower", "upper", "refer"))]
        table = table.astype(dict.fromkeys(exact, object))
        texts = [name for name in table if name.endswith(("reasons", "decided_by"))]
        table.loc[failed, texts] = ""
        table.loc[failed, table.columns.difference(["error", "review", *texts])] = np.nan
    table.insert(0, identifier_name(str(ids.name), columns), ids.array)
    return table


def failed_rows(table: pd.DataFrame) -> int:
    """How many rows have no grade. The first grade follows the identifier."""
    return int(table.iloc[:, 1].isna().sum())


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    decimals = {}
    for name in table.columns:
        if name in ("expected", "doubt") or str(name).startswith("p_"):
            decimals[name] = DECIMALS
        if name == "doubt":  # The user's own columns follow, and stay as they are.
            break
    return table.round(decimals)


def write_csv(table: pd.DataFrame, file: IO[str], header: bool = True) -> None:
    tables.write_csv(rounded(table), file, header)
