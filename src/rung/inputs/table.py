"""Tables: numbers, dates, vectors and categories."""

import hashlib
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

from rung._core.arrays import Array, Arrays, namespace
from rung.inputs.base import ArrayFeed, Feed, Heat, Input
from rung.reading.cells import cell_text
from rung.reading.columns import Column

MOST_CATEGORIES = 200
_HASH_MARK = "sha256:"
_HASH_DIGITS = 24
_FARTHEST = 2**18  # Spreads from 0, beyond which float32 has under 64 steps to a spread.
_DATE_PARTS = ("days since 1970", "month", "weekday", "hour")


class Slot(NamedTuple):
    """What one column of the matrix holds."""

    kind: Literal["number", "missing", "category"]
    name: str  # A date's days go by the column's own name.
    value: str = ""


class TableInput(Input):
    numbers: tuple[Column, ...]
    centre: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]
    sometimes_missing: tuple[int, ...]
    categories: dict[str, tuple[str, ...]]
    # Subtracted first, where float32 would lose the differences.
    origins: dict[str, float] = Field(default_factory=dict)
    # The typical row, against which a grade is explained. Format 1 kept none.
    medians: tuple[float, ...] | None = None
    modes: tuple[str, ...] | None = None
    groupings: tuple[str, ...] = ()  # The categories of random intercepts, whose values may be new.
    salt: str = ""  # Of the hashes that stand in `categories` for values that may be names.
    # Of the categories that are encoded from the labels: for each statistic, each value's effect.
    effects: dict[str, tuple[tuple[float, ...], ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        width = sum(len(_names_of(column)) for column in self.numbers)
        if {len(self.centre), len(self.spread), len(self.medians or self.centre)} != {width}:
            raise ValueError("its parts differ in their number of columns")
        if any(not 0 <= place < width for place in self.sometimes_missing):
            raise ValueError("a column that it marks as missing does not exist")
        if any(len(set(known)) < len(known) for known in self.categories.values()):
            raise ValueError("a category has the same value twice")
        for name, own in self.effects.items():
            if {*map(len, own)} != {len(self.categories.get(name, ()))}:
                raise ValueError("a category's effects do not match its values")
        return self

    @classmethod
    def fit(
        cls,
        inputs: pd.DataFrame,
        columns: tuple[Column, ...],
        *,
        robust: bool = True,
        standardize: bool = True,
    ) -> Self:
        """`robust` scales by the median and the quartiles, and not by the mean and the variance."""
        numbers = tuple(column for column in columns if column.kind != "category")
        origins = _origins(inputs, numbers)
        values = _numbers(inputs, numbers, origins)
        centre, spread, medians = [], [], []
        for column in values.T.copy():
            present = present_values(column)
            # NumPy sorts more quickly than it finds several percentiles of unsorted numbers.
            low, middle, high = np.percentile(np.sort(present), [25, 50, 75])
            width = (high - low) / 1.35 if robust and high > low else present.std()
            centre.append(float(middle if robust else present.mean()) * standardize)
            medians.append(float(middle))
            spread.append(float(width) if standardize and width > 1e-30 else 1.0)
        by_use = {
            each.name: inputs[each.name]
            .value_counts()
            .index[: None if each.is_grouping else MOST_CATEGORIES]
            for each in columns
            if each.kind == "category"
        }
        return cls(
            numbers=numbers,
            origins=origins,
            centre=tuple(centre),
            spread=tuple(spread),
            sometimes_missing=tuple(np.flatnonzero(np.isnan(values).any(0)).tolist()),
            categories={name: tuple(sorted(values)) for name, values in by_use.items()},
            medians=tuple(medians),
            modes=tuple(values[0] for values in by_use.values()),
            groupings=tuple(each.name for each in columns if each.is_grouping),
        )

    def hiding(self, private: Mapping[str, Collection[str]]) -> Self:
        """A copy that recognises these values of its categories, and holds only their hashes."""
        if not any(private.values()):
            return self
        # Made from all the values, so that the same data gives the same model.
        salt = hashlib.sha256(repr(self.categories).encode()).hexdigest()[:_HASH_DIGITS]

        def stored(name: str, value: str) -> str:
            return _hashed(salt, value) if value in private.get(name, ()) else value

        categories = {
            name: tuple(stored(name, value) for value in values)
            for name, values in self.categories.items()
        }
        modes = tuple(map(stored, self.categories, self.modes or ()))
        return self.changed(categories=categories, modes=modes, salt=salt)

    def changed(self, **changes: Any) -> Self:
        """Not `model_copy`, which would keep what the cached properties hold."""
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | changes
        )

    def is_hidden(self, value: str) -> bool:
        return bool(self.salt) and value.startswith(_HASH_MARK)

    def codes(self, name: str, values: pd.Series) -> Array:
        """Each value's place among those of its category, or -1."""
        known = self._indices[name]
        codes = np.asarray(known.get_indexer(values))
        if self.salt and (codes < 0).any():
            places, unknown = pd.factorize(values[codes < 0])
            hashes = [_hashed(self.salt, value) for value in unknown]
            codes[codes < 0] = known.get_indexer(hashes)[places]
        return codes

    @cached_property
    def _indices(self) -> dict[str, pd.Index]:
        return {name: pd.Index(known) for name, known in self.categories.items()}

    @property
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        return {"numbers": ("rows",), "categories": ("rows",)}

    def without_last(self, count: int) -> Self:
        """A copy that lacks the last `count` columns of numbers."""
        numbers = self.numbers[:-count]
        width = sum(len(_names_of(column)) for column in numbers)
        cut = {name: getattr(self, name)[:width] for name in ("centre", "spread", "medians")}
        missing = tuple(place for place in self.sometimes_missing if place < width)
        return self.changed(numbers=numbers, sometimes_missing=missing, **cut)

    @property
    def open_categories(self) -> list[str]:
        """Those in which a new value is usual, and has the mean effect."""
        return [*self.groupings, *self.effects]

    def typical(self) -> Arrays:
        """One row, with each number's median and each category's most frequent or a new value."""
        codes = np.full((1, len(self.categories)), -1)
        pairs = zip(self.categories.items(), self.modes or (), strict=False)
        for place, ((name, known), mode) in enumerate(pairs):
            codes[0, place] = -1 if name in self.open_categories else known.index(mode)
        return np.array([self.medians or self.centre], np.float32), codes

    def arrays(self, inputs: pd.DataFrame) -> Arrays:
        codes = np.empty((len(inputs), len(self.categories)), dtype=np.int64)
        for place, name in enumerate(self.categories):
            codes[:, place] = self.codes(name, inputs[name])
        return _numbers(inputs, self.numbers, self.origins), codes

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        numbers, codes = self.arrays(inputs)
        is_blank = np.array([inputs[name] == "" for name in self.categories], bool).T
        feed = TableFeed(self, numbers, codes, is_blank.reshape(codes.shape))
        for place, (name, known) in enumerate(self.categories.items()):
            if name in self.groupings:
                continue
            unknown = inputs[name][codes[:, place] < 0]
            unknown = unknown[unknown != ""]
            # A column of many values always has some unknown ones.
            has_many = name in self.effects or len(known) == MOST_CATEGORIES
            if len(unknown) > (len(inputs) / 2 if has_many else 0):
                feed.surprises.append(
                    f"The column {name!r} has values that training did not see or keep, such as "
                    f"{unknown.iloc[0][:40]!r}. They count as unknown."
                )
        return feed

    @cached_property
    def _category_slots(self) -> list[tuple[int, int]]:
        sizes = map(len, self.categories.values())
        return [(column, code) for column, size in enumerate(sizes) for code in range(size)]

    @cached_property
    def slots(self) -> dict[Slot, int]:
        names = [
            name for column in self.numbers for name in (column.parts[0], *_names_of(column)[1:])
        ]
        slots = [
            *(Slot("number", name) for name in names),
            *(Slot("missing", names[place]) for place in self.sometimes_missing),
            *(
                Slot("category", name, each)
                for name in self.categories
                for each in self.categories[name]
            ),
        ]
        return {slot: place for place, slot in enumerate(slots)}

    def unscaled(self, name: str) -> tuple[float, float]:
        """The value of a number where the matrix has 0, and its rise for each 1 there."""
        place = self.slots[Slot("number", name)]
        centre, spread = (float(np.float32(each[place])) for each in (self.centre, self.spread))
        return centre + self.origins.get(name, 0), spread

    def matrix(self, *arrays: Any) -> Any:
        """Scaled numbers with 0 where missing, marks of those, and a 0 or 1 per category value."""
        numbers, codes = arrays
        xp, parts = namespace(numbers), []
        if self.centre:
            centre, spread = (
                xp.asarray(np.array(each, np.float32)) for each in (self.centre, self.spread)
            )
            missing = xp.isnan(numbers)
            scaled = (xp.where(missing, centre, numbers) - centre) / spread
            parts.append(xp.clip(scaled, -1e9, 1e9))
        if self.sometimes_missing:
            parts.append(xp.take(missing, xp.asarray(np.array(self.sometimes_missing)), axis=1))
        if self._category_slots:
            columns, values = map(xp.asarray, np.array(self._category_slots).T.copy())
            parts.append(xp.take(codes, columns, axis=1) == values)
        return xp.concat([xp.astype(part, xp.float32) for part in parts], axis=1)

    def column_places(self) -> dict[str, tuple[int, slice]]:
        places, start = {name: (1, slice(i, i + 1)) for i, name in enumerate(self.categories)}, 0
        for column in self.numbers:
            end = start + len(_names_of(column))
            places[column.name] = (0, slice(start, end))
            start = end
        return places

    def probe(self, rows: int) -> Arrays:
        generator = np.random.default_rng(rows)
        numbers = generator.normal(self.centre, self.spread, (rows, len(self.centre)))
        numbers[0, :1] = np.nan
        return numbers.astype(np.float32), generator.integers(-1, 2, (rows, len(self.categories)))

    def onnx_description(self) -> dict[str, Any]:
        names = [name for column in self.numbers for name in _names_of(column)]
        names = [f"{n} - {self.origins[n]!r}" if n in self.origins else n for n in names]
        salt = {"salt": self.salt} if self.salt else {}
        return {"numbers": names, "categories": self.categories, **salt}

    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        dates = {column.name for column in self.numbers if column.kind == "date"}
        return {"cells": {name: _shown(value, name in dates) for name, value in row.items()}}


class TableFeed(ArrayFeed):
    def __init__(self, table: TableInput, numbers: Array, codes: Array, is_blank: Array) -> None:
        """`is_blank` marks the categories that are missing."""
        super().__init__(numbers, codes)
        is_blank = is_blank & np.array(
            [name not in table.groupings for name in table.categories], bool
        )
        firsts = [place.start for which, place in table.column_places().values() if not which]
        self.missing = np.hstack([is_blank, np.isnan(numbers[:, firsts])])  # In that order.


def _hashed(salt: str, value: str) -> str:
    return _HASH_MARK + hashlib.sha256((salt + value).encode()).hexdigest()[:_HASH_DIGITS]


def present_values(column: Array) -> Array:
    present = column[~np.isnan(column)].astype(np.float64)
    return present if len(present) else np.zeros(1)


def _names_of(column: Column) -> list[str]:
    if column.kind == "date":
        return [f"{column.name}: {part}" for part in _DATE_PARTS]
    return column.parts


def _origins(inputs: pd.DataFrame, columns: tuple[Column, ...]) -> dict[str, float]:
    origins = {}
    for name in (column.name for column in columns if column.kind == "number"):
        present = present_values(inputs[name].to_numpy(dtype=np.float64))
        low, middle, high = np.percentile(present[:: 1 + len(present) // 5000], [25, 50, 75])
        if 0 < _FARTHEST * (high - low or np.ptp(present)) < abs(middle):
            origins[name] = float(middle)
    return origins


def _numbers(inputs: pd.DataFrame, columns: tuple[Column, ...], origins: dict[str, float]) -> Array:
    parts = [np.empty((len(inputs), 0), np.float32)]
    for column in columns:
        values = inputs[column.parts if column.width else column.name].to_numpy(dtype=np.float64)
        parts.append((values - origins.get(column.name, 0)).astype(np.float32))
        if column.kind == "date":
            days = np.floor(values)
            months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
            # 1 January 1970 was a Thursday, and Monday is 0.
            calendar = np.where(np.isnan(days), np.nan, months % 12 + 1), (days + 3) % 7
            parts += [each.astype(np.float32) for each in (*calendar, (values - days) * 24)]
    return np.column_stack(parts)


def _shown(value: Any, is_date: bool) -> str:
    if is_date and value == value:
        moment = str(np.datetime64(round(value * 86_400), "s"))
        return moment.replace("T", " ").removesuffix(" 00:00:00")
    return cell_text(float(f"{value:.12g}") if isinstance(value, float) else value)
