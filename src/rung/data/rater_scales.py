"""Raters whose numbers are not on the others' scale, as a model judge's often are not."""

import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd

from rung._core.errors import RungError, counted
from rung.data.roles import Roles
from rung.reading.cells import as_text, key
from rung.scales.labels import Labels
from rung.scales.scale import is_numeric

_FEWEST_RATINGS = 10  # Of a rater whose range is to mean anything.
_MOST_COMPARED_RATERS = 12
_USUAL_TOPS = (1, 3, 4, 5, 7, 10)
_FAILURE_CODES = (0, -1, 9, 99, 999)


def scale_warnings(columns: Sequence[Labels], roles: Roles) -> list[str]:
    """`columns` has one for each rater, or one for each file if `roles` names a column of raters.

    What would spoil every figure is an error.
    """
    if not (len(columns) > 1 if roles.raters else roles.rater and roles.item):
        return []
    panel = _Numbers(columns, roles)
    if len(panel.rows) < 2 * _FEWEST_RATINGS or len(panel.names) < 2:
        return []
    return [*panel.other_scales(), *panel.fractions(), *panel.failure_codes(), *panel.strays()]


def require_one_range(columns: Sequence[Labels]) -> None:
    """Of the truth and the predictions, as two raters."""
    list(_Numbers(columns, Roles(raters=tuple(each.column for each in columns))).other_scales())


def numbers_of(labels: Labels) -> pd.Series:
    """Each row's number, or NaN."""
    keys = [key(text) for text in labels.distinct]
    numbers = [float(x) if is_numeric(x) and not labels.is_absent(x) else np.nan for x in keys]
    return pd.Series(np.array(numbers)[labels.rows])


