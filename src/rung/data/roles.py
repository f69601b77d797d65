"""The columns that say something about a row and are no inputs. Only `Roles` reads them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import FileSettings, Settings, flag
from rung.data.folders import SPLITS, splits_of
from rung.data.grouping import merged
from rung.data.observations import UNNAMED, Observations
from rung.data.sources import Chunk
from rung.reading.arrow import TEXT
from rung.reading.cells import as_text, codes_of, group_keys, key, tidy
from rung.reading.side_columns import cases_in, counts_in, times_in, weights_in
from rung.reading.table import Table, joined
from rung.scales.scale import UNLABELLED

MOST_COUNTED_ROWS = 5_000_000
_FLAGGED = ("group", "per", "weights", "counts", "time", "item", "rater")


class Roles(BaseModel):
    """Each field names a column, as the flag of that name does. It is saved with the model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    group: str | None = None
    per: str | None = None
    weights: str | None = None
    counts: str | None = None
    time: str | None = None
    item: str | None = None
    rater: str | None = None
    raters: tuple[str, ...] = ()  # These hold the labels, one column for each rater.
    listed: bool = False  # A cell of labels lists several ratings, and its row is their item.
    split: str | None = None  # It says train, valid or test. No flag names it.

    @property
    def columns(self) -> list[str]:
        names = (getattr(self, role) for role in (*_FLAGGED, "split"))
        return list(dict.fromkeys(filter(None, names)))

    @property
    def has_ratings(self) -> bool:
        return bool(self.item or self.raters or self.listed)

    @property
    def ties_rows(self) -> bool:
        return bool(self.group or self.per or self.has_ratings)

    def changed(self, **roles: object) -> Self:
        return self.model_copy(update=roles)

    def found_in(self, table: Table, required: Collection[str] = ()) -> Self:
        """The roles whose columns this table has, in its spelling. It must have the required."""
        found: dict[str, object] = {}
        for role in (*_FLAGGED, "split"):
            if name := getattr(self, role):
                found[role] = (
                    table.column(name, flag(role)) if role in required else table.find(name)
                )
        has_raters = "raters" in required or all(map(table.find, self.raters))
        found["raters"] = _rater_columns(table, self.raters) if has_raters else ()
        found["listed"] = table.lists_ratings
        found["rater"] = found.get("rater") or table.listed_rater
        return self.changed(**found)

    def with_flags(self, table: Table, *settings: Settings) -> Self:
        """The roles that these settings give, and any others of its own that the table has."""
        given = {
            role: name
            for own in settings
            for role in (*_FLAGGED, "raters")
            if (name := getattr(own, role, None))
        }
        if is_no_group(table, given.get("group")):
            given["group"] = None
        return self.changed(**given).found_in(table, required=given)

    def lacking(self, found: "Roles", source: str, settings: Settings) -> list[str]:
        """A note for each column of training that new data lacks, with what follows from that."""
        outcomes = {
            "counts": "each row counts once",
            "weights": "its rows count alike",
            "group": "its rows count as independent",
        }
        return [
            f"{source} lacks {name!r}, which was {flag(role)} in training, so {outcome}."
            for role, outcome in outcomes.items()
            if (name := getattr(self, role))
            and not (getattr(found, role) or getattr(settings, role, None))
        ]

    def written_out(self, chunk: Chunk, settings: FileSettings, earlier_rows: int = 0) -> Chunk:
        """The chunk with each row as often as its count says."""
        if not self.counts:
            return chunk
        counts = counts_in(chunk.table, self.counts, settings)
        if earlier_rows + counts.sum() > MOST_COUNTED_ROWS:
            raise RungError(
                f"{chunk.table.source}: the counts in {self.counts!r} add up to over "
                f"{MOST_COUNTED_ROWS:,} rows. Give a sample, or pass that column as --weights."
            )
        return chunk.take(np.repeat(np.arange(len(counts)), counts.astype(np.int64)))

    def splits_in(self, table: Table) -> Array:
        """Each row's split. A row whose cell is empty or says something else is for training."""
        if not self.split:
            return np.full(len(table.cells), SPLITS[0])
        places, words = pd.factorize(table.keys(self.split))
        return np.asarray(np.array([each or SPLITS[0] for each in splits_of(list(words))])[places])

    def select(self, chunk: Chunk, labels: Array, settings: FileSettings) -> "Selection":
        """The rows that have a label and a weight, and with `raters` one for each of its ratings.

        `labels` has a column for each target, or else for each rater.
        """
        table = chunk.table
        is_labelled = (labels != UNLABELLED).any(1)
        weights = is_labelled.astype(np.float64)
        if self.weights and is_labelled.any():
            weights[is_labelled] = weights_in(table.take(is_labelled), self.weights, settings)
        is_kept = weights > 0
        if self.raters:
            rows, columns = np.nonzero((labels != UNLABELLED) & is_kept[:, None])
            labels = labels[rows, columns, None]
        else:
            rows = np.flatnonzero(is_kept)
            columns = np.zeros(len(rows), np.int64)
            labels = labels[rows]
        times = np.zeros(len(rows))
        if self.time and len(rows):
            times = times_in(table.take(rows), self.time, settings)
        is_known_patient = chunk.known_set and self.group == chunk.group
        return Selection(
            roles=self,
            table=table.with_cells(table.cells[self.columns].iloc[rows]),
            rows=rows,
            labels=labels,
            rater_columns=columns,
            weights=weights[rows],
            times=times,
            registry=chunk.known_set.name if chunk.known_set and is_known_patient else "",
            offered=len(is_kept),
            weightless=int((is_labelled & ~is_kept).sum()),
        )

    def observations(self, files: Sequence["Selection"], level_count: int) -> Observations:
        """Those of the first target, from one selection for each file."""
        whole = Selection.joined(files)
        found = Observations.of(whole.labels[:, 0], level_count, _weights(files))
        found = replace(found, times=whole.times)
        if self.per:
            found = replace(found, cases=cases_in(_column_of_all(files, "per"), self.per))
        if self.item:
            items = cases_in(_column_of_all(files, "item"), self.item, "--item")
            found = replace(found, items=items)
        elif self.raters:
            found = replace(found, items=pd.factorize(whole.rows)[0])
        elif self.listed:
            in_files = [each.table.cells.index * len(files) + n for n, each in enumerate(files)]
            found = replace(found, items=pd.factorize(np.concatenate(in_files))[0])
        if self.raters:
            found = replace(found, raters=whole.rater_columns, rater_names=self.raters)
        elif self.has_ratings and self.rater:
            raters, names = _named_raters(_column_of_all(files, "rater").cells[self.rater])
            found = replace(found, raters=raters, rater_names=names)
        if not self.ties_rows:
            return found
        groups = found.groups
        if any(each.roles.group for each in files):
            groups = codes_of(pd.concat([each.group_keys() for each in files], ignore_index=True))
        return replace(found, groups=merged(groups, found.cases, found.items))

    def cases_in(self, table: Table) -> Array:
        """For rows that need no label: each one's case, numbered from 0."""
        assert self.per
        return cases_in(table, self.per)

    def case_names(self, table: Table) -> pd.Series:
        return as_text(table.cells[self.per]).str.strip()


