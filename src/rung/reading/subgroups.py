"""The subgroups that `--by` names: a column's values, or bands of its numbers or dates."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import FileSettings
from rung.reading.cells import as_text, cell_text, distinct_codes, keys, tidy
from rung.reading.conventions import ColumnReader
from rung.reading.kinds import find_kinds
from rung.reading.table import Table

MISSING, OTHERS = "(missing)", "(all others)"
_MOST_UNBANDED, _MOST_SUBGROUPS, _MOST_MONTHS = 10, 50, 24


def column_of(table: Table, request: str) -> tuple[str, str]:
    """The column and what follows its colon, as in `age:40,60`. A column's whole name wins."""
    name, colon, bands = request.rpartition(":")
    if colon and not table.find(request) and table.find(name):
        return table.column(name, "--by"), bands.strip()
    return table.column(request, "--by"), ""


def subgroups_in(table: Table, request: str, settings: FileSettings) -> pd.Categorical:
    """Each row's subgroup. The categories are in the order in which to show them."""
    name, bands = column_of(table, request)
    found = keys(table.cells[name], settings.missing, distinct_codes(table.cells[name]))
    has_words = table.is_labelled(name) or name in table.nominal
    if bands != "each" and (bands or (found.nunique() > _MOST_UNBANDED and not has_words)):
        column = find_kinds(table, [name], settings)[name].column
        if (
            column.kind == "identifier"
            and pd.to_numeric(found[found != ""], "coerce").notna().all()
        ):
            column = (
                column.model_copy(update={"kind": "number", "convention": "."}) if bands else column
            )
        if column.kind in ("number", "date"):
            values = (
                ColumnReader((column,), settings, lambda: [table])
                .read(table)[name]
                .to_numpy(np.float64)
            )
            if column.kind == "number":
                return _banded(values, _edges(values, bands, request))
            if not bands:
                return _by_period(values)
        if bands:
            raise RungError(f"--by {request}: {name!r} holds no numbers to cut. Write --by {name}.")
    return _by_value(table, name, found)


def _edges(values: Array, bands: str, request: str) -> Array:
    if not bands:
        quartiles = np.nanquantile(values, [0.25, 0.5, 0.75], method="higher")
        edges = np.unique(quartiles[quartiles > np.nanmin(values)])
        return edges if len(edges) else np.unique(values)[1:2]  # Most rows have the lowest value.
    edges = pd.to_numeric(bands.split(","), "coerce")
    if not np.isfinite(edges).all():
        raise RungError(
            f"--by {request}: after the colon, give where each band starts, as in age:40,60, or "
            "write `each` for every value."
        )
    return np.unique(edges)


def _banded(values: Array, edges: Array) -> pd.Categorical:
    texts = [cell_text(float(f"{each:.12g}")) for each in edges]
    names = [
        f"under {texts[0]}",
        *(f"{a} to under {b}" for a, b in pairwise(texts)),
        f"{texts[-1]} and over",
    ]
    codes = np.where(np.isnan(values), len(names), edges.searchsorted(values, "right"))
    return pd.Categorical.from_codes(codes, [*names, MISSING])


def _by_period(days: Array) -> pd.Categorical:
    """Months, or years if there would be too many."""
    dates = np.nan_to_num(days, nan=np.nanmin(days)).astype("datetime64[D]")
    periods = dates.astype("datetime64[M]")
    if len(np.unique(periods)) > _MOST_MONTHS:
        periods = dates.astype("datetime64[Y]")
    names = np.unique(periods).astype(str).tolist()
    return pd.Categorical(np.where(np.isnan(days), MISSING, periods.astype(str)), [*names, MISSING])


def _naturally(text: str) -> list[object]:
    """A key by which "site 2" comes before "site 10", and "$25,000" before "$100,000"."""
    parts = re.split(r"(\d[\d,]{0,20})", text)
    return [int(each.replace(",", "")) if place % 2 else each for place, each in enumerate(parts)]


def _by_value(table: Table, name: str, found: pd.Series) -> pd.Categorical:
    counts = found[found != ""].value_counts()
    kept = counts.index[: _MOST_SUBGROUPS - (len(counts) > _MOST_SUBGROUPS)].tolist()
    numbers = pd.to_numeric(kept, "coerce")
    kept = sorted(kept, key=float if np.isfinite(numbers).all() else _naturally)
    firsts, words = ~found.duplicated().to_numpy(), table.value_labels.get(name, {})
    spellings = dict(zip(found[firsts], as_text(table.cells[name])[firsts], strict=True))
    names = {each: words.get(each, tidy(spellings[each])) for each in kept} | {"": MISSING}
    order = list(dict.fromkeys([*map(names.get, kept), OTHERS, MISSING]))
    return pd.Categorical(found.astype(object).map(names).fillna(OTHERS), order)