class _Numbers:
    """The ratings that are numbers. A row's index has its column's place, and its own."""

    def __init__(self, columns: Sequence[Labels], roles: Roles) -> None:
        self.columns, self.roles = columns, roles
        sources = {each.table.source for each in columns}
        self.source = sources.pop() if len(sources) == 1 else "The files"
        values = pd.concat(map(numbers_of, columns), keys=range(len(columns)))
        if roles.raters:
            codes, names = pd.factorize(np.array([each.column for each in columns]))
            raters = codes.repeat([len(each.rows) for each in columns])
        else:
            raters, names = pd.factorize(self._cells(str(roles.rater)))
        self.names = [str(name) for name in names]
        self.rows = pd.DataFrame({"value": values, "rater": raters})
        self._is_number = values.notna().to_numpy()
        self.rows = self.rows[self._is_number]
        self.ranges = self.rows.groupby("rater")["value"].agg(["min", "max", "size"])

    def _cells(self, name: str) -> pd.Series:
        return pd.concat(each.table.cells[each.table.column(name, name)] for each in self.columns)

    @cached_property
    def _by_item(self) -> pd.DataFrame:
        """The busiest raters' numbers, as (items, raters)."""
        if self.roles.raters:
            files = np.arange(len(self.columns)) // len(self.roles.raters)
            column, row = (self.rows.index.get_level_values(level) for level in (0, 1))
            items = row * len(self.columns) + files[column]
        else:
            items = pd.factorize(as_text(self._cells(str(self.roles.item))))[0][self._is_number]
        rows = self.rows.assign(item=items)
        rows = rows[rows["rater"].isin(self._busy.index)].drop_duplicates(["item", "rater"])
        return rows.pivot(index="item", columns="rater", values="value")

    @cached_property
    def _busy(self) -> pd.DataFrame:
        enough = self.ranges[self.ranges["size"] >= _FEWEST_RATINGS]
        return enough.nlargest(_MOST_COMPARED_RATERS, "size")

    def _range_of(self, rater: int) -> str:
        low, high = self.ranges.loc[rater, ["min", "max"]]
        return f"{self.names[rater]!r} rates from {low:g} to {high:g}"

    def other_scales(self) -> Iterator[str]:
        """Where one rater stops at the top of a usual scale, another goes far beyond."""
        for short, long in permutations(self._busy.index, 2):
            top = self._busy.loc[short, "max"]
            far = max(1.5 * top, top + 2)
            if top not in _USUAL_TOPS or self._busy.loc[long, "max"] < far:
                continue
            own, other = self._by_item[[short, long]].dropna().to_numpy().T
            at_top = other[own == top]
            varies = len(set(own)) > 1 and len(set(other[other > top])) > 1
            if varies and len(at_top) > 1 and np.median(at_top) >= max(far, np.median(other) + 1):
                fault = f"{self.source}: {self._range_of(short)}, and {self._range_of(long)}."
                remedy = "Convert one and round it. If they share a scale, list it with --order."
                if len(self.names) <= _MOST_COMPARED_RATERS:
                    raise RungError(f"{fault} {remedy}")
                yield f"{fault} {remedy}"
                return

    def fractions(self) -> Iterator[str]:
        """One rater's fractions would become levels, and so stretch everyone's distances."""
        parts = self.rows["value"] % 1
        users = self.rows["rater"][parts > 0].unique()
        if not len(users) or self._busy.index.isin(users).all():
            return
        message = (
            f"{self.source}: {self.names[users[0]]!r} gives fractions such as "
            f"{self.rows['value'][parts > 0].iat[0]:g}, and others whole numbers. Each fraction "
            "would be a level. Round them, or list the levels with --order."
        )
        if not parts.isin([0, 0.5]).all():
            raise RungError(message)
        yield message

    def failure_codes(self) -> Iterator[str]:
        """An end of the scale that some raters never use, not even where the others do."""
        low, high = self.ranges["min"].min(), self.ranges["max"].max()
        for end, code in (("min", low), ("max", high)):
            is_user = self._busy[end] == code
            if code not in _FAILURE_CODES or is_user.all() or not is_user.any():
                continue
            others = self._by_item[is_user.index[~is_user]]
            means = others.mean(axis=1)
            for rater in is_user.index[is_user]:
                has_code = self._by_item[rater] == code
                if _is_unrelated(code, self._by_item[rater], means):
                    yield (
                        f"{self.names[rater]!r} gives {code:g} to "
                        f"{counted(int(has_code.sum()), 'item')} that others rate as usual, so it "
                        f"may be a code for a failure. To skip it, pass {_skipping(code)}."
                    )
                elif code == 0 and self._counts_from_zero(rater, others):
                    yield (
                        f"{self._range_of(rater)}, and {self._range_of(others.columns[0])}. If "
                        "one of them counts from 0, put them on one scale."
                    )

    def _counts_from_zero(self, rater: int, others: pd.DataFrame) -> bool:
        is_lower = self.ranges["max"][self.ranges["min"] == 0].max() + 1 == others.stack().max()
        is_lower &= others.min(axis=None) == 1
        return bool(is_lower and (others.mean(axis=1) - self._by_item[rater]).mean() > 0.75)

    def strays(self) -> Iterator[str]:
        """A score that only one rater gives, beyond a gap in the scale."""
        by_value = self.rows.groupby("value")["rater"].agg(["min", "max", "size"])
        shared = by_value.index[by_value["min"] != by_value["max"]]
        if len(shared) < 2:
            return
        width = shared[-1] - shared[0]
        values = by_value.index.to_numpy()
        step = np.diff(shared).min()
        # Each value's distance from the next one towards the middle.
        gaps = np.select(
            [values > shared[-1], values < shared[0]],
            [np.diff(values, prepend=np.nan), np.diff(values, append=np.nan)],
        )
        is_rare = by_value["size"].to_numpy() <= max(2, 0.05 * len(self.rows))
        places = np.flatnonzero((gaps > max(1.5 * step, 0.3 * width)) & is_rare)
        for place in places[np.argsort(-gaps[places])]:
            value, rater = values[place], by_value["min"].iat[place]
            column, row = self.rows.index[(self.rows["value"] == value).argmax()]
            labels = self.columns[column]
            message = (
                f"{labels.table.place(row, labels.column)}: {self.names[rater]!r} alone gives "
                f"{value:g}, far from the others' {shared[0]:g} to {shared[-1]:g}. To skip such "
                f"scores, pass {' '.join(map(_skipping, values[places]))}. If it is a level, list "
                "all levels with --order."
            )
            if gaps[place] > max(width, 3 * step):
                raise RungError(message)
            yield message


def _is_unrelated(code: float, own: pd.Series, others: pd.Series) -> bool:
    """Whether the others are far from where this rater's other scores would put them."""
    beside = others[own == code].dropna()
    rest = pd.DataFrame({"own": own, "others": others})[own != code].dropna()
    if len(beside) < 3 or rest["own"].nunique() < 2:
        return False
    slope = rest["own"].cov(rest["others"]) / rest["own"].var()
    expected = slope * (code - rest["own"].mean())
    found = beside.mean() - rest["others"].mean()
    error = rest["others"].std() / len(beside) ** 0.5
    is_telling = abs(expected) > max(2.5 * error, rest["others"].std())
    return bool(is_telling and found / expected < 0.35)


def _skipping(value: float) -> str:
    return (
        f"--ignore-label={shlex.quote(f'{value:g}')}" if value < 0 else f"--ignore-label {value:g}"
    )