class Selection(NamedTuple):
    """The rows of a chunk or a file that count. Each array has an entry for each of those."""

    roles: Roles  # As that file has them.
    table: Table  # Their columns.
    rows: Array  # Positions among the offered rows. With a column for each rater, they repeat.
    labels: Array  # (rows, targets)
    rater_columns: Array
    weights: Array
    times: Array
    registry: str  # Two known sets have different patients, even under the same number.
    offered: int
    weightless: int

    @classmethod
    def joined(cls, parts: Sequence["Selection"]) -> "Selection":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(part.offered for part in parts)])
        return parts[0]._replace(
            table=joined(part.table for part in parts),
            rows=np.concatenate([starts[place] + part.rows for place, part in enumerate(parts)]),
            labels=np.concatenate([part.labels for part in parts]),
            rater_columns=np.concatenate([part.rater_columns for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            times=np.concatenate([part.times for part in parts]),
            offered=int(starts[-1]),
            weightless=sum(part.weightless for part in parts),
        )

    @property
    def skipped(self) -> int:
        """How many of the offered rows have no label or no weight."""
        return self.offered - int(np.count_nonzero(np.bincount(self.rows)))

    def group_keys(self) -> pd.Series:
        """A row whose key is empty is a group of its own."""
        if not self.roles.group:
            return pd.Series("", range(len(self.rows)), TEXT)
        keys = group_keys(self.table.cells[self.roles.group])
        return self.registry + keys if self.registry else keys


def is_no_group(table: Table, group: str | None) -> bool:
    """Whether this is `--group none`. A column of that name wins."""
    return group is not None and key(group) == "none" and not table.find(group)


def _rater_columns(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    found = tuple(table.column(name, "--raters") for name in names)
    if twice := [name for name in found if found.count(name) > 1]:
        raise RungError(f"--raters lists {twice[0]!r} twice. Name each column once.")
    return found


def _weights(files: Sequence[Selection]) -> Array:
    """A given set may lack the column, as new data may. Its rows then weigh as a usual one."""
    usual = files[0].weights.mean()
    return np.concatenate([each.weights * (1 if each.roles.weights else usual) for each in files])


def _column_of_all(files: Sequence[Selection], role: str) -> Table:
    """The role's column of every file, under the name that it has in the first."""
    name = getattr(files[0].roles, role)
    return joined(
        each.table.with_cells(each.table.cells[getattr(each.roles, role)].to_frame(name))
        for each in files
    )


def _named_raters(cells: pd.Series) -> tuple[Array, tuple[str, ...]]:
    keys = group_keys(cells)
    raters = pd.factorize(keys.mask(keys == ""))[0]
    found, firsts = np.unique(raters, return_index=True)
    names = as_text(cells.iloc[firsts[found != UNNAMED]])
    return raters, tuple(map(tidy, names))
